// The derivatives of each decomposition. As in linalg.cpp, a gradient is written as an adjoint.
#include <cmath>

#include "jiffy/diagonals.h"
#include "jiffy/join.h"
#include "jiffy/linalg.h"
#include "jiffy/products.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/creation.h"
#include "ops/linalg/matrices.h"
#include "primitives/factors.h"

namespace jiffy::linalg {
namespace {

// The parts of the eigenvalue and singular value decompositions.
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
Array held_where_idle(const Array& basis, const TiedValues& ties, const Array& weights,
                      const Array& is_read) {
  const Array is_idle = as_row(weights == 0) & ties.near & ~(ties.exact & as_row(is_read));
  return where(is_idle, stop_gradient(basis), basis);
}

TiedValues of_columns(const TiedValues& ties) { return {as_row(ties.near), as_row(ties.exact)}; }
TiedValues of_rows(const TiedValues& ties) { return {as_column(ties.near), as_column(ties.exact)}; }

// In the basis of the eigenvectors, the diagonal of a change moves the eigenvalues, and the rest
// turns the eigenvectors.
class HermitianEigenRules final : public DecompositionRules {
 public:
  constexpr explicit HermitianEigenRules(const char* name)
      : DecompositionRules(
            name, Method::eigh,
            "the derivative needs eigenvectors of eigenvalues that are equal, or too close "
            "for the dtype, and those have none. Slice out the eigenvectors that you need, "
            "separate the eigenvalues, or compute in float64") {}

 private:
  void check_rule(const Factors& factors, int part, bool is_shown) const override {
    if (is_shown && part == vectors && is_complex(factors.x.dtype())) {
      refuse_complex_vectors(name, "eigvalsh");
    }
  }

