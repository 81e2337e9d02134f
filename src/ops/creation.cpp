// Arrays made from nothing but a shape and a few numbers.
#include <bit>
#include <cmath>
#include <cstring>

#include "core/element.h"
#include "core/op.h"
#include "core/promotion.h"
#include "core/thread_state.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/manipulation.h"
#include "ops/copy.h"
#include "ops/strided.h"

namespace jiffy {
namespace {

[[gnu::always_inline]] inline Array fresh(const char* operation, DType dtype, Dims shape,
                                          bool* zeroed = nullptr) {
  Array result = allocate(operation, dtype, shape, zeroed);
  note_made(result);
  return result;
}

Array filled(const char* operation, Dims shape, DType dtype, const Scalar& value) {
  alignas(8) std::byte element[max_itemsize];
  store_scalar(operation, value, dtype, element);
  Array result = fresh(operation, dtype, shape);
  fill_elements(result, element);
  return result;
}

// Element i is start + i * step, computed in `Number`.
template <class Number>
Array progression(const char* operation, int64_t count, Number start, Number step, DType dtype) {
  Array result = fresh(operation, dtype, {count});
  visit_dtype(dtype, [&]<class T>() {
    auto* out = elements_of<Stored<T>>(result);
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (std::is_integral_v<Number>) {  // The product alone may overflow.
        out[i] = convert<T>(static_cast<Number>(start + i * static_cast<uint64_t>(step)));
      } else {
        out[i] = convert<T>(start + static_cast<Number>(i) * step);
      }
    }
  });
  return result;
}

[[noreturn]] void refuse_length() {
  fail<ValueError>("arange: the length is too big, or not finite");
}

Array integer_range(int64_t start, int64_t stop, int64_t step, DType dtype) {
  const __int128 distance = step > 0 ? __int128{stop} - start : __int128{start} - stop;
  const __int128 count =
      distance <= 0 ? 0 : (distance - 1) / (step > 0 ? step : -__int128{step}) + 1;
  if (count > INT64_MAX) refuse_length();
  if (count > 0) {
    for (const int64_t end : {start, static_cast<int64_t>(start + (count - 1) * step)}) {
      alignas(8) std::byte element[max_itemsize];
      store_scalar("arange", end, dtype, element);  // so that nothing wraps
    }
  }
  return progression("arange", static_cast<int64_t>(count), start, step, dtype);
}

Array float_range(double start, double stop, double step, DType dtype) {
  const double count = std::ceil((stop - start) / step);
  if (!(count < 0x1p63)) refuse_length();
  if (count > 1) return progression("arange", static_cast<int64_t>(count), start, step, dtype);
  // The step may be infinite, or so long that the quotient has underflowed.
  const bool has_start = step > 0 ? start < stop : start > stop;
  return progression("arange", has_start ? 1 : 0, start, 0.0, dtype);
}

class ReleasedByCallback final : public ForeignMemory {
 public:
  explicit ReleasedByCallback(std::function<void()> release) : release_(std::move(release)) {}
  ~ReleasedByCallback() override {
    if (release_) release_();
  }

 private:
  std::function<void()> release_;
};

}  // namespace

// Two recordings of a function must agree, even on elements that it never reads.
Array empty(Dims shape, DType dtype) {
  return is_observed() ? zeros(shape, dtype) : allocate("empty", dtype, shape);
}

Array zeros(Dims shape, DType dtype) {
  bool zeroed = false;  // Fresh pages are, and stay untouched until they are used.
  Array result = fresh("zeros", dtype, shape, &zeroed);
  if (!zeroed) std::memset(bytes_of(result), 0, result.size() * result.itemsize());
  return result;
}

Array ones(Dims shape, DType dtype) { return filled("ones", shape, dtype, 1); }

Array full(Dims shape, const Operand& value, std::optional<DType> dtype) {
  if (!value.is_array())
    return filled("full", shape, dtype.value_or(settled(value.dtype())), value.scalar());
  if (!broadcasts_to(value.shape(), shape)) {
    fail<ValueError>("full: cannot broadcast shape ", value.shape(), " to ", shape);
  }
  return astype(broadcast_to(value.array(), shape), dtype.value_or(value.dtype()));
}

