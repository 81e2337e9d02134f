#include "transforms/reach.h"

#include <algorithm>

namespace jiffy {
namespace {

using enum Certainty;
using Before = std::function<Certainty(const Tape::Slot&)>;

Certainty either(Certainty a, Certainty b) { return a == b ? a : perhaps; }

// The backward pass, on three values in place of arrays. It takes every rule to give a term to each
// input that wants one.
class Walk {
 public:
  explicit Walk(const Before& before) : before_(&before) {}

  /// Returns what a loop carries. The terms for its inputs are left to the caller.
  std::vector<Certainty> through_bodies(const Tape::Region& region) {
    std::vector<Certainty> seeds;
    for (const Tape::Use& output : region.outputs) seeds.push_back(of(output));
    if (region.kind == Tape::Region::Kind::loop) return through_loop(region.segments[0], seeds);
    std::optional<Walk> merged;
    if (region.kind == Tape::Region::Kind::rows) merged = *this;
    for (const Tape::Segment& segment : region.segments) {
      Walk taken = *this;
      taken.through(segment, seeds);
      if (merged) merged->merge(taken);
      if (!merged) merged = std::move(taken);
    }
    *this = std::move(*merged);
    return {};
  }

  std::map<int64_t, Reachability::Change> changed;  // by slot

 private:
  Certainty of(const Tape::Slot& slot) const {
    const auto found = changed.find(slot.index);
    return found != changed.end() ? found->second.after : (*before_)(slot);
  }

  Certainty of(const Tape::Use& use) const { return use.slot != nullptr ? of(*use.slot) : never; }

  void add(const Tape::Use& use, Certainty term) {
    if (use.slot == nullptr || term == never || element_count(use.shape) == 0) return;
    changed.insert_or_assign(use.slot->index,
                             Reachability::Change{use.slot, std::max(of(use), term)});
  }

  // Returns whether anything is less certain than it was.
  bool merge(const Walk& other) {
    const Walk old = *this;
    bool is_different = false;
    for (const Walk* side : {&old, &other}) {
      for (const auto& [index, change] : side->changed) {
        const Certainty both = either(old.of(*change.slot), other.of(*change.slot));
        is_different |= both != old.of(*change.slot);
        changed.insert_or_assign(index, Reachability::Change{change.slot, both});
      }
    }
    return is_different;
  }

  void visit(const Tape::Node& node) {
    if (node.region != nullptr) {
      const std::vector<Certainty> carried = through_bodies(*node.region);
      for (size_t i = 0; i < carried.size(); ++i) add(node.region->inputs[i], carried[i]);
      return;
    }
    const bool is_custom = node.custom != nullptr;
    Certainty reach = never;
    for (const Tape::Use& result : is_custom ? std::span(node.custom->outputs) : node.results) {
      reach = std::max(reach, of(result));
    }
    if (node.form == Tape::Form::write) add(node.result(), reach);
    for (const Tape::Use& input : is_custom ? std::span(node.custom->inputs) : node.inputs) {
      add(input, is_custom ? std::min(reach, perhaps) : reach);
    }
  }

  // Returns what reaches its inputs, and forgets its own slots.
  std::vector<Certainty> through(const Tape::Segment& segment,
                                 const std::vector<Certainty>& seeds) {
    for (size_t i = 0; i < segment.outputs.size(); ++i) add(segment.outputs[i], seeds[i]);
    for (const Tape::Node* node = segment.last; node != nullptr; node = node->previous)
      visit(*node);
    std::vector<Certainty> reached;
    for (const Tape::Use& input : segment.inputs) reached.push_back(of(input));
    changed.erase(changed.lower_bound(segment.first_slot), changed.lower_bound(segment.end_slot));
    return reached;
  }

  std::vector<Certainty> through_loop(const Tape::Segment& step, std::vector<Certainty> carried) {
    for (bool is_changing = true; is_changing;) {
      Walk earlier = *this;
      const std::vector<Certainty> reached = earlier.through(step, carried);
      is_changing = merge(earlier);
      for (size_t i = 0; i < carried.size(); ++i) {
        const Certainty both = either(carried[i], reached[i]);
        is_changing |= std::exchange(carried[i], both) != both;
      }
    }
    return carried;
  }

  const Before* before_;
};

}  // namespace

Reachability::Reachability(const Tape::Region& region, const Before& before) {
  Walk walk(before);
  carried = walk.through_bodies(region);
  for (const auto& [index, change] : walk.changed) changes.push_back(change);
}

}  // namespace jiffy