  TiedValues undetermined(const Factors& factors, int part) const override {
    if (part == values) return {};
    const Array basis = factors.constant().reduced()[vectors];
    return of_columns(find_ties(factors.x, factors[values], basis, factors.params.precision));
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

constexpr HermitianEigenRules eigh_rules("eigh");
constexpr HermitianEigenRules eigvalsh_rules("eigvalsh");

class EigenRules final : public DecompositionRules {
 public:
  constexpr explicit EigenRules(const char* name) : DecompositionRules(name, Method::eig) {}

 private:
  Array tangent(const Factors& /*factors*/, int /*part*/, const Array& /*change*/) const override {
    fail<TransformError>(name, ": it has no derivative rule. Use eigh or eigvalsh for a Hermitian ",
                         "matrix, or else stop_gradient");
  }

  Array gradient(const Factors& factors, int part, const Array& weights,
                 const Array& /*is_read*/) const override {
    return tangent(factors, part, weights);
  }
};

constexpr EigenRules eig_rules("eig");
constexpr EigenRules eigvals_rules("eigvals");

// As for eigenvectors, with P = U* dA V: its Hermitian part turns U and V together, and the rest
// turns them apart. The rules for V are those for U, of the adjoint matrix.
class SingularValueRules final : public DecompositionRules {
 public:
  constexpr SingularValueRules()
      : DecompositionRules(
            "svd", Method::svd,
            "the derivative needs singular vectors of values that are 0, equal, or too "
            "close for the dtype, and those have none. Slice out the vectors that you "
            "need, separate the values, or compute in float64") {}

 private:
  void check_rule(const Factors& factors, int part, bool is_shown) const override {
    const Array& x = factors.x;
    if (part == values) return;
    if (is_shown && is_complex(x.dtype())) refuse_complex_vectors(name, "svdvals");
    // Both, since the reduced form that a rule would use may choose other signs.
    if (factors.params.vectors == Vectors::full && rows_of(x) != columns_of(x)) {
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
  TiedValues undetermined(const Factors& factors, int part) const override {
    if (part == values) return {};
    const int64_t excess = rows_of(factors.x) - columns_of(factors.x);
    const bool is_left = part == vectors;
    const Zero zero = (is_left ? excess > 0 : excess < 0) ? Zero::undetermined
                      : is_left && excess == 0            ? Zero::kink
                                                          : Zero::ordinary;
    const Factors reduced = factors.constant().reduced();
    const Array basis = excess < 0 ? reduced[vectors] : adjoint(reduced[right_vectors]);
    const TiedValues ties =
        find_ties(factors.x, factors[values], basis, factors.params.precision, zero);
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
      const TiedValues right = undetermined(factors, right_vectors);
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

constexpr SingularValueRules svd_rules;

// With C = dA R^-1, Q* C is the sum of a turn of Q, which is skew-Hermitian, and an upper triangle
// that changes R. Only the first columns of a wide matrix bear on Q.
class QRRules final : public DecompositionRules {
 public:
  constexpr QRRules()
      : DecompositionRules(
            "qr", Method::qr,
            "the derivative needs a column that depends on those before it, and there it "
            "has none. Use a matrix of full rank, or pinv or lstsq") {}

 private:
  static bool is_q(const Factors& factors, int part) { return part != factors.count() - 1; }
  static Array q_of(const Factors& factors) { return factors.reduced()[0]; }
  static Array r_of(const Factors& factors) { return factors[factors.count() - 1]; }

  void check_rule(const Factors& factors, int /*part*/, bool /*is_shown*/) const override {
    if (factors.params.vectors == Vectors::full && rows_of(factors.x) > columns_of(factors.x)) {
      refuse_extra_vectors(name, factors.x, "mode='reduced'");
    }
  }

  // Everything from the first column that adds nothing to the span of those before it.
  TiedValues undetermined(const Factors& factors, int part) const override {
    const Array is_spoilt = cumsum(is_dependent(r_of(factors)), -1) > 0;
    return {is_q(factors, part) ? as_row(is_spoilt) : as_column(is_spoilt), {}};
  }

  static Array is_dependent(const Array& r) {
    const Array square = first_columns(r, rows_of(r));
    return abs(diagonal(square, 0, -2, -1)) <=
           least_gap(r.dtype()) * vector_norm(square, -2, false, INFINITY);
  }

  // The first columns of R, with 1 in place of a diagonal element that is only rounding.
  static Array divisor_of(const Array& r) {
    return where(as_row(is_dependent(r)) & identity_beside(r, bool_), 1,
                 first_columns(r, rows_of(r)));
  }

  Array tangent(const Factors& factors, int part, const Array& change) const override {
    const Array q = q_of(factors);
    const Array r = r_of(factors);
    const Array square = divisor_of(r);
    const Array c = divided_on_right(first_columns(change, rows_of(r)), square, true);
    const Array b = matmul(adjoint(q), c);
    const Array triangle = adjoint(folded_into_lower(b));
    if (is_q(factors, part)) return c - matmul(q, triangle);
    return triu(matmul(adjoint(q), change) - matmul(b - triangle, r));
  }

  Array gradient(const Factors& factors, int part, const Array& weights,
                 const Array& /*is_read*/) const override {
    const Array q = q_of(factors);
    const Array r = r_of(factors);
    const auto through_c = [&](const Array& by_c) {
      const Array first = divided_on_right(by_c, adjoint(divisor_of(r)), false);
      if (rows_of(r) == columns_of(r)) return first;
      const Shape rest =
          concatenated(stack_of(r.shape()), {rows_of(q), columns_of(r) - rows_of(r)});
      return concat({first, zeros(rest, r.dtype(), device_of(r))}, -1);
    };
    if (is_q(factors, part)) {
      return through_c(weights - matmul(q, hermitian_from_lower(matmul(adjoint(weights), q))));
    }
    const Array upper = triu(weights);
    const Array m = matmul(upper, adjoint(r));
    return matmul(q, upper) + through_c(matmul(q, hermitian_from_lower(adjoint(m)) - m));
  }

  // `x` times the inverse of a triangle.
  static Array divided_on_right(const Array& x, const Array& triangle, bool is_upper) {
    return matrix_transpose(divide_by_triangle(matrix_transpose(triangle), matrix_transpose(x),
                                               is_upper ? Part::lower : Part::upper));
  }
};

constexpr QRRules qr_rules;

// The determinant's logarithm changes by trace(A^-1 dA). The real part of that goes to the
// magnitude, and the imaginary part turns the sign.
class LogDeterminantRules final : public DecompositionRules {
 public:
  constexpr LogDeterminantRules() : DecompositionRules("slogdet", Method::slogdet) {}

 private:
  static constexpr int sign = 0;
  static constexpr int logarithm = 1;

  Array tangent(const Factors& factors, int part, const Array& change) const override {
    if (part == sign && !is_complex(change.dtype())) {
      return zeros(stack_of(change.shape()), change.dtype(), device_of(change));
    }
    const Array trace =
        sum(matrix_transpose(primitives::inverse_or_nan_p(factors.x)) * change, {-2, -1});
    return part == logarithm ? real_part(trace) : factors[sign] * imaginary_term(trace);
  }

  Array gradient(const Factors& factors, int part, const Array& weights,
                 const Array& /*is_read*/) const override {
    if (part == sign && !is_complex(weights.dtype())) return zeros_like(factors.x);
    const Array by_trace =
        part == logarithm ? weights : imaginary_term(weights * conjugated(factors[sign]));
    return as_matrix(by_trace) * adjoint(primitives::inverse_or_nan_p(factors.x));
  }

  static Array imaginary_term(const Array& z) { return z - real_part(z); }
};

constexpr LogDeterminantRules log_determinant_rules;

}  // namespace

Factors singular_factors(const Array& x, Vectors vectors) {
  return {svd_rules, x, {vectors, x.dtype()}};
}

}  // namespace jiffy::linalg

namespace jiffy::primitives {

constinit const Decomposition& qr_p = linalg::qr_rules;
constinit const Decomposition& svd_p = linalg::svd_rules;
constinit const Decomposition& eigh_p = linalg::eigh_rules;
constinit const Decomposition& eigvalsh_p = linalg::eigvalsh_rules;
constinit const Decomposition& eig_p = linalg::eig_rules;
constinit const Decomposition& eigvals_p = linalg::eigvals_rules;
constinit const Decomposition& slogdet_p = linalg::log_determinant_rules;

}  // namespace jiffy::primitives
