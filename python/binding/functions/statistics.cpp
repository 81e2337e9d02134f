// Quantiles, averages, histograms, reductions that skip NaN, and sampled functions. The parameters
// come in NumPy's order.
#include "jiffy/statistics.h"

#include "binding/binder.h"
#include "binding/functions/working_dtype.h"
#include "binding/module.h"
#include "core/promotion.h"
#include "jiffy/creation.h"

namespace jiffy::python {

/// A `bins` parameter: a count, the edges, or the name of a rule.
struct Bins {
  int64_t count = 0;
  Array edges;
  std::optional<std::string> rule = {};
};

template <>
struct Caster<Bins> {
  static constexpr Annotation annotation = Caster<Array>::annotation;
  explicit Caster(const Argument& argument) {
    constexpr auto expected = "an integer or a sequence of edges";
    if (PyUnicode_Check(argument.object())) {
      value.rule = text_of(argument.object());
      return;
    }
    if (!PyLong_Check(argument.object())) value.edges = Caster<Array>(argument).get();
    if (value.edges.defined() && value.edges.ndim() > 0) return;
    value = {integer_argument(argument, argument.object(), expected), {}};
  }
  const Bins& get() const { return value; }
  Bins value;
};

namespace {

using MaybeArray = std::optional<Array>;
using MaybeAxis = std::optional<int64_t>;
using MaybeDType = std::optional<DType>;

// An array, or a tuple of them, as the arguments decide.
using OneOrMore = Typed<"Any">;

QuantileMethod method_named(const char* operation, const std::string& name) {
  using enum QuantileMethod;
  static constexpr std::pair<std::string_view, QuantileMethod> methods[] = {
      {"linear", linear},
      {"lower", lower},
      {"higher", higher},
      {"nearest", nearest},
      {"midpoint", midpoint},
      {"inverted_cdf", inverted_cdf},
      {"averaged_inverted_cdf", averaged_inverted_cdf},
      {"closest_observation", closest_observation},
      {"interpolated_inverted_cdf", interpolated_inverted_cdf},
      {"hazen", hazen},
      {"weibull", weibull},
      {"median_unbiased", median_unbiased},
      {"normal_unbiased", normal_unbiased},
  };
  for (const auto& [spelling, method] : methods) {
    if (spelling == name) return method;
  }
  std::string known;
  for (const auto& entry : methods) known += join({known.empty() ? "" : ", ", entry.first});
  fail<ValueError>(operation, ": there is no method '", name, "'; the methods are ", known);
}

// `x` in a dtype that is at least as precise as the result is to be.
Array at_least(const Array& x, MaybeDType dtype) {
  if (!dtype || !is_inexact(*dtype)) return x;
  const DType common = promote_types(strong_dtype_of(x.dtype()), *dtype);
  return astype(x, is_inexact(x.dtype()) ? common : promote_types(common, float64), false);
}

Array as_asked(const Array& result, MaybeDType dtype) {
  return astype(result, dtype.value_or(result.dtype()), false);
}

template <Text Name, auto Function>
void def_median(const Scope& scope, const char* doc) {
  scope.def(
      join({Name.characters, "(x, /, axis=None, out=None, overwrite_input=False, keepdims=False)"}),
      doc, [](const Array& x, const Axes& axes, Out out, bool /*overwrite*/, bool keepdims) {
        return result_in(Name.characters, Function(x, axes, keepdims), out);
      });
}

template <Text Name, auto Function>
void def_quantile(const Scope& scope, const char* doc) {
  scope.def(join({Name.characters,
                  "(x, /, q, axis=None, out=None, overwrite_input=False, method='linear', "
                  "keepdims=False)"}),
            doc,
            [](const Array& x, const Array& q, const Axes& axes, Out out, bool /*overwrite*/,
               const std::string& method, bool keepdims) {
              const QuantileMethod chosen = method_named(Name.characters, method);
              return result_in(Name.characters, Function(x, q, axes, keepdims, chosen), out);
            });
}

// `Which` is Axes, or one optional axis.
template <Text Name, class Which, auto Function>
void def_extreme(const Scope& scope, const char* doc) {
  scope.def(join({Name.characters, "(x, /, axis=None, out=None, keepdims=False)"}), doc,
            [](const Array& x, const Which& axes, Out out, bool keepdims) {
              return result_in(Name.characters, Function(x, axes, keepdims), out);
            });
}

template <Text Name, auto Function>
void def_nan_total(const Scope& scope, const char* doc) {
  scope.def(join({Name.characters, "(x, /, axis=None, dtype=None, out=None, keepdims=False)"}), doc,
            [](const Array& x, const Axes& axes, MaybeDType dtype, Out out, bool keepdims) {
              return result_in(Name.characters, Function(x, axes, keepdims, dtype), out);
            });
}

template <Text Name, auto Function>
void def_nan_scan(const Scope& scope, const char* doc) {
  scope.def(join({Name.characters, "(x, /, axis=None, dtype=None, out=None)"}), doc,
            [](const Array& x, MaybeAxis axis, MaybeDType dtype, Out out) {
              return result_in(Name.characters, Function(x, axis, dtype), out);
            });
}

void bind_quantiles(const Scope& scope) {
  def_median<"median", median>(
      scope,
      "The middle element, or the mean of the middle two. NaN if any element is, or if there is "
      "none. Integers and bools give weak float64. x is never overwritten.");
  def_quantile<"quantile", quantile>(
      scope,
      "The value below which a fraction q of the elements lie, or NaN if any element is. The axes "
      "of q come first in the result. The methods 'lower', 'higher', 'nearest', 'inverted_cdf' and "
      "'closest_observation' pick an element. 'linear', 'midpoint', 'averaged_inverted_cdf', "
      "'interpolated_inverted_cdf', 'hazen', 'weibull', 'median_unbiased' and 'normal_unbiased' "
      "blend two, and give weak float64 for integers. x is never overwritten.");
  def_quantile<"percentile", percentile>(scope, "The same as quantile, with q from 0 to 100.");
  def_extreme<"ptp", Axes, ptp>(scope, "The largest element less the smallest. Integers wrap.");
}

void bind_nan_reductions(const Scope& scope) {
  def_nan_total<"nansum", nansum>(scope, "The same as sum, with NaN taken for 0.");
  def_nan_total<"nanprod", nanprod>(scope, "The same as prod, with NaN taken for 1.");
  def_nan_scan<"nancumsum", nancumsum>(scope, "The same as cumsum, with NaN taken for 0.");
  def_nan_scan<"nancumprod", nancumprod>(scope, "The same as cumprod, with NaN taken for 1.");
  def_nan_total<"nanmean", nanmean>(scope,
                                    "The mean of what is not NaN, or NaN if nothing is left.");
  def_variance<"nanvar", nanvar, false>(
      scope, "The variance of what is not NaN, or NaN if no more than ddof elements are left.");
  def_variance<"nanstd", nanstd, false>(scope, "The square root of nanvar.");
  def_extreme<"nanmax", Axes, nanmax>(scope, "The largest element that is not NaN, or else NaN.");
  def_extreme<"nanmin", Axes, nanmin>(scope, "The smallest element that is not NaN, or else NaN.");
  def_extreme<"nanargmax", MaybeAxis, nanargmax>(
      scope, "The first position of nanmax. Raises ValueError where every element is NaN.");
  def_extreme<"nanargmin", MaybeAxis, nanargmin>(
      scope, "The first position of nanmin. Raises ValueError where every element is NaN.");
  def_median<"nanmedian", nanmedian>(scope, "The median of what is not NaN, or else NaN.");
  def_quantile<"nanquantile", nanquantile>(scope, "The quantile of what is not NaN, or else NaN.");
  def_quantile<"nanpercentile", nanpercentile>(scope,
                                               "The same as nanquantile, with q from 0 to 100.");
}

void bind_averages(const Scope& scope) {
  scope.def("average(x, /, axis=None, weights=None, returned=False, *, keepdims=False)",
            "The weighted mean, and with returned the sum of the weights too. They have the shape "
            "of x, or of the axes that are reduced. Raises ZeroDivisionError if they sum to 0.",
            [](const Array& x, const Axes& axes, const MaybeArray& weights, bool returned,
               bool keepdims) -> OneOrMore {
              const auto both = average(x, axes, weights, keepdims);
              return {returned ? to_python(both) : to_python(both.first)};
            });
  scope.def(
      "cov(x, /, y=None, rowvar=True, bias=False, ddof=None, fweights=None, aweights=None, *, "
      "dtype=None)",
      "The covariance matrix of the variables in x and then in y; 0-d for a single one. A variable "
      "is a vector or a row, or without rowvar a column. The divisor is the number of observations "
      "less ddof, which is 1 by default, or 0 with bias. fweights says how often each observation "
      "was made, and aweights how much it matters.",
      [](const Array& x, const MaybeArray& y, bool rowvar, bool bias, std::optional<double> ddof,
         const MaybeArray& fweights, const MaybeArray& aweights, MaybeDType dtype) {
        const CovarianceOptions options{rowvar, ddof.value_or(bias ? 0 : 1), fweights, aweights};
        return as_asked(cov(at_least(x, dtype), y, options), dtype);
      });
  scope.def("corrcoef(x, /, y=None, rowvar=True, *, dtype=None)",
            "The matrix of Pearson's correlation coefficients, of variables given as for cov.",
            [](const Array& x, const MaybeArray& y, bool rowvar, MaybeDType dtype) {
              return as_asked(corrcoef(at_least(x, dtype), y, rowvar), dtype);
            });
}

using BinsOfBoth = Typed<"_ArrayLike">;
using Ranges = std::optional<Typed<"_ArrayLike">>;

// The two entries of a sequence of that length, and otherwise nothing.
Ref pair_in(PyObject* object) {
  const bool is_number =
      is_array(object) ? array_in(object).ndim() == 0 : PySequence_Check(object) == 0;
  if (is_number) return {};
  if (!PyList_Check(object) && !PyTuple_Check(object) && to_array(object).ndim() == 0) return {};
  if (check(PySequence_Size(object)) != 2) return {};
  return Ref::steal(PySequence_Tuple(object));
}

Binning binning_of(int axis, const BinsOfBoth& given, const Ranges& ranges) {
  const Ref pair = pair_in(given.get());
  const Ref own = pair ? item(pair.get(), axis) : given.object;
  PyObject* const objects[] = {own.get()};
  const Bins bins = Caster<Bins>({"histogram2d", nullptr, objects, 0}).get();
  if (bins.rule) fail<TypeError>("histogram2d: bins must be integers or edges, not a rule");
  Binning binning{bins.count};
  if (bins.edges.defined()) binning.bins = bins.edges;
  if (!ranges) return binning;
  const Ref both = pair_in(ranges->get());
  if (!both) fail<ValueError>("histogram2d: the range must have an entry for x and one for y");
  if (const Ref range = item(both.get(), axis); range.get() != Py_None) {
    binning.range = to_array(range.get(), {.python_float = weak_float64});
  }
  return binning;
}

void bind_counting(const Scope& scope) {
  scope.def(
      "bincount(x, /, weights=None, minlength=0, *, length=None)",
      "How often each integer from 0 to the largest occurs in a vector, as int64, or the sum "
      "of its weights, as a float. The result has at least minlength entries. With length it has "
      "just that many and leaves larger integers out, and so works under vmap and compile.",
      [](const Array& x, const MaybeArray& weights, int64_t minlength,
         std::optional<int64_t> length) { return bincount(x, weights, minlength, length); });
  scope.def("histogram(x, /, bins=10, range=None, density=None, weights=None)",
            "The count, or the sum of the weights, in each bin, and the bins' edges. bins is the "
            "ascending edges, or a number of equal bins (or a rule for it, such as 'auto') over "
            "range, which is by default from the least element to the greatest. A bin includes its "
            "lower edge, and the last its upper "
            "edge too. With density the result is scaled to integrate to 1.",
            [](const Array& x, const Bins& bins, const MaybeArray& range,
               std::optional<bool> density, const MaybeArray& weights) {
              const HistogramOptions options{range, weights, density == true};
              if (bins.edges.defined()) return histogram(x, bins.edges, options);
              if (bins.rule && weights)
                fail<TypeError>("histogram: a rule for bins takes no weights");
              return histogram(x, bins.rule ? count_bins(x, *bins.rule, options.range) : bins.count,
                               options);
            });
  scope.def("histogram2d(x, y, bins=10, range=None, density=None, weights=None)",
            "The histogram of the points (x, y), as floats with a row for each bin of x, and the "
            "edges along x and y. bins is as for histogram, or a pair of such. range has a pair of "
            "ends, or None, for each coordinate.",
            [](const Array& x, const Array& y, const BinsOfBoth& bins, const Ranges& ranges,
               std::optional<bool> density, const MaybeArray& weights) {
              const Histogram2dResult result =
                  histogram2d(x, y, binning_of(0, bins, ranges), binning_of(1, bins, ranges),
                              weights, density == true);
              return std::vector{result.contents, result.x_edges, result.y_edges};
            });
}

void bind_sampled_functions(const Scope& scope) {
  scope.def(
      "interp(x, xp, fp, left=None, right=None, period=None)",
      "The piecewise linear function through the points (xp, fp), at x. xp must ascend, which "
      "is not checked. Beyond its ends the result is left and right, by default the nearest "
      "fp. With a period, x and xp are taken modulo it, and xp may be in any order.",
      [](const Operand& x, const Array& xp, const Array& fp, const MaybeArray& left,
         const MaybeArray& right, std::optional<double> period) {
        return interp(x, xp, fp, {left, right, period});
      });
  scope.def("trapezoid(y, x=None, dx=1.0, axis=-1)",
            "The integral along an axis by the trapezoid rule, of samples taken at x, or else dx "
            "apart.",
            [](const Array& y, const MaybeArray& x, const Operand& dx, int64_t axis) {
              return trapezoid(y, x, dx, axis);
            });
  scope.def(
      "gradient(f, /, *spacings, axis=None, edge_order=1)",
      "The slope of sampled values along an axis, or a tuple of slopes along several: central "
      "differences inside, and one-sided ones of order 1 or 2 at the ends. Give no spacing, "
      "one for all axes, or for each a number or a vector of coordinates. For the derivative "
      "of a function, see grad.",
      [](const Array& f, const Each<Array>& spacings, const Axes& axes,
         int64_t edge_order) -> OneOrMore {
        const std::vector<Array> slopes = gradient(f, spacings.items, axes, edge_order);
        return {slopes.size() == 1 ? to_python(slopes[0]) : to_python(slopes)};
      });
  scope.def("unwrap(p, discont=None, axis=-1, *, period=6.283185307179586)",
            "Adds whole periods so that no step along an axis exceeds half of one, or discont if "
            "that is more. Integers stay integers if the period is one.",
            [](const Array& x, std::optional<double> discontinuity, int64_t axis, Scalar period) {
              return unwrap(x, discontinuity, axis, period);
            });
  scope.def(
      "hanning(M, *, dtype=None)",
      "A raised cosine of M points that ends at 0, float32 by default.",
      [](int64_t length, MaybeDType dtype) { return hanning(length, dtype.value_or(float32)); });
  scope.def(
      "hamming(M, *, dtype=None)",
      "A raised cosine of M points that ends at 0.08, float32 by default.",
      [](int64_t length, MaybeDType dtype) { return hamming(length, dtype.value_or(float32)); });
}

PolyfitOptions::Covariance covariance_asked(PyObject* object) {
  using enum PolyfitOptions::Covariance;
  if (!PyUnicode_Check(object)) return check(PyObject_IsTrue(object)) != 0 ? scaled : none;
  if (text_of(object) == "unscaled") return unscaled;
  fail<ValueError>("polyfit: cov must be a bool or 'unscaled', got '", text_of(object), "'");
}

void bind_polynomials(const Scope& scope) {
  scope.def("polyval(p, x)", "The polynomial with the coefficients p, highest power first, at x.",
            [](const Array& p, const Operand& x) { return polyval(p, x); });
  scope.def("vander(x, N=None, increasing=False)",
            "A column for each power of a vector, from N - 1 down to 0, in the dtype that prod "
            "gives. Square by default.",
            [](const Array& x, std::optional<int64_t> columns, bool increasing) {
              return vander(x, columns, increasing);
            });
  scope.def(
      "polyfit(x, y, deg, rcond=None, full=False, w=None, cov=False)",
      "The coefficients, highest power first, of the polynomial nearest to the points (x, y) by "
      "least squares, or of one for each column of y. w multiplies the errors before they are "
      "squared. Singular values up to rcond times the largest count as 0. With full, the "
      "residuals, rank, singular values and rcond follow. Otherwise, with cov, the coefficients' "
      "covariance does, scaled by the residuals unless cov is 'unscaled'. It computes in double "
      "precision.",
      [](const Array& x, const Array& y, int64_t degree, std::optional<double> rcond, bool full,
         const MaybeArray& weights, const Typed<"builtins.bool | str">& cov) -> OneOrMore {
        const PolyfitResult fit =
            polyfit(x, y, degree, {weights, rcond, covariance_asked(full ? Py_False : cov.get())});
        if (full) {
          return {pack(wrap(fit.coefficients), wrap(fit.residuals), wrap(fit.rank),
                       wrap(fit.singular_values), to_number(fit.rcond))};
        }
        if (!fit.covariance.defined()) return {wrap(fit.coefficients)};
        return {pack(wrap(fit.coefficients), wrap(fit.covariance))};
      });
}

}  // namespace

void bind_statistics(PyObject* module) {
  const Scope scope(module);
  bind_quantiles(scope);
  bind_nan_reductions(scope);
  bind_averages(scope);
  bind_counting(scope);
  bind_sampled_functions(scope);
  bind_polynomials(scope);
}

}  // namespace jiffy::python
