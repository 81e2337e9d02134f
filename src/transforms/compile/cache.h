// One compiled function's signatures, and when each is run eagerly, recorded or replayed.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "jiffy/array.h"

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
    add(int64_t{1} << 62 | detail::ordinal(x.dtype()) | x.block()->flags << 8 | x.ndim() << 16);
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
  static uint64_t mixed(uint64_t hash, int64_t word) {
    return std::rotl((hash ^ static_cast<uint64_t>(word)) * 0x9E3779B97F4A7C15, 29);
  }

  detail::SmallVector<int64_t, 48> words_;
  uint64_t hash_ = 1;
};

/// What a recording depends on besides its ops, in the language of the function.
class Context {
 public:
  virtual ~Context() = default;

  /// What has changed since it was recorded, or nothing.
  virtual std::optional<std::string> change() const = 0;

  /// Whether another recording returned the same things around its arrays.
  virtual bool returns_alike(const Context& other) const = 0;
};

struct Outcome {
  std::vector<Array> results;
  std::shared_ptr<const Context> context;  // null if there is nothing to it
  std::string refusal = {};                // why the function must stay eager, if it must

  /// Whether the settings that the call found, such as Modules' modes, hold now. Other settings get
  /// a recording of their own, and this one is kept. Empty if it depends on none.
  std::function<bool()> condition = {};
};

class Cache {
 public:
  /// Runs the function on stand-ins for the arguments, and keeps no reference to any array.
  using Record = std::function<Outcome(std::span<const Array> stand_ins)>;

  /// Reads `JIFFY_COMPILE`.
  Cache();
  ~Cache();

  /// Records or replays a call. Returns nothing if the caller should run the function itself.
  std::optional<Outcome> call(const Signature& signature, std::span<const Array> arguments,
                              const Record& record);

  std::string explain() const;

  /// For a garbage collector, while no call is running on another thread.
  void for_each_context(const std::function<void(const Context&)>& visit) const;

 private:
  enum class Mode : uint8_t { off, on, check };
  class Entry;

  std::shared_ptr<Entry> find(const Signature& signature, std::span<const Array> arguments);

  Mode mode_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Entry>> entries_;  // the most recently used first
  std::array<uint64_t, 512> seen_ = {};          // hashes of signatures, each overwriting another
  uint32_t coin_ = 0;
  uint32_t turned_away_ = 0;
};

}  // namespace jiffy::compiler
