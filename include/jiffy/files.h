// Arrays in .npy and safetensors files.
//
// A save replaces its file in one step, so a failure leaves the old one as it was. A damaged file
// throws ValueError, before any large allocation.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "jiffy/array.h"
#include "jiffy/error.h"

namespace jiffy {

/// The system refused to open, read or write a file. Python raises OSError.
struct FileError : Error {
  FileError(int error_number, const std::string& path);

  int code;  // as in errno
};

/// Whether loaded arrays are the file's own pages, and what a write to one then does.
enum class MapMode : uint8_t { none, read_only, copy_on_write, read_write };

/// Writes a .npy file at exactly this path.
void save(const std::string& path, const Array& x);

/// Reads a .npy file.
Array load(const std::string& path, MapMode mode = MapMode::none);

/// What a safetensors file holds, in the order of its header. Text is UTF-8, and 8-bit floats
/// load as float32.
struct Safetensors {
  std::vector<std::pair<std::string, Array>> arrays;
  std::vector<std::pair<std::string, std::string>> metadata = {};
};

void save_safetensors(const std::string& path, const Safetensors& contents);
Safetensors load_safetensors(const std::string& path, MapMode mode = MapMode::none);

}  // namespace jiffy
