// Keeping a function that may have to start again from changing what was there before it.
#pragma once

#include "core/generator_state.h"
#include "core/storage.h"

namespace jiffy {

/// While it lives, it is told before this thread writes to an older array or uses an older
/// generator. Memory that another library owns counts as older.
class WriteBarrier {
 public:
  /// Each is the message of the TransformError to throw, or null to allow it. What has an epoch
  /// below `start` is older.
  WriteBarrier(const char* write_refusal, const char* draw_refusal,
               uint64_t start = ++current_epoch);
  ~WriteBarrier();
  WriteBarrier(const WriteBarrier&) = delete;
  WriteBarrier& operator=(const WriteBarrier&) = delete;

  /// Makes everything that exists now count as older.
  void advance() { start_ = ++current_epoch; }
  uint64_t start() const { return start_; }

  bool has_written() const { return has_written_; }
  bool has_drawn() const { return !generators_.empty(); }

  /// Puts the older generators back as they were.
  void rewind();

  /// Moves each to the furthest place that it had reached before any rewinding.
  void wind_forward();

  /// These tell all the thread's write barriers. `draws` is false for reading or setting a seed. A
  /// write to a generator's state, as a replay announces, is a draw.
  static void before_write(const char* operation, const Array& target);
  static void before_generator_use(const Array& state, bool draws);

  const char* write_refusal;
  const char* draw_refusal;

 private:
  struct Generator {
    Array state;
    uint64_t epoch;
    GeneratorSnapshot first;
    std::optional<GeneratorState> furthest = {};  // from the first rewinding on
  };

  uint64_t start_;
  const uint64_t first_start_ = start_;
  WriteBarrier* outer_;
  bool has_written_ = false;
  detail::SmallVector<Generator, 1> generators_;
};

}  // namespace jiffy
