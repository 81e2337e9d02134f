// Comparing whole arrays, tests of their values, and functions that branch on them.
#include <cmath>

#include "binding/binder.h"
#include "binding/module.h"
#include "core/promotion.h"
#include "core/storage.h"
#include "core/transform.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

bool are_equal(const Array& x, const Array& y, bool equal_nan) {
  if (x.shape() != y.shape()) return false;
  return all(equal_nan ? (x == y) | (isnan(x) & isnan(y)) : x == y).item<bool>();
}

template <Text Name, int Sign>
void def_infinity_test(const Scope& scope, const char* doc) {
  scope.def(join({Name.characters, "(x, /, out=None)"}), doc, [](const Array& x, Out out) {
    check_real(Name.characters, x.dtype());
    return result_in(Name.characters, x == Sign * INFINITY, out);
  });
}

}  // namespace

void bind_elementwise_composites(PyObject* module) {
  const Scope scope(module);
  scope.def("isclose(a, b, rtol=1e-05, atol=1e-08, equal_nan=False)",
            "Whether abs(a - b) <= atol + rtol * abs(b). An infinity is close only to itself.",
            [](const Operand& x, const Operand& y, const Operand& rtol, const Operand& atol,
               bool equal_nan) { return isclose(x, y, rtol, atol, equal_nan); });
  scope.def("allclose(a, b, rtol=1e-05, atol=1e-08, equal_nan=False)",
            "Whether isclose holds everywhere, as a Python bool.",
            [](const Operand& x, const Operand& y, const Operand& rtol, const Operand& atol,
               bool equal_nan) { return all(isclose(x, y, rtol, atol, equal_nan)).item<bool>(); });
  scope.def(
      "array_equal(a1, a2, equal_nan=False)",
      "Whether the shapes and all the elements are equal, as a Python bool.",
      [](const Array& x, const Array& y, bool equal_nan) { return are_equal(x, y, equal_nan); });
  scope.def(
      "nan_to_num(x, copy=True, nan=0.0, posinf=None, neginf=None)",
      "x with NaN and the infinities replaced, the latter by the dtype's extremes by default.",
      [](const Typed<"_ArrayLike">& x, std::optional<bool> copy, const Operand& nan,
         const std::optional<Operand>& posinf, const std::optional<Operand>& neginf) {
        const bool in_place = copy != true && is_array(x.get());
        const Array values = to_array(x.get(), {.python_float = weak_float64});
        return result_in("nan_to_num", nan_to_num(values, nan, posinf, neginf),
                         {in_place ? x.get() : Py_None});
      });
  scope.def("heaviside(x1, x2, /, out=None)",
            "0 where x1 is negative, 1 where it is positive, and x2 where it is 0, as a float.",
            [](const Operand& x, const Operand& at_zero, Out out) {
              return result_in("heaviside", heaviside(x, at_zero), out);
            });
  scope.def("modf(x, /)", "The fractional and the whole part, as floats with the sign of x.",
            [](const Array& x) { return modf(x); });
  def_infinity_test<"isposinf", 1>(scope, "Whether x is positive infinity.");
  def_infinity_test<"isneginf", -1>(scope, "Whether x is negative infinity.");
  scope.def("isreal(x, /)", "Whether the imaginary part is 0.",
            [](const Array& x) { return imag(x) == 0; });
  scope.def("iscomplex(x, /)", "Whether the imaginary part is not 0.",
            [](const Array& x) { return imag(x) != 0; });
  scope.def("iscomplexobj(x, /)", "Whether the dtype is complex.",
            [](const Array& x) { return is_complex(x.dtype()); });
  scope.def("may_share_memory(a, b, /)", "Whether the two span addresses in common.",
            [](const Array& x, const Array& y) {
              return address_ranges_meet(inspect("may_share_memory", x),
                                         inspect("may_share_memory", y)) &&
                     device_of(x) == device_of(y);
            });
}

}  // namespace jiffy::python
