// Convolutions as neural networks use them: channels last, and the weights are not flipped.
#pragma once

#include <cstdint>

#include "jiffy/array.h"

namespace jiffy {

/// `x` is (batch, length, channels), `w` is (outputs, taps, channels / groups), and the result is
/// (batch, new length, outputs). `padding` zeros go at each end; whether they are multiplied by a
/// weight that is not finite is unspecified. Dtypes promote as in `matmul`.
Array conv1d(const Array& x, const Array& w, int64_t stride = 1, int64_t padding = 0,
             int64_t dilation = 1, int64_t groups = 1);

/// The same over height and width. Each setting is one number for both axes, or one for each.
Array conv2d(const Array& x, const Array& w, Dims stride = {1}, Dims padding = {0},
             Dims dilation = {1}, int64_t groups = 1);

}  // namespace jiffy
