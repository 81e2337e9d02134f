// The 8-bit floats that a file may hold. They are no dtypes, so they load as float32.
#pragma once

#include <string_view>

#include "jiffy/array.h"

namespace jiffy::io {

struct Float8;

/// The format that safetensors calls by this name, or null.
const Float8* float8_named(std::string_view name);

/// The exact values of a contiguous uint8 array of codes.
Array widen(const Float8& format, const Array& codes);

}  // namespace jiffy::io
