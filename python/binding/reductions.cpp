// Reductions and statistics. The parameters come in NumPy's order.
#include "binder.h"
#include "core/promotion.h"
#include "jiffy/jiffy.h"
#include "subjects.h"

namespace jiffy::python {
namespace {

using MaybeDType = std::optional<DType>;

// A result bound for a wide float array is computed in that dtype, not rounded on the way.
MaybeDType working_dtype(const Array& x, MaybeDType dtype, Out out) {
  if (dtype || !out || !is_inexact(out.array().dtype())) return dtype;
  return promote_types(floating(x.dtype()), out.array().dtype());
}

template <Text Name, Array (*Function)(const Array&, const Axes&, bool, MaybeDType)>
void def_total(const Scope& scope, const char* doc) {
  scope.def_with_method(
      join({Name.characters, "(x, /, axis=None, dtype=None, out=None, keepdims=False)"}), doc,
      [](const Array& x, const Axes& axes, MaybeDType dtype, Out out, bool keepdims) {
        return result_in(Name.characters, Function(x, axes, keepdims, working_dtype(x, dtype, out)),
                         out);
      });
}

// `Which` is Axes, or one optional axis.
template <Text Name, class Which, Array (*Function)(const Array&, Which, bool)>
void def_choice(const Scope& scope, const char* doc) {
  scope.def_with_method(join({Name.characters, "(x, /, axis=None, out=None, keepdims=False)"}), doc,
                        [](const Array& x, Which axes, Out out, bool keepdims) {
                          return result_in(Name.characters, Function(x, axes, keepdims), out);
                        });
}

template <Text Name, Array (*Function)(const Array&, const Axes&, bool, double)>
void def_spread(const Scope& scope, const char* doc) {
  scope.def_with_method(
      join({Name.characters,
            "(x, /, axis=None, dtype=None, out=None, ddof=0, keepdims=False, *, correction=0)"}),
      doc,
      [](const Array& x, const Axes& axes, MaybeDType dtype, Out out, double ddof, bool keepdims,
         double correction) {
        if (ddof != 0 && correction != 0) {
          fail<ValueError>(Name.characters, ": give ddof or correction, not both");
        }
        dtype = working_dtype(x, dtype, out);
        const bool widens = dtype && is_floating(*dtype) && *dtype > floating(x.dtype());
        const Array result = Function(widens ? astype(x, promote_types(x.dtype(), float64)) : x,
                                      axes, keepdims, ddof + correction);
        return result_in(Name.characters, astype(result, dtype.value_or(result.dtype()), false),
                         out);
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

}  // namespace

void bind_reductions(PyObject* module) {
  const Scope scope(module);
  def_total<"sum", sum>(scope, "The sum. Integers and bools accumulate in 64 bits by default.");
  def_total<"prod", prod>(scope,
                          "The product. Integers and bools accumulate in 64 bits by default.");
  def_total<"mean", mean>(scope, "The mean. Integers and bools give float32.");
  def_choice<"max", const Axes&, max>(scope, "The largest element. Ties share the gradient.");
  def_choice<"min", const Axes&, min>(scope, "The smallest element. Ties share the gradient.");
  def_choice<"any", const Axes&, any>(scope, "Whether any element is true or nonzero.");
  def_choice<"all", const Axes&, all>(scope, "Whether every element is true or nonzero.");
  def_choice<"argmax", std::optional<int64_t>, argmax>(
      scope, "The position of the first largest element, or of the first NaN.");
  def_choice<"argmin", std::optional<int64_t>, argmin>(
      scope, "The position of the first smallest element, or of the first NaN.");
  def_spread<"var", var>(scope, "The variance. The divisor is the count less ddof or correction.");
  def_spread<"std", stddev>(scope, "The standard deviation: the square root of var.");
  def_scan<"cumsum", cumsum>(scope, "Running totals along an axis, or of the flattened array.");
  def_scan<"cumprod", cumprod>(scope, "Running products along an axis, or of the flattened array.");
  scope.def(
      "logsumexp(x, /, axis=None, keepdims=False)", "log(sum(exp(x))), without overflow.",
      [](const Array& x, const Axes& axes, bool keepdims) { return logsumexp(x, axes, keepdims); });
  scope.def("softmax(x, /, axis=-1)", "exp(x), scaled to sum to 1. An entry of -inf gets 0.",
            [](const Array& x, const Axes& axes) { return softmax(x, axes); });
  scope.def("log_softmax(x, /, axis=-1)", "log(softmax(x)), without underflow.",
            [](const Array& x, const Axes& axes) { return log_softmax(x, axes); });
}

}  // namespace jiffy::python
