// One backward pass over a tape.
#pragma once

#include <forward_list>
#include <map>

#include "transforms/cotangent.h"
#include "transforms/cotangent_coverage.h"
#include "transforms/looped_terms.h"
#include "transforms/reach.h"

namespace jiffy {

/// While it lives, the profiler labels this thread's ops as backward.
class Sweep final : public Backward {
 public:
  using Slot = Tape::Slot;
  using Use = Tape::Use;

  /// If the tape `has_control_flow`, it must do the same arithmetic whether that was staged or not.
  /// Then it spreads each array that it starts from over the transforms in `spreading`.
  Sweep(int64_t slot_count, bool has_control_flow, std::vector<const Transform*> spreading);
  ~Sweep() { --thread_state.backward_depth; }
  Sweep(const Sweep&) = delete;
  Sweep& operator=(const Sweep&) = delete;

  /// For a tape with control flow, whose values and cotangents are all plain.
  void gather_looped_terms() { looped_.emplace(cotangents_); }

  void seed(const Use& output, const Array& cotangent);
  void visit_from(const Tape::Node* last);
  void run_checks() const { reads_.run_checks(); }
  Array gradient(const Slot& slot);

  const Params& params() const override { return node_->params; }
  int input_count() const override { return static_cast<int>(node_->inputs.size()); }
  Dims input_shape(int i) const override { return node_->inputs[i].shape; }
  bool wants(int i) const override {
    return node_->inputs[i].slot != nullptr && i != postponed_input_;
  }
  const Array& input(int i) const override { return saved(node_->inputs[i]); }
  const Array& result(int j) const override { return saved(node_->results[j]); }
  void add(int i, Array cotangent) override;
  void add_in_place(int i, const std::function<void(const Array&)>& update) override;
  Array elements_read(int j) const override { return reads_.mask(*node_->results[j].slot); }
  void check_elements_read(int i, std::function<void(const Array&)> check) override {
    reads_.check_later(*node_->inputs[i].slot, std::move(check));
  }

 private:
  // A loop that multiplies by one matrix gives it a term `x.T @ g` at every step. With few rows in
  // `x`, writing and adding that term costs more than computing it, so the terms are put off and
  // made in one product.
  struct Postponed {
    // Enough for an efficient product, and few enough to stay in the cache.
    static constexpr int64_t most_elements = int64_t{1} << 18;

    static bool is_worthwhile(const Tape::Node& node);
    bool is_for(const Use& use) const;

    const Use* matrix = nullptr;
    std::vector<const Use*> inputs;
    Arrays recomputed;  // each input, if its value will not last
    Arrays cotangents;
    int64_t elements = 0;
  };
  friend class Tape;

  Cotangent& of(const Slot& slot) { return cotangents_[slot.index]; }
  bool is_reached(const Use& use) { return use.slot != nullptr && !of(*use.slot).is_zero(); }
  bool start_from(std::span<const Use> results);

  void visit(const Tape::Node& node);
  void visit(const Tape::CustomCall& call);
  void visit_several(const Tape::Node& node);
  void add_to(const Use& use, Array term);
  Array finish(const Slot& slot);
  void postpone(const Tape::Node& node, Array cotangent);
  void postpone_in_loop(const Tape::Node& node, const Array& cotangent);
  void settle(const Slot& slot);
  const Array& value_of(const Snapshot& snapshot) const { return restored_.value_of(snapshot); }
  const Array& saved(const Use& use) const;

  // These are in backward_regions.cpp.
  void visit(const Tape::Region& region);
  void visit_branch(const Tape::Region& region);
  std::vector<Cotangent> visit_loop(const Tape::Region& region, std::span<const Certainty> carried);
  void run_segment(const Tape::Segment& segment, std::span<const Cotangent> seeds,
                   const StackPlace& place);
  void pass_on(const Use& use, const Cotangent& cotangent);
  StackPlace top_of(const Tape::Region& region) const;
  Cotangent take_from(const Use& use);
  Array widened(const Array& x) const;

  std::vector<Cotangent> cotangents_;
  CotangentCoverage reads_;
  const bool has_control_flow_;
  const std::vector<const Transform*> spreading_;
  Restored restored_;
  std::map<int64_t, Postponed> postponed_;  // by slot
  std::optional<LoopedTerms> looped_;       // in place of those, if there is control flow
  const Tape::Node* node_ = nullptr;
  Array doubt_;                               // whether the node's results were reached
  int postponed_input_ = -1;                  // the node's, whose term is put off
  mutable std::forward_list<Array> widened_;  // the node's half-precision values
};

}  // namespace jiffy
