// Random numbers.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "jiffy/array.h"

namespace jiffy::random {

/// How `multivariate_normal` takes the root of a covariance.
enum class Factoring : uint8_t {
  symmetric,            // By eigenvalues. The covariance may be singular.
  symmetric_unchecked,  // The same, with negative eigenvalues taken as zeros.
  cholesky,             // Faster. The covariance must be positive definite.
};

/// A stream of Philox4x32-10 blocks: the seed is the key, and the counter counts blocks. Like an
/// Array it is a handle, so a copy draws from the same stream. Threads may share one.
///
/// The distributions are NumPy's. Their parameters broadcast to `shape`, or with each other if it
/// is empty. Float draws carry gradients to their parameters. They are float32 by default, or
/// float64 if a parameter is that and not weak.
class Generator {
 public:
  /// Seeded by the system, and again in a forked child.
  Generator();

  /// Starts `position` blocks into the seed's stream.
  explicit Generator(uint64_t seed, uint64_t position = 0);

  /// Starts again, as if newly made.
  void reseed(std::optional<uint64_t> seed, uint64_t position = 0) const;

  /// Together these make a generator that continues from here.
  uint64_t seed() const;
  uint64_t position() const;

  /// Independent generators, whose seeds are drawn from this one.
  std::vector<Generator> spawn(int64_t count) const;

  /// Uniform in [0, 1).
  Array random(Dims shape = {}, DType dtype = float32) const;
  Array standard_normal(Dims shape = {}, DType dtype = float32) const;
  Array standard_exponential(Dims shape = {}, DType dtype = float32) const;
  Array standard_cauchy(Dims shape = {}, DType dtype = float32) const;

  Array uniform(const Operand& low, const Operand& high, Dims shape = {},
                std::optional<DType> dtype = {}) const;
  Array normal(const Operand& mean, const Operand& deviation, Dims shape = {},
               std::optional<DType> dtype = {}) const;
  Array lognormal(const Operand& mean, const Operand& deviation, Dims shape = {},
                  std::optional<DType> dtype = {}) const;
  Array laplace(const Operand& location, const Operand& scale, Dims shape = {},
                std::optional<DType> dtype = {}) const;
  Array logistic(const Operand& location, const Operand& scale, Dims shape = {},
                 std::optional<DType> dtype = {}) const;
  Array gumbel(const Operand& location, const Operand& scale, Dims shape = {},
               std::optional<DType> dtype = {}) const;
  Array exponential(const Operand& scale, Dims shape = {}, std::optional<DType> dtype = {}) const;
  Array rayleigh(const Operand& scale, Dims shape = {}, std::optional<DType> dtype = {}) const;
  Array weibull(const Operand& a, Dims shape = {}, std::optional<DType> dtype = {}) const;
  Array pareto(const Operand& a, Dims shape = {}, std::optional<DType> dtype = {}) const;
  Array triangular(const Operand& left, const Operand& mode, const Operand& right, Dims shape = {},
                   std::optional<DType> dtype = {}) const;

  /// A standard normal, given that it lies between the bounds. It has no derivative by them.
  Array truncated_normal(const Operand& lower, const Operand& upper, Dims shape = {},
                         std::optional<DType> dtype = {}) const;

  /// These have first derivatives only.
  Array standard_gamma(const Operand& a, Dims shape = {}, std::optional<DType> dtype = {}) const;
  Array gamma(const Operand& a, const Operand& scale, Dims shape = {},
              std::optional<DType> dtype = {}) const;
  Array beta(const Operand& a, const Operand& b, Dims shape = {},
             std::optional<DType> dtype = {}) const;
  Array chisquare(const Operand& freedom, Dims shape = {}, std::optional<DType> dtype = {}) const;
  Array standard_t(const Operand& freedom, Dims shape = {}, std::optional<DType> dtype = {}) const;

  /// Uniform in [low, high), or [low, high] with `endpoint`.
  Array integers(const Operand& low, const Operand& high, Dims shape = {}, DType dtype = int64,
                 bool endpoint = false) const;

  /// Bools.
  Array bernoulli(const Operand& p, Dims shape = {}) const;

  /// Counts, in int64.
  Array poisson(const Operand& mean, Dims shape = {}) const;
  Array binomial(const Operand& n, const Operand& p, Dims shape = {}) const;
  Array negative_binomial(const Operand& n, const Operand& p, Dims shape = {}) const;
  Array geometric(const Operand& p, Dims shape = {}) const;

  /// Each draw is a vector, along a last axis that `shape` leaves out.
  Array multinomial(const Operand& n, const Array& p, Dims shape = {}) const;
  Array dirichlet(const Array& alpha, Dims shape = {}, std::optional<DType> dtype = {}) const;
  Array multivariate_normal(const Array& mean, const Array& covariance, Dims shape = {},
                            std::optional<DType> dtype = {},
                            Factoring factoring = Factoring::symmetric,
                            double tolerance = 1e-8) const;

  /// Positions along `axis`, with the probabilities `softmax(logits, axis)`.
  Array categorical(const Array& logits, int64_t axis = -1, Dims shape = {}) const;

  /// Entries of `from` along `axis`, which `shape` replaces, with the probabilities `p` or else
  /// equal ones. Here and in `permutation`, an integer n stands for `arange(n)`.
  Array choice(const Operand& from, Dims shape = {}, bool replace = true,
               const std::optional<Array>& p = {}, int64_t axis = 0) const;

  /// The entries along `axis` in a random order: as a copy, and in place.
  Array permutation(const Operand& x, int64_t axis = 0) const;
  void shuffle(const Array& x, int64_t axis = 0) const;

  /// A copy in which each line along `axis` has an order of its own; with no axis, all elements.
  Array permuted(const Array& x, std::optional<int64_t> axis = {}) const;

 private:
  friend struct GeneratorAccess;
  explicit Generator(Array state) : state_(std::move(state)) {}

  Array state_;
};

}  // namespace jiffy::random
