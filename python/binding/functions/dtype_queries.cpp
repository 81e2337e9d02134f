// Questions about dtypes, and the Array API standard's hooks. jiffy/_dtypes.py has the rest.
#include "binding/binder.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/module.h"
#include "core/promotion.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

using ArrayOrDType = Typed<"_ArrayLike | _DTypeLike">;

constexpr std::string_view api_versions[] = {"2021.12", "2022.12", "2023.12", "2024.12", "2025.12"};

DType dtype_in(const char* operation, PyObject* object) {
  if (is_array(object) || is_numpy_array(object)) return to_array(object).dtype();
  return Caster<DType>({operation, nullptr, {&object, 1}, 0}).get();
}

DType common_dtype(const Each<ArrayOrDType>& operands) {
  std::optional<DType> of_arrays;
  std::optional<DType> of_scalars;
  for (const ArrayOrDType& operand : operands.items) {
    Scalar scalar;
    const bool is_number = to_scalar(operand.get(), scalar);
    const DType dtype = is_number ? scalar.dtype() : dtype_in("result_type", operand.get());
    std::optional<DType>& total = is_number && !scalar.has_own_width() ? of_scalars : of_arrays;
    total = promote_types(total.value_or(dtype), dtype);
  }
  if (of_arrays) return of_scalars ? promote_with_scalar(*of_arrays, *of_scalars) : *of_arrays;
  if (!of_scalars) fail<ValueError>("result_type: needs at least one array or dtype");
  return *of_scalars;
}

// As in NumPy, a float counts as holding integers half its size, and float64 as holding any.
bool is_safe_cast(DType from, DType to) {
  if (promote_types(from, to) != to) return false;
  if (!is_integer(from) || !is_inexact(to)) return true;
  return itemsize_of(real_dtype_of(to)) >= std::min<int64_t>(2 * itemsize_of(from), 8);
}

bool can_cast(DType from, DType to, const std::string& casting) {
  if (casting == "safe") return is_safe_cast(from, to);
  if (casting == "same_kind") return is_same_kind(from, to);
  if (casting == "no" || casting == "equiv") return from == to;
  if (casting == "unsafe") return true;
  fail<ValueError>(
      "can_cast: casting must be 'no', 'equiv', 'safe', 'same_kind' or 'unsafe', got '", casting,
      "'");
}

}  // namespace

void bind_dtype_queries(PyObject* module) {
  const Scope scope(module);
  scope.def("dtype(dtype, /)", "The dtype that a name, a Python type or NumPy's dtype stands for.",
            [](DType dtype) { return dtype; });
  scope.def("promote_types(type1, type2, /)", "The dtype of arithmetic on arrays of these two.",
            [](DType a, DType b) { return promote_types(a, b); });
  scope.def("result_type(*arrays_and_dtypes)",
            "The dtype of arithmetic on these arrays, dtypes and scalars.",
            [](const Each<ArrayOrDType>& operands) { return common_dtype(operands); });
  scope.def(
      "_result_type(*arrays_and_dtypes)",
      "The same, but the dtype may be weak, and then makes weak arrays. Compare it with ==.",
      [](const Each<ArrayOrDType>& operands) -> Typed<"DType"> {
        static PyObject* const real = Box<DType>::make(weak_float64).release();
        static PyObject* const complex = Box<DType>::make(weak_complex128).release();
        const DType dtype = common_dtype(operands);
        if (!is_weak(dtype)) return {wrap(dtype)};
        return {Ref::borrow(is_complex(dtype) ? complex : real)};
      });
  scope.def("can_cast(from_, to, casting='safe')",
            "Whether a conversion keeps every value, or meets another of NumPy's rules.",
            [](const ArrayOrDType& from, DType to, const std::string& casting) {
              return can_cast(strong_dtype_of(dtype_in("can_cast", from.get())),
                              strong_dtype_of(to), casting);
            });

  const Scope methods(&array_type);
  methods.property("weak_type",
                   "Whether it takes the precision of any float array that it meets, as a Python "
                   "float does. Such is a float result that no float array went into.",
                   [](const Array& x) { return is_weak(x.dtype()); });
  methods.def(
      "__array_namespace__(self, /, *, api_version=None)", "The jiffy module.",
      [](const Array&, const std::optional<std::string>& version) -> Typed<"Any"> {
        if (version && std::ranges::find(api_versions, *version) == std::end(api_versions)) {
          fail<ValueError>("__array_namespace__: the versions are ", api_versions[0], " to ",
                           *std::rbegin(api_versions), ", got '", *version, "'");
        }
        return {Ref::steal(PyImport_ImportModule("jiffy"))};
      });
  methods.def("to_device(self, device, /, *, stream=None)",
              "The array itself: the only device is 'cpu'.",
              [](const ArrayResult& self, DeviceArgument, const Typed<"None">& stream) {
                if (stream.get() != Py_None) fail<ValueError>("to_device: the CPU has no streams");
                return self;
              });
  check(PyModule_AddStringConstant(module, "__array_api_version__",
                                   std::rbegin(api_versions)->data()));
}

}  // namespace jiffy::python
