// Reductions and prefix scans. The parameters come in NumPy's order.
#include "binding/binder.h"
#include "binding/functions/working_dtype.h"
#include "binding/module.h"
#include "core/promotion.h"
#include "jiffy/jiffy.h"
#include "ops/creation.h"
#include "ops/reduction/axes.h"

namespace jiffy::python {
namespace {

using primitives::Reduction;

using MaybeDType = std::optional<DType>;
using Initial = std::optional<Operand>;
using Mask = std::optional<Operand>;
using Reduce = Array (*)(const Array&, const Axes&, bool);

// The elements that a `where` argument selects, as a mask of x's shape.
Array selected(const char* operation, const Array& x, const Operand& mask) {
  if (mask.dtype() != bool_)
    fail<TypeError>(operation, ": where must hold bools, not ", mask.dtype());
  if (!broadcasts_to(mask.shape(), x.shape())) {
    fail<ValueError>(operation, ": where has shape ", mask.shape(), ", and the array ", x.shape());
  }
  return broadcast_to(mask.is_array() ? mask.array() : full({}, mask, bool_, device_of(x)),
                      x.shape());
}

// `x` with the identity in the places that `mask` leaves out, kept in `spare`. A term function
// would make something else of it.
const Array& masked(const Reduction& op, const Array& x, const Mask& mask, Array& spare) {
  if (mask && op.is.term)
    fail<ValueError>(op.name, ": it takes no where. Select the elements first");
  return mask ? spare = where(selected(op.name, x, *mask), x, op.identity_in(x.dtype())) : x;
}

template <const Reduction& Op, Array (*Function)(const Array&, const Axes&, bool, MaybeDType)>
void def_total(const Scope& scope) {
  scope.def_with_method(
      join({Op.name,
            "(x, /, axis=None, dtype=None, out=None, keepdims=False, initial=None, where=None)"}),
      Op.is.doc,
      [](const Array& x, const Axes& axes, MaybeDType dtype, Out out, bool keepdims,
         const Initial& initial, const Mask& mask) {
        Array spare;
        Array result =
            Function(masked(Op, x, mask, spare), axes, keepdims, working_dtype(x, dtype, out));
        if (initial) {
          const DType own = result.dtype();
          result = astype(combined(Op, full({}, *initial, computed_as(own)), result), own, false);
        }
        return result_in(Op.name, std::move(result), out);
      });
}

Array masked_mean(const Array& x, const Axes& axes, bool keepdims, MaybeDType dtype,
                  const Operand& mask) {
  const Array chosen = selected("mean", x, mask);
  const DType result = dtype.value_or(floating(x.dtype()));
  const Array total = sum(where(chosen, x, false), axes, keepdims, promote_types(result, float64));
  return astype(total / sum(chosen, axes, keepdims), result, false);
}

// A reduction that is given `initial` or `where`.
Array reduce_from(const Reduction& op, Reduce function, const Array& x, const Axes& axes,
                  bool keepdims, const Initial& initial, const Mask& mask) {
  // Without an identity, `initial` fills the places that are left out, so it must bear repeating.
  const bool needs_filler = mask && !op.is.identity;
  const bool chooses = op.is.combine == ElementwiseFunction::maximum ||
                       op.is.combine == ElementwiseFunction::minimum;
  if (needs_filler && (!chooses || op.is.term))
    fail<ValueError>(op.name, ": it has no identity, so it takes no where");
  if (needs_filler && !initial) fail<ValueError>(op.name, ": where needs an initial value");
  Array spare;
  if (!initial) return function(masked(op, x, mask, spare), axes, keepdims);
  const Array first = initial_value(op, x, *initial);
  if (x.size() == 0)
    return full(sum(x, axes, keepdims).shape(), first, first.dtype(), device_of(x));
  const Array filled =
      needs_filler ? where(selected(op.name, x, *mask), x, first) : masked(op, x, mask, spare);
  return combined(op, first, function(filled, axes, keepdims));
}

template <const Reduction& Op, Reduce Function>
void def_reduction(const Scope& scope) {
  const std::string text =
      join({Op.name, "(x, /, axis=None, out=None, keepdims=False, initial=None, where=None)"});
  const auto reduce = [](const Array& x, const Axes& axes, Out out, bool keepdims,
                         const Initial& initial, const Mask& mask) {
    return result_in(Op.name,
                     initial || mask ? reduce_from(Op, Function, x, axes, keepdims, initial, mask)
                                     : Function(x, axes, keepdims),
                     out);
  };
  if (Op.is.alias == nullptr) return scope.def_with_method(text, Op.is.doc, reduce);
  scope.def_with_method(text, Op.is.doc, reduce, {Op.is.alias});
}

template <const Reduction& Op, Reduce Function>
void def_truth(const Scope& scope) {
  scope.def_with_method(
      join({Op.name, "(x, /, axis=None, out=None, keepdims=False, *, where=None)"}), Op.is.doc,
      [](const Array& x, const Axes& axes, Out out, bool keepdims, const Mask& mask) {
        Array spare;
        return result_in(Op.name, Function(masked(Op, x, mask, spare), axes, keepdims), out);
      });
}

template <const Reduction& Op, Array (*Function)(const Array&, std::optional<int64_t>, bool)>
void def_position(const Scope& scope) {
  scope.def_with_method(join({Op.name, "(x, /, axis=None, out=None, keepdims=False)"}), Op.is.doc,
                        [](const Array& x, std::optional<int64_t> axis, Out out, bool keepdims) {
                          return result_in(Op.name, Function(x, axis, keepdims), out);
                        });
}

template <const Reduction& Op, Array (*Function)(const Array&, std::optional<int64_t>, MaybeDType)>
void def_scan(const Scope& scope) {
  scope.def_with_method(join({Op.name, "(x, /, axis=None, dtype=None, out=None)"}), Op.is.doc,
                        [](const Array& x, std::optional<int64_t> axis, MaybeDType dtype, Out out) {
                          return result_in(Op.name, Function(x, axis, working_dtype(x, dtype, out)),
                                           out);
                        });
  if (Op.is.standard_name == nullptr) return;
  scope.def(join({Op.is.standard_name,
                  "(x, /, *, axis=None, dtype=None, out=None, include_initial=False)"}),
            Op.is.standard_doc,
            [](const Array& x, std::optional<int64_t> axis, MaybeDType dtype, Out out,
               bool include_initial) {
              const char* name = Op.is.standard_name;
              if (!axis && x.ndim() > 1)
                fail<ValueError>(name, ": an array of shape ", x.shape(), " needs an axis");
              Array result = Function(x, axis, working_dtype(x, dtype, out));
              if (include_initial) {
                Shape shape = result.shape();
                shape[checked_axis(name, axis.value_or(0), result.ndim())] = 1;
                const Array first =
                    full(shape, Op.identity_in(result.dtype()), result.dtype(), device_of(x));
                result = concat({first, result}, axis.value_or(0));
              }
              return result_in(name, std::move(result), out);
            });
}

}  // namespace

void bind_reductions(PyObject* module) {
  const Scope scope(module);
#define JIFFY_BIND(name, Definition) def_total<primitives::name##_p, name>(scope);
  JIFFY_TOTALS(JIFFY_BIND)
#undef JIFFY_BIND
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
#define JIFFY_BIND(name, Definition) def_reduction<primitives::name##_p, name>(scope);
  JIFFY_REDUCTIONS(JIFFY_BIND)
#undef JIFFY_BIND
  def_truth<primitives::any_p, any>(scope);
  def_truth<primitives::all_p, all>(scope);
  scope.def("count_nonzero(x, /, axis=None, *, keepdims=False)",
            "How many elements are true or nonzero.",
            [](const Array& x, const Axes& axes, bool keepdims) {
              return count_nonzero(x, axes, keepdims);
            });
  def_position<primitives::argmax_p, argmax>(scope);
  def_position<primitives::argmin_p, argmin>(scope);
  def_variance<"var", var, true>(scope,
                                 "The variance. The divisor is the count less ddof or correction.");
  def_variance<"std", stddev, true>(scope, "The standard deviation: the square root of var.");
#define JIFFY_BIND(name, Definition) def_scan<primitives::name##_p, name>(scope);
  JIFFY_SCANS(JIFFY_BIND)
#undef JIFFY_BIND
  scope.def(
      "logsumexp(x, /, axis=None, keepdims=False)", "log(sum(exp(x))), without overflow.",
      [](const Array& x, const Axes& axes, bool keepdims) { return logsumexp(x, axes, keepdims); });
  scope.def("softmax(x, /, axis=-1)", "exp(x), scaled to sum to 1. An entry of -inf gets 0.",
            [](const Array& x, const Axes& axes) { return softmax(x, axes); });
  scope.def("log_softmax(x, /, axis=-1)", "log(softmax(x)), without underflow.",
            [](const Array& x, const Axes& axes) { return log_softmax(x, axes); });
}

}  // namespace jiffy::python
