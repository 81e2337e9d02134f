// Grids of coordinates, and arrays of indices.
#include "jiffy/grids.h"

#include "binding/functions/argument_kinds.h"
#include "binding/functions/dtype_source.h"
#include "binding/module.h"

namespace jiffy::python {
namespace {

using MaybeDType = std::optional<DType>;

bool is_column_major(const char* operation, std::string_view order) {
  return choice_among(operation, "order", order, {"C", "F"}) == 1;
}

std::vector<Array> each_as_indices(std::span<const Array> arrays) {
  std::vector<Array> results(arrays.begin(), arrays.end());
  for (Array& x : results) x = as_indices(x);
  return results;
}

detail::SmallVector<IndexMode, 8> modes_in(PyObject* object) {
  constexpr auto name = "ravel_multi_index";
  if (PyUnicode_Check(object)) return {index_mode(name, text_of(object))};
  detail::SmallVector<IndexMode, 8> modes;
  const Ref names = Ref::steal(PySequence_Tuple(object));
  for (Py_ssize_t i = 0; i < tuple_size(names.get()); ++i) {
    modes.push_back(index_mode(name, text_of(PyTuple_GET_ITEM(names.get(), i))));
  }
  return modes;
}

void bind_coordinates(const Scope& scope) {
  scope.def(
      "meshgrid(*arrays, copy=True, sparse=False, indexing='xy')",
      "One array for each vector, in which it runs along an axis of its own: the i-th with "
      "indexing 'ij', while 'xy' swaps the first two. With `sparse` the other axes have length "
      "1, and without `copy` the results are views.",
      [](const Each<Array>& vectors, bool copy, bool sparse, const std::string& indexing) {
        const bool cartesian = choice_among("meshgrid", "indexing", indexing, {"xy", "ij"}) == 0;
        return meshgrid(vectors.items, {cartesian, sparse, copy});
      });
  scope.def(
      "indices(dimensions, dtype=None, sparse=False)",
      "For each axis of a shape, every element's position along it, int64 by default. They are "
      "stacked on a first axis, or with `sparse` are a tuple that broadcasts to the shape.",
      [](Dims shape, MaybeDType given, bool sparse) {
        const DType dtype = given.value_or(int64);
        return Typed<"Any">{sparse ? to_python(sparse_indices(shape, dtype))
                                   : to_python(indices(shape, dtype))};
      });
  scope.def("logspace(start, stop, num=50, endpoint=True, base=10.0, dtype=None, axis=0)",
            "`base` to the power of `num` evenly spaced exponents from `start` to `stop`. If those "
            "are arrays, the samples run along `axis`.",
            [](const DTypeSource<Operand>& start, const DTypeSource<Operand>& stop, int64_t count,
               bool endpoint, const DTypeSource<Operand>& base, MaybeDType dtype, int64_t axis) {
              return logspace(start, stop, count, base, {endpoint, dtype, axis});
            });
  scope.def("geomspace(start, stop, num=50, endpoint=True, dtype=None, axis=0)",
            "`num` values from `start` to `stop`, with one ratio between neighbours. If those are "
            "arrays, the samples run along `axis`.",
            [](const DTypeSource<Operand>& start, const DTypeSource<Operand>& stop, int64_t count,
               bool endpoint, MaybeDType dtype, int64_t axis) {
              return geomspace(start, stop, count, {endpoint, dtype, axis});
            });
}

void bind_index_arrays(const Scope& scope) {
  scope.def("ix_(*vectors)",
            "Index arrays that pick every combination from vectors of integers or bools, one for "
            "each axis.",
            [](const Each<Array>& vectors) { return open_mesh(each_as_indices(vectors.items)); });
  scope.def(
      "tril_indices(n, k=0, m=None)",
      "The rows and columns on and below diagonal `k` of an n by m matrix, in row-major order.",
      [](int64_t rows, int64_t k, std::optional<int64_t> columns) {
        return tril_indices(rows, k, columns);
      });
  scope.def(
      "triu_indices(n, k=0, m=None)",
      "The rows and columns on and above diagonal `k` of an n by m matrix, in row-major order.",
      [](int64_t rows, int64_t k, std::optional<int64_t> columns) {
        return triu_indices(rows, k, columns);
      });
  scope.def("diag_indices(n, ndim=2)",
            "The indices of the main diagonal of `ndim` axes of length n.",
            [](int64_t length, int64_t ndim) { return diag_indices(length, ndim); });
  scope.def("tril_indices_from(arr, k=0)", "tril_indices for the shape of a matrix.",
            [](const Array& x, int64_t k) { return tril_indices_from(x, k); });
  scope.def("triu_indices_from(arr, k=0)", "triu_indices for the shape of a matrix.",
            [](const Array& x, int64_t k) { return triu_indices_from(x, k); });
  scope.def("diag_indices_from(arr)", "diag_indices for an array whose axes have one length.",
            [](const Array& x) { return diag_indices_from(x); });
  scope.def("unravel_index(indices, shape, order='C')",
            "The coordinates in `shape` of positions among its elements, one array for each axis. "
            "The order is 'C' for row-major, or 'F' for column-major.",
            [](const Array& positions, Dims shape, const std::string& order) {
              return unravel_index(as_indices(positions), shape,
                                   is_column_major("unravel_index", order));
            });
  scope.def(
      "ravel_multi_index(multi_index, dims, mode='raise', order='C')",
      "The inverse of unravel_index. A coordinate out of range raises, or with mode 'wrap' or "
      "'clip' is brought into range. There may be a mode for each axis.",
      [](std::span<const Array> coordinates, Dims shape, const Typed<"str | Sequence[str]">& modes,
         const std::string& order) {
        return ravel_multi_index(each_as_indices(coordinates), shape, modes_in(modes.get()),
                                 is_column_major("ravel_multi_index", order));
      });
}

}  // namespace

void bind_grids(PyObject* module) {
  const Scope scope(module);
  bind_coordinates(scope);
  bind_index_arrays(scope);
}

}  // namespace jiffy::python
