// The eigenvalue, singular value and QR decompositions.
#include <cmath>

#include "jiffy/arranging.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/linalg.h"
#include "jiffy/linear_algebra.h"
#include "jiffy/manipulation.h"
#include "jiffy/reductions.h"
#include "ops/linalg/matrix_family.h"

namespace jiffy::linalg {
namespace {

using kernels::linalg::full_vectors;
using kernels::linalg::no_vectors;
using kernels::linalg::reduced_vectors;

// The parts of every decomposition but QR.
constexpr int values = 0;
constexpr int vectors = 1;
constexpr int right_vectors = 2;

// A rule would have to follow the phase that LAPACK happens to choose.
[[noreturn]] void refuse_complex_vectors(const char* operation, const char* values_only) {
  fail<TransformError>(operation, ": complex vectors have no derivative, since their phases are ",
                       "arbitrary. Use ", values_only, ", or stop_gradient of the matrix");
}

[[noreturn]] void refuse_extra_vectors(const char* operation, const Array& x, const char* remedy) {
  fail<TransformError>(operation, ": the vectors that complete a basis for shape ", x.shape(),
                       " are arbitrary, and have no derivative. Pass ", remedy);
}

// Vectors that the gradient of the values multiplies by `weights`. Forward mode would multiply the
// NaN tangent of a tied vector by its weight of 0, so such a vector is held constant. Among equal
// values that the loss reads, that 0 may be chance.
Array held_where_idle(const Array& basis, const Ties& ties, const Array& weights,
                      const Array& is_read) {
  const Array is_idle = as_row(weights == 0) & ties.near & ~(ties.exact & as_row(is_read));
  return where(is_idle, stop_gradient(basis), basis);
}

Ties of_columns(const Ties& ties) { return {as_row(ties.near), as_row(ties.exact)}; }
Ties of_rows(const Ties& ties) { return {as_column(ties.near), as_column(ties.exact)}; }

// In the basis of the eigenvectors, the diagonal of a change moves the eigenvalues, and the rest
// turns the eigenvectors.
class HermitianEigenOp final : public Decomposition {
 public:
  constexpr explicit HermitianEigenOp(const char* name)
      : Decomposition(
            name, {kernels::linalg::eigh, 1, true, kernels::linalg::small_symmetric_side},
            "the derivative needs eigenvectors of eigenvalues that are equal, or too close "
            "for the dtype, and those have none. Slice out the eigenvectors that you need, "
            "separate the eigenvalues, or compute in float64") {}

 private:
  Layout layout(const Array& x, int64_t options) const override {
    const int64_t n = rows_of(x);
    return {options == no_vectors ? 1 : 2,
            {{real_dtype_of(x.dtype()), 1, {n}}, {x.dtype(), 2, {n, n}}}};
  }

  double workspace(double n, double /*longer*/) const override { return 2 * n * n + 6 * n + 1; }

  void check_rule(const Factors& factors, int part, bool is_shown) const override {
    if (is_shown && part == vectors && is_complex(factors.x.dtype())) {
      refuse_complex_vectors(name, "eigvalsh");
    }
  }

  Ties undetermined(const Factors& factors, int part) const override {
    if (part == values) return {};
    const Array basis = factors.constant().reduced()[vectors];
    return of_columns(find_ties(factors.x, factors[values], basis, factors.precision));
  }

  Array tangent(const Factors& factors, int part, const Array& change) const override {
    const Array v = factors.reduced()[vectors];
    const Array moved = matmul(hermitian_from_lower(change), v);
    if (part == values) return real_part(sum(conjugated(v) * moved, -2));
    return matmul(v, reciprocal_gaps(factors[values]) * matmul(adjoint(v), moved));
  }

  Array gradient(const Factors& factors, int part, const Array& weights,
                 const Array& is_read) const override {
    Array v = factors.reduced()[vectors];
    if (part == values && is_read.defined()) {
      v = held_where_idle(v, undetermined(factors, vectors), weights, is_read);
    }
    const Array left =
        part == values ? v * as_row(weights)
                       : matmul(v, reciprocal_gaps(factors[values]) * matmul(adjoint(v), weights));
    return folded_into_lower(matmul(left, adjoint(v)));
  }
};

constexpr HermitianEigenOp eigh_op("eigh");
constexpr HermitianEigenOp eigvalsh_op("eigvalsh");

class EigenOp final : public Decomposition {
 public:
  constexpr explicit EigenOp(const char* name)
      : Decomposition(name, {kernels::linalg::eig, 1, true, 0}) {}

