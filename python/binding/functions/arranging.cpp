// Diagonals, repeating, splitting and stacking.
#include "jiffy/arranging.h"

#include "binding/functions/arranging.h"

#include "binding/subjects.h"
#include "jiffy/jiffy.h"
#include "ops/arranging/support.h"
#include "ops/reduction/axes.h"

namespace jiffy::python {
namespace {

using arranging::check_least_ndim;
using Arrays = std::span<const Array>;
using MaybeDType = std::optional<DType>;

void bind_diagonals(const Scope& scope, const Scope& linalg) {
  scope.def("tril(x, /, k=0)",
            "A copy with zeros above diagonal `k` of the last two axes: 0 is the main one, and "
            "positive is above it.",
            [](const Array& x, int64_t k) { return tril(x, k); });
  scope.def("triu(x, /, k=0)",
            "A copy with zeros below diagonal `k` of the last two axes: 0 is the main one, and "
            "positive is above it.",
            [](const Array& x, int64_t k) { return triu(x, k); });
  scope.def("tri(N, M=None, k=0, dtype=None)",
            "An N by M matrix with ones on and below diagonal `k`, float32 by default.",
            [](int64_t rows, std::optional<int64_t> columns, int64_t k, MaybeDType dtype) {
              return tri(rows, columns, k, dtype.value_or(float32));
            });
  scope.def("identity(n, dtype=None)", "The n by n identity matrix, float32 by default.",
            [](int64_t n, MaybeDType dtype) { return eye(n, n, 0, dtype.value_or(float32)); });
  scope.def_with_method(
      "diagonal(x, /, offset=0, axis1=0, axis2=1)",
      "A read-only view of the elements at i along `axis1` and i + offset along `axis2`. Those two "
      "axes go, and i runs along a new last one.",
      [](const Array& x, int64_t offset, int64_t axis1, int64_t axis2) {
        return diagonal(x, offset, axis1, axis2);
      });
  linalg.def("diagonal(x, /, *, offset=0)", "A read-only view of a diagonal of the last two axes.",
             [](const Array& x, int64_t offset) { return diagonal(x, offset, -2, -1); });
  scope.def_with_method(
      "trace(x, /, offset=0, axis1=0, axis2=1, dtype=None, out=None)",
      "The sum along `diagonal(x, offset, axis1, axis2)`, in the dtype that sum gives.",
      [](const Array& x, int64_t offset, int64_t axis1, int64_t axis2, MaybeDType dtype, Out out) {
        return result_in("trace", trace(x, offset, axis1, axis2, dtype), out);
      });
  linalg.def("trace(x, /, *, offset=0, dtype=None)",
             "The sum along a diagonal of the last two axes.",
             [](const Array& x, int64_t offset, MaybeDType dtype) {
               return trace(x, offset, -2, -1, dtype);
             });
  scope.def(
      "diag(x, /, k=0)",
      "For a vector, the square matrix that has it on diagonal `k`. For a matrix, a read-only "
      "view of that diagonal.",
      [](const Array& x, int64_t k) { return diag(x, k); });
  scope.def("diagflat(x, /, k=0)", "The square matrix with all of x's elements on diagonal `k`.",
            [](const Array& x, int64_t k) { return diagflat(x, k); });
  scope.def("fill_diagonal(x, /, val, wrap=False)",
            "Writes `val`, repeated if it is too short, where all of x's indices are equal. With "
            "`wrap`, the diagonal of a tall matrix starts again after skipping a row.",
            [](const Typed<"Array">& x, const Operand& values, bool wrap) {
              fill_diagonal(writable_array("fill_diagonal", x.get()), values, wrap);
            });
}

void bind_repeating(const Scope& scope) {
  scope.def(
      "broadcast_arrays(*arrays)",
      "Read-only views of the arrays in the shape that they all broadcast to. An array of that "
      "shape stays as it is.",
      [](const Each<Array>& arrays) -> Typed<"tuple[Array, ...]"> {
        const std::vector<Array> views = broadcast_arrays(arrays.items);
        return {make_tuple(std::ssize(views), [&](Py_ssize_t i) { return wrap_array(views[i]); })};
      });
  scope.def("broadcast_shapes(*shapes)", "The shape that arrays of these shapes broadcast to.",
            [](const Each<Shape>& shapes) {
              Shape result;
              for (const Shape& shape : shapes.items) {
                checked_element_count("broadcast_shapes", shape, bool_);
                result = broadcast_shapes(result, shape);
              }
              return result;
            });
  scope.def_with_method(
      "repeat(x, /, repeats, axis=None)",
      "Each entry along an axis, or of the flattened array, `repeats` times in a row: one count "
      "for all entries, or one for each.",
      [](const Array& x, const IntegersLike& counts, std::optional<int64_t> axis) {
        return repeat(x, Integers("repeat", counts.get()).list("repeat"), axis);
      });
  scope.def("tile(x, /, reps)",
            "The whole of x, repeated `reps` times along each axis. The shorter of x's shape and "
            "`reps` gets leading ones.",
            [](const Array& x, Dims counts) { return tile(x, counts); });
  scope.def("resize(x, /, new_shape)",
            "A copy of any size, filled with x's elements in row-major order, which start again "
            "when they run out. Zeros if there are none.",
            [](const Array& x, Dims shape) { return resize(x, shape); });
  scope.def(
      "roll(x, /, shift, axis=None)",
      "A copy with the entries moved `shift` places along each axis; those that fall off the "
      "end come back at the start. With no axis, the elements move in row-major order.",
      [](const Array& x, Dims shifts, std::optional<Dims> axes) { return roll(x, shifts, axes); });
}

ListOfArrays parts_of(const char* operation, const Array& x, const IntegersLike& where,
                      int64_t axis,
                      std::vector<Array> (*divide)(const Array&, int64_t, int64_t) = split) {
  const Integers given(operation, where.get());
  if (given.shape().empty()) return {divide(x, given.values()[0], axis)};
  return {split_at(x, given.list(operation), axis)};
}

void bind_splitting(const Scope& scope) {
  scope.def("unstack(x, /, *, axis=0)",
            "The entries along an axis, as views. Those of a vector are scalars.",
            [](const Array& x, int64_t axis) { return unstack(x, axis); });
  scope.def("split(x, /, indices_or_sections, axis=0)",
            "Views of a number of equal parts along an axis, or of the parts before, between and "
            "after a sequence of positions.",
            [](const Array& x, const IntegersLike& where, int64_t axis) {
              return parts_of("split", x, where, axis);
            });
  scope.def("array_split(x, /, indices_or_sections, axis=0)",
            "Like split, but the number need not divide the length: the first parts are 1 longer.",
            [](const Array& x, const IntegersLike& where, int64_t axis) {
              return parts_of("array_split", x, where, axis, array_split);
            });
  scope.def("vsplit(x, /, indices_or_sections)", "split along axis 0 of two or more.",
            [](const Array& x, const IntegersLike& where) {
              check_least_ndim("vsplit", x, 2);
              return parts_of("vsplit", x, where, 0);
            });
  scope.def("hsplit(x, /, indices_or_sections)", "split along axis 1, or axis 0 of a vector.",
            [](const Array& x, const IntegersLike& where) {
              check_least_ndim("hsplit", x, 1);
              return parts_of("hsplit", x, where, x.ndim() > 1 ? 1 : 0);
            });
  scope.def("dsplit(x, /, indices_or_sections)", "split along axis 2.",
            [](const Array& x, const IntegersLike& where) {
              check_least_ndim("dsplit", x, 3);
              return parts_of("dsplit", x, where, 2);
            });
}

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

void bind_stacking(const Scope& scope) {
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

Typed<"Any"> one_or_tuple(const Each<Array>& arrays, Array (*function)(const Array&)) {
  const auto result = [&](Py_ssize_t i) { return wrap(function(arrays.items[i])); };
  return {arrays.items.size() == 1 ? result(0) : make_tuple(arrays.items.size(), result)};
}

void bind_views(const Scope& scope) {
  scope.def("atleast_1d(*arrays)",
            "A view of an array with shape () as (1,), or a tuple of them for several arrays.",
            [](const Each<Array>& arrays) { return one_or_tuple(arrays, atleast_1d); });
  scope.def("atleast_2d(*arrays)",
            "A view of an array with shape () as (1, 1) and (n,) as (1, n), or a tuple of them for "
            "several arrays.",
            [](const Each<Array>& arrays) { return one_or_tuple(arrays, atleast_2d); });
  scope.def("atleast_3d(*arrays)",
            "A view of an array with shape () as (1, 1, 1), (n,) as (1, n, 1) and (m, n) as "
            "(m, n, 1), or a tuple of them for several arrays.",
            [](const Each<Array>& arrays) { return one_or_tuple(arrays, atleast_3d); });
  scope.def("flipud(x, /)", "A view in reverse order along axis 0.", [](const Array& x) {
    check_least_ndim("flipud", x, 1);
    return flip(x, 0);
  });
  scope.def("fliplr(x, /)", "A view in reverse order along axis 1.", [](const Array& x) {
    check_least_ndim("fliplr", x, 2);
    return flip(x, 1);
  });
  scope.def(
      "rot90(x, /, k=1, axes=None)",
      "A view after `k` quarter turns from the first of two axes towards the second. They are "
      "(0, 1) by default, which turns a matrix anticlockwise.",
      [](const Array& x, int64_t turns, std::optional<Dims> axes) {
        if (!axes) return rot90(x, turns);
        if (axes->size() != 2) fail<ValueError>("rot90: needs two axes, got ", *axes);
        return rot90(x, turns, (*axes)[0], (*axes)[1]);
      });
}

void bind_measures(const Scope& scope) {
  scope.def("shape(x, /)", "The shape of anything that asarray takes.",
            [](const Array& x) { return Shape(x.shape()); });
  scope.def("ndim(x, /)", "The number of axes of anything that asarray takes.",
            [](const Array& x) { return int64_t{x.ndim()}; });
  scope.def("size(x, /, axis=None)",
            "The number of elements along these axes, or all, of anything that asarray takes.",
            [](const Array& x, const Axes& axes) {
              return reduced_count(x.shape(), checked_axes("size", axes, x.ndim()));
            });
}

}  // namespace

void bind_arranging(PyObject* module) {
  const Scope scope(module);
  bind_diagonals(scope, Scope::submodule(module, "linalg"));
  bind_repeating(scope);
  bind_splitting(scope);
  bind_stacking(scope);
  bind_views(scope);
  bind_measures(scope);
  bind_editing(scope);
  bind_grids(scope);
}

}  // namespace jiffy::python
