// From operands to a call: the rules for shapes and dtypes.
#include "ops/elementwise/dispatch.h"

#include <algorithm>
#include <limits>

#include "core/element_types.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "ops/copy.h"
#include "ops/transfers.h"

namespace jiffy {
namespace {

using primitives::Elementwise;
using Operands = std::span<const Operand* const>;

// Whether the op compares its operands, or picks one. Then a number must be rounded as the arrays'
// elements were. In arithmetic it joins half precision's float32 computation as it is.
bool rounds_numbers(const Elementwise& op) {
  using enum ElementwiseFunction;
  constexpr ElementwiseFunction ordering[] = {maximum, minimum,           fmax,
                                              fmin,    nextafter_float16, nextafter_bfloat16};
  return op.is.rule == DTypeRule::comparison || op.is.rule == DTypeRule::selection ||
         std::ranges::find(ordering, op.is.function) != std::end(ordering);
}

DType promoted(Operands values, const Array* out) {
  if (values.size() == 1) return values[0]->dtype();
  const Operand& x = *values[0];
  const Operand& y = *values[1];
  const DType common = result_type(x, y);
  if (out == nullptr) return common;
  // `weak += y` stays in float64, so it has no cause to round what it holds.
  if (is_weak(out->dtype()) && is_inexact(common)) return promote_types(common, float64);
  // `unsigned += number` stays unsigned, even if the number has a width and a sign of its own.
  if (x.is_array() && !y.is_array() && !is_same_kind(common, out->dtype()))
    return promote_with_scalar(x.dtype(), y.dtype());
  return common;
}

// The dtype that the operands are converted to, before half precision is widened.
DType operand_dtype(DTypeRule rule, Operands operands, const Array* out) {
  const DType common = promoted(operands.subspan(rule == DTypeRule::selection ? 1 : 0),
                                rule == DTypeRule::comparison ? nullptr : out);
  switch (rule) {
    case DTypeRule::numeric:
      return common == bool_ ? int8 : common;
    case DTypeRule::floating:
      return floating(common);
    case DTypeRule::logical:
      return bool_;
    case DTypeRule::comparison:
      // In float32, 16777217 would equal 16777216.0.
      for (const Operand* operand : operands) {
        const bool is_counted = operand->is_array() && !is_inexact(operand->dtype());
        if (is_inexact(common) && is_counted) return promote_types(common, float64);
      }
      return common;
    default:
      return common;
  }
}

// Integers that no one dtype holds are replaced by operands that compare the same way.
bool try_exact_comparison(const Elementwise& op, Operands operands, DType common, const Array* out,
                          Array& result) {
  if (operands.size() != 2 || is_inexact(operands[0]->dtype()) ||
      is_inexact(operands[1]->dtype())) {
    return false;
  }
  for (int i = 0; i < 2; ++i) {
    const Operand& suspect = *operands[i];
    const Operand& other = *operands[1 - i];
    const auto compare = [&](const Operand& a, const Operand& b) {
      result = i == 0 ? apply_elementwise(op, a, b, out) : apply_elementwise(op, b, a, out);
      return true;
    };
    if (!suspect.is_array() && !fits(suspect.scalar(), common)) {
      const double infinity = std::numeric_limits<double>::infinity();
      return compare(suspect.scalar().as<double>() < 0 ? -infinity : infinity, other);
    }
    if (is_floating(common) && suspect.dtype() != uint64 && suspect.is_array()) {
      const Array negative = suspect.array() < 0;
      return compare(where(negative, 0, astype(suspect.array(), uint64)),
                     where(negative, 1, other));
    }
  }
  return false;
}

Shape broadcast_shape(const Elementwise& op, Operands operands, const Array* out) {
  Shape shape = operands[0]->shape();
  for (const Operand* operand : operands.subspan(1)) {
    if (!broadcast_with(shape, operand->shape())) {
      fail<ValueError>(op.name, ": cannot broadcast shapes ", shape, " and ", operand->shape());
    }
  }
  if (out == nullptr) return shape;
  if (!broadcasts_to(shape, out->shape())) {
    fail<ValueError>(op.name, ": a result of shape ", shape, " does not fit the output of shape ",
                     out->shape());
  }
  return out->shape();
}

}  // namespace

Array apply_elementwise(const Elementwise& op, Operands operands, const Array* out) {
  Array result;
  const DType common = operand_dtype(op.is.rule, operands, out);
  const bool compares = op.is.rule == DTypeRule::comparison;
  if (compares && try_exact_comparison(op, operands, common, out, result)) return result;
  if (!op.computes_in(computed_as(common))) {
    fail<TypeError>(op.name, ": not defined for dtype ", common,
                    common == bool_ ? "; use the logical operators ~ & | ^, or astype" : "");
  }
  const Shape shape = broadcast_shape(op, operands, out);

  Array constants[max_arity];
  const Array* inputs[max_arity] = {};
  bool traced = out != nullptr && is_traced(*out);
  const DType of_numbers = computed_as(common) == common || rounds_numbers(op) ? common : float32;
  for (int i = 0; i < op.is.arity; ++i) {
    const Operand& x = *operands[i];
    const DType wanted = op.is.rule == DTypeRule::selection && i == 0 ? bool_ : of_numbers;
    if (!x.is_array()) {
      constants[i] = scalar_array(op.name, x.scalar(), wanted);
    } else if (is_weak(x.dtype()) && x.dtype() != wanted &&
               (computed_as(wanted) != wanted || x.shape().empty())) {
      // The loop would not round it to half precision, and `compile` fuses only one dtype.
      constants[i] = astype(x.array(), wanted);
    }
    inputs[i] = constants[i].defined() ? &constants[i] : &x.array();
    traced |= is_traced(*inputs[i]);
  }
  Call call{op,
            {inputs, op.is.arity},
            op.result_dtype(common),
            shape,
            primitives::ElementwiseParams{strong_dtype_of(computed_as(common))}};
  if (out == nullptr) return apply(call);

  check_same_kind(op.name, call.dtype, out->dtype());
  if (traced) {  // So transforms need rules for only a few ops that write.
    overwrite(op.name, *out, apply(call));
  } else {
    call.dtype = out->dtype();
    apply_in_place(call, *out);
  }
  return {};
}

}  // namespace jiffy
