// Solving, factorising and measuring matrices, as in `numpy.linalg`.
//
// The last two axes hold a matrix, and any before them are a stack of matrices. Integers give
// weak float64. A matrix that a function cannot work on makes it throw LinAlgError.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "jiffy/array.h"
#include "jiffy/products.h"  // matmul belongs to linear algebra too

namespace jiffy::linalg {

/// Which half of a matrix is read. The other may hold anything, and its gradient is 0.
enum class Triangle : uint8_t { lower, upper };

/// The x with `a @ x == b`. `b` is a vector if it has one axis. Stacks broadcast.
Array solve(const Array& a, const Array& b);
Array solve_triangular(const Array& a, const Array& b, Triangle triangle,
                       bool unit_diagonal = false);

Array inv(const Array& x);

/// Its derivatives are right at singular matrices too.
Array det(const Array& x);

struct SlogdetResult {
  Array sign;
  Array logabsdet;
};
SlogdetResult slogdet(const Array& x);

/// The factor of a Hermitian positive definite matrix that fills the triangle that is read.
Array cholesky(const Array& x, Triangle triangle = Triangle::lower);

struct QRResult {
  Array q;
  Array r;
};

/// Q is square if `complete`, and otherwise has no more columns than `x`.
QRResult qr(const Array& x, bool complete = false);

/// The R of the reduced form alone.
Array qr_r(const Array& x);

/// The eigenvectors are columns of length 1.
struct EigResult {
  Array eigenvalues;
  Array eigenvectors;
};

/// For Hermitian matrices. The eigenvalues are real, and ascend.
EigResult eigh(const Array& x, Triangle triangle = Triangle::lower);
Array eigvalsh(const Array& x, Triangle triangle = Triangle::lower);

/// For any square matrices. The results are complex, in no particular order.
EigResult eig(const Array& x);
Array eigvals(const Array& x);

struct SVDResult {
  Array u;
  Array s;  // descending
  Array vh;
};
SVDResult svd(const Array& x, bool full_matrices = true);
Array svdvals(const Array& x);

// Below, singular values up to `rtol` times the largest count as 0. An array gives one `rtol` for
// each matrix.

/// By default it drops only what rounding could explain.
Array pinv(const Array& x, const std::optional<Operand>& rtol = {});

/// By default `rtol` is the longer side times the epsilon of the dtype that is computed in. `tol`
/// is an absolute limit instead.
Array matrix_rank(const Array& x, const std::optional<Operand>& rtol = {},
                  const std::optional<Operand>& tol = {});

struct LstsqResult {
  Array solution;
  Array residuals;  // Squared, for each column of `b`. Empty unless `a` is taller than wide.
  Array rank;
  Array singular_values;
};

/// The shortest x that minimises the length of `a @ x - b`. It computes in double precision, and
/// `rtol` is by default the longer side times that epsilon.
LstsqResult lstsq(const Array& a, const Array& b, std::optional<double> rtol = {});

/// The order may be any number, or infinite. The gradient at the origin is 0.
Array vector_norm(const Array& x, const Axes& axes = {}, bool keepdims = false, double order = 2);

/// Which norm: a number, or one of the two that only matrices have.
struct Order {
  enum class Kind : uint8_t { number, frobenius, nuclear };

  constexpr Order(double value) : kind(Kind::number), number(value) {}
  constexpr explicit Order(Kind which) : kind(which) {}

  Kind kind;
  double number = 0;
};
inline constexpr Order frobenius{Order::Kind::frobenius};
inline constexpr Order nuclear{Order::Kind::nuclear};

/// A number must be 1, 2, infinity, or the negative of one of them.
Array matrix_norm(const Array& x, Order order = frobenius, bool keepdims = false);

/// A vector norm along one axis, or a matrix norm along two. With neither an order nor axes, the
/// 2-norm of all the elements.
Array norm(const Array& x, std::optional<Order> order = {}, const Axes& axes = {},
           bool keepdims = false);

/// The condition number, which is infinite for a singular matrix.
Array cond(const Array& x, Order order = 2);

/// A negative exponent inverts. With any other, integers stay integers.
Array matrix_power(const Array& x, int64_t exponent);

/// The product of matrices, in the cheapest order. The first and the last may be vectors.
Array multi_dot(std::span<const Array> arrays);
inline Array multi_dot(std::initializer_list<Array> arrays) { return multi_dot(std::span(arrays)); }

}  // namespace jiffy::linalg
