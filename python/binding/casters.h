// How each C++ parameter type is read from Python, and each result type returned.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "binding/array/conversion.h"
#include "binding/array/dtype_object.h"
#include "binding/array/object.h"
#include "binding/array/scalars.h"
#include "jiffy/creation.h"
#include "jiffy/ragged.h"
#include "ops/copy.h"

namespace jiffy::python {

/// One of the arguments of a call.
struct Argument {
  PyObject* object() const { return all[position]; }

  /// Throws a TypeError that names the function and the parameter.
  [[noreturn]] void refuse(const char* expected) const;

  /// As an array, in which Python's floats are weak.
  Array converted(PyObject* value) const;

  const char* function;
  PyObject* const* names;  // null for an operator
  std::span<PyObject* const> all;
  size_t position;
};

/// A type in the stubs.
struct Annotation {
  const char* name;
  bool or_none = false;
  bool is_pack = false;
};

template <size_t Size>
struct Text {
  constexpr Text(const char (&text)[Size]) { std::copy_n(text, Size, characters); }
  char characters[Size] = {};
};

/// A Python object that is passed through as it is, and its type in the stubs.
template <Text Name>
struct Typed {
  PyObject* get() const { return object.get(); }
  Ref object;
};

using Callable = Typed<"Callable[..., Any]">;
using Tuple = Typed<"tuple[Any, ...]">;
using Keywords = Typed<"dict[str, Any]">;

/// An `out` parameter: an array, or None.
struct Out {
  explicit operator bool() const { return object != Py_None; }
  const Array& array() const { return array_in(object); }
  PyObject* object;
};

/// A `device` parameter, which must name the CPU.
struct DeviceArgument {};

/// An `order` parameter for a new array, which must allow row-major order.
struct RowMajor {};

/// A `*name` parameter that takes any number of arguments, each a `T`.
template <class T>
struct Each {
  detail::SmallVector<T, 6> items;
};

/// A result that is a list, where a vector makes a tuple.
struct ListOfArrays {
  std::vector<Array> arrays;
};

/// A result that is one of the named tuples in jiffy/_results.py.
template <Text Name>
struct Named {
  std::vector<Array> arrays;
};

/// A caster is made from an `Argument`, and lives until the call returns.
template <class T>
struct Caster;

int64_t integer_argument(const Argument& argument, PyObject* value, const char* expected);

template <>
struct Caster<int64_t> {
  static constexpr Annotation annotation{"SupportsIndex"};
  explicit Caster(const Argument& argument)
      : value(integer_argument(argument, argument.object(), "an integer")) {}
  int64_t get() const { return value; }
  int64_t value;
};

template <>
struct Caster<double> {
  static constexpr Annotation annotation{"SupportsFloat"};
  explicit Caster(const Argument& argument);
  double get() const { return value; }
  double value;
};

template <>
struct Caster<bool> {
  static constexpr Annotation annotation{"builtins.bool"};
  explicit Caster(const Argument& argument)
      : value(argument.object() != Py_False && read(argument)) {}
  static bool read(const Argument& argument);
  bool get() const { return value; }
  bool value;
};

template <>
struct Caster<std::string> {
  static constexpr Annotation annotation{"str"};
  explicit Caster(const Argument& argument);
  const std::string& get() const { return value; }
  std::string value;
};

template <>
struct Caster<Scalar> {
  static constexpr Annotation annotation{"_Number"};
  explicit Caster(const Argument& argument);
  Scalar get() const { return value; }
  Scalar value;
};

template <>
struct Caster<DType> {
  static constexpr Annotation annotation{"_DTypeLike"};
  explicit Caster(const Argument& argument);
  DType get() const { return value; }
  DType value;
};

template <>
struct Caster<Array> {
  static constexpr Annotation annotation{"_ArrayLike"};
  explicit Caster(const Argument& argument) : value(&converted) {
    if (is_array(argument.object())) [[likely]] {
      value = &array_in(argument.object());
    } else {
      converted = argument.converted(argument.object());
    }
  }
  Caster(const Caster&) = delete;
  const Array& get() const { return *value; }
  Array converted;
  const Array* value;
};

template <>
struct Caster<Operand> {
  static constexpr Annotation annotation{"_ArrayLike"};
  [[gnu::always_inline]] explicit Caster(const Argument& argument)
      : value(is_array(argument.object()) ? Operand(array_in(argument.object())) : read(argument)) {
  }
  Caster(const Caster&) = delete;
  Operand read(const Argument& argument);
  const Operand& get() const { return value; }
  Array converted;
  Operand value;
};

template <>
struct Caster<std::span<const Array>> {
  static constexpr Annotation annotation{"Sequence[_ArrayLike] | Array"};
  explicit Caster(const Argument& argument);
  std::span<const Array> get() const { return value; }
  detail::SmallVector<Array, 6> value;
};

/// An integer, or a sequence of them.
template <>
struct Caster<Dims> {
  static constexpr Annotation annotation{"_Shape"};
  explicit Caster(const Argument& argument);
  Dims get() const { return value; }
  Shape value;
};

/// The same, or None for all.
template <>
struct Caster<Axes> {
  static constexpr Annotation annotation{"_Shape", true};
  explicit Caster(const Argument& argument)
      : value(argument.object() == Py_None ? Axes() : Axes(Caster<Dims>(argument).value)) {}
  const Axes& get() const { return value; }
  Axes value;
};

template <>
struct Caster<Out> {
  static constexpr Annotation annotation{"Array", true};
  explicit Caster(const Argument& argument) : value{argument.object()} {
    if (value && !is_array(value.object)) argument.refuse("a Jiffy array");
    if (value) refuse_write_to_scalar(argument.function, value.object);
  }
  Out get() const { return value; }
  Out value;
};

template <>
struct Caster<DeviceArgument> {
  static constexpr Annotation annotation{"str", true};
  explicit Caster(const Argument& argument) {
    if (argument.object() != Py_None) check_is_cpu(argument);
  }
  static void check_is_cpu(const Argument& argument);
  static DeviceArgument get() { return {}; }
};

template <>
struct Caster<RowMajor> {
  static constexpr Annotation annotation{"Literal['C', 'A', 'K']", true};
  explicit Caster(const Argument& argument) {
    if (argument.object() != Py_None) check_order(argument);
  }
  static void check_order(const Argument& argument);
  static RowMajor get() { return {}; }
};

template <Text Name>
struct Caster<Typed<Name>> {
  static constexpr Annotation annotation{Name.characters};
  explicit Caster(const Argument& argument) : object(argument.object()) {}
  Typed<Name> get() const { return {Ref::borrow(object)}; }
  PyObject* object;
};

template <class T>
struct Caster<std::optional<T>> {
  static constexpr Annotation annotation{Caster<T>::annotation.name, true};
  explicit Caster(const Argument& argument) {
    if (argument.object() != Py_None) inner.emplace(argument);
  }
  std::optional<T> get() const { return inner ? std::optional<T>(inner->get()) : std::nullopt; }
  std::optional<Caster<T>> inner;
};

template <>
struct Caster<std::optional<Array>> {
  static constexpr Annotation annotation{"_ArrayLike", true};
  explicit Caster(const Argument& argument) {
    if (argument.object() != Py_None) value = Caster<Array>(argument).get();
  }
  std::optional<Array> get() const { return value.defined() ? std::optional(value) : std::nullopt; }
  Array value;
};

/// `T` is an Array, a Shape or a `Typed`.
template <class T>
struct Caster<Each<T>> {
  using Item = Caster<std::conditional_t<std::is_same_v<T, Shape>, Dims, T>>;
  static constexpr Annotation annotation{Item::annotation.name, false, true};
  explicit Caster(const Argument& argument) {
    const auto count = static_cast<size_t>(PyTuple_GET_SIZE(argument.object()));
    const std::span<PyObject* const> all(PySequence_Fast_ITEMS(argument.object()), count);
    for (size_t i = 0; i < count; ++i)
      value.items.push_back(Item({argument.function, nullptr, all, i}).get());
    if constexpr (std::is_same_v<T, Array>) {  // The result may be a view, which can be written.
      for (size_t i = 0; i < count; ++i) {
        if (is_scalar(all[i])) value.items[i] = copy(value.items[i]);
      }
    }
  }
  const Each<T>& get() const { return value; }
  Each<T> value;
};

// Results.

inline Ref to_python(Array x) { return wrap(std::move(x)); }
inline Ref to_python(DType dtype) { return wrap(dtype); }
inline Ref to_python(bool value) { return Ref::borrow(value ? Py_True : Py_False); }
inline Ref to_python(int64_t value) { return Ref::steal(PyLong_FromLongLong(value)); }
inline Ref to_python(const Scalar& value) { return to_number(value); }
inline Ref to_python(const char* text) { return Ref::steal(PyUnicode_FromString(text)); }
inline Ref to_python(const std::string& text) {
  return Ref::steal(PyUnicode_FromStringAndSize(text.data(), std::ssize(text)));
}
Ref to_python(const Shape& shape);
Ref to_python(Ragged x);
Ref to_python(const std::vector<Array>& arrays);
inline Ref to_python(const std::pair<Array, Array>& both) {
  return pack(wrap(both.first), wrap(both.second));
}
inline Ref to_python(const ListOfArrays& list) {
  return Ref::steal(PySequence_List(to_python(list.arrays).get()));
}

/// `type` is found on first use.
Ref make_named_tuple(const char* name, PyTypeObject*& type, const std::vector<Array>& arrays);

template <Text Name>
Ref to_python(const Named<Name>& result) {
  static PyTypeObject* type = nullptr;
  return make_named_tuple(Name.characters, type, result.arrays);
}

template <Text Name>
Ref to_python(Typed<Name> result) {
  return std::move(result.object);
}

template <class T>
inline constexpr Annotation result_annotation = Caster<T>::annotation;
template <>
inline constexpr Annotation result_annotation<void>{"None"};
template <>
inline constexpr Annotation result_annotation<Array>{"Array"};
template <>
inline constexpr Annotation result_annotation<DType>{"DType"};
template <>
inline constexpr Annotation result_annotation<int64_t>{"int"};
template <>
inline constexpr Annotation result_annotation<Scalar>{"Any"};
template <>
inline constexpr Annotation result_annotation<const char*>{"str"};
template <>
inline constexpr Annotation result_annotation<Shape>{"tuple[int, ...]"};
template <>
inline constexpr Annotation result_annotation<std::vector<Array>>{"tuple[Array, ...]"};
template <>
inline constexpr Annotation result_annotation<std::pair<Array, Array>>{"tuple[Array, Array]"};
template <>
inline constexpr Annotation result_annotation<ListOfArrays>{"list[Array]"};
template <Text Name>
inline constexpr Annotation result_annotation<Named<Name>>{Name.characters};

/// An array result that may be an object that exists already.
using ArrayResult = Typed<"Array">;

/// Returns `result`, or writes it to `out` and returns that.
inline ArrayResult result_in(const char* operation, Array result, Out out) {
  if (!out) return {wrap(std::move(result))};
  deliver(operation, result, out.array());
  return {Ref::borrow(out.object)};
}

}  // namespace jiffy::python
