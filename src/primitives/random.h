// Random numbers.
//
// A generator's stream is the blocks of Philox4x32-10 under its key. A block's counter has three
// parts: its position (64 bits), the row under `vmap` (32) and a round (32). An element's position
// follows from its place in the draw, so elements can be computed in any order. One that needs an
// unknown number of bits takes further rounds at its own position.
//
// A primitive that is given a generator's state (core/generator_state.h) first starts it again if
// it `is_inherited`, and then adds to its position atomically.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

/// Positions that have been taken from a stream, as three uint64.
struct Ticket {
  static constexpr int64_t words = 3;

  uint64_t key;
  uint64_t position;  // the first
  uint64_t row;
};

struct AdvanceParams {
  int64_t count;
  static constexpr std::array names = {"count"};
};

/// Takes `count` positions from the state that is its input. The result is a ticket for them along
/// its last axis, for each row that the other axes count. The rows differ only in their numbers.
class Advance final : public Family<PrimitiveKind::advance, AdvanceParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool updates_input(int /*i*/) const override { return true; }
};

/// The CPU's samplers define how bits become numbers.
enum class Distribution : uint8_t {
  // These need a fixed number of bits, and have no arrays for parameters. A block makes four
  // float32, two float64, two words or one integer.
  words,    // uint64: the blocks themselves
  uniform,  // in [0, 1)
  normal,
  exponential,
  gumbel,
  logistic,
  laplace,
  cauchy,
  integers,  // from `lowest` to `lowest + span`, which wraps around

  // These take a position for each element, and give floats, computed in float64, or int64.
  integers_between,   // the same numbers as `integers`, from the lowest and the highest
  truncated_normal,   // from the lower and the upper bound
  gamma,              // from the shape
  log_gamma,          // the logarithm of that draw
  poisson,            // from the mean
  binomial,           // from the trials and the probability
  geometric,          // from the probability
  negative_binomial,  // from the successes and the odds of failure
  permutation,        // each line along the last axis starts an order of `population` positions
  multinomial,        // a position for each line, from the trials and the classes' probabilities
};

/// Whether it is of the first sort.
constexpr bool is_standard(Distribution distribution) {
  return distribution <= Distribution::integers;
}

/// A distribution uses only the fields that it names.
struct DrawParams {
  int row_axes = 0;  // of a standard draw: how many first axes count the rows
  int64_t lowest = 0;
  uint64_t span = 0;
  int64_t population = 0;
  double rounding = 0;  // `multinomial`: how far it may have taken the probabilities' sum from 1
  static constexpr std::array names = {"row_axes", "lowest", "span", "population", "rounding"};
};

/// Draws an array of the call's type.
///
/// A standard distribution's one input is the state, which it advances by the blocks of one row.
/// Any other is a pure function, which transforms treat as they do any. Its first input has a
/// ticket for each row that the result's first axes count. The rest are the parameters, valid or
/// NaN, which broadcast to the result.
class Draw final : public Family<PrimitiveKind::draw, DrawParams> {
 public:
  constexpr Draw(const char* name, Distribution distribution)
      : Family(name), distribution(distribution) {}

  ArrayType infer(const Call& call, int j) const override;
  std::string describe(const Params& params) const override;
  bool updates_input(int /*i*/) const override { return is_standard(distribution); }

  bool differentiable(int i) const override;
  Reads reads(int i) const override;
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;

  const Distribution distribution;
};

struct PickParams {
  bool replace;
  int64_t count = 0;  // without replacement
  static constexpr std::array names = {"replace", "count"};
};

/// Turns vectors of weights, along the last axis of its first input, and float64 noise into int64
/// positions.
///
/// With replacement the noise is a fraction in [0, 1) for each result, to which the weights' other
/// axes broadcast. The result is the first position at which the running total, in float64, passes
/// that fraction of the whole, where the weight therefore cannot be zero.
///
/// Without, the noise is a standard exponential for each weight. Each entry waits for that over its
/// weight, and the results are the first `count` to finish, in order.
class Pick final : public Family<PrimitiveKind::pick, PickParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  Array batch(const Batch& batch) const override;
};

struct GammaSlopeParams {
  bool of_logarithm;
  static constexpr std::array names = {"of_logarithm"};
};

/// From shapes, and the draws of `gamma` or `log_gamma` to which they broadcast: the float64
/// derivative of each draw by its shape that keeps its quantile fixed (Figurnov, Mohamed and Mnih,
/// "Implicit Reparameterization Gradients").
class GammaSlope final : public Family<PrimitiveKind::gamma_slope, GammaSlopeParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return true; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;
};

inline constexpr Advance advance_p("reserve_draws");

inline constexpr Draw words_p("spawn", Distribution::words);
inline constexpr Draw uniform_p("random", Distribution::uniform);
inline constexpr Draw normal_p("normal", Distribution::normal);
inline constexpr Draw exponential_p("exponential", Distribution::exponential);
inline constexpr Draw gumbel_p("gumbel", Distribution::gumbel);
inline constexpr Draw logistic_p("logistic", Distribution::logistic);
inline constexpr Draw laplace_p("laplace", Distribution::laplace);
inline constexpr Draw cauchy_p("standard_cauchy", Distribution::cauchy);
inline constexpr Draw integers_p("integers", Distribution::integers);
inline constexpr Draw integers_between_p("integers", Distribution::integers_between);
inline constexpr Draw truncated_normal_p("truncated_normal", Distribution::truncated_normal);
inline constexpr Draw gamma_p("standard_gamma", Distribution::gamma);
inline constexpr Draw log_gamma_p("log_standard_gamma", Distribution::log_gamma);
inline constexpr Draw poisson_p("poisson", Distribution::poisson);
inline constexpr Draw binomial_p("binomial", Distribution::binomial);
inline constexpr Draw geometric_p("geometric", Distribution::geometric);
inline constexpr Draw negative_binomial_p("negative_binomial", Distribution::negative_binomial);
inline constexpr Draw permutation_p("permutation", Distribution::permutation);
inline constexpr Draw multinomial_p("multinomial", Distribution::multinomial);

inline constexpr Pick categorical_p("categorical");
inline constexpr Pick choice_p("choice");

inline constexpr GammaSlope gamma_slope_p("gamma_slope");

/// The largest mean whose Poisson counts fit an int64, with ten deviations to spare.
inline constexpr double largest_mean = 0x1p63 - 3.04e10;

}  // namespace jiffy::primitives
