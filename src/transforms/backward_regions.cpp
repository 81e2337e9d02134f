// The backward pass through a loop is a loop, and through a branch a branch. Their bodies add in
// place to the cotangents of what they captured.
#include <algorithm>

#include "ops/all.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "transforms/control_flow.h"
#include "transforms/row_mask.h"
#include "transforms/sweep.h"

namespace jiffy {
namespace {

constexpr auto name = "gradient";

}  // namespace

Array Sweep::widened(const Array& x) const {
  if (spreading_.empty()) return x;
  return spread(x, [&](const Transform& transform) {
    return std::ranges::find(spreading_, &transform) != spreading_.end();
  });
}

StackPlace Sweep::top_of(const Tape::Region& region) const {
  const auto refilled = restored_.stacks.find(region.stack.block());
  return {refilled != restored_.stacks.end() ? refilled->second : region.stack,
          copy(value_of(*region.top))};
}

Cotangent Sweep::take_from(const Use& use) {
  return use.slot != nullptr ? std::exchange(of(*use.slot), {}) : Cotangent();
}

void Sweep::pass_on(const Use& use, const Cotangent& cotangent) {
  if (use.slot == nullptr || cotangent.is_zero()) return;
  doubt_ = cotangent.doubt();
  reads_.note(use);
  add_to(use, cotangent.sum());
}

void Sweep::run_segment(const Tape::Segment& segment, std::span<const Cotangent> seeds,
                        const StackPlace& place) {
  std::fill(cotangents_.begin() + segment.first_slot, cotangents_.begin() + segment.end_slot,
            Cotangent());
  const Array start = segment.has_staged_regions ? place.pop(int64, {}) : Array();
  segment.residuals.pop(place, restored_.values);
  for (size_t i = 0; i < segment.outputs.size(); ++i) pass_on(segment.outputs[i], seeds[i]);
  visit_from(segment.last);
  if (start.defined()) overwrite(name, place.position, start);
}

void Sweep::visit_branch(const Tape::Region& region) {
  std::vector<Cotangent> seeds;
  for (const Use& output : region.outputs) seeds.push_back(take_from(output));
  const StackPlace place = top_of(region);
  std::vector<Control::Body> bodies;
  for (const Tape::Segment& segment : region.segments) {
    bodies.emplace_back([&](const Arrays&) {
      run_segment(segment, seeds, place);
      return Arrays();
    });
  }
  choose(name, Array(value_of(*region.key)), bodies);
}

// It carries whether to go on, how many steps are left, and each cotangent that is ever reached,
// with its bool if that is in doubt.
std::vector<Cotangent> Sweep::visit_loop(const Tape::Region& region,
                                         std::span<const Certainty> carried) {
  const Tape::Segment& step = region.segments[0];
  const auto pack = [&](const Array& left, std::span<const Use> uses) {
    Carry carry{{left > 0, left}};
    for (size_t i = 0; i < carried.size(); ++i) {
      if (carried[i] == Certainty::never) continue;
      const Cotangent cotangent = take_from(uses[i]);
      const Slot& slot = *uses[i].slot;
      carry.arrays.push_back(widened(cotangent.is_zero()
                                         ? zeros(slot.shape, working_dtype(slot), slot.device)
                                         : cotangent.sum()));
      if (carried[i] == Certainty::surely) continue;
      carry.arrays.push_back(widened(cotangent.is_in_doubt() && !cotangent.is_zero()
                                         ? cotangent.doubt()
                                         : array(!cotangent.is_zero())));
    }
    return carry;
  };
  const auto unpack = [&](const Arrays& arrays) {
    std::vector<Cotangent> cotangents(carried.size());
    const Array* next = arrays.data() + 2;
    for (size_t i = 0; i < carried.size(); ++i) {
      if (carried[i] == Certainty::never) continue;
      const Array& sum = *next++;
      cotangents[i] = {sum, carried[i] == Certainty::surely ? Array() : *next++};
    }
    return cotangents;
  };
  const StackPlace place = top_of(region);
  return unpack(
      repeat_steadily(name, pack(value_of(*region.key), region.outputs), [&](const Carry& now) {
        run_segment(step, unpack(now.arrays), place);
        return pack(now.arrays[1] - 1, step.inputs);
      }));
}

void Sweep::visit(const Tape::Region& region) {
  using Kind = Tape::Region::Kind;
  // Any that an earlier run of a staged body has left are stale.
  if (region.kind != Kind::rows) {
    std::fill(cotangents_.begin() + region.first_slot, cotangents_.begin() + region.end_slot,
              Cotangent());
  }
  const Reachability reachability(region, [&](const Slot& slot) {
    return of(slot).is_zero()       ? Certainty::never
           : of(slot).is_in_doubt() ? Certainty::perhaps
                                    : Certainty::surely;
  });
  const auto is_carried = [](Certainty certainty) { return certainty != Certainty::never; };
  if (reachability.changes.empty() && std::ranges::none_of(reachability.carried, is_carried))
    return;

  std::vector<Reachability::Change> pinned;
  for (const Reachability::Change& change : reachability.changes) {
    if (of(*change.slot).is_pinned()) continue;
    of(*change.slot).pin(*change.slot, [&](const Array& x) { return widened(x); });
    pinned.push_back(change);
  }
  if (looped_ && region.is_in_loop) looped_->pin(region);
  // A pullback may be called after its compiled function has returned.
  const Override stager(thread_state.stager,
                        thread_state.stager != nullptr ? thread_state.stager : region.stager.get());
  std::vector<Cotangent> of_inputs;
  if (region.kind == Kind::loop) of_inputs = visit_loop(region, reachability.carried);
  if (region.kind == Kind::branch) visit_branch(region);
  if (region.kind == Kind::rows) {
    run_for_rows(Array(value_of(*region.key)), [&] { visit_from(region.segments[0].last); });
  }
  for (const auto& [slot, after] : pinned) of(*slot).unpin(after == Certainty::surely);
  for (size_t i = 0; i < of_inputs.size(); ++i) pass_on(region.inputs[i], of_inputs[i]);
}

}  // namespace jiffy
