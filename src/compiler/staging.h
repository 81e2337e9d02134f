// Recording and running the loops and branches of one compiled function.
#pragma once

#include <atomic>
#include <mutex>

#include "compiler/code_cache.h"
#include "compiler/region_call.h"
#include "core/control.h"

namespace jiffy::compiler {

/// What a front knows of its bodies.
enum class Bodies : uint8_t {
  audited,  // It ends a dry run that would have an effect.
  unseen,   // So two dry runs must agree.
};

class Staging final : public Stager {
 public:
  explicit Staging(Bodies bodies) : bodies_(bodies) {}

  std::vector<Array> stage(const Control& control) override;
  bool is_worth_trying() override;
  void note_loop(const std::string& obstacle) override;

  /// Lines for `explain`, if it has anything to say.
  std::string describe() const;

  CodeCache codes;

  /// How many of its attempts have failed because arrays overlapped, which no signature shows.
  std::atomic<int64_t> overlaps{0};

 private:
  Graph record(const Control& control, const Control::Body& body) const;

  const Bodies bodies_;
  std::atomic<int64_t> wait_{0};  // in loops, until the next attempt
  std::atomic<int64_t> failures_{0};
  std::atomic<int64_t> unrecorded_loops_{0};
  mutable std::mutex mutex_;
  std::string obstacle_;  // the last
};

/// Runs it into `outputs`, unless this is a dry run, and tells the observer. Returns false, having
/// done neither, if it would write to arrays that overlap. `commit` comes before any effect.
bool apply_regions(const RegionCall& call, Outputs outputs, CodeCache& codes,
                   const std::function<void()>& commit);

}  // namespace jiffy::compiler
