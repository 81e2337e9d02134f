// Making and copying arrays.
#include "ops/creation.h"
#include "binding/binder.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/functions/dtype_source.h"
#include "binding/module.h"
#include "core/promotion.h"
#include "core/reinterpret.h"
#include "core/transform.h"
#include "jiffy/jiffy.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/transfers.h"

namespace jiffy::python {

/// A `fill_value` parameter, which is read once the dtype is known.
struct FillValue {
  Array spread(Dims shape, std::optional<DType> dtype) const {
    PyObject* object = argument.object();
    if (!dtype && (PyList_Check(object) || PyTuple_Check(object)))
      return full(shape, to_array(object));
    return full(shape, Caster<Operand>(argument).get(), dtype);
  }

  Array spread_on(Device device, Dims shape, DType dtype) const {
    return full(shape, Caster<Operand>(argument).get(), dtype, device);
  }

  Argument argument;
};

template <>
struct Caster<FillValue> {
  static constexpr Annotation annotation = Caster<Operand>::annotation;
  explicit Caster(const Argument& argument) : value{argument} {}
  const FillValue& get() const { return value; }
  FillValue value;
};

/// One of `arange`'s numbers. An element of an array has more say in the dtype than a number has.
struct RangeNumber {
  Operand given() const { return element.defined() ? Operand(element) : Operand(value); }

