// The calls of its kernels that a direct convolution makes, as lists of offsets. They follow from
// the shapes alone, so an eager call makes them as it goes, and a plan for replay keeps them.
#pragma once

#include <optional>
#include <vector>

#include "backend/cpu/convolution/packing.h"
#include "backend/cpu/convolution/zones.h"

namespace jiffy::convolution {

/// One product, to be made for each panel. With no terms, it clears its rows.
struct Step {
  Places rows;
  Places terms;
  bool accumulates;
  std::optional<kernels::Lines> lines = {};  // for a sliding kernel
};

class Steps {
 public:
  /// The packing must outlive it.
  explicit Steps(const Packing& packing);

  const Boxes& boxes() const { return boxes_; }

  /// Whether every pixel of the target is in some step.
  bool covers_target() const;
  bool is_empty() const { return down_.empty() || across_.empty(); }

  /// Makes all the lists now, unless they are too long to be worth keeping.
  void keep();

  /// Calls `visit(step)` for each step of a box, in order.
  template <class Visit>
  void for_each(int64_t box, const Visit& visit) const {
    if (kept_.empty()) {
      return list(boxes_[box], {&visit, [](const void* erased, const Step& step) {
                                  (*static_cast<const Visit*>(erased))(step);
                                }});
    }
    for (const KeptStep& step : kept_[box])
      visit(Step{step.rows, step.terms, step.accumulates, step.lines});
  }

 private:
  // Unlike std::function, it never allocates.
  struct Visitor {
    void operator()(const Step& step) const { call(object, step); }

    const void* object;
    void (*call)(const void*, const Step&);
  };

  struct KeptStep {
    std::vector<Place> rows;
    std::vector<Place> terms;
    bool accumulates;
    std::optional<kernels::Lines> lines;
  };

  void list(const Box& box, Visitor visit) const;

  const Packing& packing_;
  Sweeps down_;
  Sweeps across_;
  Boxes boxes_;
  std::vector<std::vector<KeptStep>> kept_;  // by box
};

}  // namespace jiffy::convolution
