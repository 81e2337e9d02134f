// bincount and histograms.
#include <cmath>
#include <numbers>

#include "core/element_types.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/insert_and_delete.h"
#include "jiffy/join.h"
#include "jiffy/reductions.h"
#include "jiffy/statistics.h"
#include "jiffy/views.h"
#include "ops/creation.h"
#include "ops/ordering/ordering.h"
#include "ops/transfers.h"
#include "primitives/require.h"
#include "primitives/statistics.h"

namespace jiffy {
namespace {

// The count, or the sum of the weights, in each of `length` bins, numbered from `first`.
Array tally(const Array& bins, const std::optional<Array>& weights, int64_t first, int64_t length) {
  if (!weights) return primitives::bincount_p.bind({&bins}, {first, length});
  if (is_complex(weights->dtype())) {
    return complex(tally(bins, real(*weights), first, length),
                   tally(bins, imag(*weights), first, length));
  }
  return primitives::bincount_p.bind({&bins, &*weights}, {first, length});
}

void check_weights(const char* operation, const Array& x, const std::optional<Array>& weights) {
  if (weights && weights->shape() != x.shape()) {
    fail<ValueError>(operation, ": the weights have shape ", weights->shape(),
                     ", but the array has shape ", x.shape());
  }
}

constexpr primitives::Requirement<> has_no_negative("bincount", "the array has a negative element");
constexpr primitives::Requirement<> has_finite_range("histogram", "the range is not finite");
constexpr primitives::Requirement<> has_ascending_range("histogram",
                                                        "the range must not end below its start");
constexpr primitives::Requirement<> has_wide_bins(
    "histogram", "too many bins for this range in this dtype; use fewer, or float64");

// The two ends, as float64 vectors of one element.
std::pair<Array, Array> range_of(const Array& x, const std::optional<Array>& given) {
  if (given) check_real("histogram", given->dtype());
  if (given && given->shape() != Dims{2}) {
    fail<ValueError>("histogram: the range must be two numbers, got shape ", given->shape());
  }
  const Array ends = astype(given           ? moved_beside(x, *given)
                            : x.size() == 0 ? iota(2, device_of(x))
                                            : stack({min(x), max(x)}),
                            float64, false);
  const Array low = index(ends, {Slice{0, 1}});
  const Array high = index(ends, {Slice{1, 2}});
  has_finite_range(isfinite(high - low));
  has_ascending_range(low <= high);
  const Array margin = astype(low == high, float64) / 2;
  return {low - margin, high + margin};
}

// One coordinate, divided into bins.
struct Division {
  Division(const char* operation, const Array& x, const Binning& binning) : dtype(x.dtype()) {
    check_real(operation, dtype);
    if (const auto* given = std::get_if<Array>(&binning.bins)) {
      check_real(operation, given->dtype());
      dtype = promote_types(dtype, given->dtype());
      edges = astype(moved_beside(x, *given),
                     gives_way(given->dtype(), dtype) ? dtype : given->dtype());
      bins = histogram_bins(x, edges);
      return;
    }
    const int64_t wanted = *std::get_if<int64_t>(&binning.bins);
    if (wanted < 1)
      fail<ValueError>(operation, ": the number of bins must be positive, got ", wanted);
    const auto [low, high] = range_of(x, binning.range);
    const Array steps = arange(0, wanted, 1, float64, device_of(low));
    const Array exact = concat({steps * ((high - low) / wanted) + low, high});
    edges = astype(exact, floating(dtype), false);
    is_even = true;
    bins = histogram_bins(astype(x, edges.dtype(), false), edges);
  }

  int64_t count() const { return std::max<int64_t>(0, edges.size() - 1); }

  // For a density. Equal bins may have been rounded to no width, which counts can bear.
  Array widths() const {
    Array gaps = diff(astype(edges, float64, false));
    if (is_even) has_wide_bins(gaps > 0);
    return gaps;
  }

