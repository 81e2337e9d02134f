// The family of reductions and prefix scans: axes, dtypes and threading for all its members.
#pragma once

#include <optional>

#include "core/op.h"
#include "kernels/table.h"

namespace jiffy {

/// Its parameter is the mask of the reduced axes. Its input is not half precision.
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

  void run(const Call& call, const Array& out) const override;
  bool differentiable(int /*i*/) const override { return is_.derivative != nullptr; }
  Reads reads(int /*i*/) const override { return is_.reads; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  bool is_linear() const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;

  kernels::Reduction kernel() const { return is_.kernel; }

  /// A contiguous row up to this long is reduced by one call of the kernel.
  static constexpr int64_t row_piece = 4096;

 private:
  Description is_;
};

/// A result of a past reduction, or its cotangent, with the reduced axes put back.
Array with_reduced_axes(const Array& result, const Primals& call);

/// The reduced axes of a past reduction or scan.
inline Axes reduced_axes(const Primals& call) { return list_axes(call.params()[0]); }

/// How many elements go into each result.
int64_t reduced_count(Dims shape, AxisMask axes);

}  // namespace jiffy
