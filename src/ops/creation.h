// The creation functions for any device. An op that makes an array beside its operands uses these.
#pragma once

#include "core/device.h"
#include "jiffy/creation.h"

namespace jiffy {

Array empty(Dims shape, DType dtype, Device device);
Array zeros(Dims shape, DType dtype, Device device);
Array ones(Dims shape, DType dtype, Device device);
Array full(Dims shape, const Operand& value, DType dtype, Device device);
Array eye(int64_t rows, int64_t columns, int64_t diagonal, DType dtype, Device device);
Array arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype, Device device);

/// The int64 positions from 0 to `count` - 1.
inline Array iota(int64_t count, Device device) { return arange(0, count, 1, int64, device); }

}  // namespace jiffy
