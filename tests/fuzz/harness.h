// What each of libFuzzer's targets tells harness.cpp, which does the checking.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/npy_and_safetensors.h"

namespace jiffy::fuzz {

// A .npy file's contents are one array with no name.
using Contents = Safetensors;

Contents read(io::Source& source);
void write(io::Sink& sink, const Contents& contents);

/// Where a file gives the length of its header, which comes next.
struct LengthField {
  size_t start;
  size_t width;
};

LengthField length_field(std::string_view file);

/// Files to start from, beside those that the harness makes of an array of each dtype.
std::vector<std::string> odd_samples();

/// Whether the format can hold it.
bool has_dtype(DType dtype);

}  // namespace jiffy::fuzz