  DType dtype;  // of the coordinate and any edges that were given
  bool is_even = false;
  Array edges;
  Array bins;  // each element's, counted from 1
};

std::pair<Array, Array> histogram_of(const Array& x, const Binning& binning,
                                     const HistogramOptions& options) {
  const std::optional<Array>& weights = options.weights;
  check_weights("histogram", x, weights);
  const Division division("histogram", x, binning);
  const Array sums = tally(division.bins, weights, 1, division.count());
  if (!options.density) {
    const bool is_float = weights && is_inexact(weights->dtype());
    return {is_float ? astype(sums, weights->dtype(), false) : sums, division.edges};
  }
  const DType dtype = weights ? promote_types(division.dtype, weights->dtype()) : division.dtype;
  return {astype(sums / division.widths() / sum(sums), floating(dtype), false), division.edges};
}

Array counted(const Array& bins, const std::optional<Array>& weights, int64_t length) {
  const Array sums = tally(bins, weights, 0, length);
  return weights ? astype(sums, floating(weights->dtype()), false) : sums;
}

// As an unsigned number, a negative one is larger than any other. A few are read at once, which is
// quicker than reducing them twice and reading both results.
uint64_t largest_as_unsigned(const Array& bins) {
  if (bins.size() <= 128) {
    return std::ranges::max(Downloaded<int64_t>("bincount", bins), std::less<uint64_t>());
  }
  const bool wraps = min(bins).item<int64_t>() < 0;
  return max(wraps ? astype(bins, uint64) : bins).item<uint64_t>();
}

}  // namespace

Array bincount(const Array& x, const std::optional<Array>& weights, int64_t minlength,
               std::optional<int64_t> length) {
  if (x.ndim() != 1) fail<ValueError>("bincount: needs a vector, got shape ", x.shape());
  // An empty list makes a float array.
  if (is_inexact(x.dtype()) && x.size() > 0) {
    fail<TypeError>("bincount: needs integers, got ", x.dtype());
  }
  if (minlength < 0) fail<ValueError>("bincount: minlength is negative: ", minlength);
  check_weights("bincount", x, weights);
  if (length) {
    if (*length < minlength) {
      fail<ValueError>("bincount: length must be at least ", minlength, ", got ", *length);
    }
    const Array bins = astype(x, int64, false);
    if (x.dtype() != uint64) has_no_negative(bins >= 0);
    return counted(bins, weights, *length);
  }
  const Array bins = astype(concrete("bincount", x), int64, false);
  if (x.size() == 0) return counted(bins, weights, minlength);
  const uint64_t largest = largest_as_unsigned(bins);
  if (largest > INT64_MAX && x.dtype() != uint64) {
    fail<ValueError>("bincount: the array has a negative element, ", static_cast<int64_t>(largest));
  }
  if (largest >= INT64_MAX) fail<ValueError>("bincount: ", largest, " is too big to count up to");
  return counted(bins, weights, std::max(static_cast<int64_t>(largest) + 1, minlength));
}

int64_t count_bins(const Array& x, std::string_view rule, const std::optional<Array>& range) {
  check_real("histogram", x.dtype());
  const auto [low, high] = range_of(x, range);
  const Array all = reshape(astype(concrete("histogram", x), float64, false), {x.size()});
  const Array values = index(all, {(all >= low) & (all <= high)});
  const Array sample = values.size() > 0 ? values : zeros({1}, float64, device_of(x));
  const auto count = static_cast<double>(sample.size());
  const auto span = (max(sample) - min(sample)).item<double>();
  const double by_root = span / std::sqrt(count);
  const double by_sturges = span / (std::log2(count) + 1);
  const auto by_quartiles = [&] {
    return 2 * (quantile(sample, 0.75) - quantile(sample, 0.25)).item<double>() *
           std::pow(count, -1.0 / 3);
  };
  double width = 0;
  if (rule == "auto") {
    width = std::min(std::max(by_quartiles(), by_root / 2), by_sturges);
  } else if (rule == "fd") {
    width = by_quartiles();
  } else if (rule == "rice") {
    width = span / (2 * std::pow(count, 1.0 / 3));
  } else if (rule == "scott") {
    width = std::cbrt(24 / (std::numbers::inv_sqrtpi * count)) * stddev(sample).item<double>();
  } else if (rule == "sqrt" || rule == "sturges") {
    width = rule == "sqrt" ? by_root : by_sturges;
  } else {
    fail<ValueError>(
        "histogram: the rules for bins are auto, fd, rice, scott, sqrt and sturges, got '", rule,
        "'");
  }
  if (width == 0) return 1;
  const double bins = std::ceil((high - low).item<double>() /
                                (is_floating(x.dtype()) ? width : std::max(width, 1.0)));
  if (!(bins < 0x1p31))
    fail<ValueError>("histogram: the rule '", rule, "' asks for ", bins, " bins");
  return static_cast<int64_t>(bins);
}

std::pair<Array, Array> histogram(const Array& x, int64_t bins, const HistogramOptions& options) {
  return histogram_of(x, {bins, options.range}, options);
}

std::pair<Array, Array> histogram(const Array& x, const Array& edges,
                                  const HistogramOptions& options) {
  return histogram_of(x, {edges}, options);
}

Histogram2dResult histogram2d(const Array& x, const Array& y, const Binning& x_bins,
                              const Binning& y_bins, const std::optional<Array>& weights,
                              bool density) {
  constexpr auto name = "histogram2d";
  if (x.ndim() != 1 || x.shape() != y.shape()) {
    fail<ValueError>(name, ": needs two vectors of one length, got shapes ", x.shape(), " and ",
                     y.shape());
  }
  check_weights(name, x, weights);
  const Division rows(name, x, x_bins);
  const Division columns(name, y, y_bins);
  const int64_t width = columns.count();
  const int64_t size = checked_element_count(name, {rows.count(), width}, float64);
  // A row that is out of range is left out by the tally, but a column would land in another row.
  const Array is_inside = (columns.bins > 0) & (columns.bins <= width);
  const Array cells = where(is_inside, (rows.bins - 1) * width + columns.bins, 0);
  Array sums = reshape(tally(cells, weights, 1, size), {rows.count(), width});
  if (density) sums = sums / (expand_dims(rows.widths(), 1) * columns.widths()) / sum(sums);
  DType dtype = promote_types(rows.dtype, columns.dtype);
  if (weights) dtype = promote_types(dtype, weights->dtype());
  // Single precision does not hold a large count, and half precision hardly any.
  if (!weights && !density && dtype != float64) dtype = weak_float64;
  return {astype(sums, computed_as(floating(dtype)), false), rows.edges, columns.edges};
}

}  // namespace jiffy
