// One compiled function's signatures, and when each is run eagerly, recorded or replayed.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "compiler/hash.h"
#include "compiler/staging.h"
#include "jiffy/array.h"
#include "ops/training/unused_gradients.h"

namespace jiffy::compiler {

/// All that a recording depends on in a call's arguments.
class Signature {
 public:
  void add(int64_t word) {
    words_.push_back(word);
    hash_ = mixed(hash_, word);
  }

  /// Its first word has bit 62 set, which tells it from a front's own tags.
  [[gnu::always_inline]] void add(const Array& x) {
    const int flags = x.block()->flags & (Block::contiguous | Block::writable);
    add(int64_t{1} << 62 | detail::code_of(x.dtype()) | flags << 8 | x.ndim() << 16 |
        int64_t{is_marked(x) && counts_as_unused(x)} << 24 |
        static_cast<int64_t>(device_of(x)) << 32);
    // The strides follow the shape in the block.
    const Dims dims(x.shape().begin(), x.is_contiguous() ? x.shape().end() : x.strides().end());
    words_.append(dims.begin(), dims.end());
    uint64_t hash = hash_;
    for (const int64_t word : dims) hash = mixed(hash, word);
    hash_ = hash;
  }

  /// Its top bits are the well-mixed ones.
  uint64_t hash() const { return hash_ * 0x9E3779B97F4A7C15; }
  bool operator==(const Signature& other) const {
    return hash_ == other.hash_ &&
           Dims(words_.begin(), words_.end()) == Dims(other.words_.begin(), other.words_.end());
  }

 private:
  static bool counts_as_unused(const Array& marked);

  detail::SmallVector<int64_t, 48> words_;
  uint64_t hash_ = 1;
};

class Recording;

/// Why a function stays eager, as the end of a sentence, and where in its source.
struct Reason {
  explicit operator bool() const { return !text.empty(); }
  std::string describe() const;

  std::string text;
  std::string file = {};
  int line = 0;
};

/// What a call depended on besides its arguments, in the language of the function.
class Context {
 public:
  struct Change {
    Reason reason;
    bool is_mode;  // such as a flag, which is likely to change back
  };

  virtual ~Context() = default;

  /// Whether a call with the same signature would do the same again.
  virtual bool holds() = 0;

  /// Why it did not hold.
  virtual Change change() const = 0;

  /// Whether it alone keeps alive an object that its signature names, which so cannot recur.
  virtual bool is_abandoned() const { return false; }

  /// Why no replay can stand for such a call, if none can.
  Reason refusal;
};

/// One call, by a front that knows the function's language. It keeps the result.
class Caller {
 public:
  /// Whether it holds for this call.
  virtual bool fits(Context& context) const { return context.holds(); }

  /// Whether an audit would see what the function does.
  virtual bool can_audit() const { return true; }

  /// Runs the function, and finds what it depends on.
  virtual std::unique_ptr<Context> audit() = 0;

  /// Runs the function on the recording's stand-ins, and finishes the recording.
  virtual void record(Context& context, Recording& recording) = 0;

  /// Makes the result from a replay's arrays, which it may move.
  virtual void take(const Context& context, Results& results) = 0;

  /// Comes before each call of a function that stays eager. It may throw.
  virtual void stays_eager(const Reason& reason) = 0;

 protected:
  ~Caller() = default;
};

/// A signature's first call is plain, its second audited, its third recorded, and the rest are
/// replayed for as long as the audit's context holds.
class Cache {
 public:
  /// Reads `JIFFY_COMPILE`.
  explicit Cache(Bodies bodies);
  ~Cache();

  /// Must live while the function runs, in whichever way, so that its loops can be staged.
  Override<Stager*> enter() const {
    const bool is_ours = is_on_ && !(is_observed() && thread_state.stager != nullptr);
    return {thread_state.stager, is_ours ? staging_.get() : thread_state.stager};
  }

  /// False if the caller should run the function itself.
  bool call(const Signature& signature, std::span<const Array> arguments, Caller& caller);

  std::string explain(bool with_llvm) const;

  /// For a garbage collector, while no call is running on another thread.
  void for_each_context(const std::function<void(const Context&)>& visit) const;

 private:
  class Entry;

  std::shared_ptr<Entry> find(const Signature& signature, std::span<const Array> arguments);
  void drop_abandoned();
  bool pass(const char* reason, Caller& caller);

  bool is_on_;
  const std::shared_ptr<Staging> staging_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Entry>> entries_;  // the most recently used first
  std::array<uint64_t, 512> seen_ = {};          // hashes of signatures, each overwriting another
  uint32_t coin_ = 0;
  uint32_t turned_away_ = 0;
  std::atomic<int64_t> calls_passed_{0};  // since the last replay
  std::atomic<int64_t> abandoned_{0};     // entries, since the last recording
};

}  // namespace jiffy::compiler
