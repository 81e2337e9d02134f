// The family of reductions and prefix scans.
#pragma once

#include <optional>

#include "primitives/family.h"
#include "primitives/reduction_kinds.h"
#include "primitives/segments.h"

namespace jiffy::primitives {

struct ReductionParams {
  AxisMask axes;
  DType computed;  // The input is read as this, which is never half precision.
  bool keepdims;
  static constexpr std::array names = {"axes", "computed", "keepdims"};
};

class Reduction final : public Family<PrimitiveKind::reduction, ReductionParams> {
 public:
  /// The cotangent of the input. `g` has the reduced axes, with length 1.
  using Derivative = Array (*)(const Array& g, const Primals& at);

  struct Description {
    const char* name;
    ReductionKind kind;
    std::optional<int> identity = {};  // the result for no elements; an error without one
    Derivative derivative = nullptr;
    Reads reads = reads_nothing;
    Derivative forward = nullptr;  // from a tangent, for a scan that is not linear
  };

  constexpr explicit Reduction(const Description& description)
      : Family(description.name), is(description), in_segments(*this, description.name) {}

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return is.derivative != nullptr; }
  Reads reads(int /*i*/) const override { return is.reads; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  bool is_linear() const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;

  const Description is;
  const SegmentReduction in_segments;
};

extern constinit const Reduction sum_p, sum_of_squares_p, prod_p, max_p, min_p, any_p, all_p,
    argmax_p, argmin_p, cumsum_p, cumprod_p;

}  // namespace jiffy::primitives

namespace jiffy {

DType reduced_dtype(ReductionKind kind, DType computed);

Shape reduced_shape(Dims shape, AxisMask axes, bool keepdims);

/// How many elements go into each result.
int64_t reduced_count(Dims shape, AxisMask axes);

/// A result of a past reduction along `axes`, or its cotangent, with those axes put back.
Array with_reduced_axes(const Array& result, const Primals& at, AxisMask axes);

}  // namespace jiffy
