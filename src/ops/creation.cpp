// Arrays made from nothing but a shape and a few numbers.
#include "ops/creation.h"

#include <cmath>

#include "core/backend.h"
#include "core/element_types.h"
#include "core/promotion.h"
#include "core/thread_state.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/views.h"
#include "ops/copy.h"
#include "ops/transfers.h"
#include "primitives/copy.h"
#include "primitives/creation.h"

namespace jiffy {
namespace {

Array filled(const char* operation, Dims shape, DType dtype, const Scalar& value, Device device) {
  Array result;
  if (device == Device::host && fast_path::try_full(operation, shape, dtype, value, result)) {
    return result;
  }
  const Array element = scalar_array(operation, value, dtype);
  checked_element_count(operation, shape, dtype);
  return primitives::fill_p.bind({&element}, dtype, shape, {}, device);
}

double last_of(double start, double step, int64_t count) {
  return start + static_cast<double>(count - 1) * step;
}

[[noreturn]] void refuse_length() {
  fail<ValueError>("arange: the length is too big, or not finite");
}

Array integer_range(int64_t start, int64_t stop, int64_t step, DType dtype, Device device) {
  const __int128 distance = step > 0 ? __int128{stop} - start : __int128{start} - stop;
  const __int128 count =
      distance <= 0 ? 0 : (distance - 1) / (step > 0 ? step : -__int128{step}) + 1;
  if (count > INT64_MAX) refuse_length();
  if (count > 0) {
    for (const int64_t end : {start, static_cast<int64_t>(start + (count - 1) * step)}) {
      if (!fits(end, dtype)) scalar_array("arange", end, dtype);  // throws, so that nothing wraps
    }
  }
  return primitives::integer_range_p.bind({}, dtype, {static_cast<int64_t>(count)}, {start, step},
                                          device);
}

Array float_range(double start, double stop, double step, DType dtype, Device device) {
  const double count = std::ceil((stop - start) / step);
  if (!(count < 0x1p63)) refuse_length();
  // The step may be infinite, or so long that the quotient has underflowed.
  const bool has_start = step > 0 ? start < stop : start > stop;
  const int64_t length = count > 1 ? static_cast<int64_t>(count) : has_start ? 1 : 0;
  return primitives::float_range_p.bind({}, dtype, {length},
                                        {start, step, last_of(start, step, length)}, device);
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
Array empty(Dims shape, DType dtype, Device device) {
  return is_observed() ? zeros(shape, dtype, device) : allocate_on(device, "empty", dtype, shape);
}

Array zeros(Dims shape, DType dtype, Device device) {
  Array result;
  if (device != Device::host || !fast_path::try_zeros(shape, dtype, result)) {
    result = filled("zeros", shape, dtype, 0, device);
  }
  return result;
}

Array ones(Dims shape, DType dtype, Device device) {
  return filled("ones", shape, dtype, 1, device);
}

Array full(Dims shape, const Operand& value, DType dtype, Device device) {
  if (!value.is_array()) return filled("full", shape, dtype, value.scalar(), device);
  if (!broadcasts_to(value.shape(), shape)) {
    fail<ValueError>("full: cannot broadcast shape ", value.shape(), " to ", shape);
  }
  const Array repeated = broadcast_to(value.array(), shape);
  return primitives::copy_p.bind({&repeated}, dtype, shape, {}, device);
}

Array empty(Dims shape, DType dtype) { return empty(shape, dtype, Device::host); }
Array zeros(Dims shape, DType dtype) { return zeros(shape, dtype, Device::host); }
Array ones(Dims shape, DType dtype) { return ones(shape, dtype, Device::host); }

Array full(Dims shape, const Operand& value, std::optional<DType> dtype) {
  return full(shape, value,
              dtype.value_or(value.is_array() ? value.dtype() : settled(value.dtype())),
              Device::host);
}

Array empty_like(const Array& x, std::optional<DType> dtype) {
  return empty(x.shape(), dtype.value_or(x.dtype()), device_of(x));
}

Array zeros_like(const Array& x, std::optional<DType> dtype) {
  return zeros(x.shape(), dtype.value_or(x.dtype()), device_of(x));
}

Array ones_like(const Array& x, std::optional<DType> dtype) {
  return ones(x.shape(), dtype.value_or(x.dtype()), device_of(x));
}

Array full_like(const Array& x, const Operand& value, std::optional<DType> dtype) {
  return full(x.shape(), value, dtype.value_or(x.dtype()), device_of(x));
}

Array arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype, Device device) {
  for (const Scalar& given : {start, stop, step}) check_real("arange", given.dtype());
  if (step.as<double>() == 0) fail<ValueError>("arange: the step must not be zero");
  if (dtype == bool_) fail<TypeError>("arange: the dtype must be numeric, not bool");
  if (!is_floating(start.dtype()) && !is_floating(stop.dtype()) && !is_floating(step.dtype())) {
    if (!start.fits<int64_t>() || !stop.fits<int64_t>() || !step.fits<int64_t>()) {
      fail<OverflowError>("arange: integer arguments must fit in int64");
    }
    return integer_range(start.as<int64_t>(), stop.as<int64_t>(), step.as<int64_t>(),
                         dtype.value_or(int64), device);
  }
  return float_range(start.as<double>(), stop.as<double>(), step.as<double>(),
                     dtype.value_or(generated_dtype({start, stop, step})), device);
}

Array arange(Scalar start, std::optional<Scalar> stop, Scalar step, std::optional<DType> dtype) {
  return arange(stop ? start : 0, stop.value_or(start), step, dtype, Device::host);
}

Array linspace(double start, double stop, int64_t count, DType dtype, bool endpoint) {
  if (count < 0) fail<ValueError>("linspace: the number of samples is negative: ", count);
  const auto gaps = static_cast<double>(endpoint ? count - 1 : count);
  const double step = gaps > 0 ? (stop - start) / gaps : 0;
  const Array exact = primitives::spaced_range_p.bind(
      {}, float64, {count}, {start, step, endpoint ? stop : last_of(start, step, count)});
  return astype(is_integer(dtype) ? floor(exact) : exact, dtype, false);
}

Array eye(int64_t rows, int64_t columns, int64_t diagonal, DType dtype, Device device) {
  checked_element_count("eye", {rows, columns}, dtype);
  Array result = zeros({rows, columns}, dtype, device);
  if (result.size() == 0 || diagonal <= -rows || diagonal >= columns) return result;
  const int64_t row = std::max<int64_t>(-diagonal, 0);
  const int64_t column = std::max<int64_t>(diagonal, 0);
  const int64_t length = std::min(rows - row, columns - column);
  overwrite("eye", make_view(result, row * columns + column, {length}, {columns + 1}), 1);
  return result;
}

Array eye(int64_t rows, std::optional<int64_t> columns, int64_t diagonal, DType dtype) {
  return eye(rows, columns.value_or(rows), diagonal, dtype, Device::host);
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
