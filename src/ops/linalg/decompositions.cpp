// cholesky, slogdet, and the eigenvalue, singular value and QR decompositions.
#include "jiffy/linalg.h"
#include "jiffy/views.h"
#include "ops/linalg/matrices.h"

namespace jiffy::linalg {
namespace {

Results decompose(const primitives::Decomposition& primitive, const Array& x, Vectors vectors) {
  Results results = primitive(widened(x), {vectors, floating(x.dtype())});
  for (Array& result : results) result = narrowed(std::move(result), x.dtype());
  return results;
}

Results decompose_square(const primitives::Decomposition& primitive, const Array& x,
                         Vectors vectors, Triangle triangle = Triangle::lower) {
  check_square(primitive.name, x);
  return decompose(primitive, triangle == Triangle::lower ? x : adjoint(x), vectors);
}

}  // namespace

Array cholesky(const Array& x, Triangle triangle) {
  check_square("cholesky", x);
  if (triangle == Triangle::lower) return narrowed(primitives::cholesky_p(widened(x)), x.dtype());
  // The transpose of x is its conjugate, and so has the transpose of the upper factor as its lower.
  return copy(matrix_transpose(cholesky(matrix_transpose(x))));
}

SlogdetResult slogdet(const Array& x) {
  const Results results = decompose_square(primitives::slogdet_p, x, Vectors::none);
  return {results[0], results[1]};
}

EigResult eigh(const Array& x, Triangle triangle) {
  const Results results = decompose_square(primitives::eigh_p, x, Vectors::reduced, triangle);
  return {results[0], results[1]};
}

Array eigvalsh(const Array& x, Triangle triangle) {
  return decompose_square(primitives::eigvalsh_p, x, Vectors::none, triangle)[0];
}

EigResult eig(const Array& x) {
  const Results results = decompose_square(primitives::eig_p, x, Vectors::reduced);
  return {results[0], results[1]};
}

Array eigvals(const Array& x) {
  return decompose_square(primitives::eigvals_p, x, Vectors::none)[0];
}

SVDResult svd(const Array& x, bool full_matrices) {
  check_matrices("svd", x);
  const Results results =
      decompose(primitives::svd_p, x, full_matrices ? Vectors::full : Vectors::reduced);
  return {results[1], results[0], results[2]};
}

Array svdvals(const Array& x) {
  check_matrices("svdvals", x);
  return decompose(primitives::svd_p, x, Vectors::none)[0];
}

QRResult qr(const Array& x, bool complete) {
  check_matrices("qr", x);
  const Results results =
      decompose(primitives::qr_p, x, complete ? Vectors::full : Vectors::reduced);
  return {results[0], results[1]};
}

Array qr_r(const Array& x) {
  check_matrices("qr", x);
  return decompose(primitives::qr_p, x, Vectors::none)[0];
}

}  // namespace jiffy::linalg