 private:
  Layout layout(const Array& x, int64_t options) const override {
    const int64_t n = rows_of(x);
    const DType dtype = complex_dtype_of(x.dtype());
    return {options == no_vectors ? 1 : 2, {{dtype, 1, {n}}, {dtype, 2, {n, n}}}};
  }

  Array tangent(const Factors& /*factors*/, int /*part*/, const Array& /*change*/) const override {
    fail<TransformError>(name, ": it has no derivative rule. Use eigh or eigvalsh for a Hermitian ",
                         "matrix, or else stop_gradient");
  }

  Array gradient(const Factors& factors, int part, const Array& weights,
                 const Array& /*is_read*/) const override {
    return tangent(factors, part, weights);
  }
};

constexpr EigenOp eig_op("eig");
constexpr EigenOp eigvals_op("eigvals");

// As for eigenvectors, with P = U* dA V: its Hermitian part turns U and V together, and the rest
// turns them apart. The rules for V are those for U, of the adjoint matrix.
class SingularValueOp final : public Decomposition {
 public:
  constexpr SingularValueOp()
      : Decomposition("svd", {kernels::linalg::svd, 1, true, 0},
                      "the derivative needs singular vectors of values that are 0, equal, or too "
                      "close for the dtype, and those have none. Slice out the vectors that you "
                      "need, separate the values, or compute in float64") {}

 private:
  Layout layout(const Array& x, int64_t options) const override {
    const int64_t m = rows_of(x);
    const int64_t n = columns_of(x);
    const int64_t k = std::min(m, n);
    return {options == no_vectors ? 1 : 3,
            {{real_dtype_of(x.dtype()), 1, {k}},
             {x.dtype(), 2, {m, options == full_vectors ? m : k}},
             {x.dtype(), 2, {options == full_vectors ? n : k, n}}}};
  }

  double workspace(double shorter, double longer) const override {
    return shorter * (5 * shorter + 2 * longer + 7);
  }

  void check_rule(const Factors& factors, int part, bool is_shown) const override {
    const Array& x = factors.x;
    if (part == values) return;
    if (is_shown && is_complex(x.dtype())) refuse_complex_vectors(name, "svdvals");
    // Both, since the reduced form that a rule would use may choose other signs.
    if (factors.options == full_vectors && rows_of(x) != columns_of(x)) {
      refuse_extra_vectors(name, x, "full_matrices=False");
    }
  }

  struct Bases {
    explicit Bases(const Factors& reduced)
        : s(reduced[values]), u(reduced[vectors]), v(adjoint(reduced[right_vectors])) {}
    Array s;
    Array u;
    Array v;
  };

  // A square matrix determines the vectors of one value of 0, but a loss that multiplies them by it
  // would miss the slope that it is denied below. Only one side need refuse that.
  Ties undetermined(const Factors& factors, int part) const override {
    if (part == values) return {};
    const int64_t excess = rows_of(factors.x) - columns_of(factors.x);
    const bool is_left = part == vectors;
    const Zero zero = (is_left ? excess > 0 : excess < 0) ? Zero::undetermined
                      : is_left && excess == 0            ? Zero::kink
                                                          : Zero::ordinary;
    const Factors reduced = factors.constant().reduced();
    const Array basis = excess < 0 ? reduced[vectors] : adjoint(reduced[right_vectors]);
    const Ties ties = find_ties(factors.x, factors[values], basis, factors.precision, zero);
    return is_left ? of_columns(ties) : of_rows(ties);
  }

  // A singular value of 0 is a kink, like that of `abs`, and likewise gets a slope of 0.
  Array tangent(const Factors& factors, int part, const Array& change) const override {
    const auto [s, u, v] = Bases(factors.reduced());
    if (part == values) return real_part(sum(conjugated(u) * matmul(change, v), -2)) * (s > 0);
    if (part == vectors) return left_tangent(u, s, matmul(change, v));
    return adjoint(left_tangent(v, s, matmul(adjoint(change), u)));
  }

