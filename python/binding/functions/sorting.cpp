// Sorting, selecting, and searching what is sorted.
#include "jiffy/sorting.h"

#include "binding/binder.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/module.h"
#include "core/thread_state.h"

namespace jiffy::python {

/// A `kth` parameter. Unlike a shape, it may be of any length.
struct Ranks {
  Shape list;
};

template <>
struct Caster<Ranks> {
  static constexpr Annotation annotation{"_Shape"};
  explicit Caster(const Argument& argument) {
    PyObject* object = argument.object();
    if (PyLong_Check(object) || PySequence_Size(object) <= max_ndim) {
      PyErr_Clear();
      value.list = Caster<Dims>(argument).value;
      return;
    }
    if (is_numpy_array(object)) note_read(argument.function);
    const Ref items = Ref::steal(PySequence_Tuple(object));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i) {
      value.list.push_back(
          integer_argument(argument, PyTuple_GET_ITEM(items.get(), i), "integers"));
    }
  }
  const Ranks& get() const { return value; }
  Ranks value;
};

namespace {

using MaybeAxis = std::optional<int64_t>;
using MaybeBool = std::optional<bool>;
using MaybeText = std::optional<std::string>;

// One algorithm serves for every kind. As in NumPy, the first letter names it.
void check_sort_kind(const char* operation, const MaybeText& kind) {
  if (kind && kind->find_first_of("qmhsQMHS") != 0) {
    fail<ValueError>(operation, ": kind must be 'quicksort', 'mergesort', 'heapsort' or 'stable', ",
                     "got '", *kind, "'");
  }
}

void check_partition_kind(const char* operation, const std::string& kind) {
  if (kind != "introselect") {
    fail<ValueError>(operation, ": kind must be 'introselect', got '", kind, "'");
  }
}

void bind_sorts(const Scope& scope, const Scope& methods) {
  scope.def("sort(x, /, axis=-1, kind=None, *, descending=False, stable=True)",
            "A copy sorted along an axis, or flattened if axis is None. NaN comes last in either "
            "direction, -0.0 equals 0.0, and complex numbers go by real part and then imaginary "
            "part. It is always stable, whatever kind and stable say.",
            [](const Array& x, MaybeAxis axis, const MaybeText& kind, bool descending, MaybeBool) {
              check_sort_kind("sort", kind);
              return sort(x, axis, descending);
            });
  methods.def("sort(self, /, axis=-1, kind=None, *, descending=False, stable=True)",
              "Sorts in place, in the order of jiffy.sort.",
              [](const Array& x, int64_t axis, const MaybeText& kind, bool descending, MaybeBool) {
                check_sort_kind("sort", kind);
                overwrite("sort", x, sort(x, axis, descending));
              });
  scope.def_with_method(
      "argsort(x, /, axis=-1, kind=None, *, descending=False, stable=True)",
      "The int64 positions of the elements in the order of sort. Equal elements keep their order, "
      "in either direction.",
      [](const Array& x, MaybeAxis axis, const MaybeText& kind, bool descending, MaybeBool) {
        check_sort_kind("argsort", kind);
        return argsort(x, axis, descending);
      });
  scope.def("lexsort(keys, axis=-1)",
            "The positions that sort by the last key, ties by the key before it, and so on. The "
            "keys are arrays of one shape, or the rows of an array.",
            [](std::span<const Array> keys, int64_t axis) { return lexsort(keys, axis); });
}

void bind_selections(const Scope& scope, const Scope& methods) {
  scope.def("topk(x, /, k, axis=-1)",
            "The k largest elements along an axis, in descending order, and their positions. Of "
            "equal elements the first comes first. As in max, NaN counts as the largest.",
            [](const Array& x, int64_t k, int64_t axis) { return topk(x, k, axis); });
  scope.def("partition(x, /, kth, axis=-1, kind='introselect')",
            "A copy that has at each position in kth the element that sort would put there, with "
            "none greater before it and none less after it. The order is otherwise unspecified.",
            [](const Array& x, const Ranks& kth, MaybeAxis axis, const std::string& kind) {
              check_partition_kind("partition", kind);
              return partition(x, kth.list, axis);
            });
  methods.def("partition(self, /, kth, axis=-1, kind='introselect')",
              "Partitions in place, as jiffy.partition does.",
              [](const Array& x, const Ranks& kth, int64_t axis, const std::string& kind) {
                check_partition_kind("partition", kind);
                overwrite("partition", x, partition(x, kth.list, axis));
              });
  scope.def_with_method(
      "argpartition(x, /, kth, axis=-1, kind='introselect')",
      "The int64 positions of the elements in the order of partition.",
      [](const Array& x, const Ranks& kth, MaybeAxis axis, const std::string& kind) {
        check_partition_kind("argpartition", kind);
        return argpartition(x, kth.list, axis);
      });
}

}  // namespace

void bind_sorting(PyObject* module) {
  const Scope scope(module);
  const Scope methods(&array_type);
  bind_sorts(scope, methods);
  bind_selections(scope, methods);
  scope.def_with_method(
      "searchsorted(x, /, v, side='left', sorter=None)",
      "Where each of v belongs in the ascending vector x: before its equals, or with side='right' "
      "after them. If x is not sorted, sorter holds the positions that sort it. Arrays of "
      "different dtypes are compared exactly.",
      [](const Array& x, const Operand& values, const std::string& side,
         const std::optional<Array>& sorter) {
        if (side != "left" && side != "right") {
          fail<ValueError>("searchsorted: side must be 'left' or 'right', got '", side, "'");
        }
        return searchsorted(x, values, side == "left" ? Side::left : Side::right, sorter);
      });
  scope.def(
      "digitize(x, /, bins, right=False)",
      "The number of the bin that each element falls in, from 0 to len(bins). The edges "
      "ascend or descend. A bin includes its lower edge, or with right its upper one.",
      [](const Operand& x, const Array& bins, bool right) { return digitize(x, bins, right); });
}

}  // namespace jiffy::python
