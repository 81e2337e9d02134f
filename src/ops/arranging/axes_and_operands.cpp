#include "ops/arranging/axes_and_operands.h"

#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/repeat_and_roll.h"
#include "jiffy/views.h"
#include "ops/copy.h"
#include "ops/transfers.h"

namespace jiffy::arranging {

Array part_of(const Array& x, int axis, int64_t start, int64_t length) {
  return make_view(x, start * x.strides()[axis], with_extent(x.shape(), axis, length), x.strides());
}

Shape with_extent(Dims shape, int axis, int64_t extent) {
  Shape result = shape;
  result[axis] = extent;
  return result;
}

Shape left_padded(Dims dims, int count, int64_t filler) {
  Shape result;
  result.pad_to(count - dims.size(), filler);
  result.append(dims.begin(), dims.end());
  return result;
}

Array along_axis(const Array& vector, int axis, int ndim) {
  return make_view(vector, 0, with_extent(left_padded({}, ndim, 1), axis, vector.size()),
                   with_extent(left_padded({}, ndim, 0), axis, vector.strides()[0]));
}

Array flattened(const Array& x) { return x.ndim() == 1 ? x : reshape(x, {x.size()}); }

// As in NumPy, a 0-d array counts as a vector.
ArrayAndAxis::ArrayAndAxis(const char* operation, const Array& x, std::optional<int64_t> given)
    : array(given && x.ndim() > 0 ? x : flattened(x)),
      axis(checked_axis(operation, given.value_or(0), array.ndim())) {}

Array array_beside(const char* operation, const Operand& value, const Operand& other) {
  if (value.is_array()) return value.array();
  return scalar_array(operation, value.scalar(),
                      with_scalar_as_array(result_type(value, other), value.dtype()));
}

DType common_dtype(std::span<const Operand> operands) {
  std::optional<DType> of_arrays;
  std::optional<DType> of_scalars;
  for (const Operand& operand : operands) {
    std::optional<DType>& found = operand.is_array() ? of_arrays : of_scalars;
    found = found ? promote_types(*found, operand.dtype()) : operand.dtype();
  }
  if (of_arrays && of_scalars) return promote_with_scalar(*of_arrays, *of_scalars);
  return of_arrays.value_or(of_scalars.value_or(bool_));
}

Array array_of(const char* operation, const Operand& value, DType dtype) {
  return value.is_array() ? astype(value.array(), dtype, false)
                          : scalar_array(operation, value.scalar(), dtype);
}

Array cycled(const char* operation, const Operand& values, int64_t count, DType dtype) {
  if (!values.is_array()) return scalar_array(operation, values.scalar(), dtype);
  const int64_t given = values.array().size();
  if (given == 0) return {};
  const Array vector = flattened(values.array());
  if (given == count || given == 1) return vector;
  return part_of(given > count ? vector : tile(vector, {(count - 1) / given + 1}), 0, 0, count);
}

Device device_among(std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    if (operand.is_array() && !is_on_host(operand.array())) return device_of(operand.array());
  }
  return Device::host;
}

void check_least_ndim(const char* operation, const Array& x, int ndim) {
  if (x.ndim() >= ndim) return;
  fail<ValueError>(operation, ": needs at least ", ndim, ndim == 1 ? " dimension" : " dimensions",
                   ", got shape ", x.shape());
}

int64_t extent_sum(const char* operation, int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) fail<ValueError>(operation, ": the result is too big");
  return a;
}

int64_t extent_product(const char* operation, int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) fail<ValueError>(operation, ": the result is too big");
  return a;
}

}  // namespace jiffy::arranging
