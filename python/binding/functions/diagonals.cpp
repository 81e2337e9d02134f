// Diagonals and triangles.
#include "binding/functions/argument_kinds.h"
#include "binding/module.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

using MaybeDType = std::optional<DType>;

}  // namespace

void bind_diagonals(PyObject* module) {
  const Scope scope(module);
  const Scope linalg = Scope::submodule(module, "linalg");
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

}  // namespace jiffy::python