  Array gradient(const Factors& factors, int part, const Array& weights,
                 const Array& is_read) const override {
    auto [s, u, v] = Bases(factors.reduced());
    if (part == vectors) return matmul(left_gradient(u, s, weights), adjoint(v));
    if (part == right_vectors) return matmul(u, adjoint(left_gradient(v, s, adjoint(weights))));
    const Array slopes = where(s > 0, weights, 0);
    if (is_read.defined()) {
      const Ties right = undetermined(factors, right_vectors);
      u = held_where_idle(u, undetermined(factors, vectors), slopes, is_read);
      v = held_where_idle(v, {matrix_transpose(right.near), matrix_transpose(right.exact)}, slopes,
                          is_read);
    }
    return matmul(u * as_row(slopes), adjoint(v));
  }

  // Element (i, j) is 1 / (s[i] + s[j]).
  static Array reciprocal_sums(const Array& s) {
    return reciprocal_or_zero(as_row(s) + as_column(s));
  }

  // `moved` is dA V.
  static Array left_tangent(const Array& u, const Array& s, const Array& moved) {
    const Array p = matmul(adjoint(u), moved);
    const Array turn = reciprocal_gaps(s) * plus_adjoint(p) + reciprocal_sums(s) * (p - adjoint(p));
    return plus_outside(matmul(u, turn / 2), u, s, moved, p);
  }

  static Array left_gradient(const Array& u, const Array& s, const Array& weights) {
    const Array p = matmul(adjoint(u), weights);
    const Array turn = (reciprocal_gaps(s) + reciprocal_sums(s)) * (p - adjoint(p));
    return plus_outside(matmul(u, turn / 2), u, s, weights, p);
  }

  // Adds the part of `x` that the columns of U do not span, given its coordinates along them.
  static Array plus_outside(const Array& inside, const Array& u, const Array& s, const Array& x,
                            const Array& coordinates) {
    if (rows_of(u) == columns_of(u)) return inside;
    return inside + (x - matmul(u, coordinates)) * as_row(reciprocal_or_zero(s));
  }
};

constexpr SingularValueOp svd_op;

// With C = dA R^-1, Q* C is the sum of a turn of Q, which is skew-Hermitian, and an upper triangle
// that changes R. Only the first columns of a wide matrix bear on Q.
class QROp final : public Decomposition {
 public:
  static constexpr int r_part = 0;
  static constexpr int q_part = 1;

  constexpr QROp()
      : Decomposition("qr", {kernels::linalg::qr, 1, false},
                      "the derivative needs a column that depends on those before it, and there it "
                      "has none. Use a matrix of full rank, or pinv or lstsq") {}

 private:
  Layout layout(const Array& x, int64_t options) const override {
    const int64_t m = rows_of(x);
    const int64_t inner = options == full_vectors ? m : std::min(m, columns_of(x));
    return {options == no_vectors ? 1 : 2,
            {{x.dtype(), 2, {inner, columns_of(x)}}, {x.dtype(), 2, {m, inner}}}};
  }

  void check_rule(const Factors& factors, int /*part*/, bool /*is_shown*/) const override {
    if (factors.options == full_vectors && rows_of(factors.x) > columns_of(factors.x)) {
      refuse_extra_vectors(name, factors.x, "mode='reduced'");
    }
  }

  // Everything from the first column that adds nothing to the span of those before it.
  Ties undetermined(const Factors& factors, int part) const override {
    const Array is_spoilt = cumsum(is_dependent(factors[r_part]), -1) > 0;
    return {part == q_part ? as_row(is_spoilt) : as_column(is_spoilt), {}};
  }

  static Array is_dependent(const Array& r) {
    const Array square = first_columns(r, rows_of(r));
    return abs(diagonal(square, 0, -2, -1)) <=
           least_gap(r.dtype()) * vector_norm(square, -2, false, INFINITY);
  }

  // The first columns of R, with 1 in place of a diagonal element that is only rounding.
  static Array divisor_of(const Array& r) {
    return where(as_row(is_dependent(r)) & eye(rows_of(r), {}, 0, bool_), 1,
                 first_columns(r, rows_of(r)));
  }

