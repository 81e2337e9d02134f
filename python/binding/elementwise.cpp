// The elementwise functions, from the op lists, and matmul.
#include "binder.h"
#include "jiffy/jiffy.h"
#include "kernels/functions/all.h"
#include "subjects.h"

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

template <Array (*Fresh)(const Operand&), void (*Into)(const Operand&, const Array&)>
void def_unary(const Scope& scope, const char* name, const char* doc) {
  def_with_numpy_name(scope, name, "(x, /, out=None)", doc,
                      [](const Operand& x, Out out) -> ArrayResult {
                        if (!out) return {wrap(Fresh(x))};
                        Into(x, out.array());
                        return {Ref::borrow(out.object)};
                      });
}

template <Array (*Fresh)(const Operand&, const Operand&),
          void (*Into)(const Operand&, const Operand&, const Array&)>
void def_binary(const Scope& scope, const char* name, const char* doc) {
  def_with_numpy_name(scope, name, "(x1, x2, /, out=None)", doc,
                      [](const Operand& x, const Operand& y, Out out) -> ArrayResult {
                        if (!out) return {wrap(Fresh(x, y))};
                        Into(x, y, out.array());
                        return {Ref::borrow(out.object)};
                      });
}

}  // namespace

void bind_elementwise(PyObject* module) {
  const Scope scope(module);
#define JIFFY_BIND(name, Definition) \
  def_unary<name, name>(scope, #name, kernels::baseline::Definition::doc);
  JIFFY_UNARY_OPS(JIFFY_BIND)
  JIFFY_BIND(sign, Sign)
#undef JIFFY_BIND
#define JIFFY_BIND(name, Definition) \
  def_binary<name, name>(scope, #name, kernels::baseline::Definition::doc);
  JIFFY_BINARY_OPS(JIFFY_BIND)
  JIFFY_BIND(nextafter, NextAfter)
#undef JIFFY_BIND
  def_binary<pow, pow>(scope, "pow", "The power x1 ** x2.");

  scope.def("where(condition, x1, x2, /)", "x1 where the condition is true, and x2 elsewhere.",
            [](const Operand& condition, const Operand& x, const Operand& y) {
              return where(condition, x, y);
            });
  scope.def_with_method(
      "clip(x, /, min=None, max=None, out=None)",
      "x limited to [min, max]. On a bound, x and the bound share the gradient.",
      [](const Operand& x, const std::optional<Operand>& min, const std::optional<Operand>& max,
         Out out) { return result_in("clip", clip(x, min, max), out); });
  scope.def_with_method("round(x, /, decimals=0, out=None)",
                        "Rounds to `decimals` places, and halves to the even neighbour.",
                        [](const Array& x, int64_t decimals, Out out) {
                          return result_in("round", round(x, decimals), out);
                        });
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
