// Which cotangents the backward pass through a loop or a branch gives terms to, found beforehand.
#pragma once

#include <functional>
#include <map>

#include "transforms/tape.h"

namespace jiffy {

enum class Certainty : uint8_t { never, perhaps, surely };

class Reachability {
 public:
  struct Change {
    const Tape::Slot* slot;
    Certainty after;
  };

  /// `before` tells of each slot as it is when the pass comes to `region`.
  Reachability(const Tape::Region& region,
               const std::function<Certainty(const Tape::Slot&)>& before);

  /// The slots from before the region whose cotangents its bodies add to or clear, in order.
  std::vector<Change> changes;

  /// For each array that a loop carries: its cotangent between any two steps.
  std::vector<Certainty> carried;
};

}  // namespace jiffy
