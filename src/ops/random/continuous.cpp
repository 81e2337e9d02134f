// Float distributions that are a standard draw, moved and scaled by ordinary ops.
#include <cmath>
#include <numbers>

#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/random.h"
#include "ops/random/parameters.h"
#include "ops/random/ticketed.h"
#include "ops/random/variates.h"

namespace jiffy::random {
namespace {

template <class T>
void map(ElementwiseFunction function, T* to, const void* from, int64_t count) {
  kernels::elementwise_loop(function, dtype_of<T>)(to, &from, count, 0);
}

// In [0, 1), from as many bits as the significand holds.
template <class T>
T unit_interval(const uint32_t* words, int64_t i) {
  if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(static_cast<int32_t>(words[i] >> 8)) * 0x1p-24F;
  } else {
    return static_cast<double>(static_cast<int64_t>(wide_word(words, i) >> 11)) * 0x1p-53;
  }
}

// In (0, 1], from all the bits, so that the normal's tails reach 6.7 and 9.4 deviations.
template <class T>
T positive_fraction(const uint32_t* words, int64_t i) {
  if constexpr (std::is_same_v<T, float>) {
    return (static_cast<float>(words[i]) + 0.5F) * 0x1p-32F;
  } else {
    return (static_cast<double>(wide_word(words, i)) + 0.5) * 0x1p-64;
  }
}

template <class T>
void sample_uniform(void* out, const uint32_t* words, int64_t count, const Params& /*params*/) {
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = unit_interval<T>(words, i);
}

// Box and Muller's method: two uniforms give a radius and an angle, and so two normals.
template <class T>
void sample_normal(void* out, const uint32_t* words, int64_t count, const Params& /*params*/) {
  constexpr int64_t most_pairs = tile_blocks * words_per_block * sizeof(uint32_t) / sizeof(T) / 2;
  const int64_t pairs = (count + 1) / 2;
  T radii[most_pairs];
  T sines[most_pairs];
  T cosines[most_pairs];
  for (int64_t i = 0; i < pairs; ++i) {
    radii[i] = positive_fraction<T>(words, 2 * i);
    sines[i] = (unit_interval<T>(words, 2 * i + 1) * 2 - 1) * std::numbers::pi_v<T>;
  }
  map(ElementwiseFunction::log, radii, radii, pairs);
  for (int64_t i = 0; i < pairs; ++i) radii[i] *= -2;
  map(ElementwiseFunction::sqrt, radii, radii, pairs);
  map(ElementwiseFunction::cos, cosines, sines, pairs);
  map(ElementwiseFunction::sin, sines, sines, pairs);
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] = radii[i / 2] * (i % 2 == 0 ? cosines : sines)[i / 2];
  }
}

// Replaces fractions in (0, 1), in place, by the values that have them as quantiles from one end.
using Quantiles = void (*)(double* x, int64_t count);

void exponential_quantiles(double* x, int64_t count) {
  map(ElementwiseFunction::log, x, x, count);
  for (int64_t i = 0; i < count; ++i) x[i] = -x[i];
}

void gumbel_quantiles(double* x, int64_t count) {
  exponential_quantiles(x, count);
  exponential_quantiles(x, count);
}

void logistic_quantiles(double* x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) x[i] /= 1 - x[i];
  map(ElementwiseFunction::log, x, x, count);
}

void laplace_quantiles(double* x, int64_t count) {
  double tails[tile_blocks * words_per_block];
  for (int64_t i = 0; i < count; ++i) tails[i] = 1 - std::abs(2 * x[i] - 1);
  map(ElementwiseFunction::log, tails, tails, count);
  for (int64_t i = 0; i < count; ++i) x[i] = std::copysign(tails[i], x[i] - 0.5);
}

void cauchy_quantiles(double* x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) x[i] = (x[i] - 0.5) * std::numbers::pi;
  map(ElementwiseFunction::tan, x, x, count);
}

// In float64 for either dtype, since a float32 fraction is too coarse near 1 to make a tail.
template <Quantiles Invert, class T>
void sample_by_inversion(void* out, const uint32_t* words, int64_t count,
                         const Params& /*params*/) {
  double x[tile_blocks * words_per_block];
  for (int64_t i = 0; i < count; ++i) {
    x[i] = sizeof(T) == 4 ? (words[i] + 0.5) * 0x1p-32 : open_fraction(wide_word(words, i));
  }
  Invert(x, count);
  kernels::copy_kernel(float64, dtype_of<T>)({out, x, 1, count, 0, 1, 0, 1});
}

