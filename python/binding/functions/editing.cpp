// Padding, and adding, removing, choosing and replacing entries.
#include "binding/functions/arranging.h"
#include "core/promotion.h"
#include "core/scratch.h"
#include "core/storage.h"
#include "jiffy/arranging.h"
#include "jiffy/jiffy.h"
#include "ops/arranging/support.h"
#include "ops/transfers.h"

namespace jiffy::python {

/// A sequence whose numbers stay scalars, and so adopt the dtype of the arrays among them.
struct Choices {
  std::span<const Operand> operands;
};

template <>
struct Caster<Choices> {
  static constexpr Annotation annotation = Caster<std::span<const Array>>::annotation;
  explicit Caster(const Argument& argument) {
    if (PySequence_Check(argument.object()) == 0) argument.refuse("a sequence of arrays");
    items = Ref::steal(PySequence_Tuple(argument.object()));
    const std::span<PyObject* const> all(PySequence_Fast_ITEMS(items.get()),
                                         tuple_size(items.get()));
    arrays.pad_to(static_cast<int>(all.size()), Array());
    for (size_t i = 0; i < all.size(); ++i) {
      Scalar scalar;
      if (!to_scalar(all[i], scalar)) {
        arrays[i] = Caster<Array>({argument.function, nullptr, all, i}).get();
      }
      operands.push_back(arrays[i].defined() ? Operand(arrays[i]) : Operand(scalar));
    }
  }
  Caster(const Caster&) = delete;
  Choices get() const { return {operands}; }
  Ref items;
  detail::SmallVector<Array, 6> arrays;
  detail::SmallVector<Operand, 6> operands;
};

namespace {

using MaybeAxis = std::optional<int64_t>;
using MaybeValues = std::optional<Operand>;
using Places = Typed<"slice | _ArrayLike">;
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

// The positions along an axis that a slice, a mask or integers name.
class Positions {
 public:
  Positions(const char* operation, PyObject* object, const Array& x, MaybeAxis axis)
      : length(!axis || x.ndim() == 0 ? x.size()
                                      : x.shape()[checked_axis(operation, *axis, x.ndim())]) {
    if (PySlice_Check(object)) {
      read_slice(operation, object);
    } else if (given.emplace(operation, object).are_bools()) {
      read_mask(operation);
    } else {
      values = given->values();
    }
  }
  Positions(const Positions&) = delete;

  int64_t length;                 // of the axis
  std::optional<Integers> given;  // unless it is a slice
  Dims values;

 private:
  void read_slice(const char* operation, PyObject* slice) {
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    check(PySlice_Unpack(slice, &start, &stop, &step));
    const int64_t count = PySlice_AdjustIndices(length, &start, &stop, step);
    check_integer_count(operation, count);
    auto* found = scratch_.emplace(count * sizeof(int64_t)).as<int64_t>();
    for (int64_t i = 0; i < count; ++i) found[i] = start + i * step;
    values = {found, found + count};
  }

  void read_mask(const char* operation) {
    if (given->shape().size() != 1) {
      fail<ValueError>(operation, ": a mask must be a vector, got shape ", given->shape());
    }
    const Dims flags = given->values();
    auto* found = scratch_.emplace(flags.size() * sizeof(int64_t)).as<int64_t>();
    int64_t count = 0;
    for (int i = 0; i < flags.size(); count += flags[i++]) found[count] = i;
    values = {found, found + count};
  }

