// When units are compiled, and how long their code is kept.
#pragma once

#include <atomic>
#include <list>

#include "compiler/machine_code.h"

namespace jiffy::compiler {

/// The code that all units with one key share, once they have replayed for long enough.
class SharedCode {
 public:
  /// Null until it is ready.
  const MachineCode* get() const { return code_.load(std::memory_order_acquire); }

  /// Whether it is neither made, nor being made, nor given up.
  bool is_wanted() const;

  /// Why it is not ready, as the end of a sentence.
  std::string excuse() const;

  std::atomic<int64_t> work{0};  // that its replays have done

 private:
  friend class CodeCache;
  friend class Translator;

  std::atomic<const MachineCode*> code_{nullptr};
  std::atomic<uint64_t> ordered_at_fork_depth_{0};
  std::atomic<bool> is_settled_{false};
  Translation translation_;
};

/// One compiled function's.
class CodeCache {
 public:
  /// Reads `JIFFY_NATIVE`.
  CodeCache();

  bool is_on() const { return mode_ != Mode::off; }

  /// How much work a unit replays before it is compiled.
  int64_t patience() const;

  std::shared_ptr<SharedCode> find(const std::string& key);

  struct Order {
    std::shared_ptr<SharedCode> code;
    std::unique_ptr<const Unit> unit;
  };

  /// Has them compiled in the background.
  void order(std::vector<Order> orders) const;

  /// For `explain`: what runs the loops of the calls that are not replayed.
  std::string describe() const;

 private:
  enum class Mode : uint8_t { off, background, at_once };

  Mode mode_ = Mode::background;
  std::list<std::pair<std::string, std::shared_ptr<SharedCode>>> entries_;  // the latest used first
};

/// One program's use of a unit.
class Link {
 public:
  /// `steps` are those of the source's nodes.
  Link(const UnitSource& source, std::span<const Step> steps, CodeCache& cache);

  const Linkage linkage;
  const std::shared_ptr<SharedCode> code;
};

}  // namespace jiffy::compiler
