// Distributions of integers and bools.
#include <algorithm>

#include "core/promotion.h"
#include "jiffy/elementwise.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/creation.h"
#include "ops/random/generator.h"
#include "ops/random/parameters.h"

namespace jiffy::random {
namespace {

constexpr Domain possible = {"must be above 0 and at most 1", above_zero, 1};
constexpr Domain countable = {"must be from 0 to 9.22e18", 0, primitives::largest_mean};

__int128 whole_number(const Scalar& value) {
  if (value.fits<int64_t>()) return value.as<int64_t>();
  if (value.fits<uint64_t>()) return value.as<uint64_t>();
  return __int128{value.as<double>() < 0 ? -1 : 1} * (__int128{1} << 65);  // out of any bounds
}

// The lowest and the highest value of an integer or bool dtype.
std::pair<int64_t, uint64_t> limits_of(DType dtype) {
  if (dtype == bool_) return {0, 1};
  const uint64_t ones = UINT64_MAX >> (64 - 8 * itemsize_of(dtype));
  if (fits(-1, dtype)) return {-static_cast<int64_t>(ones / 2) - 1, ones / 2};
  return {0, ones};
}

// As an int64 array, in which a uint64 wraps around.
Array wrapped(const Operand& bound) {
  if (bound.is_array()) return astype(bound.array(), int64, false);
  return as_array("integers", static_cast<int64_t>(whole_number(bound.scalar())), int64);
}

// A number of trials. As in NumPy, a float loses its fraction.
Array trials_of(const char* operation, const Operand& n) {
  check(operation, "n", n, countable);
  return as_array(operation, n, int64);
}

}  // namespace

Array Generator::integers(const Operand& low, const Operand& high, Dims shape, DType dtype,
                          bool endpoint) const {
  constexpr auto name = "integers";
  for (const DType given : {low.dtype(), high.dtype()}) {
    if (is_inexact(given)) fail<TypeError>(name, ": the bounds must be integers, got ", given);
  }
  if (is_inexact(dtype)) fail<TypeError>(name, ": cannot draw dtype ", dtype);
  const auto [least, most] = limits_of(dtype);
  const int excluded = endpoint ? 0 : 1;
  if (!low.is_array() && !high.is_array()) {
    const __int128 lowest = whole_number(low.scalar());
    const __int128 highest = whole_number(high.scalar()) - excluded;
    if (lowest > highest && std::ranges::count(shape, 0) > 0)
      return zeros(shape, dtype, device_of(state_));
    if (lowest > highest || lowest < least || highest > most) {
      fail<ValueError>("integers: the range from ", static_cast<double>(lowest), " to ",
                       static_cast<double>(highest), " inclusive is ",
                       lowest > highest ? "empty" : join({"out of bounds for ", dtype}));
    }
    return draw_standard(
        primitives::integers_p, state_, shape, dtype,
        {.lowest = static_cast<int64_t>(lowest), .span = static_cast<uint64_t>(highest - lowest)});
  }
  const Shape size = draw_shape(name, state_, {low, high}, shape);
  require(name, "the range is empty", endpoint ? less_equal(low, high) : less(low, high));
  for (const Operand* bound : {&low, &high}) {
    const __int128 limit = __int128{most} + (bound == &high ? excluded : 0);
    const auto [smallest, largest] = limits_of(bound->dtype());
    constexpr auto complaint = "the range is out of bounds for the dtype";
    if (!bound->is_array()) {
      const __int128 value = whole_number(bound->scalar());
      if (value < least || value > limit) fail<ValueError>(name, ": ", complaint);
      continue;
    }
    if (smallest < least) require(name, complaint, bound->array() >= least);
    if (largest > limit) require(name, complaint, bound->array() <= static_cast<uint64_t>(limit));
  }
  const Array highest = endpoint ? wrapped(high) : wrapped(high) - 1;
  return astype(
      draw_variates(primitives::integers_between_p, state_, size, int64, wrapped(low), highest),
      dtype, false);
}

// With 53 bits, so that a rare event is as rare as it should be.
Array Generator::bernoulli(const Operand& p, Dims shape) const {
  const Shape size = draw_shape("bernoulli", state_, {p}, shape);
  check("bernoulli", "p", p, probability);
  return random(size, float64) < p;
}

Array Generator::poisson(const Operand& mean, Dims shape) const {
  const Shape size = draw_shape("poisson", state_, {mean}, shape);
  check("poisson", "lam", mean, countable);
  return draw_variates(primitives::poisson_p, state_, size, int64, as_array("poisson", mean));
}

Array Generator::binomial(const Operand& n, const Operand& p, Dims shape) const {
  const Shape size = draw_shape("binomial", state_, {n, p}, shape);
  check("binomial", "p", p, probability);
  return draw_variates(primitives::binomial_p, state_, size, int64, trials_of("binomial", n),
                       as_array("binomial", p));
}

Array Generator::negative_binomial(const Operand& n, const Operand& p, Dims shape) const {
  constexpr auto name = "negative_binomial";
  static constexpr Domain successes = {"must be positive and finite", above_zero, largest_finite};
  const Shape size = draw_shape(name, state_, {n, p}, shape);
  check(name, "n", n, successes);
  check(name, "p", p, possible);
  const Array wanted = as_array(name, n);
  const Array chance = as_array(name, p);
  const Array odds = (1 - chance) / chance;
  check(name, "the mean plus ten deviations", (sqrt(wanted) * 10 + wanted) * odds, countable);
  return draw_variates(primitives::negative_binomial_p, state_, size, int64, wanted, odds);
}

Array Generator::geometric(const Operand& p, Dims shape) const {
  const Shape size = draw_shape("geometric", state_, {p}, shape);
  check("geometric", "p", p, possible);
  return draw_variates(primitives::geometric_p, state_, size, int64, as_array("geometric", p));
}

Array Generator::multinomial(const Operand& n, const Array& p, Dims shape) const {
  constexpr auto name = "multinomial";
  check_real(name, n);
  check_devices(name, state_, {n, p});
  const Shape size = fitted_shape(name, {n.shape(), batch_of_vectors(name, "pvals", p)}, shape);
  const Shape whole = concatenated(size, {p.shape().back()});
  checked_element_count(name, whole, int64);
  check(name, "pvals", p, probability);
  const double rounding = rounding_of_total(p.dtype());
  const Array all_but_last = make_view(
      p, 0, concatenated(p.shape().slice(0, p.ndim() - 1), {p.shape().back() - 1}), p.strides());
  require(name, "the sum of pvals[:-1] is above 1",
          sum(all_but_last, -1, false, float64) <= 1 + rounding);
  const Array trials = expand_dims(trials_of(name, n), -1);
  const Array ticket = reserve(state_, element_count(size));
  return primitives::multinomial_p.bind({&ticket, &trials, &p}, int64, whole,
                                        {.rounding = rounding});
}

}  // namespace jiffy::random
