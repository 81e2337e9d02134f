// Batching, step by step, for the C++ and Python fronts.
#pragma once

#include "core/write_barrier.h"
#include "jiffy/transforms.h"
#include "transforms/batcher.h"
#include "transforms/tracers.h"

namespace jiffy {

/// `x[row]`, unchecked, and a view even if it is 0-d.
Array row_view(const Array& x, int64_t row);

/// The user's rule inside any that `vmap` has made of it.
const CustomVjp::Backward* unbatched_rule(const CustomVjp::Backward* rule);

/// Finds the number of rows on which all the batched arguments agree.
class BatchSize {
 public:
  explicit BatchSize(std::optional<int64_t> given);
  void add(const Array& argument, int64_t axis);
  void add_ragged(int64_t rows, int64_t axis);
  int64_t value() const;

 private:
  std::optional<int64_t> size_;
};

/// Its tracers may be used while it lives. Meanwhile a write to an older array is refused, unless
/// it is to the rows of an argument: it would happen once, where a loop's happens for each row.
class VmapScope {
 public:
  /// `continues` is the level of a vmap whose rows these are, if there is one.
  VmapScope(int64_t size, Randomness randomness, std::optional<uint64_t> continues = {});
  /// For some of the rows of `whole`: those that the first `size` entries of `rows` name. Tracers
  /// of `whole` may meet its own, and then count with those rows alone.
  VmapScope(const VmapScope& whole, const Array& rows, int64_t size);
  ~VmapScope();

  void allow_outside_writes();

  int64_t size() const;
  const Transform& transform() const;

  /// The tracer that stands for a row of `argument`. Writes to it go through.
  Array add_argument(const Array& argument, int64_t axis);

  /// The tracer that stands for a row of a new array, which it takes over.
  Array add_result(Array rows);

  bool is_batched(const Array& result) const;

  /// A result's rows, stacked along `axis`. With no axis, it must be the same for all.
  Array value_of(const Array& result, std::optional<int64_t> axis) const;

 private:
  Running<Batcher> batcher_;
  WriteBarrier write_barrier_;
};

}  // namespace jiffy
