// The file formats, on any source or sink. A reader stops at the end of what its header describes.
#pragma once

#include "io/stream.h"

namespace jiffy::io {

/// The limits that NumPy and the safetensors library set.
inline constexpr int64_t max_npy_header = 10'000;
inline constexpr int64_t max_safetensors_header = 100'000'000;

Array read_npy(Source& source, int64_t max_header = max_npy_header);
void write_npy(Sink& sink, const Array& x);

/// If the source `is_whole_file`, the format forbids anything after the last array.
Safetensors read_safetensors(Source& source, bool is_whole_file);

/// Writes nothing unless the format can hold all the contents.
void write_safetensors(Sink& sink, const Safetensors& contents);

}  // namespace jiffy::io
