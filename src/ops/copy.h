// Copies and writes that other ops build on.
#pragma once

#include "jiffy/array.h"

namespace jiffy {

/// `value` as an array that broadcasts to `shape`, for writing into an array of `dtype`. As in
/// NumPy, it may have extra leading axes of length 1. A new array is kept in `spare`.
const Array& value_to_write(const char* operation, const Operand& value, Dims shape, DType dtype,
                            Array& spare);

/// `target[...] = value`, with any conversion.
void overwrite(const char* operation, const Array& target, const Operand& value);

/// `copyto`, where a bool mask is true.
void copy_where(const char* operation, const Array& target, const Operand& value,
                const Operand& mask);

/// Writes a result to the `out` that a caller asked for, which must have its shape.
void deliver(const char* operation, const Array& result, const Array& out);

}  // namespace jiffy