Array empty_like(const Array& x, std::optional<DType> dtype) {
  return empty(x.shape(), dtype.value_or(x.dtype()));
}

Array zeros_like(const Array& x, std::optional<DType> dtype) {
  return zeros(x.shape(), dtype.value_or(x.dtype()));
}

Array ones_like(const Array& x, std::optional<DType> dtype) {
  return ones(x.shape(), dtype.value_or(x.dtype()));
}

Array full_like(const Array& x, const Operand& value, std::optional<DType> dtype) {
  return full(x.shape(), value, dtype.value_or(x.dtype()));
}

Array arange(Scalar start, std::optional<Scalar> stop, Scalar step, std::optional<DType> dtype) {
  const Scalar end = stop.value_or(start);
  if (!stop) start = 0;
  for (const Scalar& given : {start, end, step}) check_real("arange", given.dtype());
  if (step.as<double>() == 0) fail<ValueError>("arange: the step must not be zero");
  if (dtype == bool_) fail<TypeError>("arange: the dtype must be numeric, not bool");
  if (!is_floating(start.dtype()) && !is_floating(end.dtype()) && !is_floating(step.dtype())) {
    if (!start.fits<int64_t>() || !end.fits<int64_t>() || !step.fits<int64_t>()) {
      fail<OverflowError>("arange: integer arguments must fit in int64");
    }
    return integer_range(start.as<int64_t>(), end.as<int64_t>(), step.as<int64_t>(),
                         dtype.value_or(int64));
  }
  return float_range(start.as<double>(), end.as<double>(), step.as<double>(),
                     dtype.value_or(generated_dtype({start, end, step})));
}

Array linspace(double start, double stop, int64_t count, DType dtype, bool endpoint) {
  if (count < 0) fail<ValueError>("linspace: the number of samples is negative: ", count);
  const auto gaps = static_cast<double>(endpoint ? count - 1 : count);
  const Array exact =
      progression("linspace", count, start, gaps > 0 ? (stop - start) / gaps : 0, float64);
  if (count > 0) elements_of<double>(exact)[0] = start;  // even if the step is not finite
  if (endpoint && count > 1) elements_of<double>(exact)[count - 1] = stop;
  return astype(is_integer(dtype) ? floor(exact) : exact, dtype, false);
}

Array eye(int64_t rows, std::optional<int64_t> columns, int64_t diagonal, DType dtype) {
  const int64_t width = columns.value_or(rows);
  checked_element_count("eye", {rows, width}, dtype);
  Array result = zeros({rows, width}, dtype);
  if (result.size() == 0 || diagonal <= -rows || diagonal >= width) return result;
  const int64_t row = std::max<int64_t>(-diagonal, 0);
  const int64_t column = std::max<int64_t>(diagonal, 0);
  const int64_t length = std::min(rows - row, width - column);
  overwrite("eye", make_view(result, row * width + column, {length}, {width + 1}), 1);
  return result;
}

Array array(Scalar value, std::optional<DType> dtype) {
  return scalar_array("array", value, dtype.value_or(settled(value.dtype())));
}

Array from_buffer(void* data, DType dtype, Dims shape, Dims strides, std::function<void()> release,
                  bool writable) {
  auto owner = std::make_unique<ReleasedByCallback>(std::move(release));
  checked_element_count("from_buffer", shape, dtype);
  if (!strides.empty() && strides.size() != shape.size()) {
    fail<ValueError>("from_buffer: strides ", strides, " do not match shape ", shape);
  }
  if (reinterpret_cast<uintptr_t>(data) % alignment_of(dtype) != 0) {
    fail<ValueError>("from_buffer: the address is not aligned for ", dtype);
  }
  const Shape steps = strides.empty() ? contiguous_strides(shape) : Shape(strides);
  return wrap_foreign(data, dtype, shape, steps, writable, std::move(owner));
}

}  // namespace jiffy
