// Seeing an array's bytes as another dtype.
#pragma once

#include "jiffy/array.h"

namespace jiffy {

/// It shares the memory. If the item sizes differ, the last axis must be contiguous, and changes
/// length.
Array reinterpreted(const char* operation, const Array& x, DType dtype);

}  // namespace jiffy
