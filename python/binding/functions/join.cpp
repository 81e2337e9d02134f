// Joining arrays.
#include "binding/functions/argument_kinds.h"
#include "binding/module.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

using Arrays = std::span<const Array>;
using MaybeDType = std::optional<DType>;

Array stacked_as(const char* operation, Array (*join)(Arrays), Arrays arrays, MaybeDType dtype) {
  if (!dtype) return join(arrays);
  return join(converted_arrays(operation, arrays, *dtype));
}

Blocks blocks_in(PyObject* object, int depth = 0) {
  if (PyTuple_Check(object)) fail<TypeError>("block: only lists arrange blocks, not tuples");
  if (Scalar number; to_scalar(object, number)) return number;
  if (!PyList_Check(object)) return to_array(object);
  if (depth == max_ndim)
    fail<ValueError>("block: the lists are nested more than ", max_ndim, " deep");
  const Ref items = Ref::steal(PyList_AsTuple(object));  // Converting an item may change a list.
  std::vector<Blocks> list;
  list.reserve(tuple_size(items.get()));
  for (Py_ssize_t i = 0; i < tuple_size(items.get()); ++i) {
    list.push_back(blocks_in(PyTuple_GET_ITEM(items.get(), i), depth + 1));
  }
  return Blocks(std::move(list));
}

}  // namespace

void bind_join(PyObject* module) {
  const Scope scope(module);
  scope.def("concat(arrays, /, axis=0, out=None, *, dtype=None)",
            "Joins arrays along an existing axis, or flattened if axis is None.",
            [](std::span<const Array> arrays, std::optional<int64_t> axis, Out out,
               std::optional<DType> dtype) {
              return result_in("concat",
                               dtype ? concat(converted_arrays("concat", arrays, *dtype), axis)
                                     : concat(arrays, axis),
                               out);
            },
            {"concatenate"});
  scope.def("stack(arrays, /, axis=0, out=None, *, dtype=None)",
            "Joins arrays of one shape along a new axis.",
            [](std::span<const Array> arrays, int64_t axis, Out out, std::optional<DType> dtype) {
              return result_in("stack",
                               dtype ? stack(converted_arrays("stack", arrays, *dtype), axis)
                                     : stack(arrays, axis),
                               out);
            });
  scope.def(
      "vstack(arrays, /, *, dtype=None)", "Joins arrays along axis 0, with vectors as rows.",
      [](Arrays arrays, MaybeDType dtype) { return stacked_as("vstack", vstack, arrays, dtype); });
  scope.def(
      "hstack(arrays, /, *, dtype=None)",
      "Joins arrays along axis 1, or vectors and numbers end to end.",
      [](Arrays arrays, MaybeDType dtype) { return stacked_as("hstack", hstack, arrays, dtype); });
  scope.def("dstack(arrays, /)", "Joins arrays along axis 2, after atleast_3d.",
            [](Arrays arrays) { return dstack(arrays); });
  scope.def("column_stack(arrays, /)", "Joins arrays along axis 1, with vectors as columns.",
            [](Arrays arrays) { return column_stack(arrays); });
  scope.def(
      "block(arrays, /)",
      "Joins nested lists of arrays and numbers: the innermost along the last axis, those around "
      "them along the one before, and so on. Blocks with too few axes get leading ones.",
      [](const Typed<"_ArrayLike">& blocks) { return block(blocks_in(blocks.get())); });
}

}  // namespace jiffy::python
