// Counting in bins, and interpolating.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

struct BincountParams {
  int64_t first;  // the number of the result's first bin
  int64_t length;
  static constexpr std::array names = {"first", "length"};
};

/// Counts how often each bin's number occurs in an int64 array, and leaves other numbers out. With
/// a second input of real weights in the same shape, it adds those up instead: in 64 bits, and in
/// row-major order.
class Bincount final : public Family<PrimitiveKind::bincount, BincountParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int i) const override { return i == 1; }
  Reads reads(int /*i*/) const override { return reads_x; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  bool is_linear() const override { return true; }
};

/// The piecewise linear function through the points (xp, fp), at each element of x. The inputs are
/// x, xp and fp, all real. It computes in float64, and rounds to the call's dtype.
///
/// With xp[i] the last point that is not above x, the value is slope * (x - xp[i]) + fp[i], or if
/// that is NaN the same from point i + 1. It is just fp[i] at that point and on a level piece, the
/// nearest fp beyond the ends, and NaN for NaN.
class Interpolation final : public Family<PrimitiveKind::interpolation> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int /*i*/) const override { return reads_xy | reads_rest; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;
};

inline constexpr Bincount bincount_p("bincount");
inline constexpr Interpolation interp_p("interp");

}  // namespace jiffy::primitives
