// Random numbers.
#pragma once

#include <optional>

#include "jiffy/array.h"

namespace jiffy::random {

/// A stream of Philox4x32-10 blocks: the seed is the key, and the counter counts blocks. Like an
/// Array it is a handle, so a copy draws from the same stream. Threads may share one.
class Generator {
 public:
  /// Seeded by the system, and again in a forked child.
  Generator();

  /// Starts `position` blocks into the seed's stream.
  explicit Generator(uint64_t seed, uint64_t position = 0);

  /// Starts again, as if newly made.
  void reseed(std::optional<uint64_t> seed) const;

  /// Together these make a generator that continues from here.
  uint64_t seed() const;
  uint64_t position() const;

  /// Uniform in [0, 1), in float32 or float64.
  Array random(Dims shape = {}, DType dtype = float32) const;
  Array standard_normal(Dims shape = {}, DType dtype = float32) const;

  /// The parameters broadcast to `shape`, or with each other if it is empty. Gradients flow to
  /// them.
  Array uniform(const Operand& low, const Operand& high, Dims shape = {},
                DType dtype = float32) const;
  Array normal(const Operand& mean, const Operand& deviation, Dims shape = {},
               DType dtype = float32) const;

  /// Uniform in [low, high), or [low, high] with `endpoint`.
  Array integers(Scalar low, Scalar high, Dims shape = {}, DType dtype = int64,
                 bool endpoint = false) const;

 private:
  Array state_;
};

}  // namespace jiffy::random
