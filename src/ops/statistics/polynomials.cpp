// Evaluating and fitting polynomials.
#include <cfloat>

#include "core/promotion.h"
#include "jiffy/indexing.h"
#include "jiffy/linalg.h"
#include "jiffy/reductions.h"
#include "jiffy/statistics.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/creation.h"
#include "ops/linalg/matrices.h"
#include "ops/statistics/moments.h"

namespace jiffy {

using namespace arranging;

namespace {

using Covariance = PolyfitOptions::Covariance;

void check_fit(const Array& x, const Array& y, int64_t degree, const PolyfitOptions& options) {
  if (degree < 0) fail<ValueError>("polyfit: the degree is negative: ", degree);
  if (x.ndim() != 1 || x.size() == 0) {
    fail<TypeError>("polyfit: x must be a vector that is not empty, got shape ", x.shape());
  }
  if (y.ndim() < 1 || y.ndim() > 2 || y.shape()[0] != x.size()) {
    fail<TypeError>("polyfit: y must be a vector or a matrix of length ", x.size(), ", got shape ",
                    y.shape());
  }
  if (options.weights) {
    check_real("polyfit", options.weights->dtype());
    if (options.weights->shape() != x.shape()) {
      fail<TypeError>("polyfit: the weights have shape ", options.weights->shape(),
                      ", but x has shape ", x.shape());
    }
  }
  if (options.covariance == Covariance::scaled && x.size() - 1 <= degree) {
    fail<ValueError>("polyfit: ", x.size(),
                     " points leave no residuals to scale the covariance of degree ", degree);
  }
}

Array in_double(const Array& x) { return astype(x, promote_types(x.dtype(), float64), false); }

}  // namespace

// Horner's rule.
Array polyval(const Array& coefficients, const Operand& x) {
  if (coefficients.ndim() == 0) fail<TypeError>("polyval: the coefficients must be a sequence");
  DType dtype = result_type(coefficients, x);
  if (!x.is_array()) dtype = with_scalar_as_array(dtype, x.dtype());
  const DType wide = computed_as(dtype);
  const Array terms = astype(coefficients, wide, false);
  const Array at = array_of("polyval", x, wide);
  Shape shape = at.shape();
  if (!broadcast_with(shape, terms.shape().slice(1, terms.ndim()))) {
    fail<ValueError>("polyval: cannot broadcast coefficients of shape ", terms.shape(),
                     " with shape ", at.shape());
  }
  const int64_t count = terms.shape()[0];
  const Device device = device_of(terms);
  if (count == 0 || checked_element_count("polyval", shape, wide) == 0)
    return zeros(shape, dtype, device);
  if (count == 1) return full(shape, index(terms, {0}), dtype, device);
  Array result = index(terms, {0});
  for (int64_t i = 1; i < count; ++i) result = result * at + index(terms, {i});
  return astype(result, dtype, false);
}

Array vander(const Array& x, std::optional<int64_t> columns, bool increasing) {
  if (x.ndim() != 1) fail<ValueError>("vander: needs a vector, got shape ", x.shape());
  const int64_t count = columns.value_or(x.size());
  checked_element_count("vander", {x.size(), count}, x.dtype());
  const Device device = device_of(x);
  const Array is_first =
      x.size() == 0 ? zeros({0, count}, bool_, device) : iota(count, device) == 0;
  const Array powers = cumprod(where(is_first, true, expand_dims(x, 1)), 1);
  return increasing ? powers : copy(flip(powers, 1));
}

PolyfitResult polyfit(const Array& x, const Array& y, int64_t degree,
                      const PolyfitOptions& options) {
  check_fit(x, y, degree, options);
  const int64_t count = extent_sum("polyfit", degree, 1);
  const auto down_rows = [&](const Array& vector) { return along_axis(vector, 0, y.ndim()); };
  Array powers = vander(in_double(x), count);
  Array targets = in_double(y);
  if (options.weights) {
    powers = powers * expand_dims(*options.weights, 1);
    targets = targets * down_rows(*options.weights);
  }
  // Columns of one length are far better conditioned than the bare powers.
  const Array norms = linalg::vector_norm(powers, 0);
  const Array lengths = where(norms == 0, 1, norms);
  powers = powers / lengths;
  const double rcond = options.rcond.value_or(static_cast<double>(x.size()) * DBL_EPSILON);
  const linalg::LstsqResult fit = linalg::lstsq(powers, targets, rcond);

  DType dtype = promote_types(x.dtype(), y.dtype());
  if (options.weights) dtype = promote_types(dtype, options.weights->dtype());
  Array covariance;
  if (options.covariance != Covariance::none) {
    covariance =
        linalg::inv(matmul(transpose(powers), powers)) / (expand_dims(lengths, 1) * lengths);
    if (y.ndim() == 2) covariance = expand_dims(covariance, 2);
    if (options.covariance == Covariance::scaled) {
      covariance = covariance * (fit.residuals / (x.size() - count));
    }
    covariance = linalg::narrowed(covariance, dtype);
  }
  return {linalg::narrowed(fit.solution / down_rows(lengths), dtype),
          linalg::narrowed(fit.residuals, dtype),
          fit.rank,
          linalg::narrowed(fit.singular_values, dtype),
          rcond,
          covariance};
}

}  // namespace jiffy
