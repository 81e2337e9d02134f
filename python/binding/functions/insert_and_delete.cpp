// Copies with entries added or removed along an axis, and the differences between neighbours.
#include "binding/functions/argument_kinds.h"
#include "binding/module.h"
#include "core/scratch.h"
#include "core/shape.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

using MaybeAxis = std::optional<int64_t>;
using Places = Typed<"slice | _ArrayLike">;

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

}  // namespace

void bind_insert_and_delete(PyObject* module) {
  const Scope scope(module);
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
}

}  // namespace jiffy::python
