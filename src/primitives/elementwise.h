// The elementwise family: a function of up to three elements, over arrays that broadcast.
#pragma once

#include "primitives/elementwise_functions.h"
#include "primitives/family.h"

namespace jiffy::primitives {

struct ElementwiseParams {
  DType computed;  // The inputs are converted to it. It is never half precision.
  static constexpr std::array names = {"computed"};
};

/// The result is converted to the call's dtype, and broadcast to its shape. A target may overlap
/// the inputs.
class Elementwise final : public Family<PrimitiveKind::elementwise, ElementwiseParams> {
 public:
  /// `g` times the derivative by one input.
  using Partial = Array (*)(const Array& g, const Primals& at);

  struct Description {
    const char* name;
    ElementwiseFunction function;
    int arity;
    DTypeRule rule;
    Field field;
    bool is_costly;
    uint32_t dtypes;  // a bit, by ordinal, for each that it computes in
    Partial partials[max_arity];
    Reads reads[max_arity];
  };

  constexpr explicit Elementwise(const Description& description)
      : Family(description.name), is(description) {
    for (int i = 0; i < dtype_codes; ++i) {
      const auto dtype = static_cast<DType>(i);
      results_[i] = is.rule == DTypeRule::comparison ? bool_
                    : is.field == Field::real        ? real_dtype_of(dtype)
                    : is.field == Field::complex     ? complex_dtype_of(dtype)
                                                     : dtype;
    }
  }

  bool computes_in(DType dtype) const { return (is.dtypes >> detail::ordinal(dtype) & 1) != 0; }

  DType result_dtype(DType operands) const { return results_[detail::code_of(operands)]; }

  /// The dtype in which the function takes an operand: 0 is the result, and the inputs follow.
  DType operand_dtype(DType computed, int operand) const {
    if (operand == 0) return result_dtype(computed);
    return operand == 1 && is.rule == DTypeRule::selection ? bool_ : computed;
  }

  ArrayType infer(const Call& call, int j) const override;
  bool may_fail(DType result) const override {
    return is.function == ElementwiseFunction::pow && !is_inexact(result);
  }
  bool differentiable(int i) const override { return is.partials[i] != nullptr; }
  Reads reads(int i) const override { return is.reads[i]; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;

  const Description is;

 private:
  static constexpr int dtype_codes = 2 * detail::weak_bit;

  DType results_[dtype_codes] = {};
};

extern constinit const Elementwise
    elementwise_members[static_cast<int>(ElementwiseFunction::count)];

constexpr const Elementwise& elementwise(ElementwiseFunction function) {
  return elementwise_members[static_cast<int>(function)];
}

}  // namespace jiffy::primitives
