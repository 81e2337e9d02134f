// What the convolution ops share with the code that computes them.
#pragma once

#include <array>
#include <cstdint>

#include "jiffy/array.h"

namespace jiffy::convolution {

/// A convolution relates three arrays, and any one can be computed from the other two: the output
/// by the convolution itself, and the others by its transposes.
///
///   input    (images, height, width, groups, channels)
///   weights  (groups, outputs, height, width, channels)
///   output   (images, height, width, groups, outputs)
enum Role : uint8_t { input, weights, output };

/// How the window moves along one axis.
struct Sliding {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

/// Fills the contiguous `arrays[result]` from the other two. All have one dtype and none is empty.
/// Only the output can be computed in integers.
void compute(Role result, const std::array<const Array*, 3>& arrays, Sliding down, Sliding across);

}  // namespace jiffy::convolution