  Scalar value;
  Array element = {};
};

template <>
struct Caster<RangeNumber> {
  static constexpr Annotation annotation = Caster<Scalar>::annotation;
  explicit Caster(const Argument& argument) : value{Caster<Scalar>(argument).get()} {
    if (is_array(argument.object()) || is_numpy_array(argument.object()))
      value.element = to_array(argument.object());
  }
  const RangeNumber& get() const { return value; }
  RangeNumber value;
};

namespace {

using MaybeDType = std::optional<DType>;
using Source = Typed<"_ArrayLike">;

// Even with no axes it is an array, and not a scalar.
ArrayResult asked_for(Array x) { return {wrap_array(std::move(x))}; }

ArrayResult converted_array(const Source& source, MaybeDType dtype, std::optional<bool> copy) {
  if (is_scalar(source.get())) {
    if (copy == false) fail<ValueError>("asarray: cannot make an array of a scalar without a copy");
    return asked_for(to_array(source.get(), {dtype, true}));
  }
  if (!dtype && copy != true) return {source.object};
  Array result = to_array(source.get(), {dtype, copy});
  const bool is_same = array_in(source.get()).block() == result.block();
  return {is_same ? source.object : wrap_array(std::move(result))};
}

[[gnu::always_inline]] inline ArrayResult converted(const Source& source, MaybeDType dtype,
                                                    std::optional<bool> copy) {
  return is_array(source.get()) ? converted_array(source, dtype, copy)
                                : asked_for(to_array(source.get(), {dtype, copy}));
}

ArrayResult with_axes(ArrayResult result, int64_t ndim) {
  const Array& x = array_in(result.get());
  if (x.ndim() >= ndim) return result;
  if (ndim > max_ndim)
    fail<ValueError>("array: ndmin exceeds the limit of ", max_ndim, " dimensions");
  Shape ones;
  ones.pad_to(static_cast<int>(ndim) - x.ndim(), 1);
  return {wrap(reshape(x, concatenated(ones, x.shape())))};
}

Array from_iterable(PyObject* items, DType dtype, int64_t count) {
  const Ref iterator = Ref::steal(PyObject_GetIter(items));
  if (PyErr_Occurred() != nullptr) throw PythonError();  // A released memoryview gives both.
  const Ref first = call(import_attribute("itertools", "islice").get(),
                         pack(iterator, count < 0 ? Ref::borrow(Py_None) : to_python(count)).get());
  const Ref list = Ref::steal(PySequence_List(first.get()));
  if (PyList_GET_SIZE(list.get()) < count) {
    fail<ValueError>("fromiter: expected ", count, " items, got ", PyList_GET_SIZE(list.get()));
  }
  return to_array(list.get(), {dtype});
}

Array from_bytes(PyObject* buffer, DType dtype, int64_t count, int64_t offset) {
  const Ref memory = Ref::steal(PyMemoryView_FromObject(buffer));
  const Array bytes =
      to_array(Ref::steal(PyObject_CallMethod(memory.get(), "cast", "s", "B")).get());
  if (offset < 0 || offset > bytes.size() || count > (bytes.size() - offset) / itemsize_of(dtype)) {
    fail<ValueError>("frombuffer: the offset and count do not fit a buffer of ", bytes.size(),
                     " bytes");
  }
  Array part =
      index(bytes, {Slice{offset, count < 0 ? bytes.size() : offset + count * itemsize_of(dtype)}});
  if (address_of(part) % alignment_of(dtype) != 0) part = copy(part);
  return reinterpreted("frombuffer", part, dtype);
}

// The ends may be complex, arrays, or traced.
Array spaced(const Operand& start, const Operand& stop, int64_t count, bool endpoint,
             MaybeDType dtype) {
  const auto is_number = [](const Operand& x) {
    return !is_complex(x.dtype()) &&
           (!x.is_array() || (x.shape().empty() && !is_traced(x.array())));
  };
  const auto number = [](const Operand& x) {
    return (x.is_array() ? x.array().item() : x.scalar()).as<double>();
  };
  const DType generated = generated_dtype({start, stop});
  const Device device = arranging::device_among(std::array{start, stop});
  if (is_number(start) && is_number(stop)) {
    return to_device(
        linspace(number(start), number(stop), count, dtype.value_or(generated), endpoint), device);
  }
  const DType common = floating(result_type(start, stop));
  const Shape shape = broadcast_shapes(start.shape(), stop.shape());
  const DType wide = promote_types(common, float64);
  const Array first = full(shape, start, wide, device);
  const Array last = full(shape, stop, wide, device);
  Shape column = {count};
  column.pad_to(shape.size() + 1, 1);
  const Array fraction =
      reshape(to_device(linspace(0, 1, count, float64, endpoint), device), column);
  const Array values =
      where(fraction == 0, first, where(fraction == 1, last, first + fraction * (last - first)));
  const DType by_default = !shape.empty() && !is_weak(common) ? common
                           : is_complex(common)               ? complex_dtype_of(generated)
                                                              : generated;
  return astype(is_integer(dtype.value_or(common)) ? floor(values) : values,
                dtype.value_or(by_default), false);
}

void bind_copies(const Scope& scope) {
  scope.def("asarray(obj, /, dtype=None, *, device=None, copy=None, order=None)",
            "An array from numbers, nested sequences or another library's array, whose memory it "
            "shares if it can. Python floats make float32, and ints int64.",
            [](const Source& source, MaybeDType dtype, DeviceArgument, std::optional<bool> copy,
               RowMajor) { return converted(source, dtype, copy); });
  scope.def(
      "array(obj, /, dtype=None, *, device=None, copy=True, ndmin=0, order=None)",
      "Like asarray, but it copies by default, and can add leading axes.",
      [](const Source& source, MaybeDType dtype, DeviceArgument, std::optional<bool> copy,
         int64_t ndmin, RowMajor) { return with_axes(converted(source, dtype, copy), ndmin); });
  scope.def("ascontiguousarray(a, dtype=None)",
            "Like asarray, but row-major without gaps, and at least a vector.",
            [](const Source& source, MaybeDType dtype) {
              ArrayResult result = converted(source, dtype, {});
              const Array& x = array_in(result.get());
              return with_axes(x.is_contiguous() ? result : ArrayResult{wrap(copy(x))}, 1);
            });
  scope.def("fromiter(iter, dtype, count=-1)",
            "An array of an iterable's items, or of its first `count`.",
            [](const Typed<"Iterable[Any]">& items, DType dtype, int64_t count) {
              return from_iterable(items.get(), dtype, count);
            });
  scope.def("frombuffer(buffer, dtype=None, count=-1, offset=0)",
            "A vector over a buffer's bytes. The dtype is float64 by default, as in NumPy.",
            [](const Typed<"Any">& buffer, MaybeDType dtype, int64_t count, int64_t offset) {
              return from_bytes(buffer.get(), dtype.value_or(float64), count, offset);
            });
  Scope(&array_type)
      .def("view(self, /, dtype=None)",
           "The same bytes as another dtype. If the sizes differ, the last axis changes length.",
           [](const Array& x, MaybeDType dtype) {
             return reinterpreted("view", x, dtype.value_or(x.dtype()));
           });
  Scope(&array_type)
      .def("fill(self, value, /)", "Sets every element to a number.",
           [](const ArrayResult& self, const Operand& value) {
             refuse_write_to_scalar("fill", self.get());
             if (!value.shape().empty())
               fail<ValueError>("fill: the value must be a number, but has shape ", value.shape());
             overwrite("fill", array_in(self.get()), value);
           });
  scope.def_with_method(
      "astype(x, /, dtype, *, copy=True, device=None, order=None)",
      "x converted to `dtype`. With copy=False, x itself if it has that dtype.",
      [](const Source& x, DType dtype, bool copy, DeviceArgument, RowMajor) -> ArrayResult {
        if (is_scalar(x.get())) return {wrap(astype(array_in(x.get()), dtype))};
        return converted(x, dtype, copy ? std::optional(true) : std::nullopt);
      });
  scope.def_with_method("copy(x, /, order=None)", "A contiguous copy.",
                        [](const Array& x, RowMajor) { return asked_for(copy(x)); });
  scope.def(
      "copyto(dst, src, *, where=None)",
      "Broadcasts `src` into `dst`, in place. It refuses to write floats into integers.",
      [](const Typed<"Array">& given, const Operand& source, const std::optional<Operand>& mask) {
        refuse_write_to_scalar("copyto", given.get());
        if (is_array(given.get()) && !mask) return copyto(array_in(given.get()), source);
        const Array destination = to_array(given.get(), {.copy = false});
        mask ? copy_where("copyto", destination, source, *mask) : copyto(destination, source);
      });
}

template <Array (*Function)(Dims, DType, Device)>
void def_like(const Scope& scope, const char* name, const char* doc) {
  scope.def(
      join({name, "(x, /, dtype=None, *, device=None, shape=None, order=None)"}), doc,
      [](const Array& x, MaybeDType dtype, DeviceArgument, std::optional<Dims> shape, RowMajor) {
        return asked_for(
            Function(shape.value_or(x.shape()), dtype.value_or(x.dtype()), device_of(x)));
      });
}

void bind_filled(const Scope& scope) {
  scope.def("empty(shape, dtype=None, *, device=None, order=None)",
            "An array whose elements are not set.",
            [](Dims shape, MaybeDType dtype, DeviceArgument, RowMajor) {
              return asked_for(empty(shape, dtype.value_or(float32)));
            });
  scope.def("zeros(shape, dtype=None, *, device=None, order=None)",
            "An array of zeros, float32 by default.",
            [](Dims shape, MaybeDType dtype, DeviceArgument, RowMajor) {
              return asked_for(zeros(shape, dtype.value_or(float32)));
            });
  scope.def("ones(shape, dtype=None, *, device=None, order=None)",
            "An array of ones, float32 by default.",
            [](Dims shape, MaybeDType dtype, DeviceArgument, RowMajor) {
              return asked_for(ones(shape, dtype.value_or(float32)));
            });
  scope.def("full(shape, fill_value, dtype=None, *, device=None, order=None)",
            "An array filled with a value.",
            [](Dims shape, const FillValue& value, MaybeDType dtype, DeviceArgument, RowMajor) {
              return asked_for(value.spread(shape, dtype));
            });
  def_like<empty>(scope, "empty_like", "An unset array with x's shape and dtype.");
  def_like<zeros>(scope, "zeros_like", "Zeros with x's shape and dtype.");
  def_like<ones>(scope, "ones_like", "Ones with x's shape and dtype.");
  scope.def("full_like(x, /, fill_value, dtype=None, *, device=None, shape=None, order=None)",
            "A value, with x's shape and dtype.",
            [](const Array& x, const FillValue& value, MaybeDType dtype, DeviceArgument,
               std::optional<Dims> shape, RowMajor) {
              return asked_for(value.spread_on(device_of(x), shape.value_or(x.shape()),
                                               dtype.value_or(x.dtype())));
            });
}

void bind_patterns(const Scope& scope) {
  scope.def("arange(start=None, stop=None, step=1, dtype=None, *, device=None)",
            "Steps from `start` up to but excluding `stop`, or from 0 up to a lone argument.",
            [](const std::optional<RangeNumber>& start, const std::optional<RangeNumber>& stop,
               const RangeNumber& step, MaybeDType dtype, DeviceArgument) {
              if (!start && !stop) fail<TypeError>("arange: missing argument 'stop'");
              const RangeNumber zero;
              const RangeNumber& from = start && stop ? *start : zero;
              const RangeNumber& to = stop ? *stop : *start;
              if (!dtype && (is_floating(from.value.dtype()) || is_floating(to.value.dtype()) ||
                             is_floating(step.value.dtype())))
                dtype = generated_dtype({from.given(), to.given(), step.given()});
              return arange(from.value, to.value, step.value, dtype);
            });
  scope.def("linspace(start, stop, num=50, endpoint=True, *, dtype=None, device=None)",
            "`num` evenly spaced values from `start` to `stop`, along a new first axis if those "
            "are arrays.",
            [](const DTypeSource<Operand>& start, const DTypeSource<Operand>& stop, int64_t count,
               bool endpoint, MaybeDType dtype,
               DeviceArgument) { return spaced(start, stop, count, endpoint, dtype); });
  scope.def("eye(n_rows, n_cols=None, /, k=0, dtype=None, *, device=None)",
            "A matrix with ones on diagonal `k`: 0 is the main one, and positive is above it.",
            [](int64_t rows, std::optional<int64_t> columns, const Typed<"SupportsIndex">& k,
               MaybeDType dtype, DeviceArgument) {
              if (is_numpy_array(k.get())) note_read("eye");
              const int64_t diagonal = PyNumber_AsSsize_t(k.get(), nullptr);  // clipped if huge
              if (diagonal == -1 && PyErr_Occurred() != nullptr) throw PythonError();
              return eye(rows, columns, diagonal, dtype.value_or(float32));
            });
}

}  // namespace

void bind_creation(PyObject* module) {
  const Scope scope(module);
  bind_copies(scope);
  bind_filled(scope);
  bind_patterns(scope);
}

}  // namespace jiffy::python
