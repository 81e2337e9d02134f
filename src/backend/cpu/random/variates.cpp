#include "backend/cpu/random/variates.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace jiffy::cpu::random {
namespace {

double bell(double x) { return std::exp(-x * x / 2); }
double exponential(Bits& bits) { return -std::log(bits.fraction()); }

// Marsaglia and Tsang's ziggurat: layers of equal area that cover half of the normal's bell.
struct Ziggurat {
  static constexpr int layers = 256;
  static constexpr double tail = 3.6541528853610088;  // makes the top layer end at the peak

  Ziggurat() {
    const double area =
        tail * bell(tail) + std::sqrt(std::numbers::pi / 2) * std::erfc(tail / std::numbers::sqrt2);
    widths[0] = area / bell(tail);
    widths[1] = tail;
    for (int i = 1; i < layers - 1; ++i) {
      widths[i + 1] = std::sqrt(-2 * std::log(area / widths[i] + bell(widths[i])));
    }
    for (int i = 0; i <= layers; ++i) floors[i] = bell(widths[i]);
  }

  double widths[layers + 1] = {};
  double floors[layers + 1] = {};
};

[[gnu::always_inline]] inline const Ziggurat& the_ziggurat() {
  static const Ziggurat ziggurat;
  return ziggurat;
}

// Made as the program starts. A child that was forked during the making would wait for it forever.
[[maybe_unused]] const Ziggurat& first_ziggurat = the_ziggurat();

// Robert's method: a normal beyond `lower`, from the exponential that covers it best.
double normal_beyond(double lower, Bits& bits) {
  const double best_step = 1 / (lower / 2 + std::hypot(lower / 2, 1));
  for (;;) {
    const double step = exponential(bits) * best_step;
    if (bits.fraction() <= bell(step - best_step)) return lower + step;
  }
}

// It takes one word 99 times in 100.
[[gnu::always_inline]] inline double normal(Bits& bits) {
  const Ziggurat& ziggurat = the_ziggurat();
  for (;;) {
    const uint64_t word = bits.word();
    const uint64_t layer = word % Ziggurat::layers;
    const double x =
        static_cast<double>(static_cast<int64_t>(word) >> 11) * 0x1p-52 * ziggurat.widths[layer];
    if (std::abs(x) < ziggurat.widths[layer + 1]) [[likely]] {
      return x;
    }
    if (layer == 0) return std::copysign(normal_beyond(Ziggurat::tail, bits), x);
    const double rise = ziggurat.floors[layer + 1] - ziggurat.floors[layer];
    if (ziggurat.floors[layer] + bits.fraction() * rise < bell(x)) return x;
  }
}

double digamma(double x) {
  double sum = 0;
  for (; x < 16; ++x) sum -= 1 / x;
  const double r = 1 / (x * x);
  return sum + std::log(x) - 0.5 / x -
         r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * (1.0 / 240 - r / 132))));
}

// The logarithm of a Poisson probability. Stirling's series is arranged around `excess`, the count
// less the mean, since the plain formula cancels away all its digits when they are large.
double log_poisson(int64_t count, double mean, double excess) {
  const auto k = static_cast<double>(count);
  if (count < 16) {
    double weight = 1;
    for (int64_t i = 1; i <= count; ++i) weight *= mean / static_cast<double>(i);
    return std::log(weight) - mean;
  }
  const double r = 1 / (k * k);
  const double correction = (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r / 1680))) / k;
  return excess - k * std::log1p(excess / mean) - std::log(2 * std::numbers::pi * k) / 2 -
         correction;
}

// Hörmann's transformed rejection, for both counts, holds from this mean on.
constexpr double least_rejection_mean = 10;

// Its candidate: a uniform, bent into a bell with heavy tails around the mean.
struct Candidate {
  Candidate(Bits& bits, const Mean& mean, double a, double b, double shift) {
    const double u = bits.fraction() - 0.5;
    height = bits.fraction();
    margin = 0.5 - std::abs(u);
    const double step = std::floor((2 * a / margin + b) * u + mean.fraction + shift);
    if (std::abs(step) > 0x1p62 ||
        __builtin_add_overflow(mean.whole, static_cast<int64_t>(step), &count)) {
      count = -1;
    }
  }

