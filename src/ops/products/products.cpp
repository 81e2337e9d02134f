// matmul, and NumPy's other named products.
#include "jiffy/products.h"

#include <algorithm>

#include "core/element_types.h"
#include "core/storage.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/join.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/composite_operands.h"
#include "ops/products/contraction.h"
#include "primitives/products.h"

namespace jiffy {

using namespace arranging;
using namespace products;

namespace {

// The labels after those of any leading axes.
constexpr int64_t summed_label = max_ndim;
constexpr int64_t free_label = max_ndim + 1;

bool is_column_major(const Array& x) {
  return x.ndim() >= 2 && !x.is_contiguous() && x.strides()[x.ndim() - 2] == 1;
}

template <class... Reason>
[[noreturn]] void refuse(const char* operation, const Array& x, const Array& y,
                         const Reason&... reason) {
  fail<ValueError>(operation, ": cannot multiply shapes ", x.shape(), " and ", y.shape(), ": ",
                   reason...);
}

void check_lengths(const char* operation, const Array& x, int x_axis, const Array& y, int y_axis) {
  if (x.shape()[x_axis] == y.shape()[y_axis]) return;
  refuse(operation, x, y, x.shape()[x_axis], " != ", y.shape()[y_axis]);
}

// Labels for `count` axes that broadcast, and so are numbered from the last.
Shape leading_labels(int count) {
  Shape labels;
  while (count > 0) labels.push_back(--count);
  return labels;
}

Array over_axis_pairs(const char* operation, const Array& x, const Array& y, Dims x_axes,
                      Dims y_axes) {
  Labelled operands[] = {{x, leading_labels(x.ndim())}, {y, leading_labels(y.ndim())}};
  Shape& x_labels = operands[0].labels;
  Shape& y_labels = operands[1].labels;
  for (int64_t& label : y_labels) label += max_ndim;
  const AxisMask x_summed = checked_axes(operation, Shape(x_axes), x.ndim());
  const AxisMask y_summed = checked_axes(operation, Shape(y_axes), y.ndim());
  for (int i = 0; i < x_axes.size(); ++i) {
    const int x_axis = checked_axis(operation, x_axes[i], x.ndim());
    const int y_axis = checked_axis(operation, y_axes[i], y.ndim());
    check_lengths(operation, x, x_axis, y, y_axis);
    y_labels[y_axis] = x_labels[x_axis];
  }
  Shape output;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (!contains(x_summed, axis)) output.push_back(x_labels[axis]);
  }
  for (int axis = 0; axis < y.ndim(); ++axis) {
    if (!contains(y_summed, axis)) output.push_back(y_labels[axis]);
  }
  return contract(operation, operands, output);
}

// Sums `vectors` against the last axis of `matrices`, or against their last but one.
Array matrices_and_vectors(const char* operation, const Array& matrices, const Array& vectors,
                           bool sums_last) {
  check_least_ndim(operation, matrices, 2);
  check_least_ndim(operation, vectors, 1);
  check_lengths(operation, matrices, matrices.ndim() - (sums_last ? 1 : 2), vectors,
                vectors.ndim() - 1);
  if (vectors.ndim() == 1) return sums_last ? matmul(matrices, vectors) : matmul(vectors, matrices);
  const Labelled operands[] = {
      {matrices,
       concatenated(leading_labels(matrices.ndim() - 2), {sums_last ? free_label : summed_label},
                    {sums_last ? summed_label : free_label})},
      {vectors, concatenated(leading_labels(vectors.ndim() - 1), {summed_label})}};
  const int batch_ndim = std::max(matrices.ndim() - 2, vectors.ndim() - 1);
  return contract(operation, operands, concatenated(leading_labels(batch_ndim), {free_label}));
}

// The three components of the vectors along an axis, without that axis.
std::array<Array, 3> components(const Array& x, int64_t axis, DType dtype) {
  const int along = checked_axis("cross", axis, x.ndim());
  if (x.shape()[along] != 3) {
    fail<ValueError>("cross: axis ", along, " of shape ", x.shape(), " must have length 3");
  }
  const Array wide = astype(x, dtype, false);
  const auto component = [&](int64_t i) { return squeeze(part_of(wide, along, i, 1), along); };
  return {component(0), component(1), component(2)};
}

// The product where one operand has no axes.
Array scaled(const char* operation, const Operand& x, const Operand& y) {
  if (!is_integer(x.dtype()) || !is_integer(y.dtype())) return multiply(x, y);
  return multiply(array_beside(operation, x, y), array_beside(operation, y, x));
}

Array checked_vector(const char* operation, const Array& x) {
  if (x.ndim() > 1 || x.size() == 0) {
    fail<ValueError>(operation, ": needs vectors that are not empty, got shape ", x.shape());
  }
  return atleast_1d(x);
}

// Where `same` cannot be centred, `leans_late` drops the odd element at the start.
Array convolution(const Array& x, const Array& y, Overlap overlap, bool leans_late) {
  if (x.size() < y.size()) return convolution(y, x, overlap, leans_late);
  const int64_t reach = y.size() - 1;
  if (overlap == Overlap::valid)
    return primitives::sliding_dots_p(x, flip(y), {0, x.size() - reach});
  if (overlap == Overlap::same) {
    return primitives::sliding_dots_p(x, flip(y),
                                      {-((reach + (leans_late ? 0 : 1)) / 2), x.size()});
  }
  if (x.size() > INT64_MAX - reach) fail<ValueError>("convolve: the result is too big");
  return primitives::sliding_dots_p(x, flip(y), {-reach, x.size() + reach});
}

}  // namespace

