// The elementwise functions, from the op lists, and matmul.
#include "binding/binder.h"
#include "binding/module.h"
#include "core/element_types.h"
#include "core/promotion.h"
#include "jiffy/jiffy.h"
#include "primitives/functions/all.h"

namespace jiffy::python {
namespace {

// NumPy's spellings, where the Array API standard chose another.
constexpr std::pair<const char*, const char*> numpy_names[] = {
    {"absolute", "abs"},
    {"arccos", "acos"},
    {"arccosh", "acosh"},
    {"arcsin", "asin"},
    {"arcsinh", "asinh"},
    {"arctan", "atan"},
    {"arctan2", "atan2"},
    {"arctanh", "atanh"},
    {"conjugate", "conj"},
    {"fix", "trunc"},
    {"invert", "bitwise_invert"},
    {"left_shift", "bitwise_left_shift"},
    {"mod", "remainder"},
    {"power", "pow"},
    {"right_shift", "bitwise_right_shift"},
    {"true_divide", "divide"}};

template <class Lambda>
void def_with_numpy_name(const Scope& scope, std::string_view name, const char* parameters,
                         const char* doc, Lambda lambda) {
  const auto* entry = std::find_if(std::begin(numpy_names), std::end(numpy_names),
                                   [&](const auto& names) { return names.second == name; });
  if (entry == std::end(numpy_names)) return scope.def(join({name, parameters}), doc, lambda);
  scope.def(join({name, parameters}), doc, lambda, {entry->first});
}

// Converted only when it is given, which keeps each function's code small.
using Where = Typed<"_ArrayLike | None">;

// Without `out`, the places that the mask leaves out are 0.
[[gnu::noinline]] ArrayResult delivered_where(const Array& result, Out out, const Where& given) {
  const Array mask = to_array(given.get());
  const Ref target =
      out ? Ref::borrow(out.object)
          : wrap(zeros(broadcast_shapes(result.shape(), mask.shape()), result.dtype()));
  copy_where("elementwise function", array_in(target.get()), result, mask);
  return {target};
}

template <Array (*Fresh)(const Operand&), void (*Into)(const Operand&, const Array&)>
void def_unary(const Scope& scope, const char* name, const char* doc) {
  def_with_numpy_name(scope, name, "(x, /, out=None, *, where=None)", doc,
                      [](const Operand& x, Out out, const Where& mask) -> ArrayResult {
                        if (mask.get() != Py_None) return delivered_where(Fresh(x), out, mask);
                        if (!out) return {wrap(Fresh(x))};
                        Into(x, out.array());
                        return {Ref::borrow(out.object)};
                      });
}

template <Array (*Fresh)(const Operand&, const Operand&),
          void (*Into)(const Operand&, const Operand&, const Array&)>
void def_binary(const Scope& scope, const char* name, const char* doc) {
  def_with_numpy_name(
      scope, name, "(x1, x2, /, out=None, *, where=None)", doc,
      [](const Operand& x, const Operand& y, Out out, const Where& mask) -> ArrayResult {
        if (mask.get() != Py_None) return delivered_where(Fresh(x, y), out, mask);
        if (!out) return {wrap(Fresh(x, y))};
        Into(x, y, out.array());
        return {Ref::borrow(out.object)};
      });
}

constexpr double degree = std::numbers::pi / 180;

// `function` of x as a float, with half precision rounded only once.
template <class Function>
Array in_floats(const Array& x, const Function& function) {
  const DType dtype = floating(x.dtype());
  return astype(function(astype(x, computed_as(dtype), false)), dtype, false);
}

// Near 0 the series stands in, where the quotient's derivatives would cancel.
Array sinc(const Array& x) {
  const Array angle = x * std::numbers::pi;
  const Array is_small = abs(angle) < 0.03;
  const Array safe = where(is_small, 1, angle);
  const Array s = square(where(is_small, angle, 0));
  return where(is_small, 1 - s / 6 * (1 - s / 20 * (1 - s / 42)), sin(safe) / safe);
}

void bind_conveniences(const Scope& scope) {
  scope.def("deg2rad(x, /)", "Degrees to radians.",
            [](const Array& x) { return in_floats(x, [](const Array& y) { return y * degree; }); },
            {"radians"});
  scope.def("rad2deg(x, /)", "Radians to degrees.",
            [](const Array& x) { return in_floats(x, [](const Array& y) { return y / degree; }); },
            {"degrees"});
  scope.def("sinc(x, /)", "sin(pi x) / (pi x), and 1 at 0.",
            [](const Array& x) { return in_floats(x, sinc); });
  scope.def("fabs(x, /)", "The absolute value of a real number, as a float.",
            [](const Operand& x) { return copysign(x, 1); });
  scope.def("divmod(x1, x2, /)", "The pair x1 // x2, x1 % x2.",
            [](const Operand& x, const Operand& y) {
              return std::pair(floor_divide(x, y), remainder(x, y));
            });
  const Scope methods(&array_type);
  const auto conjugate = [](const Array& x) { return conj(x); };
  methods.def("conj(self, /)", functions::Conjugate::doc, conjugate, {"conjugate"});
}

}  // namespace

void bind_elementwise(PyObject* module) {
  const Scope scope(module);
#define JIFFY_BIND(name, Definition) \
  def_unary<name, name>(scope, #name, functions::Definition::doc);
  JIFFY_UNARY_OPS(JIFFY_BIND)
  JIFFY_BIND(sign, Sign)
#undef JIFFY_BIND
#define JIFFY_BIND(name, Definition) \
  def_binary<name, name>(scope, #name, functions::Definition::doc);
  JIFFY_BINARY_OPS(JIFFY_BIND)
  JIFFY_BIND(nextafter, NextAfter)
#undef JIFFY_BIND
  def_binary<pow, pow>(scope, "pow", "The power x1 ** x2.");

  bind_conveniences(scope);

  using Bound = std::optional<Operand>;
  scope.def("where(condition, x1=None, x2=None, /)",
            "x1 where the condition is true, and x2 elsewhere. With the condition alone, nonzero.",
            [](const Operand& condition, const Bound& x, const Bound& y) -> ArrayResult {
              if (x && y) return {wrap(where(condition, *x, *y))};
              if (x || y) fail<TypeError>("where: give both x1 and x2, or neither");
              return {to_python(
                  nonzero(condition.is_array() ? condition.array() : array(condition.scalar())))};
            });
  scope.def_with_method("clip(x, /, min=None, max=None, out=None, *, a_min=None, a_max=None)",
                        "x limited to [min, max]. On a bound, x and the bound share the gradient.",
                        [](const Operand& x, const Bound& min, const Bound& max, Out out,
                           const Bound& a_min, const Bound& a_max) {
                          if ((min && a_min) || (max && a_max))
                            fail<ValueError>("clip: a bound is given under both of its names");
                          return result_in("clip", clip(x, min ? min : a_min, max ? max : a_max),
                                           out);
                        });
  scope.def_with_method("round(x, /, decimals=0, out=None)",
                        "Rounds to `decimals` places, and halves to the even neighbour.",
                        [](const Array& x, int64_t decimals, Out out) {
                          return result_in("round", round(x, decimals), out);
                        },
                        {"around"});
  Scope(&array_type)
      .def(
          "__round__(self, ndigits=None, /)", "An int, or with `ndigits` an array.",
          [](const Array& x, std::optional<int64_t> decimals) -> Typed<"Any"> {
            const Ref rounded = wrap(round(x, decimals.value_or(0)));
            return {decimals ? rounded : Ref::steal(PyNumber_Long(rounded.get()))};
          });
  scope.def("matmul(x1, x2, /, out=None)", "The matrix product x1 @ x2. Leading axes broadcast.",
            [](const Array& x, const Array& y, Out out) {
              return result_in("matmul", matmul(x, y), out);
            });
}

}  // namespace jiffy::python
