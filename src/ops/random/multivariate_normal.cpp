// The multivariate normal.
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/linalg.h"
#include "jiffy/products.h"
#include "jiffy/random.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/random/parameters.h"
#include "primitives/known_value.h"

namespace jiffy::random {
namespace {

constexpr auto operation = "multivariate_normal";

Array in_basis(const Array& basis, const Array& x) {
  return matmul(matmul(matrix_transpose(basis), x), basis);
}

// Its inputs are the symmetric square root of a symmetric matrix, which it copies, and that matrix.
// It is there for its derivative, which unlike that of the eigenvectors exists where eigenvalues
// repeat, as they do in the identity.
class SquareRoot final : public primitives::KnownValue {
 public:
  constexpr SquareRoot() : KnownValue("matrix_square_root") {}

  void pull_back(Backward& call, const Array& cotangent) const override {
    call.add(1, push_forward(call, 1, cotangent));
  }

  // Solves `root @ change + change @ root == tangent`, and leaves a null space as it is.
  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    const auto [values, vectors] = linalg::eigh(at.y());
    const Array roots = sqrt(maximum(values, 0));
    const Array sums = expand_dims(roots, -1) + expand_dims(roots, -2);
    return in_basis(matrix_transpose(vectors),
                    in_basis(vectors, tangent) / where(sums > 0, sums, infinity));
  }
};

constexpr SquareRoot square_root_p;

// An R for which `R.T @ R` is the covariance.
Array root_of(const Array& covariance, Factoring factoring, double tolerance) {
  const Array given = astype(covariance, float64, false);
  const Array symmetric = (given + matrix_transpose(given)) * 0.5;
  const bool is_rounded = is_floating(covariance.dtype()) && covariance.dtype() != float64;
  const double relative = tolerance + (is_rounded ? rounding_of_total(covariance.dtype()) : 0);
  const Array slack = max(abs(symmetric), {-2, -1}, true) * relative + tolerance;
  if (factoring != Factoring::symmetric_unchecked) {
    require(operation, "cov is not symmetric and finite", abs(given - symmetric) <= slack);
  }
  if (factoring == Factoring::cholesky) return matrix_transpose(linalg::cholesky(symmetric));
  const auto [values, vectors] = linalg::eigh(stop_gradient(symmetric));
  const Array row = expand_dims(values, -2);
  if (factoring == Factoring::symmetric) {
    require(operation, "cov is not positive semidefinite", row >= -slack);
  }
  const Array root = matmul(vectors * sqrt(maximum(row, 0)), matrix_transpose(vectors));
  return square_root_p.attach({&root, &symmetric});
}

}  // namespace

Array Generator::multivariate_normal(const Array& mean, const Array& covariance, Dims shape,
                                     std::optional<DType> asked, Factoring factoring,
                                     double tolerance) const {
  const DType dtype = asked.value_or(generated_dtype({mean, covariance}));
  const Dims means = batch_of_vectors(operation, "mean", mean);
  const int64_t length = mean.shape().back();
  const int axes = covariance.ndim() - 2;
  if (axes < 0 || covariance.shape().slice(axes, axes + 2) != Dims{length, length}) {
    fail<ValueError>(operation, ": cov has shape ", covariance.shape(), ", but mean has shape ",
                     mean.shape());
  }
  check_real(operation, covariance);
  check_float(operation, dtype);
  check_devices(operation, state_, {mean, covariance});
  const Shape size = fitted_shape(operation, {means, covariance.shape().slice(0, axes)}, shape);
  const Array root = astype(root_of(covariance, factoring, tolerance), dtype, false);
  const Array noise = standard_normal(concatenated(size, {1, length}), dtype);
  return astype(
      squeeze(matmul(noise, root), -2) + astype(mean, strong_dtype_of(mean.dtype()), false), dtype,
      false);
}

}  // namespace jiffy::random