  std::optional<Scratch> scratch_;
};

void bind_resizing(const Scope& scope) {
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
  scope.def("append(x, /, values, axis=None)",
            "A copy with `values` joined to the end of an axis, or both flattened.",
            [](const Array& x, const Operand& values, MaybeAxis axis) {
              return append(x, values, axis);
            });
  scope.def(
      "insert(x, /, obj, values, axis=None)",
      "A copy with `values`, in x's dtype, inserted along an axis or into the flattened array. "
      "They go before the positions in `obj`: integers, a slice or a mask. With a single "
      "integer, the first axis of `values` runs over the new entries.",
      [](const Array& x, const Places& where, const Operand& values, MaybeAxis axis) {
        const Positions positions("insert", where.get(), x, axis);
        const int ndim = positions.given ? positions.given->shape().size() : 1;
        if (ndim == 0) return insert(x, positions.values[0], values, axis);
        if (ndim > 1) fail<ValueError>("insert: the positions have ", ndim, " axes, not 1");
        return insert_at(x, positions.values, values, axis);
      });
  scope.def(
      "delete(x, /, obj, axis=None)",
      "A copy without some entries along an axis, or of the flattened array. `obj` names them: "
      "integers, a slice or a mask.",
      [](const Array& x, const Places& where, MaybeAxis axis) {
        const Positions positions("delete", where.get(), x, axis);
        const std::optional<Integers>& given = positions.given;
        if (given && given->are_bools() && given->shape()[0] != positions.length) {
          fail<ValueError>("delete: a mask of shape ", given->shape(),
                           " does not match an axis of length ", positions.length);
        }
        return erase(x, positions.values, axis);
      });
  scope.def(
      "diff(x, /, n=1, axis=-1, prepend=None, append=None)",
      "Each entry along an axis less the one before it, `n` times over; for bools, whether "
      "they differ. `prepend` and `append` are joined to x first, and a number makes one entry.",
      [](const Array& x, int64_t order, int64_t axis, const std::optional<Operand>& before,
         const std::optional<Operand>& after) { return diff(x, order, axis, before, after); });
}

void bind_choosing(const Scope& scope) {
  constexpr auto compress_doc =
      "The entries along an axis, or of the flattened array, for which the vector `condition` is "
      "nonzero. It may be shorter than the axis.";
  scope.def("compress(condition, x, /, axis=None, out=None)", compress_doc,
            [](const Array& condition, const Array& x, MaybeAxis axis, Out out) {
              return result_in("compress", compress(condition, x, axis), out);
            });
  Scope(&array_type)
      .def("compress(self, /, condition, axis=None, out=None)", compress_doc,
           [](const Array& x, const Array& condition, MaybeAxis axis, Out out) {
             return result_in("compress", compress(condition, x, axis), out);
           });
  scope.def("select(condlist, choicelist, default=0)",
            "At each place, the choice of the first condition that holds there, or else `default`. "
            "They all broadcast together.",
            [](std::span<const Array> conditions, Choices choices, const Operand& otherwise) {
              return select(conditions, choices.operands, otherwise);
            });
  scope.def_with_method(
      "choose(x, /, choices, out=None, mode='raise')",
      "At each place, the choice whose number x holds there. They all broadcast together. A number "
      "out of range raises, or with mode 'wrap' or 'clip' is brought into range.",
      [](const Array& indices, Choices choices, Out out, const std::string& mode) {
        return result_in("choose",
                         choose(as_indices(indices), choices.operands, index_mode("choose", mode)),
                         out);
      });
  scope.def_with_method(
      "put(x, /, indices, values, mode='raise')",
      "Writes `values`, repeated if they are too few, at `indices` into x's elements in row-major "
      "order. An index out of range raises, or with mode 'wrap' or 'clip' is brought into range.",
      [](const Typed<"Array">& x, const Array& indices, const Operand& values,
         const Typed<"str">& mode) {
        static PyObject* const usual = intern("raise");
        put(writable_array("put", x.get()), as_indices(indices), values,
            mode.get() == usual ? IndexMode::raise : index_mode("put", text_of(mode.get())));
      });
  scope.def(
      "put_along_axis(x, /, indices, values, axis=-1)",
      "Writes `values`, broadcast, where take_along_axis reads.",
      [](const Typed<"Array">& x, const Array& indices, const Operand& values, MaybeAxis axis) {
        put_along_axis(writable_array("put_along_axis", x.get()), as_indices(indices), values,
                       axis);
      });
}

}  // namespace

void bind_editing(const Scope& scope) {
  bind_resizing(scope);
  bind_choosing(scope);
}

}  // namespace jiffy::python
