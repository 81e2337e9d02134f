// Array's operators.
#include "binding/exchange/masks_and_units.h"
#include "binding/module.h"
#include "binding/ragged/ragged.h"
#include "core/transform.h"
#include "jiffy/jiffy.h"
#include "ops/copy.h"

namespace jiffy::python {
namespace {

using Unary = Array (*)(const Operand&);
using Binary = Array (*)(const Operand&, const Operand&);
using BinaryInto = void (*)(const Operand&, const Operand&, const Array&);

bool is_plain_operand(PyObject* object) {
  return is_array(object) || PyFloat_CheckExact(object) || PyLong_CheckExact(object);
}

bool is_operand(PyObject* object) {
  return is_plain_operand(object) || (!opts_out_of_ufuncs(object) && is_array_like(object));
}

// Its operator would keep a mask or a unit, but could not carry a gradient.
bool is_left_to_other(PyObject* x, PyObject* y) {
  return !is_plain_operand(y) && has_own_arithmetic(y) && !is_traced(array_in(x));
}

template <class T, class Body>
[[gnu::always_inline]] inline Ref converted(PyObject* x, PyObject* y, const Body& body,
                                            const char* name = "operator") {
  PyObject* const both[] = {x, y};
  return body(Caster<T>({name, nullptr, both, 0}).get(), Caster<T>({name, nullptr, both, 1}).get());
}

// Calls `body` with both operands as `T`, or leaves a strange one to its own type.
template <class T, class Body>
[[gnu::always_inline]] inline PyObject* with_operands(PyObject* x, PyObject* y, const Body& body,
                                                      const char* name = "operator") {
  return guarded([&] {
    if (!is_operand(x) || !is_operand(y) || is_left_to_other(x, y))
      return Ref::borrow(Py_NotImplemented);
    return converted<T>(x, y, body, name);
  });
}

[[gnu::noinline]] PyObject* apply_to_any(PyObject* x, PyObject* y, Binary function) {
  return with_operands<Operand>(
      x, y, [&](const Operand& a, const Operand& b) { return wrap(function(a, b)); });
}

[[gnu::noinline]] PyObject* apply_binary(PyObject* x, PyObject* y, Binary function) {
  if (!is_array(x) || (!is_array(y) && !PyFloat_CheckExact(y))) return apply_to_any(x, y, function);
  const Operand second = is_array(y) ? Operand(array_in(y)) : Operand(PyFloat_AS_DOUBLE(y));
  return guarded([&] { return wrap(function(array_in(x), second)); });
}

// Left to the other operand, `x += y` would become `x = x + y`, which no alias of x would see.
template <class T, class Body>
[[gnu::always_inline]] inline PyObject* updated(PyObject* self, PyObject* y, const Body& body) {
  return guarded([&] {
    if (ragged_objects != 0 && is_varying(y))
      fail<TypeError>("cannot update a dense array in place with a Ragged");
    if (!is_operand(y)) refuse_update_with(y);
    return converted<T>(self, y, [&](const T& a, const T& b) {
      body(a, b);
      return Ref::borrow(self);
    });
  });
}

[[gnu::noinline]] PyObject* apply_in_place(PyObject* self, PyObject* y, BinaryInto function) {
  return updated<Operand>(self, y,
                          [&](const Operand& a, const Operand& b) { function(a, b, a.array()); });
}

template <Unary Function>
PyObject* unary(PyObject* x) {
  return guarded([&] { return wrap(Function(array_in(x))); });
}

template <Binary Function>
PyObject* binary(PyObject* x, PyObject* y) {
  return apply_binary(x, y, Function);
}

// A scalar makes a new one.
template <binaryfunc Fresh, BinaryInto Into>
PyObject* in_place(PyObject* self, PyObject* y) {
  return is_scalar(self) ? Fresh(self, y) : apply_in_place(self, y, Into);
}

PyObject* multiply_or_repeat(PyObject* x, PyObject* y) {
  PyObject* const ours = is_array(x) ? x : y;
  PyObject* const other = is_array(x) ? y : x;
  if (is_array(other) || PyFloat_CheckExact(other)) return apply_binary(x, y, multiply);
  return guarded([&] {
    if (repeats(ours, other)) return Ref::borrow(Py_NotImplemented);  // Python goes on to do so.
    if (array_in(ours).ndim() > 0 && is_numpy_matrix(other)) {
      fail<TypeError>(
          "multiply: * is the matrix product for a numpy.matrix, and elementwise for Jiffy. Use @ "
          "or jiffy.multiply");
    }
    return Ref::steal(apply_to_any(x, y, multiply));
  });
}

PyObject* quotient_and_remainder(PyObject* x, PyObject* y) {
  return with_operands<Operand>(x, y, [](const Operand& a, const Operand& b) {
    return pack(wrap(floor_divide(a, b)), wrap(remainder(a, b)));
  });
}

PyObject* matrix_multiply(PyObject* x, PyObject* y) {
  return guarded([&] {
    if (!is_array(y)) refuse_lost_mask(y);
    return Ref::steal(with_operands<Array>(
        x, y, [](const Array& a, const Array& b) { return wrap(matmul(a, b)); }));
  });
}

PyObject* matrix_multiply_in_place(PyObject* self, PyObject* y) {
  if (is_scalar(self)) return matrix_multiply(self, y);
  return updated<Array>(self, y,
                        [](const Array& a, const Array& b) { deliver("matmul", matmul(a, b), a); });
}

PyObject* compare(PyObject* x, PyObject* y, int operation) {
  static_assert(Py_LT == 0 && Py_LE == 1 && Py_EQ == 2 && Py_NE == 3 && Py_GT == 4 && Py_GE == 5);
  static constexpr Binary functions[] = {less,      less_equal, equal,
                                         not_equal, greater,    greater_equal};
  const Binary function = functions[operation];
  if (is_array(y) || PyFloat_CheckExact(y)) return apply_binary(x, y, function);
  return with_operands<Operand>(
      x, y, [&](const Operand& a, const Operand& b) { return wrap(function(a, b)); }, "comparison");
}

}  // namespace

void set_operator_slots(PyTypeObject& type, PyNumberMethods& number) {
#define JIFFY_OPERATOR(slot, function) \
  number.nb_##slot = binary<function>; \
  number.nb_inplace_##slot = in_place<binary<function>, function>
  JIFFY_OPERATOR(add, add);
  JIFFY_OPERATOR(subtract, subtract);
  JIFFY_OPERATOR(true_divide, divide);
  JIFFY_OPERATOR(floor_divide, floor_divide);
  JIFFY_OPERATOR(remainder, remainder);
  JIFFY_OPERATOR(lshift, bitwise_left_shift);
  JIFFY_OPERATOR(rshift, bitwise_right_shift);
#undef JIFFY_OPERATOR
  number.nb_multiply = multiply_or_repeat;
  number.nb_inplace_multiply = in_place<PyNumber_Multiply, multiply>;
  // `and`, `or` and `xor` are operators to the preprocessor.
  number.nb_and = binary<bitwise_and>;
  number.nb_inplace_and = in_place<binary<bitwise_and>, bitwise_and>;
  number.nb_or = binary<bitwise_or>;
  number.nb_inplace_or = in_place<binary<bitwise_or>, bitwise_or>;
  number.nb_xor = binary<bitwise_xor>;
  number.nb_inplace_xor = in_place<binary<bitwise_xor>, bitwise_xor>;
  number.nb_power = without_modulus<binary<pow>>;
  number.nb_inplace_power = without_modulus<in_place<binary<pow>, pow>>;
  number.nb_divmod = quotient_and_remainder;
  number.nb_matrix_multiply = matrix_multiply;
  number.nb_inplace_matrix_multiply = matrix_multiply_in_place;
  number.nb_negative = unary<negative>;
  number.nb_positive = unary<positive>;
  number.nb_absolute = unary<abs>;
  number.nb_invert = unary<bitwise_invert>;
  type.tp_richcompare = compare;
}

}  // namespace jiffy::python
