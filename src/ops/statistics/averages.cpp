// Weighted means, covariances and correlations.
#include "ops/statistics/averages.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/join.h"
#include "jiffy/linalg.h"
#include "jiffy/products.h"
#include "jiffy/reductions.h"
#include "jiffy/statistics.h"
#include "jiffy/views.h"
#include "ops/linalg/matrices.h"
#include "ops/reduction/axes.h"
#include "ops/statistics/moments.h"
#include "primitives/require.h"

namespace jiffy {
namespace {

constexpr primitives::Requirement<ZeroWeights> average_has_weight("average",
                                                                  "the weights sum to zero");
constexpr primitives::Requirement<ZeroWeights> cov_has_weight("cov", "the weights sum to zero");
constexpr primitives::Requirement<> is_not_negative("cov", "a weight is negative");
constexpr primitives::Requirement<TypeError> is_whole("cov", "fweights must be whole numbers");

// A view of weights that were given for some axes, with length 1 along the others.
Array aligned_weights(const Array& x, const Axes& axes, const Array& weights) {
  if (weights.shape() == x.shape()) return weights;
  if (axes.is_all()) {
    fail<TypeError>("average: weights of shape ", weights.shape(),
                    " need an axis, since the array has shape ", x.shape());
  }
  Shape shape;
  Shape strides;
  shape.pad_to(x.ndim(), 1);
  strides.pad_to(x.ndim(), 0);
  bool fits = weights.ndim() == axes.list().size();
  for (int i = 0; fits && i < weights.ndim(); ++i) {
    const int axis = checked_axis("average", axes.list()[i], x.ndim());
    shape[axis] = weights.shape()[i];
    strides[axis] = weights.strides()[i];
    fits = shape[axis] == x.shape()[axis];
  }
  if (!fits) {
    fail<ValueError>("average: weights of shape ", weights.shape(), " do not fit axes ",
                     axes.list(), " of shape ", x.shape());
  }
  return make_view(weights, 0, shape, strides);
}

// One row for each variable.
Array variables_in(const char* operation, const Array& x, bool rowvar) {
  if (x.ndim() > 2) {
    fail<ValueError>(operation, ": needs at most two dimensions, got shape ", x.shape());
  }
  if (x.ndim() < 2) return reshape(x, {1, x.size()});
  return rowvar ? x : transpose(x);
}

struct Observations {
  Array rows;   // in a float dtype that rounds neither input
  DType dtype;  // of the result
};

Observations observations(const char* operation, const Array& x, const std::optional<Array>& y,
                          bool rowvar) {
  const Array first = variables_in(operation, x, rowvar);
  if (!y) return {widened(first), floating(x.dtype())};
  const Array second = variables_in(operation, *y, rowvar);
  if (first.shape()[1] != second.shape()[1]) {
    fail<ValueError>(operation, ": shapes ", x.shape(), " and ", y->shape(),
                     " have different numbers of observations");
  }
  // Integers and weak values may share an offset that float32 would leave nothing beside.
  const DType wide = promote_types(strong_dtype_of(chained_as(x.dtype())),
                                   strong_dtype_of(chained_as(y->dtype())));
  return {concat({astype(first, wide, false), astype(second, wide, false)}),
          floating(promote_types(x.dtype(), y->dtype()))};
}

Array checked_weights(const char* name, const Array& weights, const Array& rows) {
  check_real("cov", weights.dtype());
  if (weights.shape() != Dims{rows.shape()[1]}) {
    fail<Error>("cov: ", name, " has shape ", weights.shape(), ", but there are ", rows.shape()[1],
                " observations");
  }
  is_not_negative(~(weights < 0));
  return astype(weights, real_dtype_of(rows.dtype()), false);
}

// Always a matrix, and not yet rounded.
Array wide_covariance(const Array& rows, const CovarianceOptions& options) {
  if (!options.fweights && !options.aweights) {
    const Array offsets = rows - mean(rows, 1, true);
    const double freedom = static_cast<double>(rows.shape()[1]) - options.correction;
    return matmul(offsets, linalg::adjoint(offsets)) / std::max(freedom, 0.0);
  }
  Array importances = ones({}, real_dtype_of(rows.dtype()));
  if (options.aweights) importances = checked_weights("aweights", *options.aweights, rows);
  Array weights = importances;
  if (options.fweights) {
    weights = weights * checked_weights("fweights", *options.fweights, rows);
    is_whole(*options.fweights == floor(*options.fweights));
  }
  const Array total = sum(weights);
  cov_has_weight(total != 0);
  const Array offsets = rows - sum(rows * weights, 1, true) / total;
  const Array freedom = total - options.correction * sum(weights * importances) / total;
  return matmul(offsets, linalg::adjoint(offsets * weights)) / maximum(freedom, 0);
}

Array narrowed_matrix(const Array& matrix, DType dtype) {
  return astype(matrix.size() == 1 ? reshape(matrix, {}) : matrix, dtype, false);
}

}  // namespace

std::pair<Array, Array> average(const Array& x, const Axes& axes,
                                const std::optional<Array>& weights, bool keepdims) {
  const AxisMask reduced = checked_axes("average", axes, x.ndim());
  if (!weights) {
    const Array means = mean(x, axes, keepdims);
    return {means, full_like(means, reduced_count(x.shape(), reduced))};
  }
  const DType common = promote_types(x.dtype(), weights->dtype());
  const Array wide = astype(aligned_weights(x, axes, *weights), chained_as(common), false);
  const Array totals = sum(wide, axes, keepdims);
  average_has_weight(totals != 0);
  const Array means = sum(x * wide, axes, keepdims) / totals;
  return {astype(means, floating(common), false), full_like(means, totals, floating(common))};
}

Array cov(const Array& x, const std::optional<Array>& y, const CovarianceOptions& options) {
  auto [rows, dtype] = observations("cov", x, y, options.rowvar);
  const Array matrix = wide_covariance(rows, options);
  if (is_weak(dtype)) {
    for (const auto& weights : {options.fweights, options.aweights}) {
      if (weights) dtype = promote_types(dtype, weights->dtype());
    }
  }
  return narrowed_matrix(matrix, dtype);
}

Array corrcoef(const Array& x, const std::optional<Array>& y, bool rowvar) {
  const auto [rows, dtype] = observations("corrcoef", x, y, rowvar);
  // The result does not depend on a row's scale, and at unit length no product leaves the range.
  const Array offsets = rows - mean(rows, 1, true);
  const Array units = offsets / linalg::vector_norm(stop_gradient(offsets), 1, true);
  const Array covariance = matmul(units, linalg::adjoint(units));
  const int64_t count = rows.shape()[0];
  const Array diagonal = make_view(covariance, 0, {count}, {count + 1});
  const Array spreads = sqrt(real(diagonal));
  const Array ratios = covariance / reshape(spreads, {count, 1}) / spreads;
  // Only rounding takes one past 1.
  const auto bounded = [](const Array& part) { return clip(part, -1, 1); };
  return narrowed_matrix(is_complex(ratios.dtype())
                             ? complex(bounded(real(ratios)), bounded(imag(ratios)))
                             : bounded(ratios),
                         dtype);
}

}  // namespace jiffy
