// The elementwise family: broadcasting, promotion, loops and derivatives for all its members.
#pragma once

#include "core/op.h"
#include "kernels/elementwise.h"

namespace jiffy {

/// Its one parameter is the dtype in which it computes.
class ElementwiseOp final : public Op {
 public:
  /// `g` times the derivative by one input.
  using Partial = Array (*)(const Array& g, const Primals& at);

  /// Larger calls skip the short cuts, and may use threads. The general way's cost is lost in the
  /// work by then.
  static constexpr int64_t small_size = 8192;

  struct Description {
    const char* name;
    kernels::Elementwise kernel;
    int arity;
    kernels::DTypeRule rule;
    kernels::Field field;
    bool is_costly;
    Partial partials[kernels::max_arity];
    Reads reads[kernels::max_arity];
  };

  constexpr explicit ElementwiseOp(const Description& description)
      : Op(description.name), is(description) {
    for (int i = 0; i < dtype_codes; ++i) {
      const auto dtype = static_cast<DType>(i);
      results_[i] = is.rule == kernels::DTypeRule::comparison ? bool_
                    : is.field == kernels::Field::real        ? real_dtype_of(dtype)
                    : is.field == kernels::Field::complex     ? complex_dtype_of(dtype)
                                                              : dtype;
    }
  }

  /// Each writes to `out` and returns no array if `out` is given.
  Array operator()(const Operand& x, const Array* out) const;
  Array operator()(const Operand& x, const Operand& y, const Array* out) const;
  Array operator()(const Operand& x, const Operand& y, const Operand& z, const Array* out) const;

  void run(const Call& call, const Array& out) const override;
  int64_t work(const Call& call, const Array& out) const override;
  bool differentiable(int i) const override { return is.partials[i] != nullptr; }
  Reads reads(int i) const override { return is.reads[i]; }
  void pull_back(Backward& call, const Array& cotangent) const override;

  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;
  bool may_fail(DType result) const override {
    return is.kernel == kernels::Elementwise::pow && !is_inexact(result);
  }

  DType result_dtype(DType operands) const { return results_[detail::code_of(operands)]; }

  /// The dtype in which the kernel takes an operand: 0 is the output, and the inputs follow.
  DType kernel_dtype(DType computed, int operand) const {
    if (operand == 0) return result_dtype(computed);
    return operand == 1 && is.rule == kernels::DTypeRule::selection ? bool_ : computed;
  }

  /// A shorter row costs less to copy into a tile than to call the kernel for.
  static constexpr int64_t shortest_direct_row = 8;

  /// Whether to call the kernel row by row: the rows are long, or few.
  static constexpr bool is_worth_rows(int64_t size, int64_t columns) {
    return columns >= shortest_direct_row || size <= shortest_direct_row * columns;
  }

  const Description is;

 private:
  static constexpr int dtype_codes = 2 * detail::weak_bit;

  DType results_[dtype_codes] = {};
};

}  // namespace jiffy
