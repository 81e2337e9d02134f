// Making and copying arrays.
#include "binder.h"
#include "jiffy/jiffy.h"
#include "subjects.h"

namespace jiffy::python {
namespace {

using MaybeDType = std::optional<DType>;
using Source = Typed<"_ArrayLike">;

ArrayResult converted(const Source& source, MaybeDType dtype, std::optional<bool> copy) {
  Array result = to_array(source.get(), {dtype, copy});
  const bool is_same = is_array(source.get()) && array_in(source.get()).block() == result.block();
  return {is_same ? source.object : wrap(std::move(result))};
}

void bind_copies(const Scope& scope) {
  scope.def("asarray(obj, /, dtype=None, *, device=None, copy=None)",
            "An array from numbers, nested sequences or another library's array, whose memory it "
            "shares if it can. Python floats make float32, and ints int64.",
            [](const Source& source, MaybeDType dtype, Device, std::optional<bool> copy) {
              return converted(source, dtype, copy);
            });
  scope.def("array(obj, /, dtype=None, *, device=None, copy=True)",
            "Like asarray, but it copies by default.",
            [](const Source& source, MaybeDType dtype, Device, std::optional<bool> copy) {
              return converted(source, dtype, copy);
            });
  scope.def_with_method("astype(x, /, dtype, *, copy=True, device=None)",
                        "x converted to `dtype`. With copy=False, x itself if it has that dtype.",
                        [](const Source& x, DType dtype, bool copy, Device) {
                          return converted(x, dtype, copy ? std::optional(true) : std::nullopt);
                        });
  scope.def_with_method("copy(x, /)", "A contiguous copy.", [](const Array& x) { return copy(x); });
  scope.def("copyto(dst, src)",
            "Broadcasts `src` into `dst`, in place. It refuses to write floats into integers.",
            [](const Typed<"Array">& destination, const Operand& source) {
              if (is_array(destination.get())) return copyto(array_in(destination.get()), source);
              copyto(to_array(destination.get(), {.copy = false}), source);
            });
}

void bind_filled(const Scope& scope) {
  scope.def(
      "empty(shape, dtype=None, *, device=None)", "An array whose elements are not set.",
      [](Dims shape, MaybeDType dtype, Device) { return empty(shape, dtype.value_or(float32)); });
  scope.def(
      "zeros(shape, dtype=None, *, device=None)", "An array of zeros, float32 by default.",
      [](Dims shape, MaybeDType dtype, Device) { return zeros(shape, dtype.value_or(float32)); });
  scope.def(
      "ones(shape, dtype=None, *, device=None)", "An array of ones, float32 by default.",
      [](Dims shape, MaybeDType dtype, Device) { return ones(shape, dtype.value_or(float32)); });
  scope.def("full(shape, fill_value, dtype=None, *, device=None)", "An array filled with a value.",
            [](Dims shape, const Operand& value, MaybeDType dtype, Device) {
              return full(shape, value, dtype);
            });
  scope.def("empty_like(x, /, dtype=None, *, device=None)", "An unset array shaped like x.",
            [](const Array& x, MaybeDType dtype, Device) { return empty_like(x, dtype); });
  scope.def("zeros_like(x, /, dtype=None, *, device=None)", "Zeros shaped like x.",
            [](const Array& x, MaybeDType dtype, Device) { return zeros_like(x, dtype); });
  scope.def("ones_like(x, /, dtype=None, *, device=None)", "Ones shaped like x.",
            [](const Array& x, MaybeDType dtype, Device) { return ones_like(x, dtype); });
  scope.def("full_like(x, /, fill_value, dtype=None, *, device=None)", "A value, shaped like x.",
            [](const Array& x, const Operand& value, MaybeDType dtype, Device) {
              return full_like(x, value, dtype);
            });
}

void bind_patterns(const Scope& scope) {
  scope.def("arange(start, stop=None, step=1, dtype=None, *, device=None)",
            "Steps from `start` up to but excluding `stop`, or from 0 up to a lone argument.",
            [](Scalar start, std::optional<Scalar> stop, Scalar step, MaybeDType dtype, Device) {
              return arange(start, stop, step, dtype);
            });
  scope.def("linspace(start, stop, num=50, endpoint=True, *, dtype=None, device=None)",
            "`num` evenly spaced values from `start` to `stop`.",
            [](double start, double stop, int64_t count, bool endpoint, MaybeDType dtype, Device) {
              return linspace(start, stop, count, dtype.value_or(float32), endpoint);
            });
  scope.def("eye(n_rows, n_cols=None, /, k=0, dtype=None, *, device=None)",
            "A matrix with ones on diagonal `k`: 0 is the main one, and positive is above it.",
            [](int64_t rows, std::optional<int64_t> columns, int64_t k, MaybeDType dtype, Device) {
              return eye(rows, columns, k, dtype.value_or(float32));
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
