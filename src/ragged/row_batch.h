// The two ways to run a function on ragged rows: all at once, and failing that one by one.
//
// A function's result is defined by the loop. The batched attempt may be given up at any point, so
// it must leave no mark: a write to an older array or a draw ends it before taking place.
#pragma once

#include <atomic>
#include <exception>

#include "core/write_barrier.h"
#include "ragged/operands.h"
#include "transforms/vmap.h"

namespace jiffy {

class RowBatch;

/// What a row's stand-in keeps of its batch, which it may outlive.
struct detail::RowOwner {
  /// Throws unless the rows can be worked on together here and now.
  RowBatch& batch() const;

  RowBatch* running;
  std::thread::id thread = std::this_thread::get_id();
  mutable std::atomic<bool> has_strayed = false;  // to another thread, which may hide the error
};

/// Unwinds a batched attempt.
struct Restart : std::exception {
  const char* what() const noexcept override { return "vmap starts again, row by row"; }
};

/// What the write barrier round a batched attempt says.
inline constexpr auto batched_write_refusal =
    "the rows of a vmap must write to this array one by one";
inline constexpr auto batched_draw_refusal = "the rows of a vmap must draw one by one";

/// Tells a running profile that `what` ran once for each row.
void note_looped(std::string_view what, int64_t rows);

/// One batched attempt. Without ragged rows it is a plain `vmap`, until `mask` makes some.
class RowBatch {
 public:
  RowBatch(int64_t size, Randomness randomness, bool is_ragged);
  ~RowBatch();
  RowBatch(const RowBatch&) = delete;
  RowBatch& operator=(const RowBatch&) = delete;

  int64_t size() const { return scope.size(); }
  const std::shared_ptr<detail::RowOwner>& owner();

  [[noreturn]] void abandon(const char* reason);

  /// An error that the program may have caught has happened, which a loop might not have met.
  static void note_error();

  /// Asked after the function has returned or thrown. If true, all is ready for the loop.
  bool must_restart(bool has_thrown);

  /// To be called after making what would be a view in the loop, and is a copy here. A write to
  /// either side would not reach the other, so from now on it ends the attempt.
  void protect_existing() { write_barrier_.advance(); }
  bool is_protected(uint64_t epoch) const { return epoch < write_barrier_.start(); }

  /// One row's dense operand, as one for a Ragged whose rows have `ndim` dimensions. Nothing if it
  /// would broadcast differently from row to row.
  std::optional<Array> as_operand(const Array& x, int ndim) const;

  /// One row's dense array, as all the rows.
  Ragged as_ragged(const Array& x) const;

  /// A result for the caller of `vmap`, from a dense stand-in or from all the rows.
  ArrayOrRagged result(const ArrayOrRagged& value, std::optional<int64_t> axis) const;

  /// The batch whose rows each have their own `length`, ready for `unpad`, or null if there is
  /// none.
  static RowBatch* find_for_mask(const Array& length, int64_t room);
  /// The rows are copies, so `protect_existing` must follow.
  Ragged unpad(const Array& padded, const Array& length) const;

  struct Scanned {
    Arrays carry;
    std::vector<Ragged> outputs;
  };
  Scanned scan(const ScanStep& step, const Arrays& carry, std::span<const Ragged> inputs,
               bool reverse);

 private:
  void become_ragged();

  WriteBarrier write_barrier_{nullptr, nullptr};
  RowBatch* outer_;
  std::shared_ptr<detail::RowOwner> owner_;
  const char* abandoned_ = nullptr;  // the reason
  bool is_ragged_ = false;
  bool is_error_final_ = false;

 public:
  VmapScope scope;
};

/// The length that `mask` is to use, checked, when it is the same for all the rows.
int64_t mask_length(int64_t length, int64_t room);
int64_t mask_length(const Array& length, int64_t room);

/// How many entries the first axis of something to mask has.
int64_t mask_room(const Array& padded);

/// Calls a function once for each row, and puts its results together.
class RowLoop {
 public:
  RowLoop(int64_t size, Randomness randomness) : size_(size), randomness_(randomness) {}

  /// `call` takes its arguments from `row_of`, and returns its results. An empty batch calls it on
  /// a dummy row of zeros, and if `may_retry()` after an error, on a longer one.
  void run(const std::function<Arrays()>& call, const std::function<bool()>& may_retry);

  Array row_of(const ArrayOrRagged& argument, int64_t axis) const;

  /// The row being run, or -1 for a dummy.
  int64_t row() const { return size_ == 0 ? -1 : row_; }

  ArrayOrRagged result(size_t position, std::optional<int64_t> axis) const;

 private:
  int64_t size_;
  Randomness randomness_;
  int64_t row_ = 0;
  int64_t dummy_length_ = 0;
  std::vector<Arrays> results_;  // by position, and then by row
};

}  // namespace jiffy
