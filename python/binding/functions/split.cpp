// Cutting arrays into views.
#include "binding/functions/argument_kinds.h"
#include "binding/module.h"
#include "jiffy/jiffy.h"
#include "ops/arranging/axes_and_operands.h"

namespace jiffy::python {
namespace {

using arranging::check_least_ndim;

ListOfArrays parts_of(const char* operation, const Array& x, const IntegersLike& where,
                      int64_t axis,
                      std::vector<Array> (*divide)(const Array&, int64_t, int64_t) = split) {
  const Integers given(operation, where.get());
  if (given.shape().empty()) return {divide(x, given.values()[0], axis)};
  return {split_at(x, given.list(operation), axis)};
}

}  // namespace

void bind_split(PyObject* module) {
  const Scope scope(module);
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

}  // namespace jiffy::python
