// Distributions of floats: a standard draw or a gamma variate, shaped by ordinary ops.
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/reductions.h"
#include "ops/random/generator.h"
#include "ops/random/parameters.h"

namespace jiffy::random {
namespace {

using primitives::Draw;

Array standard_floats(const Draw& draw, const Array& state, Dims shape, DType dtype) {
  check_float(draw.name, dtype);
  return draw_standard(draw, state, shape, dtype);
}

Array moved_and_scaled(const char* operation, const Draw& standard, const Array& state,
                       const Operand& location, const Operand& scale, Dims shape, DType dtype) {
  const Shape size = draw_shape(operation, state, {location, scale}, shape);
  check_float(operation, dtype);
  check(operation, "the scale", scale, not_negative);
  return astype(add(multiply(draw_standard(standard, state, size, dtype), scale), location), dtype,
                false);
}

// Standard exponentials for a distribution with one parameter.
Array exponentials(const char* operation, const Array& state, const char* what,
                   const Operand& parameter, const Domain& domain, Dims shape, DType dtype) {
  const Shape size = draw_shape(operation, state, {parameter}, shape);
  check_float(operation, dtype);
  check(operation, what, parameter, domain);
  return draw_standard(primitives::exponential_p, state, size, dtype);
}

}  // namespace

Array Generator::random(Dims shape, DType dtype) const {
  return standard_floats(primitives::uniform_p, state_, shape, dtype);
}

Array Generator::standard_normal(Dims shape, DType dtype) const {
  return standard_floats(primitives::normal_p, state_, shape, dtype);
}

Array Generator::standard_exponential(Dims shape, DType dtype) const {
  return standard_floats(primitives::exponential_p, state_, shape, dtype);
}

Array Generator::standard_cauchy(Dims shape, DType dtype) const {
  return standard_floats(primitives::cauchy_p, state_, shape, dtype);
}

Array Generator::uniform(const Operand& low, const Operand& high, Dims shape,
                         std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({low, high}));
  const Shape size = draw_shape("uniform", state_, {low, high}, shape);
  check_float("uniform", dtype);
  const Array lowest = as_array("uniform", low, dtype);
  const Array highest = as_array("uniform", high, dtype);
  const Array width = highest - lowest;
  require_finite("uniform", "high - low is not finite", width);
  check("uniform", "high - low", width, not_negative);
  const Array draws = lowest + random(size, dtype) * width;
  return where(draws < highest, draws, lowest);  // Rounding can reach the excluded end.
}

Array Generator::normal(const Operand& mean, const Operand& deviation, Dims shape,
                        std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({mean, deviation}));
  return moved_and_scaled("normal", primitives::normal_p, state_, mean, deviation, shape, dtype);
}

Array Generator::lognormal(const Operand& mean, const Operand& deviation, Dims shape,
                           std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({mean, deviation}));
  return exp(
      moved_and_scaled("lognormal", primitives::normal_p, state_, mean, deviation, shape, dtype));
}

Array Generator::laplace(const Operand& location, const Operand& scale, Dims shape,
                         std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({location, scale}));
  return moved_and_scaled("laplace", primitives::laplace_p, state_, location, scale, shape, dtype);
}

Array Generator::logistic(const Operand& location, const Operand& scale, Dims shape,
                          std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({location, scale}));
  return moved_and_scaled("logistic", primitives::logistic_p, state_, location, scale, shape,
                          dtype);
}

Array Generator::gumbel(const Operand& location, const Operand& scale, Dims shape,
                        std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({location, scale}));
  return moved_and_scaled("gumbel", primitives::gumbel_p, state_, location, scale, shape, dtype);
}

Array Generator::exponential(const Operand& scale, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({scale}));
  const Array x =
      exponentials("exponential", state_, "the scale", scale, not_negative, shape, dtype);
  return astype(x * scale, dtype, false);
}

Array Generator::rayleigh(const Operand& scale, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({scale}));
  const Array x = exponentials("rayleigh", state_, "the scale", scale, not_negative, shape, dtype);
  return astype(sqrt(x * 2) * scale, dtype, false);
}

Array Generator::weibull(const Operand& a, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({a}));
  const Array x = exponentials("weibull", state_, "a", a, not_negative, shape, dtype);
  const Array roots = astype(exp(log(x) / a), dtype, false);
  if (!a.is_array() && a.scalar().as<double>() != 0) return roots;
  return where(equal(a, 0), 0, roots);  // NumPy's choice
}

Array Generator::pareto(const Operand& a, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({a}));
  const Array x = exponentials("pareto", state_, "a", a, positive_number, shape, dtype);
  return astype(expm1(x / a), dtype, false);
}

