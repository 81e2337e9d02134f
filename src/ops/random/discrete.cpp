// Distributions of integers and bools.
#include <algorithm>
#include <bit>
#include <cmath>

#include "core/element.h"
#include "core/elements.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/manipulation.h"
#include "jiffy/random.h"
#include "jiffy/reductions.h"
#include "ops/random/parameters.h"
#include "ops/random/ticketed.h"
#include "ops/random/variates.h"

namespace jiffy::random {
namespace {

// The parameters are the lowest value, and the distance from it to the highest.
template <class T>
void sample_integers(void* out, const uint32_t* words, int64_t count, const Params& params) {
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t step = scaled(wide_word(words, 2 * i), wide_word(words, 2 * i + 1), params[1]);
    static_cast<T*>(out)[i] = static_cast<T>(static_cast<uint64_t>(params[0]) + step);
  }
}

constexpr DrawOp integers_op("integers", [](DType dtype) {
  return visit_real_dtype(dtype, []<class T>() -> Sampler {
    if constexpr (std::is_integral_v<T>) return sample_integers<T>;
    return nullptr;
  });
});

// The same numbers, for bounds that are arrays. Those of uint64 have wrapped around.
struct Between {
  Between(int64_t lowest, int64_t highest) : lowest(lowest), highest(highest) {}
  int64_t operator()(Bits& bits) const {
    return static_cast<int64_t>(lowest + bits.up_to(highest - lowest));
  }

  uint64_t lowest;
  uint64_t highest;
};

struct Geometric {
  explicit Geometric(double p) : log_failure(std::log1p(-p)) {}
  int64_t operator()(Bits& bits) const {
    const double failures = std::log(bits.fraction()) / log_failure;
    return failures >= 0 && failures < 0x1p63 ? static_cast<int64_t>(failures) + 1 : INT64_MAX;
  }

  double log_failure;
};

// A Poisson count whose mean is a gamma variate.
struct NegativeBinomial {
  NegativeBinomial(double n, double odds) : gamma(n), odds(odds) {}
  int64_t operator()(Bits& bits) const { return Poisson(gamma(bits) * odds)(bits); }

  Gamma gamma;
  double odds;
};

constexpr VariateOp<Between, int64_t, int64_t> between_op("integers");
constexpr VariateOp<Poisson, double> poisson_op("poisson");
constexpr VariateOp<Binomial, int64_t, double> binomial_op("binomial");
constexpr VariateOp<Geometric, double> geometric_op("geometric");
constexpr VariateOp<NegativeBinomial, double, double> negative_binomial_op("negative_binomial");

// Each class takes a binomial share of the trials that are left. The inputs are the trials and the
// probabilities, and the parameter is how far rounding may have taken their sum from 1.
class MultinomialOp final : public TicketedOp {
 public:
  constexpr MultinomialOp() : TicketedOp("multinomial") {}

  void run(const Call& call, const Array& out) const override {
    const int64_t classes = out.shape().back();
    const Parameter<int64_t> trials(call.inputs[1], out.shape());
    const Parameter<double> p(call.inputs[2], out.shape());
    const auto rounding = std::bit_cast<double>(call.params[0]);
    const auto draw = [&](int64_t first, Bits& bits) {
      int64_t* counts = elements_of<int64_t>(out) + first;
      // The last class takes the rest, unless all that it would gain is the others' rounding.
      double rest = 1;
      for (int64_t i = 0; i < classes - 1; ++i) rest -= p[first + i];
      const double last = p[first + classes - 1];
      double from_here = std::abs(rest - last) <= rounding ? last : std::max(rest, 0.0);
      for (int64_t i = classes - 2; i >= 0; --i) {  // The shares wait where the counts will go.
        from_here += p[first + i];
        counts[i] = std::bit_cast<int64_t>(from_here > 0 ? p[first + i] / from_here : 0);
      }
      int64_t left = trials[first];
      for (int64_t i = 0; i < classes - 1; left -= counts[i++]) {
        counts[i] = left == 0 ? 0 : Binomial(left, std::bit_cast<double>(counts[i]))(bits);
      }
      counts[classes - 1] = left;
    };
    for_each_share(call, out.size() / classes, samples_per_task / 2 / classes,
                   [&](const Ticket& ticket, int64_t first, int64_t begin, int64_t end) {
                     for_each_element(ticket, begin, end, [&](int64_t element, Bits& bits) {
                       draw((first + element) * classes, bits);
                     });
                   });
  }
};

constexpr MultinomialOp multinomial_op;

constexpr Domain possible = {"must be above 0 and at most 1", above_zero, 1};
constexpr Domain countable = {"must be from 0 to 9.22e18", 0, largest_mean};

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
    if (lowest > highest && std::ranges::count(shape, 0) > 0) return zeros(shape, dtype);
    if (lowest > highest || lowest < least || highest > most) {
      fail<ValueError>("integers: the range from ", static_cast<double>(lowest), " to ",
                       static_cast<double>(highest), " inclusive is ",
                       lowest > highest ? "empty" : join({"out of bounds for ", dtype}));
    }
    return integers_op(state_, shape, dtype,
                       {static_cast<int64_t>(lowest), static_cast<int64_t>(highest - lowest)});
  }
  const Shape size = draw_shape(name, {low, high}, shape);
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
  return astype(between_op(state_, size, int64, wrapped(low), highest), dtype, false);
}

// With 53 bits, so that a rare event is as rare as it should be.
Array Generator::bernoulli(const Operand& p, Dims shape) const {
  const Shape size = draw_shape("bernoulli", {p}, shape);
  check("bernoulli", "p", p, probability);
  return random(size, float64) < p;
}

Array Generator::poisson(const Operand& mean, Dims shape) const {
  const Shape size = draw_shape("poisson", {mean}, shape);
  check("poisson", "lam", mean, countable);
  return poisson_op(state_, size, int64, as_array("poisson", mean));
}

Array Generator::binomial(const Operand& n, const Operand& p, Dims shape) const {
  const Shape size = draw_shape("binomial", {n, p}, shape);
  check("binomial", "p", p, probability);
  return binomial_op(state_, size, int64, trials_of("binomial", n), as_array("binomial", p));
}

Array Generator::negative_binomial(const Operand& n, const Operand& p, Dims shape) const {
  constexpr auto name = "negative_binomial";
  static constexpr Domain successes = {"must be positive and finite", above_zero, largest_finite};
  const Shape size = draw_shape(name, {n, p}, shape);
  check(name, "n", n, successes);
  check(name, "p", p, possible);
  const Array wanted = as_array(name, n);
  const Array chance = as_array(name, p);
  const Array odds = (1 - chance) / chance;
  check(name, "the mean plus ten deviations", (sqrt(wanted) * 10 + wanted) * odds, countable);
  return negative_binomial_op(state_, size, int64, wanted, odds);
}

Array Generator::geometric(const Operand& p, Dims shape) const {
  const Shape size = draw_shape("geometric", {p}, shape);
  check("geometric", "p", p, possible);
  return geometric_op(state_, size, int64, as_array("geometric", p));
}

Array Generator::multinomial(const Operand& n, const Array& p, Dims shape) const {
  constexpr auto name = "multinomial";
  check_real(name, n);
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
  return apply(
      {multinomial_op, {&ticket, &trials, &p}, int64, whole, {std::bit_cast<int64_t>(rounding)}});
}

}  // namespace jiffy::random
