// Diagonals and triangles.
#include <algorithm>

#include "jiffy/choose_and_put.h"
#include "jiffy/diagonals.h"
#include "jiffy/elementwise.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "primitives/arranging.h"

namespace jiffy {

using namespace arranging;

namespace {

Array triangle(const primitives::Triangle& side, const Array& x, int64_t k) {
  check_least_ndim(side.name, x, 1);
  if (x.ndim() == 1) {
    checked_element_count(side.name, {x.size(), x.size()}, x.dtype());
    return triangle(side, broadcast_to(x, {x.size(), x.size()}), k);
  }
  k = std::clamp(k, -x.shape()[x.ndim() - 2], x.shape().back());
  const Dims matrix = x.shape().slice(x.ndim() - 2, x.ndim());
  // In a tall stack of narrow matrices, calls of memcpy and memset would be most of the cost.
  if (x.size() > 0 && x.size() / 64 >= element_count(matrix) && matrix[1] * x.itemsize() < 32) {
    return where(triangle(side, ones(matrix, bool_, device_of(x)), k), x, zeros({}, x.dtype()));
  }
  return side.bind({&x}, x.dtype(), x.shape(), {side.keeps_left && k < matrix[1] ? k + 1 : k});
}

Array diagonal_view(const char* operation, const Array& x, int64_t offset, int64_t axis1,
                    int64_t axis2, bool writable) {
  check_least_ndim(operation, x, 2);
  const int down = checked_axis(operation, axis1, x.ndim());
  const int across = checked_axis(operation, axis2, x.ndim());
  if (down == across) fail<ValueError>(operation, ": axis1 and axis2 are both axis ", down);
  Shape shape;
  Shape strides;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (axis == down || axis == across) continue;
    shape.push_back(x.shape()[axis]);
    strides.push_back(x.strides()[axis]);
  }
  offset = std::clamp(offset, -x.shape()[down], x.shape()[across]);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  shape.push_back(std::min(x.shape()[down] - row, x.shape()[across] - column));
  // A step that is never taken may not fit.
  strides.push_back(shape.back() > 1 ? x.strides()[down] + x.strides()[across] : 1);
  return make_view(x, row * x.strides()[down] + column * x.strides()[across], shape, strides,
                   writable);
}

Array matrix_with_diagonal(const char* operation, const Array& x, int64_t k) {
  const int64_t side = extent_sum(operation, x.size(), std::abs(std::max(k, -INT64_MAX)));
  checked_element_count(operation, {side, side}, x.dtype());
  Array result = zeros({side, side}, x.dtype(), device_of(x));
  overwrite(operation, diagonal_view(operation, result, k, 0, 1, true), flattened(x));
  return result;
}

}  // namespace

Array tril(const Array& x, int64_t k) { return triangle(primitives::tril_p, x, k); }
Array triu(const Array& x, int64_t k) { return triangle(primitives::triu_p, x, k); }

Array tri(int64_t rows, std::optional<int64_t> columns, int64_t k, DType dtype) {
  const Shape shape = {rows, columns.value_or(rows)};
  checked_element_count("tri", shape, dtype);
  return tril(broadcast_to(ones({}, dtype), shape), k);
}

Array diagonal(const Array& x, int64_t offset, int64_t axis1, int64_t axis2) {
  return diagonal_view("diagonal", x, offset, axis1, axis2, false);
}

Array trace(const Array& x, int64_t offset, int64_t axis1, int64_t axis2,
            std::optional<DType> dtype) {
  return sum(diagonal_view("trace", x, offset, axis1, axis2, false), -1, false, dtype);
}

Array diagflat(const Array& x, int64_t k) { return matrix_with_diagonal("diagflat", x, k); }

Array diag(const Array& x, int64_t k) {
  if (x.ndim() == 1) return matrix_with_diagonal("diag", x, k);
  if (x.ndim() != 2) fail<ValueError>("diag: needs a vector or a matrix, got shape ", x.shape());
  return diagonal(x, k);
}

void fill_diagonal(const Array& x, const Operand& values, bool wrap) {
  constexpr auto name = "fill_diagonal";
  check_least_ndim(name, x, 2);
  const Dims shape = x.shape();
  if (x.ndim() == 2 && wrap && shape[0] > shape[1]) {
    return put(x, arange(0, x.size(), shape[1] + 1, int64, device_of(x)), values);
  }
  const int64_t length = std::min(shape[0], shape[1]);
  int64_t step = 0;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (x.ndim() > 2 && shape[axis] != shape[0]) {
      fail<ValueError>(name, ": more than two axes must all have one length, got shape ", shape);
    }
    if (length > 1) step += x.strides()[axis];
  }
  const Array source = cycled(name, values, length, x.dtype());
  if (source.defined()) overwrite(name, make_view(x, 0, {length}, {step}), source);
}

}  // namespace jiffy
