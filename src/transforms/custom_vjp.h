// Calling a function that has its own derivative.
#pragma once

#include "core/transform.h"
#include "jiffy/transforms.h"

namespace jiffy {

/// Hands the call to the innermost transform among the inputs, as `apply` does with an op.
Arrays apply_custom(const CustomVjp& custom, const Arrays& inputs);

/// Throws if a result was computed from a tracer that the function captured: the rule knows
/// nothing of it.
void check_captured_nothing(const Arrays& results, const Transform& transform);

/// Calls `backward`, and checks that it gives one cotangent for each input, of its shape.
Arrays checked_backward(const CustomVjp::Backward& backward, const Arrays& residuals,
                        const Arrays& cotangents, std::span<const Shape> input_shapes);

}  // namespace jiffy