  bool is_under(double squeeze) const { return margin >= 0.07 && height <= squeeze; }

  // Of the point that must lie under the distribution, whose hat has this scale.
  double log_height(double a, double b, double scale) const {
    return std::log(height * scale / (a / (margin * margin) + b));
  }

  int64_t count = 0;  // negative if it is no count
  double height;
  double margin;
};

double excess_of(int64_t count, const Mean& mean) {
  return static_cast<double>(count - mean.whole) - mean.fraction;
}

// Walks up from zero. `ratio(k)` is the probability of k over that of k - 1.
template <class Ratio>
int64_t invert(Bits& bits, double chance_of_none, const Ratio& ratio) {
  for (;;) {  // Rounding may leave a sliver beyond the last count.
    double rest = bits.fraction();
    int64_t count = 0;
    for (double chance = chance_of_none; chance > 0x1p-60; chance *= ratio(++count)) {
      if (rest <= chance) return count;
      rest -= chance;
    }
  }
}

}  // namespace

void Bits::next_round() {
  ticket_.row += uint64_t{1} << 32;
  uint32_t block[words_per_block];
  kernels::table.philox(block, 1, ticket_.key, ticket_.position, ticket_.row);
  words_[0] = wide_word(block, 0);
  words_[1] = wide_word(block, 1);
  used_ = 0;
}

Gamma::Gamma(double shape)
    : shape_(shape),
      centre_((shape < 1 ? shape + 1 : shape) - 1.0 / 3),
      spread_(1 / (3 * std::sqrt(centre_))) {}

// Marsaglia and Tsang's method, with its test written to keep its digits for a large shape.
double Gamma::at_least_one(Bits& bits) const {
  if (!std::isfinite(centre_)) return centre_;
  for (;;) {
    const double z = normal(bits);
    const double y = spread_ * z;
    const double u = bits.fraction();
    if (y <= -1) continue;
    if (u < 1 - 0.0331 * (z * z) * (z * z) ||
        std::log(u) < z * z / 2 + centre_ * (3 * (std::log1p(y) - y) - y * y * (3 + y))) {
      return centre_ + centre_ * (y * (3 + y * (3 + y)));
    }
  }
}

// Below 1, it is a draw for the shape plus 1, times a power of a uniform.
double Gamma::operator()(Bits& bits) const {
  if (shape_ == 0) return 0;
  const double x = at_least_one(bits);
  return shape_ < 1 ? x * std::exp(-exponential(bits) / shape_) : x;
}

double Gamma::logarithm(Bits& bits) const {
  if (shape_ == 0) return -std::numeric_limits<double>::infinity();
  const double log_x = std::log(at_least_one(bits));
  if (!(shape_ < 1)) return log_x;
  return std::max(log_x - exponential(bits) / shape_, std::numeric_limits<double>::lowest());
}

// Minus the distribution function's derivative by the shape, over its derivative by log x.
double gamma_slope(double shape, double x, double log_x) {
  if (shape == 0 || std::isinf(log_x)) return 0;
  if (!(shape < 2000)) {  // The error of this expansion is about 1 / (70 shape^2).
    const double t = (x - shape) / shape;
    return (t == 0 ? 1 : std::log1p(t) / t) * (1 + 1 / (6 * shape)) / shape;
  }
  // The function is a multiple of the sum over k of x^(shape + k) / Gamma(shape + k + 1).
  double term = 1;
  double factor = digamma(shape + 1) - log_x;
  double sum = factor;
  for (double next = shape + 1; term > 1e-17 && std::isfinite(term); ++next) {
    term *= x / next;
    factor += 1 / next;
    sum += term * factor;
  }
  return sum / shape;
}

TruncatedNormal::TruncatedNormal(double lower, double upper)
    : sign_(-lower > upper ? -1 : 1),
      lower_(sign_ < 0 ? -upper : lower),
      upper_(sign_ < 0 ? -lower : upper) {}