template <Sampler Single, Sampler Double>
Sampler float_sampler(DType dtype) {
  return dtype == float32 ? Single : dtype == float64 ? Double : nullptr;
}

template <Quantiles Invert>
constexpr auto inverting =
    float_sampler<sample_by_inversion<Invert, float>, sample_by_inversion<Invert, double>>;

constexpr DrawOp uniform_op("random", float_sampler<sample_uniform<float>, sample_uniform<double>>);
constexpr DrawOp normal_op("normal", float_sampler<sample_normal<float>, sample_normal<double>>);
constexpr DrawOp exponential_op("exponential", inverting<exponential_quantiles>);
constexpr DrawOp gumbel_op("gumbel", inverting<gumbel_quantiles>);
constexpr DrawOp logistic_op("logistic", inverting<logistic_quantiles>);
constexpr DrawOp laplace_op("laplace", inverting<laplace_quantiles>);
constexpr DrawOp cauchy_op("standard_cauchy", inverting<cauchy_quantiles>);

class TruncatedNormalOp final : public VariateOp<TruncatedNormal, double, double> {
 public:
  constexpr TruncatedNormalOp() : VariateOp("truncated_normal") {}

  bool differentiable(int i) const override { return i > 0; }
  void pull_back(Backward& /*call*/, const Array& /*cotangent*/) const override { refuse(); }
  Array push_forward(const Primals& /*at*/, int /*i*/, const Array& /*tangent*/) const override {
    refuse();
  }

 private:
  [[noreturn]] void refuse() const {
    fail<TransformError>(name, ": it has no derivative by its bounds. Pass stop_gradient of them");
  }
};

constexpr TruncatedNormalOp truncated_normal_op;

Array moved_and_scaled(const char* operation, const DrawOp& standard, const Array& state,
                       const Operand& location, const Operand& scale, Dims shape, DType dtype) {
  const Shape size = draw_shape(operation, {location, scale}, shape);
  check_float(operation, dtype);
  check(operation, "the scale", scale, not_negative);
  return astype(add(multiply(standard(state, size, dtype), scale), location), dtype, false);
}

// Standard exponentials for a distribution with one parameter.
Array exponentials(const char* operation, const Array& state, const char* what,
                   const Operand& parameter, const Domain& domain, Dims shape, DType dtype) {
  const Shape size = draw_shape(operation, {parameter}, shape);
  check_float(operation, dtype);
  check(operation, what, parameter, domain);
  return exponential_op(state, size, dtype);
}

}  // namespace

Array Generator::random(Dims shape, DType dtype) const { return uniform_op(state_, shape, dtype); }

Array Generator::standard_normal(Dims shape, DType dtype) const {
  return normal_op(state_, shape, dtype);
}

Array Generator::standard_exponential(Dims shape, DType dtype) const {
  return exponential_op(state_, shape, dtype);
}

Array Generator::standard_cauchy(Dims shape, DType dtype) const {
  return cauchy_op(state_, shape, dtype);
}

Array Generator::uniform(const Operand& low, const Operand& high, Dims shape,
                         std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({low, high}));
  const Shape size = draw_shape("uniform", {low, high}, shape);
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
  return moved_and_scaled("normal", normal_op, state_, mean, deviation, shape, dtype);
}

Array Generator::lognormal(const Operand& mean, const Operand& deviation, Dims shape,
                           std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({mean, deviation}));
  return exp(moved_and_scaled("lognormal", normal_op, state_, mean, deviation, shape, dtype));
}

Array Generator::laplace(const Operand& location, const Operand& scale, Dims shape,
                         std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({location, scale}));
  return moved_and_scaled("laplace", laplace_op, state_, location, scale, shape, dtype);
}

Array Generator::logistic(const Operand& location, const Operand& scale, Dims shape,
                          std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({location, scale}));
  return moved_and_scaled("logistic", logistic_op, state_, location, scale, shape, dtype);
}

Array Generator::gumbel(const Operand& location, const Operand& scale, Dims shape,
                        std::optional<DType> asked) const {
  const DType dtype = asked.value_or(generated_dtype({location, scale}));
  return moved_and_scaled("gumbel", gumbel_op, state_, location, scale, shape, dtype);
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
  const Shape size = draw_shape(name, {left, mode, right}, shape);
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
  const Shape size = draw_shape(name, {lower, upper}, shape);
  check_float(name, dtype);
  const Array lowest = as_array(name, lower);
  const Array highest = as_array(name, upper);
  check(name, "upper - lower", highest - lowest, width);
  return truncated_normal_op(state_, size, dtype, lowest, highest);
}

}  // namespace jiffy::random
