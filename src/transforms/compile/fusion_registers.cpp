// Turning runs of a fused chain's links into programs for the chain kernel.
#include <algorithm>

#include "transforms/compile/fusion.h"

namespace jiffy::compiler {

using kernels::ChainCode;

std::optional<ChainCode> FusedChain::chain_code(ElementwiseFunction op) {
  switch (op) {
#define JIFFY_CASE(name)          \
  case ElementwiseFunction::name: \
    return ChainCode::name;
    JIFFY_CHAIN_UNARY_OPS(JIFFY_CASE)
    JIFFY_CHAIN_BINARY_OPS(JIFFY_CASE)
#undef JIFFY_CASE
    default:
      return {};
  }
}

// Whether a link's result must reach memory, given that the next can take it from the accumulator.
bool FusedChain::needs_store(size_t link, size_t run_end) const {
  const Operand& result = links_[link].operands[0];
  if (result.slot < 0) return true;
  for (size_t i = link + 1; i < links_.size(); ++i) {
    const auto inputs = std::span(links_[i].operands + 1, links_[i].arity);
    const auto uses = std::ranges::count(inputs, result.buffer, &Operand::buffer);
    if (uses > (i == link + 1 && i < run_end ? 1 : 0)) return true;
  }
  return false;
}

void FusedChain::form_register_runs() {
  for (size_t first = 0, end = 0; first < links_.size(); first = std::max(end, first + 1)) {
    const auto joins = [&](const Link& link) {
      return link.chain != nullptr && link.chain == links_[first].chain;
    };
    for (end = first; end < links_.size() && joins(links_[end]);) ++end;
    if (end - first < 2) continue;
    std::vector<RegisterStep>& steps = links_[first].run;
    links_[first].run_length = static_cast<int>(end - first);
    for (const Operand& stream : streams_) {
      if (stream.itemsize == links_[first].operands[0].itemsize)
        steps.push_back({ChainCode::prefetch, stream});
    }
    for (size_t i = first; i < end; ++i) {
      const Link& link = links_[i];
      const auto is_held = [&](int input) {
        return i > first && input <= link.arity &&
               link.operands[input].buffer == links_[i - 1].operands[0].buffer;
      };
      const auto is_single = [&](int input) {
        return link.operands[input].extent == Extent::single;
      };
      const bool reversed = !is_held(1) && is_held(2);
      if (!is_held(1) && !reversed)
        steps.push_back(
            {is_single(1) ? ChainCode::load_scalar : ChainCode::load, link.operands[1]});
      const int other = reversed ? 1 : link.arity;
      const int variant = link.arity == 1 ? 0 : (reversed ? 2 : 0) + (is_single(other) ? 1 : 0);
      // A unary step ignores its operand.
      steps.push_back(
          {static_cast<ChainCode>(static_cast<int>(link.code) + variant), link.operands[other]});
      if (needs_store(i, end)) steps.push_back({ChainCode::store, link.operands[0]});
    }
  }
}

}  // namespace jiffy::compiler
