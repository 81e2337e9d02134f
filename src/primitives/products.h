// Sums of products. Both inputs of each have the result's dtype.
#pragma once

#include <algorithm>

#include "primitives/family.h"

namespace jiffy::primitives {

/// Only the derivative reads these. The cotangent of an input that is column-major, as `w.T` is, is
/// made so too, and then reaches `w` without a copy.
struct MatmulParams {
  bool x_column_major;
  bool y_column_major;
  static constexpr std::array names = {"x_column_major", "y_column_major"};
};

/// NumPy's `matmul`. The leading axes broadcast. A vector is a row on the left and a column on the
/// right, and the result lacks that axis. Half precision is summed in float32.
class Matmul final : public Family<PrimitiveKind::matmul, MatmulParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int i) const override { return i == 0 ? reads_y : reads_x; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;
};

/// Dot products along the last axis, which is short and not empty, in float32 or float64. The other
/// axes broadcast. As a batch of `matmul`, they would cost more to start than to compute.
class ShortDots final : public Family<PrimitiveKind::short_dots> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int i) const override { return i == 0 ? reads_y : reads_x; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;
};

struct SlidingDotsParams {
  int64_t shift;
  int64_t count;  // of the results
  static constexpr std::array names = {"shift", "count"};
};

/// From two vectors that are not empty, element i is the sum of `signal[i + shift + j] *
/// weights[j]` over the j for which both exist. Padding with zeros instead would turn an infinite
/// weight into NaN where it meets nothing.
class SlidingDots final : public Family<PrimitiveKind::sliding_dots, SlidingDotsParams> {
 public:
  using Family::Family;

  /// For operands of any dtypes. Half precision is computed in float32.
  Array operator()(const Array& signal, const Array& weights, SlidingDotsParams params) const;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int i) const override { return i == 0 ? reads_y : reads_x; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
};

inline constexpr Matmul matmul_p("matmul");
inline constexpr ShortDots short_dots_p("vecdot");
inline constexpr SlidingDots sliding_dots_p("correlate");

}  // namespace jiffy::primitives

namespace jiffy {

/// The part of a shape or of strides that comes before the matrices. A vector has none.
inline Dims stack_of(Dims dims) { return dims.slice(0, std::max(dims.size() - 2, 0)); }

}  // namespace jiffy