Array matmul(const Array& x, const Array& y) {
  if (x.ndim() == 0 || y.ndim() == 0) refuse("matmul", x, y, "use * for a scalar");
  check_lengths("matmul", x, x.ndim() - 1, y, std::max(y.ndim() - 2, 0));
  if (x.ndim() > 2 && y.ndim() > 2) {
    Shape stack = stack_of(x.shape());
    if (!broadcast_with(stack, stack_of(y.shape()))) {
      refuse("matmul", x, y, "the leading axes do not broadcast");
    }
  }
  if (!identical(x.dtype(), y.dtype())) {
    const DType dtype = promote_types(x.dtype(), y.dtype());
    const DType wide = computed_as(dtype);
    return astype(matmul(astype(x, wide, false), astype(y, wide, false)), dtype, false);
  }
  return primitives::matmul_p.bind({&x, &y}, {is_column_major(x), is_column_major(y)});
}

Array dot(const Operand& x, const Operand& y) {
  if (x.shape().empty() || y.shape().empty()) return scaled("dot", x, y);
  const Array& left = x.array();
  const Array& right = y.array();
  if (right.ndim() > 2) return over_axis_pairs("dot", left, right, {-1}, {-2});
  check_lengths("dot", left, left.ndim() - 1, right, 0);
  return matmul(left, right);
}

Array inner(const Operand& x, const Operand& y) {
  if (x.shape().empty() || y.shape().empty()) return scaled("inner", x, y);
  const Array& left = x.array();
  const Array& right = y.array();
  if (right.ndim() > 2) return over_axis_pairs("inner", left, right, {-1}, {-1});
  check_lengths("inner", left, left.ndim() - 1, right, right.ndim() - 1);
  return matmul(left, right.ndim() == 1 ? right : transpose(right));
}

Array vdot(const Array& x, const Array& y) {
  if (x.size() != y.size()) {
    fail<ValueError>("vdot: shapes ", x.shape(), " and ", y.shape(), " differ in size");
  }
  return matmul(conjugated(flattened(x)), flattened(y));
}

Array vecdot(const Array& x, const Array& y, int64_t axis) {
  const int x_axis = checked_axis("vecdot", axis, x.ndim());
  const int y_axis = checked_axis("vecdot", axis, y.ndim());
  check_lengths("vecdot", x, x_axis, y, y_axis);
  if (y.ndim() == 1 && x_axis == x.ndim() - 1) return matmul(conjugated(x), y);
  const auto labels_of = [](const Array& operand, int summed) {
    const Shape others = leading_labels(operand.ndim() - 1);
    return concatenated(Dims(others).slice(0, summed), {summed_label},
                        Dims(others).slice(summed, others.size()));
  };
  const Labelled operands[] = {{conjugated(x), labels_of(x, x_axis)}, {y, labels_of(y, y_axis)}};
  return contract("vecdot", operands, leading_labels(std::max(x.ndim(), y.ndim()) - 1));
}

