// Statistics beyond those in reductions.h, and functions known by their samples.
//
// Where the result is a float, integers and bools give weak float64.
#pragma once

#include <numbers>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "jiffy/array.h"

namespace jiffy {

// Quantiles.

/// NumPy's methods. The first five give one of the elements, in its own dtype.
enum class QuantileMethod : uint8_t {
  lower,
  higher,
  nearest,
  inverted_cdf,
  closest_observation,
  linear,
  midpoint,
  averaged_inverted_cdf,
  interpolated_inverted_cdf,
  hazen,
  weibull,
  median_unbiased,
  normal_unbiased,
};

/// NaN if any element is, or if there is none.
Array median(const Array& x, const Axes& axes = {}, bool keepdims = false);

/// `q` is from 0 to 1, or for a percentile to 100. Its axes come first in the result.
Array quantile(const Array& x, const Operand& q, const Axes& axes = {}, bool keepdims = false,
               QuantileMethod method = QuantileMethod::linear);
Array percentile(const Array& x, const Operand& q, const Axes& axes = {}, bool keepdims = false,
                 QuantileMethod method = QuantileMethod::linear);

/// The largest element less the smallest.
Array ptp(const Array& x, const Axes& axes = {}, bool keepdims = false);

// Averages.

/// The weighted mean, and the sum of its weights. They have the shape of `x`, or of its `axes`.
std::pair<Array, Array> average(const Array& x, const Axes& axes = {},
                                const std::optional<Array>& weights = {}, bool keepdims = false);

struct CovarianceOptions {
  bool rowvar = true;                  // Whether variables are rows, and observations columns.
  double correction = 1;               // The divisor is the number of observations less this.
  std::optional<Array> fweights = {};  // how often each observation was made
  std::optional<Array> aweights = {};  // how much each one matters
};

/// The matrix of covariances of the variables in `x` and then in `y`; 0-d for a single variable.
Array cov(const Array& x, const std::optional<Array>& y = {},
          const CovarianceOptions& options = {});

/// The same for Pearson's correlation coefficients.
Array corrcoef(const Array& x, const std::optional<Array>& y = {}, bool rowvar = true);

// Counting.

/// How often each number from 0 to the largest occurs in a vector, or the sum of its weights. The
/// data decides the result's shape, unless `length` does: then larger numbers are left out.
Array bincount(const Array& x, const std::optional<Array>& weights = {}, int64_t minlength = 0,
               std::optional<int64_t> length = {});

struct HistogramOptions {
  std::optional<Array> range = {};  // Two numbers: by default, the least and the greatest element.
  std::optional<Array> weights = {};
  bool density = false;  // Scales the result to integrate to 1.
};

/// What falls in each bin, and the bins' edges. A bin includes its lower edge, and the last one its
/// upper edge too.
std::pair<Array, Array> histogram(const Array& x, int64_t bins = 10,
                                  const HistogramOptions& options = {});
std::pair<Array, Array> histogram(const Array& x, const Array& edges,
                                  const HistogramOptions& options = {});

/// How many bins one of NumPy's rules chooses: auto, fd, rice, scott, sqrt or sturges.
int64_t count_bins(const Array& x, std::string_view rule, const std::optional<Array>& range = {});

/// How one coordinate is divided.
struct Binning {
  std::variant<int64_t, Array> bins = 10;  // a number of equal bins, or the edges
  std::optional<Array> range = {};         // of equal bins
};

struct Histogram2dResult {
  Array contents;  // floats, with a row for each bin of `x`
  Array x_edges;
  Array y_edges;
};

/// The histogram of the points whose coordinates are in two vectors.
Histogram2dResult histogram2d(const Array& x, const Array& y, const Binning& x_bins = {},
                              const Binning& y_bins = {}, const std::optional<Array>& weights = {},
                              bool density = false);

// Reductions that leave NaN out. It gets no gradient.

Array nansum(const Array& x, const Axes& axes = {}, bool keepdims = false,
             std::optional<DType> dtype = {});
Array nanprod(const Array& x, const Axes& axes = {}, bool keepdims = false,
              std::optional<DType> dtype = {});
Array nancumsum(const Array& x, std::optional<int64_t> axis = {}, std::optional<DType> dtype = {});
Array nancumprod(const Array& x, std::optional<int64_t> axis = {}, std::optional<DType> dtype = {});

/// These give NaN where there is nothing else.
Array nanmean(const Array& x, const Axes& axes = {}, bool keepdims = false,
              std::optional<DType> dtype = {});
Array nanvar(const Array& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Array nanstd(const Array& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Array nanmax(const Array& x, const Axes& axes = {}, bool keepdims = false);
Array nanmin(const Array& x, const Axes& axes = {}, bool keepdims = false);
Array nanmedian(const Array& x, const Axes& axes = {}, bool keepdims = false);
Array nanquantile(const Array& x, const Operand& q, const Axes& axes = {}, bool keepdims = false,
                  QuantileMethod method = QuantileMethod::linear);
Array nanpercentile(const Array& x, const Operand& q, const Axes& axes = {}, bool keepdims = false,
                    QuantileMethod method = QuantileMethod::linear);

/// These throw there.
Array nanargmax(const Array& x, std::optional<int64_t> axis = {}, bool keepdims = false);
Array nanargmin(const Array& x, std::optional<int64_t> axis = {}, bool keepdims = false);

// Sampled functions.

struct InterpolationOptions {
  std::optional<Array> left = {};   // The result below the first point: by default, its value.
  std::optional<Array> right = {};  // The same above the last.
  std::optional<double> period = {};
};

/// The piecewise linear function through the points (`xp`, `fp`), at `x`. `xp` must ascend, unless
/// there is a period.
Array interp(const Operand& x, const Array& xp, const Array& fp,
             const InterpolationOptions& options = {});

/// The integral by the trapezoid rule, of samples taken at `x`, or else `dx` apart.
Array trapezoid(const Array& y, const std::optional<Array>& x = {}, const Operand& dx = 1.0,
                int64_t axis = -1);

/// The slope along each of `axes`, by central differences, and by one-sided ones of `edge_order` at
/// the ends. Give no spacing, one for all, or for each axis a number or a vector of coordinates.
std::vector<Array> gradient(const Array& f, std::span<const Array> spacings = {},
                            const Axes& axes = {}, int64_t edge_order = 1);

/// Adds whole periods so that no step along the axis exceeds half of one, or `discontinuity` if
/// that is more. Integers stay integers if the period is one.
Array unwrap(const Array& x, std::optional<double> discontinuity = {}, int64_t axis = -1,
             Scalar period = 2 * std::numbers::pi);

/// Symmetric windows: a raised cosine that ends at 0, and one that ends at 0.08.
Array hanning(int64_t length, DType dtype = float32);
Array hamming(int64_t length, DType dtype = float32);

// Polynomials.

/// The polynomial with these coefficients, highest power first, at `x`.
Array polyval(const Array& coefficients, const Operand& x);

/// A column for each power of a vector, from `columns - 1` down to 0. Square by default. The dtype
/// is the one that `prod` gives.
Array vander(const Array& x, std::optional<int64_t> columns = {}, bool increasing = false);

struct PolyfitOptions {
  /// Whether the coefficients' covariance is wanted, and whether the residuals then set its scale.
  enum class Covariance : uint8_t { none, scaled, unscaled };

  std::optional<Array> weights = {};  // They multiply the errors before those are squared.
  std::optional<double> rcond = {};   // By default, the number of points times float64's epsilon.
  Covariance covariance = Covariance::none;
};

/// The middle three are those of `linalg::lstsq`, for the powers scaled to length 1.
struct PolyfitResult {
  Array coefficients;  // highest power first
  Array residuals;
  Array rank;
  Array singular_values;
  double rcond;
  Array covariance;  // No array unless it was asked for.
};

/// The polynomial nearest to the points (`x`, `y`) by least squares, or one for each column of `y`.
/// It computes in double precision.
PolyfitResult polyfit(const Array& x, const Array& y, int64_t degree,
                      const PolyfitOptions& options = {});

}  // namespace jiffy