Array Generator::triangular(const Operand& left, const Operand& mode, const Operand& right,
                            Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({left, mode, right}));
  constexpr auto name = "triangular";
  const Shape size = draw_shape(name, state_, {left, mode, right}, shape);
  check_float(name, dtype);
  const Array peak = as_array(name, mode);
  const Array rise = peak - left;
  const Array fall = right - peak;
  const Array width = rise + fall;
  check(name, "mode - left", rise, not_negative);
  check(name, "right - mode", fall, not_negative);
  check(name, "right - left", width, positive_number);
  // A side is chosen before the root is taken, since an empty side's root has no finite slope.
  const Array below = random(size, float64) * width;
  const Array is_rising = below < rise;
  const Array distance = sqrt(where(is_rising, below * rise, (width - below) * fall));
  return astype(where(is_rising, left + distance, right - distance), dtype, false);
}

Array Generator::truncated_normal(const Operand& lower, const Operand& upper, Dims shape,
                                  std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({lower, upper}));
  constexpr auto name = "truncated_normal";
  static constexpr Domain width = {"must not be negative or NaN", 0, infinity};
  const Shape size = draw_shape(name, state_, {lower, upper}, shape);
  check_float(name, dtype);
  const Array lowest = as_array(name, lower);
  const Array highest = as_array(name, upper);
  check(name, "upper - lower", highest - lowest, width);
  return draw_variates(primitives::truncated_normal_p, state_, size, dtype, lowest, highest);
}

Array Generator::standard_gamma(const Operand& a, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({a}));
  constexpr auto name = "standard_gamma";
  const Shape size = draw_shape(name, state_, {a}, shape);
  check_float(name, dtype);
  check(name, "the shape", a, not_negative);
  return draw_variates(primitives::gamma_p, state_, size, dtype, as_array(name, a));
}

Array Generator::gamma(const Operand& a, const Operand& scale, Dims shape,
                       std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({a, scale}));
  const Shape size = draw_shape("gamma", state_, {a, scale}, shape);
  check_float("gamma", dtype);
  check("gamma", "the shape", a, not_negative);
  check("gamma", "the scale", scale, not_negative);
  const Array standard =
      draw_variates(primitives::gamma_p, state_, size, dtype, as_array("gamma", a));
  const bool is_exact = scale.is_array() && is_weak(scale.dtype());  // so round only the product
  return astype(is_exact ? standard * as_array("gamma", scale) : standard * scale, dtype, false);
}

Array Generator::chisquare(const Operand& freedom, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({freedom}));
  const Shape size = draw_shape("chisquare", state_, {freedom}, shape);
  check_float("chisquare", dtype);
  check("chisquare", "df", freedom, positive_number);
  return draw_variates(primitives::gamma_p, state_, size, dtype,
                       as_array("chisquare", freedom) / 2) *
         2;
}

// These divide by gamma variates, which for a small shape underflow, so they use logarithms.

Array Generator::standard_t(const Operand& freedom, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({freedom}));
  const Shape size = draw_shape("standard_t", state_, {freedom}, shape);
  check_float("standard_t", dtype);
  check("standard_t", "df", freedom, positive_number);
  const Array a = as_array("standard_t", freedom) / 2;
  const Array scale =
      exp((log(a) - draw_variates(primitives::log_gamma_p, state_, size, float64, a)) * 0.5);
  return astype(standard_normal(size, dtype) * scale, dtype, false);
}

Array Generator::beta(const Operand& a, const Operand& b, Dims shape,
                      std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({a, b}));
  const Shape size = draw_shape("beta", state_, {a, b}, shape);
  check_float("beta", dtype);
  check("beta", "a", a, positive_number);
  check("beta", "b", b, positive_number);
  const Array first =
      draw_variates(primitives::log_gamma_p, state_, size, float64, as_array("beta", a));
  const Array second =
      draw_variates(primitives::log_gamma_p, state_, size, float64, as_array("beta", b));
  return sigmoid(astype(first - second, dtype, false));
}

Array Generator::dirichlet(const Array& alpha, Dims shape, std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({alpha}));
  constexpr auto name = "dirichlet";
  check_devices(name, state_, {alpha});
  const Shape batch = fitted_shape(name, {batch_of_vectors(name, "alpha", alpha)}, shape);
  const Shape size = concatenated(batch, {alpha.shape().back()});
  checked_element_count(name, size, float64);
  check_float(name, dtype);
  check(name, "alpha", alpha, not_negative);
  check(name, "the largest alpha", max(alpha, -1), positive_number);
  return astype(
      softmax(draw_variates(primitives::log_gamma_p, state_, size, float64, as_array(name, alpha))),
      dtype, false);
}

}  // namespace jiffy::random
