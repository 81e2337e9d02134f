// Which elements of each storage the ops of a backward pass have given a cotangent to.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "ops/copy.h"
#include "ops/creation.h"
#include "transforms/tape.h"

namespace jiffy {

/// Few rules ask, so it notes only the uses, and makes a mask on demand.
class CotangentCoverage {
 public:
  using Check = std::function<void(const Array&)>;

  explicit CotangentCoverage(int64_t slot_count) {
    latest_.pad_to(static_cast<int>(slot_count), none);
  }

  void note(const Tape::Use& use) {
    int& latest = latest_[static_cast<int>(use.slot->index)];
    if (use.strides == nullptr) {
      latest = whole;
    } else if (latest != whole) {
      views_.push_back({&use, std::exchange(latest, views_.size())});
    }
  }

  Array mask(const Tape::Slot& slot) const {
    if (latest(slot) == whole) return ones(slot.shape, bool_, slot.device);
    Array is_read = zeros(slot.shape, bool_, slot.device);
    for (int i = latest(slot); i != none; i = views_[i].previous) {
      const Tape::Use& use = *views_[i].use;
      if (element_count(use.shape) == 0) continue;
      Shape shape = use.shape;
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (use.strides[axis] == 0) shape[axis] = 1;
      }
      const Dims strides(use.strides, use.strides + shape.size());
      overwrite("grad", make_view(is_read, use.offset, shape, strides), true);
    }
    return is_read;
  }

  void check_later(const Tape::Slot& slot, Check check) {
    checks_.emplace_back(&slot, std::move(check));
  }

  void run_checks() const {
    for (const auto& [slot, check] : checks_) {
      if (latest(*slot) != none) check(mask(*slot));
    }
  }

 private:
  static constexpr int none = -1;
  static constexpr int whole = -2;

  struct View {
    const Tape::Use* use;
    int previous;  // of the same storage
  };

  int latest(const Tape::Slot& slot) const { return latest_[static_cast<int>(slot.index)]; }

  detail::SmallVector<int, 64> latest_;  // for each slot, its last entry in `views_`
  detail::SmallVector<View, 16> views_;
  std::vector<std::pair<const Tape::Slot*, Check>> checks_;
};

}  // namespace jiffy
