// Which parts of one program run as machine code.
//
// Each loop is a unit, which takes over between any two steps. The whole program is cut into
// further units, once what lies outside its loops has taken long enough too.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "compiler/code_cache.h"

namespace jiffy::compiler {

class Tiers {
 public:
  /// `work` is that of one run, its loops aside.
  Tiers(const Graph& graph, std::span<const Step> steps, CodeCache& cache, int64_t work);

  /// Runs the program, and leaves `step` at the one that fails, if one does.
  void run(const Step*& step, Pacer& pacer);

  /// Runs a loop whose carry is in its outputs.
  void resume(const Step& loop, Pacer& pacer);

  std::string describe() const;
  std::string llvm_text() const;

 private:
  struct Part {
    std::span<const Step> steps;
    Link link;
  };

  UnitSource source_of(const Step& loop) const;
  UnitSource source_of(std::span<const Step> steps) const;
  const Link* link_of(const Step& loop);
  void order_loops(const Step& hot);
  void order_parts();
  void run_part(const Part& part, const Step*& step, Pacer& pacer) const;

  const Graph& graph_;
  const std::span<const Step> steps_;
  CodeCache& cache_;
  const int64_t work_;
  const char* obstacle_ = nullptr;  // to any machine code
  int64_t work_done_ = 0;
  uint64_t ordered_at_fork_depth_ = 0;
  std::vector<int> last_uses_;  // by storage, once there are parts
  std::deque<Part> parts_;      // of the first steps, in order
  std::map<const Step*, std::optional<Link>> loops_;
};

}  // namespace jiffy::compiler
