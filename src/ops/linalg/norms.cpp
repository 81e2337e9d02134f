// The norms of vectors and matrices, and condition numbers.
#include <cmath>

#include "core/transform.h"
#include "jiffy/elementwise.h"
#include "jiffy/linalg.h"
#include "jiffy/products.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/vector_norms.h"
#include "ops/statistics/moments.h"
#include "primitives/factors.h"

namespace jiffy::linalg {
namespace {

bool is_number(Order order, double size) {
  return order.kind == Order::Kind::number && std::abs(order.number) == size;
}

void check_matrix_order(const char* operation, Order order) {
  if (order.kind == Order::Kind::number && !is_number(order, 1) && !is_number(order, 2) &&
      !is_number(order, INFINITY)) {
    fail<ValueError>(operation, ": matrices have no norm of order ", order.number,
                     ". Use 'fro', 'nuc', 1, 2, inf or the negative of a number among them");
  }
}

constexpr primitives::Requirement<LinAlgError> require_full_rank(
    "matrix_norm",
    "the nuclear norm has no second derivative at a singular value of 0. Use a matrix of full "
    "rank");

// U V*, the gradient of the nuclear norm. Unlike U and V, it has a derivative at repeated singular
// values. The inputs are the result and the matrices.
class PolarFactor final : public primitives::KnownValue {
 public:
  constexpr PolarFactor() : KnownValue("matrix_norm") {}

  Array operator()(const Array& x) const {
    const Factors factors = singular_factors(x, Vectors::reduced).constant();
    Array result = matmul(factors[1] * as_row(factors[0] > 0), factors[2]);
    return is_traced(x) ? attach({&result, &x}) : result;
  }

  // A second derivative is its own adjoint.
  void pull_back(Backward& call, const Array& cotangent) const override {
    call.add(1, conjugated(derivative(call.y(), conjugated(cotangent))));
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    return derivative(at.y(), tangent);
  }

 private:
  static Array derivative(const Array& x, const Array& change) {
    if (rows_of(x) < columns_of(x)) return adjoint(derivative(adjoint(x), adjoint(change)));
    const Factors factors = singular_factors(x, Vectors::reduced);
    const Array s = factors[0];
    const Array u = factors[1];
    require_full_rank(s > least_gap(s.dtype()) *
                              first_columns(s, std::min<int64_t>(1, s.shape().back())));
    const Array moved = matmul(change, adjoint(factors[2]));
    const Array p = matmul(adjoint(u), moved);
    const Array turn = matmul(u, (p - adjoint(p)) / (as_row(s) + as_column(s)));
    if (rows_of(x) == columns_of(x)) return matmul(turn, factors[2]);
    return matmul(turn + (moved - matmul(u, p)) / as_row(s), factors[2]);
  }
};

constexpr PolarFactor polar_factor_p;

// The inputs are the nuclear norms, which it copies, and the matrices.
class NuclearNorm final : public primitives::KnownValue {
 public:
  constexpr NuclearNorm() : KnownValue("matrix_norm") {}

  Array operator()(const Array& x) const {
    Array norms = sum(singular_factors(x, Vectors::none).constant()[0], -1);
    return is_traced(x) ? attach({&norms, &x}) : norms;
  }

  void pull_back(Backward& call, const Array& cotangent) const override {
    call.add(1, conjugated(polar_factor_p(call.y())) * as_matrix(cotangent));
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    return real_part(sum(conjugated(polar_factor_p(at.y())) * tangent, {-2, -1}));
  }
};

constexpr NuclearNorm nuclear_norm_p;

// For a working dtype and a valid order.
Array norm_of_matrices(const char* operation, const Array& x, Order order) {
  if (order.kind == Order::Kind::frobenius) return vector_norm(x, {-2, -1});
  if (order.kind == Order::Kind::nuclear) return nuclear_norm_p(x);
  const Array sizes = is_number(order, 2) ? svdvals(x) : sum(abs(x), is_number(order, 1) ? -2 : -1);
  if (sizes.shape().back() != 0) return order.number > 0 ? max(sizes, -1) : min(sizes, -1);
  if (order.number > 0) return sum(sizes, -1);
  fail<ValueError>(operation, ": empty matrices of shape ", x.shape(), " have no norm of order ",
                   order.number);
}

Array checked_matrix_norm(const char* operation, const Array& x, Order order) {
  check_matrix_order(operation, order);
  return narrowed(norm_of_matrices(operation, widened(x), order), x.dtype());
}

}  // namespace

Array vector_norm(const Array& x, const Axes& axes, bool keepdims, double order) {
  return narrowed_to_real(wide_norm(x, axes, keepdims, order), x);
}

Array matrix_norm(const Array& x, Order order, bool keepdims) {
  checked_axis("matrix_norm", -2, x.ndim());
  const Array result = checked_matrix_norm("matrix_norm", x, order);
  return keepdims ? expand_dims(result, {-2, -1}) : result;
}

Array norm(const Array& x, std::optional<Order> order, const Axes& axes, bool keepdims) {
  if (!order && axes.is_all()) return vector_norm(x, axes, keepdims);
  const AxisMask chosen = checked_axes("norm", axes, x.ndim());
  const Shape along = axes.is_all() ? list_axes(chosen) : Shape(axes.list());
  if (along.size() == 1) {
    if (order && order->kind != Order::Kind::number) {
      fail<ValueError>("norm: the order of a vector's norm must be a number");
    }
    return vector_norm(x, axes, keepdims, order ? order->number : 2);
  }
  if (along.size() != 2) {
    fail<ValueError>("norm: needs one axis or two, got axes ", along, " of shape ", x.shape());
  }
  const Array result =
      checked_matrix_norm("norm", moveaxis(x, along, {-2, -1}), order.value_or(frobenius));
  return keepdims ? expand_dims(result, along) : result;
}

Array cond(const Array& x, Order order) {
  check_matrices("cond", x);
  check_matrix_order("cond", order);
  if (rows_of(x) == 0 || columns_of(x) == 0) {
    fail<LinAlgError>("cond: empty matrices of shape ", x.shape(), " have no condition number");
  }
  const Array a = widened(x);
  Array ratio;
  if (is_number(order, 2)) {
    const Array s = svdvals(a);
    ratio = order.number > 0 ? max(s, -1) / min(s, -1) : min(s, -1) / max(s, -1);
  } else {
    check_square("cond", x);
    if (order.kind == Order::Kind::nuclear) {  // No SVD would take a singular matrix's inverse.
      const Array s = svdvals(a);
      ratio = sum(s, -1) * sum(1 / s, -1);
    } else {
      ratio = norm_of_matrices("cond", a, order) *
              norm_of_matrices("cond", primitives::inverse_or_nan_p(a), order);
    }
  }
  const Array is_singular = isnan(ratio) & ~any(isnan(a), {-2, -1});
  return narrowed(where(is_singular, INFINITY, ratio), x.dtype());
}

}  // namespace jiffy::linalg
