// det and slogdet.
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/linalg.h"
#include "jiffy/manipulation.h"
#include "jiffy/reductions.h"
#include "ops/linalg/matrix_family.h"

namespace jiffy::linalg {
namespace {

Array as_matrix(const Array& scalars) { return expand_dims(scalars, {-2, -1}); }

// The gradient of the determinant. The usual formula, the determinant times the inverse, has no
// value at a singular matrix, and its derivatives cancel to nothing near one.
class CofactorOp final : public MatrixOp {
 public:
  constexpr CofactorOp() : MatrixOp("det", {kernels::linalg::cofactors, 2, false}) {}

  Array operator()(const Array& x) const { return checked_apply({&x}, x.dtype(), x.shape()); }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int /*i*/) const override { return reads_x; }

  // The derivative is the determinant's Hessian, and so is its own transpose.
  void pull_back(Backward& call, const Array& cotangent) const override {
    call.add(0, push_forward(call, 0, cotangent));
  }

  // The cofactors of a row are linear in each of the other rows, so the change is a sum over the
  // matrices that have one row replaced by the tangent's.
  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    const Array is_replaced = as_column(eye(rows_of(tangent), {}, 0, bool_));
    const Array replaced = where(is_replaced, expand_dims(tangent, -3), expand_dims(at.x(), -3));
    return sum(where(is_replaced, 0, (*this)(replaced)), -3);
  }
};

constexpr CofactorOp cofactors;

class DeterminantOp final : public MatrixOp {
 public:
  constexpr DeterminantOp() : MatrixOp("det", {kernels::linalg::determinant, 0, false}) {}

  Array operator()(const Array& x) const {
    return checked_apply({&x}, x.dtype(), stack_of(x.shape()));
  }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int /*i*/) const override { return reads_x; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    call.add(0, as_matrix(cotangent) * cofactors(call.x()));
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    return sum(tangent * cofactors(at.x()), {-2, -1});
  }
};

constexpr DeterminantOp determinant;

// The determinant's logarithm changes by trace(A^-1 dA). The real part of that goes to the
// magnitude, and the imaginary part turns the sign.
class LogDeterminantOp final : public Decomposition {
 public:
  static constexpr int sign = 0;
  static constexpr int logarithm = 1;

  constexpr LogDeterminantOp()
      : Decomposition("slogdet", {kernels::linalg::log_determinant, 1, false}) {}

 private:
  Layout layout(const Array& x, int64_t /*options*/) const override {
    return {2, {{x.dtype(), 0, {}}, {real_dtype_of(x.dtype()), 0, {}}}};
  }

  Array tangent(const Factors& factors, int part, const Array& change) const override {
    if (part == sign && !is_complex(change.dtype())) {
      return zeros(stack_of(change.shape()), change.dtype());
    }
    const Array trace = sum(matrix_transpose(inverse_or_nan(factors.x)) * change, {-2, -1});
    return part == logarithm ? real_part(trace) : factors[sign] * imaginary_term(trace);
  }

  Array gradient(const Factors& factors, int part, const Array& weights,
                 const Array& /*is_read*/) const override {
    if (part == sign && !is_complex(weights.dtype())) return zeros_like(factors.x);
    const Array by_trace =
        part == logarithm ? weights : imaginary_term(weights * conjugated(factors[sign]));
    return as_matrix(by_trace) * adjoint(inverse_or_nan(factors.x));
  }

  static Array imaginary_term(const Array& z) { return z - real_part(z); }
};

constexpr LogDeterminantOp log_determinant;

}  // namespace

Array det(const Array& x) {
  check_square("det", x);
  return narrowed(determinant(widened(x)), x.dtype());
}

SlogdetResult slogdet(const Array& x) {
  check_square("slogdet", x);
  const Factors factors = log_determinant(widened(x), 0);
  return {narrowed(factors.shown(LogDeterminantOp::sign), x.dtype()),
          narrowed(factors.shown(LogDeterminantOp::logarithm), x.dtype())};
}

}  // namespace jiffy::linalg
