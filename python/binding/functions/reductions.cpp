// Reductions and running totals. The parameters come in NumPy's order.
#include "binding/binder.h"
#include "binding/functions/spread.h"
#include "binding/subjects.h"
#include "core/element.h"
#include "core/promotion.h"
#include "core/shape.h"
#include "jiffy/jiffy.h"
#include "ops/creation.h"

namespace jiffy::python {
namespace {

using MaybeDType = std::optional<DType>;

using Initial = std::optional<Operand>;
using Mask = std::optional<Operand>;
using Combine = Array (*)(const Operand&, const Operand&);

// The elements that a `where` argument selects, as a mask of x's shape.
Array selected(const char* operation, const Array& x, const Operand& mask) {
  if (mask.dtype() != bool_)
    fail<TypeError>(operation, ": where must hold bools, not ", mask.dtype());
  if (!broadcasts_to(mask.shape(), x.shape())) {
    fail<ValueError>(operation, ": where has shape ", mask.shape(), ", and the array ", x.shape());
  }
  return broadcast_to(mask.is_array() ? mask.array() : array(mask.scalar()), x.shape());
}

// `x` with `filler` in the places that `mask` leaves out, kept in `spare`.
const Array& masked(const char* operation, const Array& x, const Mask& mask, const Operand& filler,
                    Array& spare) {
  return mask ? spare = where(selected(operation, x, *mask), x, filler) : x;
}

template <Text Name, Array (*Function)(const Array&, const Axes&, bool, MaybeDType), Combine Step,
          bool Identity>
void def_total(const Scope& scope, const char* doc) {
  scope.def_with_method(
      join({Name.characters,
            "(x, /, axis=None, dtype=None, out=None, keepdims=False, initial=None, where=None)"}),
      doc,
      [](const Array& x, const Axes& axes, MaybeDType dtype, Out out, bool keepdims,
         const Initial& initial, const Mask& mask) {
        Array spare;
        Array result = Function(masked(Name.characters, x, mask, Identity, spare), axes, keepdims,
                                working_dtype(x, dtype, out));
        if (initial) {
          const DType own = result.dtype();
          result = astype(Step(full({}, *initial, computed_as(own)), result), own, false);
        }
        return result_in(Name.characters, std::move(result), out);
      });
}

Array masked_mean(const Array& x, const Axes& axes, bool keepdims, MaybeDType dtype,
                  const Operand& mask) {
  const Array chosen = selected("mean", x, mask);
  const DType result = dtype.value_or(floating(x.dtype()));
  const Array total = sum(where(chosen, x, false), axes, keepdims, promote_types(result, float64));
  return astype(total / sum(chosen, axes, keepdims), result, false);
}

template <Text Name, Array (*Function)(const Array&, const Axes&, bool), Combine Step>
void def_extreme(const Scope& scope, const char* doc, const char* alias) {
  scope.def_with_method(
      join({Name.characters,
            "(x, /, axis=None, out=None, keepdims=False, initial=None, where=None)"}),
      doc,
      [](const Array& x, const Axes& axes, Out out, bool keepdims, const Initial& initial,
         const Mask& mask) {
        if (!initial) {
          if (mask) fail<ValueError>(Name.characters, ": where needs an initial value");
          return result_in(Name.characters, Function(x, axes, keepdims), out);
        }
        const Array first = full({}, *initial, x.dtype());
        if (x.size() == 0)
          return result_in(Name.characters, full(sum(x, axes, keepdims).shape(), first), out);
        Array spare;
        return result_in(
            Name.characters,
            Step(first, Function(masked(Name.characters, x, mask, first, spare), axes, keepdims)),
            out);
      },
      {alias});
}

template <Text Name, Array (*Function)(const Array&, const Axes&, bool), bool Identity>
void def_truth(const Scope& scope, const char* doc) {
  scope.def_with_method(
      join({Name.characters, "(x, /, axis=None, out=None, keepdims=False, *, where=None)"}), doc,
      [](const Array& x, const Axes& axes, Out out, bool keepdims, const Mask& mask) {
        Array spare;
        return result_in(
            Name.characters,
            Function(masked(Name.characters, x, mask, Identity, spare), axes, keepdims), out);
      });
}

template <Text Name, Array (*Function)(const Array&, std::optional<int64_t>, bool)>
void def_position(const Scope& scope, const char* doc) {
  scope.def_with_method(join({Name.characters, "(x, /, axis=None, out=None, keepdims=False)"}), doc,
                        [](const Array& x, std::optional<int64_t> axis, Out out, bool keepdims) {
                          return result_in(Name.characters, Function(x, axis, keepdims), out);
                        });
}

template <Text Name, Array (*Function)(const Array&, std::optional<int64_t>, MaybeDType)>
void def_scan(const Scope& scope, const char* doc) {
  scope.def_with_method(join({Name.characters, "(x, /, axis=None, dtype=None, out=None)"}), doc,
                        [](const Array& x, std::optional<int64_t> axis, MaybeDType dtype, Out out) {
                          return result_in(Name.characters,
                                           Function(x, axis, working_dtype(x, dtype, out)), out);
                        });
}

// The standard's form, which does not flatten.
template <Text Name, Array (*Function)(const Array&, std::optional<int64_t>, MaybeDType),
          int Identity>
void def_standard_scan(const Scope& scope, const char* doc) {
  scope.def(
      join({Name.characters, "(x, /, *, axis=None, dtype=None, out=None, include_initial=False)"}),
      doc,
      [](const Array& x, std::optional<int64_t> axis, MaybeDType dtype, Out out,
         bool include_initial) {
        if (!axis && x.ndim() > 1)
          fail<ValueError>(Name.characters, ": an array of shape ", x.shape(), " needs an axis");
        Array result = Function(x, axis, working_dtype(x, dtype, out));
        if (include_initial) {
          Shape first = result.shape();
          first[checked_axis(Name.characters, axis.value_or(0), result.ndim())] = 1;
          const Array initial = full(first, Identity, result.dtype(), device_of(result));
          result = concat({initial, result}, axis.value_or(0));
        }
        return result_in(Name.characters, std::move(result), out);
      });
}

}  // namespace

void bind_reductions(PyObject* module) {
  const Scope scope(module);
  def_total<"sum", sum, add, false>(
      scope, "The sum. Integers and bools accumulate in 64 bits by default.");
  def_total<"prod", prod, multiply, true>(
      scope, "The product. Integers and bools accumulate in 64 bits by default.");
  scope.def_with_method(
      "mean(x, /, axis=None, dtype=None, out=None, keepdims=False, *, where=None)",
      "The mean. Integers and bools give weak float64.",
      [](const Array& x, const Axes& axes, MaybeDType dtype, Out out, bool keepdims,
         const Mask& mask) {
        dtype = working_dtype(x, dtype, out);
        return result_in(
            "mean",
            mask ? masked_mean(x, axes, keepdims, dtype, *mask) : mean(x, axes, keepdims, dtype),
            out);
      });
  def_extreme<"max", max, maximum>(scope, "The largest element. Ties share the gradient.", "amax");
  def_extreme<"min", min, minimum>(scope, "The smallest element. Ties share the gradient.", "amin");
  def_truth<"any", any, false>(scope, "Whether any element is true or nonzero.");
  def_truth<"all", all, true>(scope, "Whether every element is true or nonzero.");
  scope.def("count_nonzero(x, /, axis=None, *, keepdims=False)",
            "How many elements are true or nonzero.",
            [](const Array& x, const Axes& axes, bool keepdims) {
              return count_nonzero(x, axes, keepdims);
            });
  def_position<"argmax", argmax>(scope,
                                 "The position of the first largest element, or of the first NaN.");
  def_position<"argmin", argmin>(
      scope, "The position of the first smallest element, or of the first NaN.");
  def_spread<"var", var, true>(scope,
                               "The variance. The divisor is the count less ddof or correction.");
  def_spread<"std", stddev, true>(scope, "The standard deviation: the square root of var.");
  def_scan<"cumsum", cumsum>(scope, "Running totals along an axis, or of the flattened array.");
  def_scan<"cumprod", cumprod>(scope, "Running products along an axis, or of the flattened array.");
  def_standard_scan<"cumulative_sum", cumsum, 0>(
      scope, "Running totals along an axis, optionally from a first 0.");
  def_standard_scan<"cumulative_prod", cumprod, 1>(
      scope, "Running products along an axis, optionally from a first 1.");
  scope.def(
      "logsumexp(x, /, axis=None, keepdims=False)", "log(sum(exp(x))), without overflow.",
      [](const Array& x, const Axes& axes, bool keepdims) { return logsumexp(x, axes, keepdims); });
  scope.def("softmax(x, /, axis=-1)", "exp(x), scaled to sum to 1. An entry of -inf gets 0.",
            [](const Array& x, const Axes& axes) { return softmax(x, axes); });
  scope.def("log_softmax(x, /, axis=-1)", "log(softmax(x)), without underflow.",
            [](const Array& x, const Axes& axes) { return log_softmax(x, axes); });
}

}  // namespace jiffy::python
