// The sum of what has flowed back to one storage so far.
#pragma once

#include "core/element_types.h"
#include "transforms/tape.h"

namespace jiffy {

/// Half precision is widened for the whole pass, and a gradient is rounded once at the end.
inline DType working_dtype(const Tape::Slot& slot) { return computed_as(slot.dtype); }

/// A storage that no term has reached sends none on, which differs from sending zeros where a
/// derivative is infinite. After a staged branch only the running program knows whether one has.
/// Then a 0-d bool says so, and the sum is zeros while that is false.
class Cotangent {
 public:
  Cotangent() = default;
  Cotangent(Array sum, Array is_reached)
      : sum_(std::move(sum)), is_reached_(std::move(is_reached)) {}

  bool is_zero() const { return !sum_.defined(); }
  bool is_pinned() const { return is_pinned_; }
  const Array& sum() const { return sum_; }

  /// That bool as it is now, or no array if a term has come for certain.
  Array doubt() const;
  bool is_in_doubt() const { return is_reached_.defined(); }

  Array take() { return std::move(sum_); }

  /// Must precede each term. `doubt` is that of its source.
  void expect(const Array& doubt) {
    if (doubt.defined() || is_reached_.defined()) [[unlikely]] {
      note_doubt(doubt);
    }
  }

  /// Until a second term comes, the first is only borrowed.
  void add(Array term);

  /// The sum as a contiguous array that may be written.
  const Array& owned(const Tape::Slot& slot);

  Array part(const Tape::Use& use, Dims shape);

  /// Until `unpin`, it changes only in place, so that a body may add to it. `widen` is applied to
  /// each array that it keeps.
  void pin(const Tape::Slot& slot, const std::function<Array(const Array&)>& widen);
  void unpin(bool is_reached_for_certain);

 private:
  void note_doubt(const Array& doubt);

  Array sum_;
  Array is_reached_;
  bool owned_ = false;
  bool is_pinned_ = false;
};

}  // namespace jiffy
