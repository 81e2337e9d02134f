// bincount and histograms.
#include <cmath>
#include <cstring>
#include <numbers>

#include "backend/cpu/strided.h"
#include "core/element.h"
#include "core/op.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "jiffy/editing.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/manipulation.h"
#include "jiffy/reductions.h"
#include "jiffy/statistics.h"
#include "ops/ordering/ordering.h"
#include "primitives/require.h"

namespace jiffy {
namespace {

// The inputs are the bins' numbers, and perhaps weights of the same shape. The parameters are the
// number of the result's first bin, and its length. Other numbers are left out.
class TallyOp final : public Op {
 public:
  constexpr TallyOp() : Op("bincount") {}

  // Sums are in 64 bits, and are made in order.
  Array operator()(const Array& bins, const std::optional<Array>& weights, int64_t first,
                   int64_t length) const {
    if (!weights) return apply({*this, {&bins}, int64, {length}, {first, length}});
    if (is_complex(weights->dtype())) {
      return complex((*this)(bins, real(*weights), first, length),
                     (*this)(bins, imag(*weights), first, length));
    }
    const DType dtype = is_floating(weights->dtype()) ? float64
                        : weights->dtype() == uint64  ? uint64
                                                      : int64;
    return apply({*this, {&bins, &*weights}, dtype, {length}, {first, length}});
  }

  void run(const Call& call, const Array& out) const override {
    std::memset(bytes_of(out), 0, out.size() * out.itemsize());
    if (call.inputs.size() == 1) return add_up<uint64_t>(call, out, [](int64_t) { return 1; });
    Array spare;
    const Array& weights = dense(call.inputs[1], out.dtype(), spare);
    if (out.dtype() == float64) {
      add_up<double>(call, out, [at = elements_of<double>(weights)](int64_t i) { return at[i]; });
    } else {
      add_up<uint64_t>(call, out,
                       [at = elements_of<uint64_t>(weights)](int64_t i) { return at[i]; });
    }
  }

  bool differentiable(int i) const override { return i == 1; }
  bool is_linear() const override { return true; }
  Reads reads(int /*i*/) const override { return reads_x; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    const int64_t length = call.params()[1];
    const Array bins = call.x() - call.params()[0];
    const Array padded = concat({cotangent, zeros({1}, cotangent.dtype())});
    call.add(1, take(padded, where((bins >= 0) & (bins < length), bins, length), 0));
  }

 private:
  template <class Sum, class Weight>
  static void add_up(const Call& call, const Array& out, const Weight& weight) {
    Array spare;
    const auto* bins = elements_of<const uint64_t>(dense(call.inputs[0], int64, spare));
    const int64_t count = call.inputs[0].size();
    const auto first = static_cast<uint64_t>(call.params[0]);
    const auto length = static_cast<uint64_t>(out.size());
    auto* sums = elements_of<Sum>(out);
    for (int64_t i = 0; i < count; ++i) {
      // Read once, since another thread may write to it after the check.
      const uint64_t bin = __atomic_load_n(bins + i, __ATOMIC_RELAXED) - first;
      if (bin < length) sums[bin] += weight(i);
    }
  }
};

constexpr TallyOp tally;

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
  const Array ends = astype(given           ? *given
                            : x.size() == 0 ? arange(2)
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
      edges = astype(*given, gives_way(given->dtype(), dtype) ? dtype : given->dtype());
      bins = histogram_bins(x, edges);
      return;
    }
    const int64_t wanted = *std::get_if<int64_t>(&binning.bins);
    if (wanted < 1)
      fail<ValueError>(operation, ": the number of bins must be positive, got ", wanted);
    const auto [low, high] = range_of(x, binning.range);
    const Array exact =
        concat({arange(0, wanted, 1, float64) * ((high - low) / wanted) + low, high});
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
  const Array plain = concrete("bincount", x);
  Array spare;
  const Array& bins = dense(plain, int64, spare);
  uint64_t largest = 0;  // A negative number is larger than any other.
  for (const uint64_t bin : std::span(elements_of<const uint64_t>(bins), bins.size())) {
    largest = std::max(largest, bin);
  }
  if (largest > INT64_MAX && x.dtype() != uint64) {
    fail<ValueError>("bincount: the array has a negative element, ", static_cast<int64_t>(largest));
  }
  if (largest >= INT64_MAX) fail<ValueError>("bincount: ", largest, " is too big to count up to");
  const int64_t needed = x.size() == 0 ? 0 : static_cast<int64_t>(largest) + 1;
  return counted(bins, weights, std::max(needed, minlength));
}

int64_t count_bins(const Array& x, std::string_view rule, const std::optional<Array>& range) {
  check_real("histogram", x.dtype());
  const auto [low, high] = range_of(x, range);
  const Array all = reshape(astype(concrete("histogram", x), float64, false), {x.size()});
  const Array values = index(all, {(all >= low) & (all <= high)});
  const Array sample = values.size() > 0 ? values : zeros({1}, float64);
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
