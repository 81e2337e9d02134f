// The family of reductions and prefix scans: axes, dtypes and threading for all its members.
#pragma once

#include <optional>

#include "core/op.h"
#include "kernels/table.h"

namespace jiffy {

/// Its parameters are the mask of the reduced axes, and the dtype in which it reads its input.
class ReductionOp final : public Op {
 public:
  /// The cotangent of the input. `g` has the reduced axes, with length 1.
  using Derivative = Array (*)(const Array& g, const Primals& at);

  struct Description {
    const char* name;
    kernels::Reduction kernel;
    std::optional<int> identity = {};  // the result for no elements; an error without one
    Derivative derivative = nullptr;
    Reads reads = reads_nothing;
    Derivative forward = nullptr;  // from a tangent, for a scan that is not linear
  };

  constexpr explicit ReductionOp(const Description& description)
      : Op(description.name), is_(description) {}

  Array operator()(const Array& x, const Axes& axes, bool keepdims) const;

  /// The same for `x` converted to `computed`, which is not half precision, without that copy.
  Array reading_as(DType computed, const Array& x, const Axes& axes, bool keepdims) const;

  void run(const Call& call, const Array& out) const override;
  bool differentiable(int /*i*/) const override { return is_.derivative != nullptr; }
  Reads reads(int /*i*/) const override { return is_.reads; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  bool is_linear() const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;

  kernels::Reduction kernel() const { return is_.kernel; }

 private:
  Description is_;
};

/// `sum`, and the sum of squares of a real array, in an inexact dtype that is not half precision.
Array sum_as(DType computed, const Array& x, const Axes& axes, bool keepdims);
Array sum_of_squares_as(DType computed, const Array& x, const Axes& axes, bool keepdims);

Shape reduced_shape(Dims shape, AxisMask axes, bool keepdims);

/// A result of a past reduction, or its cotangent, with the reduced axes put back.
Array with_reduced_axes(const Array& result, const Primals& call);

/// The reduced axes of a past reduction or scan.
inline Axes reduced_axes(const Primals& call) { return list_axes(call.params()[0]); }

/// How many elements go into each result.
int64_t reduced_count(Dims shape, AxisMask axes);

/// The same, for axes that are yet to be checked.
int64_t count_along(const char* operation, const Array& x, const Axes& axes);

/// For a reduction with no identity: throws if no element would go into a result.
void check_reducible(const char* operation, const Array& x, const Axes& axes);

}  // namespace jiffy
