// pad, and the forms of its widths.
#include "binding/functions/argument_kinds.h"
#include "binding/module.h"
#include "core/promotion.h"
#include "core/shape.h"
#include "jiffy/jiffy.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/transfers.h"

namespace jiffy::python {
namespace {

using MaybeValues = std::optional<Operand>;
using Widths = Typed<"_ArrayLike | dict[int, Any]">;

// A number for the start and one for the end of each axis.
struct Ends {
  Shape before;
  Shape after;
};

Ends ends_in(PyObject* object, int ndim) {
  const Integers given("pad", object);
  const Dims values = given.values();
  if (values.size() == 1) return {values, values};
  if (!broadcasts_to(given.shape(), {ndim, 2}) && given.shape() != Dims{1, 2}) {
    fail<ValueError>("pad: integers of shape ", given.shape(),
                     " do not broadcast to a pair for each of ", ndim, " axes");
  }
  Ends ends;
  const auto each = static_cast<int>(given.shape().back());
  for (int i = 0; i < values.size(); i += each) {
    ends.before.push_back(values[i]);
    ends.after.push_back(values[i + each - 1]);
  }
  return ends;
}

Ends widths_in(PyObject* object, int ndim) {
  if (!PyDict_Check(object)) return ends_in(object, ndim);
  const Shape none = arranging::left_padded({}, ndim, 0);
  Ends ends{none, none};
  const Ref items = Ref::steal(PyDict_Items(object));
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(items.get()); ++i) {
    PyObject* const* pair = PySequence_Fast_ITEMS(PyList_GET_ITEM(items.get(), i));
    const int axis =
        checked_axis("pad", Caster<int64_t>({"pad", nullptr, {pair, 1}, 0}).get(), ndim);
    const Ends widths = ends_in(pair[1], 1);
    ends.before[axis] = widths.before[0];
    ends.after[axis] = widths.after[0];
  }
  return ends;
}

Array padded(const Array& x, const Widths& widths, const std::string& mode,
             const MaybeValues& constants, const MaybeValues& ramp_ends,
             const std::optional<IntegersLike>& lengths,
             const std::optional<std::string>& reflection) {
  PadOptions options;
  if (mode != "empty") {
    options.mode =
        static_cast<PadMode>(choice_among("pad", "mode", mode,
                                          {"constant", "edge", "reflect", "symmetric", "wrap",
                                           "linear_ramp", "maximum", "minimum", "mean", "median"}));
  }
  const auto is_used = [&](const char* keyword, bool is_given, bool applies) {
    if (is_given && !applies) fail<ValueError>("pad: mode '", mode, "' takes no ", keyword);
    return is_given;
  };
  if (is_used("constant_values", constants.has_value(), mode == "constant")) {
    options.values = constants->is_array() ? constants->array()
                                           : scalar_array("pad", constants->scalar(), x.dtype());
  }
  if (is_used("end_values", ramp_ends.has_value(), options.mode == PadMode::linear_ramp)) {
    options.values = full(ramp_ends->shape(), *ramp_ends, promote_types(x.dtype(), float64));
  }
  if (is_used("stat_length", lengths.has_value(), options.mode >= PadMode::maximum)) {
    Ends sampled = ends_in(lengths->get(), x.ndim());
    options.sampled_before = std::move(sampled.before);
    options.sampled_after = std::move(sampled.after);
  }
  if (is_used("reflect_type", reflection.has_value(),
              options.mode == PadMode::reflect || options.mode == PadMode::symmetric)) {
    options.odd = choice_among("pad", "reflect_type", *reflection, {"even", "odd"}) == 1;
  }
  const Ends ends = widths_in(widths.get(), x.ndim());
  return pad(x, ends.before, ends.after, options);
}

}  // namespace

void bind_pad(PyObject* module) {
  const Scope scope(module);
  scope.def(
      "pad(x, /, pad_width, mode='constant', *, constant_values=None, end_values=None, "
      "stat_length=None, reflect_type=None)",
      "A copy with borders. `pad_width` is one width, a (before, after) pair, a pair for each "
      "axis, or a dict from axes to either of the first two. The modes are 'constant' "
      "(`constant_values`, 0 by default), 'edge', 'wrap', 'reflect' and 'symmetric' (which repeats "
      "the edge; reflect_type='odd' also turns either upside down), 'linear_ramp' (to "
      "`end_values`, 0 by default), 'maximum', 'minimum', 'mean' and 'median' (of the nearest "
      "`stat_length` entries, or all), and 'empty'. The values and lengths may be pairs as the "
      "widths are.",
      [](const Array& x, const Widths& widths, const std::string& mode,
         const MaybeValues& constants, const MaybeValues& ramp_ends,
         const std::optional<IntegersLike>& lengths, const std::optional<std::string>& reflection) {
        return padded(x, widths, mode, constants, ramp_ends, lengths, reflection);
      });
}

}  // namespace jiffy::python
