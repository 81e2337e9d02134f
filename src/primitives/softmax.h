// softmax, log_softmax and logsumexp.
#pragma once

#include "primitives/family.h"
#include "primitives/softmax_kinds.h"

namespace jiffy::primitives {

struct SoftmaxParams {
  AxisMask axes;          // adjacent, and at least one
  bool keepdims = false;  // for logsumexp
  /// A softmax is NaN throughout a lane whose largest element is infinite. But that lane's
  /// logsumexp does not depend on the elements beside +inf, nor on any if all are -inf. As its
  /// derivative, a softmax gives those a weight of 0.
  bool is_derivative = false;
  static constexpr std::array names = {"axes", "keepdims", "is_derivative"};
};

/// With m the largest element along the axes and s the sum of exp(x - m), they are exp(x - m) / s,
/// x - m - log(s) and m + log(s). The last is m if that is infinite. The input is float32 or
/// float64, and is empty only as an empty batch.
class Softmax final : public Family<PrimitiveKind::softmax, SoftmaxParams> {
 public:
  constexpr Softmax(const char* name, SoftmaxKind member) : Family(name), member(member) {}

  bool reduces() const { return member == SoftmaxKind::logsumexp; }

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int /*i*/) const override { return reduces() ? reads_x : reads_output; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;

  const SoftmaxKind member;
};

inline constexpr Softmax softmax_p("softmax", SoftmaxKind::softmax);
inline constexpr Softmax log_softmax_p("log_softmax", SoftmaxKind::log_softmax);
inline constexpr Softmax logsumexp_p("logsumexp", SoftmaxKind::logsumexp);

}  // namespace jiffy::primitives
