// Samplers that make one number from a supply of bits, in float64. Each is set up once for its
// parameters, which are valid or NaN, and ends in a time that does not grow with them.
#pragma once

#include <cmath>
#include <cstdint>

#include "backend/cpu/random/bits.h"

namespace jiffy::cpu::random {

class Gamma {
 public:
  explicit Gamma(double shape);
  double operator()(Bits& bits) const;

  /// The logarithm of the same draw, which for a small shape would itself underflow.
  double logarithm(Bits& bits) const;

 private:
  double at_least_one(Bits& bits) const;

  double shape_;
  double centre_;
  double spread_;
};

struct LogGamma : Gamma {
  using Gamma::Gamma;
  double operator()(Bits& bits) const { return logarithm(bits); }
};

/// How the logarithm of a gamma variate moves with the shape, at a fixed quantile.
double gamma_slope(double shape, double x, double log_x);

class TruncatedNormal {
 public:
  TruncatedNormal(double lower, double upper);
  double operator()(Bits& bits) const;

 private:
  double sign_;  // The interval is mirrored, if need be, so that most of it is above zero.
  double lower_;
  double upper_;
};

/// A mean, in two parts so that the counts around a very large one stay exact.
struct Mean {
  explicit Mean(double value);

  double value;
  int64_t whole;
  double fraction;
};

class Poisson {
 public:
  explicit Poisson(double mean);
  int64_t operator()(Bits& bits) const;

 private:
  Mean mean_;
  double chance_of_none_ = 0;
  double a_ = 0;
  double b_ = 0;
  double squeeze_ = 0;
};

class Binomial {
 public:
  Binomial(int64_t trials, double p);
  int64_t operator()(Bits& bits) const;

 private:
  int64_t by_inversion(Bits& bits) const;
  int64_t by_rejection(Bits& bits) const;
  double log_weight(int64_t count) const;

  int64_t trials_;
  bool counts_failures_;
  double p_;  // at most a half
  Mean mean_;
  double chance_of_none_ = 0;
  double odds_ = 0;
  double deviation_ = 0;
  double a_ = 0;
  double b_ = 0;
  double squeeze_ = 0;
};

/// Both bounds are included. Those of uint64 have wrapped around.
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

/// A Poisson count whose mean is a gamma variate.
struct NegativeBinomial {
  NegativeBinomial(double n, double odds) : gamma(n), odds(odds) {}
  int64_t operator()(Bits& bits) const { return Poisson(gamma(bits) * odds)(bits); }

  Gamma gamma;
  double odds;
};

}  // namespace jiffy::cpu::random