  Array tangent(const Factors& factors, int part, const Array& change) const override {
    const Array q = factors.reduced()[q_part];
    const Array r = factors[r_part];
    const Array square = divisor_of(r);
    const Array c = divided_on_right(first_columns(change, rows_of(r)), square, true);
    const Array b = matmul(adjoint(q), c);
    const Array triangle = adjoint(folded_into_lower(b));
    if (part == q_part) return c - matmul(q, triangle);
    return triu(matmul(adjoint(q), change) - matmul(b - triangle, r));
  }

  Array gradient(const Factors& factors, int part, const Array& weights,
                 const Array& /*is_read*/) const override {
    const Array q = factors.reduced()[q_part];
    const Array r = factors[r_part];
    const auto through_c = [&](const Array& by_c) {
      const Array first = divided_on_right(by_c, adjoint(divisor_of(r)), false);
      if (rows_of(r) == columns_of(r)) return first;
      const Shape rest =
          concatenated(stack_of(r.shape()), {rows_of(q), columns_of(r) - rows_of(r)});
      return concat({first, zeros(rest, r.dtype())}, -1);
    };
    if (part == q_part) {
      return through_c(weights - matmul(q, hermitian_from_lower(matmul(adjoint(weights), q))));
    }
    const Array upper = triu(weights);
    const Array m = matmul(upper, adjoint(r));
    return matmul(q, upper) + through_c(matmul(q, hermitian_from_lower(adjoint(m)) - m));
  }

  // `x` times the inverse of a triangle.
  static Array divided_on_right(const Array& x, const Array& triangle, bool is_upper) {
    return matrix_transpose(divide_by_triangle(
        matrix_transpose(triangle), matrix_transpose(x),
        is_upper ? kernels::linalg::lower_triangular : kernels::linalg::upper_triangular));
  }
};

constexpr QROp qr_op;

Factors hermitian_factors(const HermitianEigenOp& op, const Array& x, Triangle triangle,
                          int64_t options) {
  check_square(op.name, x);
  return op(triangle == Triangle::lower ? x : adjoint(x), options);
}

Array result(const Factors& factors, int part, const Array& x) {
  return narrowed(factors.shown(part), x.dtype());
}

}  // namespace

Factors singular_factors(const Array& x, int64_t options) { return svd_op(x, options); }

EigResult eigh(const Array& x, Triangle triangle) {
  const Factors factors = hermitian_factors(eigh_op, x, triangle, reduced_vectors);
  const Array eigenvalues = factors.shown(values);
  return {narrowed(eigenvalues, x.dtype()), result(factors.beside(eigenvalues), vectors, x)};
}

Array eigvalsh(const Array& x, Triangle triangle) {
  return result(hermitian_factors(eigvalsh_op, x, triangle, no_vectors), values, x);
}

EigResult eig(const Array& x) {
  check_square("eig", x);
  const Factors factors = eig_op(x, reduced_vectors);
  return {result(factors, values, x), result(factors, vectors, x)};
}

Array eigvals(const Array& x) {
  check_square("eigvals", x);
  return result(eigvals_op(x, no_vectors), values, x);
}

SVDResult svd(const Array& x, bool full_matrices) {
  check_matrices("svd", x);
  const Factors factors = svd_op(x, full_matrices ? full_vectors : reduced_vectors);
  const Array s = factors.shown(values);
  const Factors rest = factors.beside(s);
  return {result(rest, vectors, x), narrowed(s, x.dtype()), result(rest, right_vectors, x)};
}

Array svdvals(const Array& x) {
  check_matrices("svdvals", x);
  return result(svd_op(x, no_vectors), values, x);
}

QRResult qr(const Array& x, bool complete) {
  check_matrices("qr", x);
  const Factors factors = qr_op(x, complete ? full_vectors : reduced_vectors);
  return {result(factors, QROp::q_part, x), result(factors, QROp::r_part, x)};
}

Array qr_r(const Array& x) {
  check_matrices("qr", x);
  return result(qr_op(x, no_vectors), QROp::r_part, x);
}

}  // namespace jiffy::linalg
