// Norms that neither overflow nor vanish on the way.
//
// The powers are first summed as they are. These then find the rare lanes whose sum left the range
// of the floats, and do those again on scaled elements. So ordinary input is read once, and a
// lane's bits do not depend on its neighbours.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

struct NormParams {
  AxisMask axes;
  double order;  // finite, and not 0
  static constexpr std::array names = {"axes", "order"};
};

/// `(sum(abs(x) ** order, axes) / divisor) ** (1 / order)`. The inputs are `x`, those norms as
/// first found, in float32 or float64, and for order 2 maybe the divisor. It copies each norm,
/// unless that is infinite, or so small that terms which underflowed could have changed it: that
/// is, if the mean of the powers is below the least normal number.
class NormRepair final : public Family<PrimitiveKind::norm_repair, NormParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int /*j*/) const override {
    return {call.inputs[1].dtype(), call.inputs[1].shape()};
  }
  bool differentiable(int i) const override { return i == 0; }
  Reads reads(int /*i*/) const override { return reads_x | reads_rest | reads_output; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;
};

/// A write. Its target holds `x * (g / norms)`, and its inputs are those three, which are real. In
/// a lane whose quotient left the range of the floats, it writes `x / norms * g`, computed in
/// float64. It never meets a tracer.
class NormGradientRepair final : public Family<PrimitiveKind::norm_gradient_repair, NormParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int /*j*/) const override {
    return {call.dtype, call.inputs[0].shape()};
  }
};

inline constexpr NormRepair norm_repair_p("vector_norm");
inline constexpr NormGradientRepair norm_gradient_repair_p("vector_norm");

}  // namespace jiffy::primitives