Array matvec(const Array& matrices, const Array& vectors) {
  return matrices_and_vectors("matvec", matrices, vectors, true);
}

Array vecmat(const Array& vectors, const Array& matrices) {
  return matrices_and_vectors("vecmat", matrices, conjugated(vectors), false);
}

Array outer(const Array& x, const Array& y) {
  checked_element_count("outer", {x.size(), y.size()}, x.dtype());
  return along_axis(flattened(x), 0, 2) * flattened(y);
}

Array kron(const Operand& x, const Operand& y) {
  if (x.shape().empty() || y.shape().empty()) return scaled("kron", x, y);
  // Each axis of the result is an axis of `x` and then one of `y`.
  const int ndim = std::max(x.shape().size(), y.shape().size());
  Shape shape = left_padded({}, ndim, 1);
  Labelled operands[] = {{x.array(), {}}, {y.array(), {}}};
  Shape output;
  for (int axis = 0; axis < ndim; ++axis) {
    for (const int i : {0, 1}) {
      const int own_axis = axis - ndim + operands[i].array.ndim();
      if (own_axis < 0) continue;
      const int64_t extent = operands[i].array.shape()[own_axis];
      shape[axis] = extent_product("kron", shape[axis], extent);
      operands[i].labels.push_back(2 * axis + i);
      if (extent != 1) output.push_back(2 * axis + i);
    }
  }
  return reshape(contract("kron", operands, output), shape);
}

Array tensordot(const Array& x, const Array& y, int64_t count) {
  if (count < 0 || count > std::min(x.ndim(), y.ndim())) {
    fail<AxisError>("tensordot: cannot sum over ", count, " axes of shapes ", x.shape(), " and ",
                    y.shape());
  }
  Shape x_axes;
  Shape y_axes;
  for (int64_t i = 0; i < count; ++i) {
    x_axes.push_back(i - count);
    y_axes.push_back(i);
  }
  return over_axis_pairs("tensordot", x, y, x_axes, y_axes);
}

Array tensordot(const Array& x, const Array& y, Dims x_axes, Dims y_axes) {
  if (x_axes.size() != y_axes.size()) {
    fail<ValueError>("tensordot: axes ", x_axes, " and ", y_axes, " differ in number");
  }
  return over_axis_pairs("tensordot", x, y, x_axes, y_axes);
}

Array cross(const Array& x, const Array& y, int64_t axis) { return cross(x, y, axis, axis, axis); }

Array cross(const Array& x, const Array& y, int64_t x_axis, int64_t y_axis, int64_t result_axis) {
  const DType dtype = promote_types(x.dtype(), y.dtype());
  if (dtype == bool_) fail<TypeError>("cross: not defined for dtype bool");
  const std::array<Array, 3> a = components(x, x_axis, computed_as(dtype));
  const std::array<Array, 3> b = components(y, y_axis, computed_as(dtype));
  Shape shape = a[0].shape();
  if (!broadcast_with(shape, b[0].shape())) {
    fail<ValueError>("cross: cannot broadcast shapes ", x.shape(), " and ", y.shape());
  }
  const int along = checked_axis("cross", result_axis, shape.size() + 1);
  const auto area = [&](int i, int j) { return a[i] * b[j] - a[j] * b[i]; };
  return astype(stack({area(1, 2), area(2, 0), area(0, 1)}, along), dtype, false);
}

Array convolve(const Array& x, const Array& y, Overlap overlap) {
  return convolution(checked_vector("convolve", x), checked_vector("convolve", y), overlap, false);
}

Array correlate(const Array& x, const Array& y, Overlap overlap) {
  const Array pattern = checked_vector("correlate", y);
  return convolution(checked_vector("correlate", x), flip(conjugated(pattern)), overlap,
                     x.size() < y.size());
}

}  // namespace jiffy