double TruncatedNormal::operator()(Bits& bits) const {
  if (!(lower_ < upper_)) return sign_ * lower_;
  // Uniform candidates serve while the density falls by less than e^2 across the interval.
  const double peak = std::max(lower_, 0.0);
  const auto fall = [&](double x) { return (x - peak) * (x / 2 + peak / 2); };
  const bool is_flat = fall(upper_) < 2;
  for (;;) {
    const double x = is_flat      ? lower_ + bits.fraction() * (upper_ - lower_)
                     : lower_ < 0 ? normal(bits)
                                  : normal_beyond(lower_, bits);
    if (x < lower_ || x > upper_) continue;
    if (!is_flat || bits.fraction() <= std::exp(-fall(x))) return sign_ * x;
  }
}

Mean::Mean(double value)
    : value(value),
      whole(static_cast<int64_t>(value)),
      fraction(value - static_cast<double>(whole)) {}

// The limits only matter if another thread changes a parameter after its check.
Poisson::Poisson(double mean) : mean_(mean > 0 ? std::min(mean, primitives::largest_mean) : 0) {
  if (mean_.value < least_rejection_mean) {
    chance_of_none_ = std::exp(-mean_.value);
    return;
  }
  b_ = 0.931 + 2.53 * std::sqrt(mean_.value);
  a_ = -0.059 + 0.02483 * b_;
  squeeze_ = 0.9277 - 3.6224 / (b_ - 2);
}

int64_t Poisson::operator()(Bits& bits) const {
  if (mean_.value < least_rejection_mean) {
    return invert(bits, chance_of_none_,
                  [&](int64_t count) { return mean_.value / static_cast<double>(count); });
  }
  for (;;) {
    const Candidate candidate(bits, mean_, a_, b_, 0.43);
    const int64_t count = candidate.count;
    if (count < 0 || (candidate.margin < 0.013 && candidate.height > candidate.margin)) continue;
    if (candidate.is_under(squeeze_) ||
        candidate.log_height(a_, b_, 1.1239 + 1.1328 / (b_ - 3.4)) <=
            log_poisson(count, mean_.value, excess_of(count, mean_))) {
      return count;
    }
  }
}

Binomial::Binomial(int64_t trials, double p)
    : trials_(std::max<int64_t>(trials, 0)),
      counts_failures_(p > 0.5),
      p_(std::max(0.0, counts_failures_ ? 1 - p : p)),
      mean_(static_cast<double>(trials_) * p_) {
  if (mean_.value < least_rejection_mean) {
    chance_of_none_ = std::exp(static_cast<double>(trials_) * std::log1p(-p_));
    odds_ = p_ / (1 - p_);
    return;
  }
  deviation_ = std::sqrt(mean_.value * (1 - p_));
  b_ = 1.15 + 2.53 * deviation_;
  a_ = -0.0873 + 0.0248 * b_ + 0.01 * p_;
  squeeze_ = 0.92 - 4.2 / b_;
}

int64_t Binomial::operator()(Bits& bits) const {
  const int64_t count =
      mean_.value < least_rejection_mean ? by_inversion(bits) : by_rejection(bits);
  return counts_failures_ ? trials_ - count : count;
}

int64_t Binomial::by_inversion(Bits& bits) const {
  return invert(bits, chance_of_none_, [&](int64_t count) {
    return odds_ * static_cast<double>(trials_ - count + 1) / static_cast<double>(count);
  });
}

int64_t Binomial::by_rejection(Bits& bits) const {
  const int64_t mode = mean_.whole + (mean_.fraction + p_ >= 1 ? 1 : 0);
  for (;;) {
    const Candidate candidate(bits, mean_, a_, b_, 0.5);
    const int64_t count = candidate.count;
    if (count < 0 || count > trials_) continue;
    if (candidate.is_under(squeeze_) ||
        candidate.log_height(a_, b_, (2.83 + 5.1 / b_) * deviation_) <=
            log_weight(count) - log_weight(mode)) {
      return count;
    }
  }
}

// But for a constant, the successes and the failures are two Poisson counts.
double Binomial::log_weight(int64_t count) const {
  const double excess = excess_of(count, mean_);
  return log_poisson(count, mean_.value, excess) +
         log_poisson(trials_ - count, static_cast<double>(trials_) - mean_.value, -excess);
}

}  // namespace jiffy::cpu::random
