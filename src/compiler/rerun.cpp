#include "compiler/rerun.h"

#include <ranges>

#include "compiler/importer.h"
#include "core/backend.h"
#include "core/byte_stack.h"
#include "core/interrupt.h"
#include "ops/all.h"
#include "primitives/require.h"

namespace jiffy::compiler {
namespace {

using Kind = Rerun::Variable::Kind;

constexpr primitives::Requirement<TransformError> same_draws(
    "checkpoint",
    "another thread drew from the same generator meanwhile. Give each thread its own");

class Runner {
 public:
  Runner(const Rerun& rerun, const Restored& restored)
      : rerun_(rerun), restored_(restored), arrays_(rerun.variables.size()) {}

  const Array& whole(size_t variable) {
    Array& x = arrays_[variable];
    if (x.defined()) return x;
    const Rerun::Variable& source = rerun_.variables[variable];
    if (source.kind == Kind::stack) return x = ByteStack::make_handle();
    const Array& saved = restored_.value_of(*source.snapshot);
    return x = source.kind == Kind::updated ? copy(saved) : saved;
  }

  Array array_of(const Rerun::Operand& x) {
    return x.is_whole ? whole(x.variable)
                      : make_view(whole(x.variable), x.offset, x.shape, x.strides);
  }

  void run(const Rerun::Entry& entry) {
    Arrays inputs;
    for (const Rerun::Operand& x : entry.inputs) inputs.push_back(array_of(x));
    const Results results =
        entry.bodies.empty() ? call(entry, inputs) : call_regions(entry, std::move(inputs));
    for (int j = 0; j < results.size(); ++j) arrays_[entry.results[j].variable] = results[j];
    for (const size_t variable : entry.written) {
      const Snapshot* outcome = rerun_.variables[variable].outcome;
      if (outcome != nullptr) same_draws(whole(variable) == restored_.value_of(*outcome));
    }
    for (const size_t variable : entry.last_used) arrays_[variable] = Array();
  }

 private:
  Results call(const Rerun::Entry& entry, const Arrays& inputs) {
    const Inputs::List list = Inputs::list_of(inputs);
    const Call call{*entry.primitive, list, entry.dtype, entry.shape, entry.params, entry.device};
    if (entry.results.size() > 1) return apply_all(call);
    if (!entry.target) return {apply(call)};
    apply_in_place(call, array_of(*entry.target));
    return {};
  }

  Results call_regions(const Rerun::Entry& entry, Arrays inputs) {
    RegionCall call{*entry.primitive, std::move(inputs), {}};
    const size_t* variable = entry.captured.data();
    for (const Graph& body : entry.bodies) {
      call.bodies.push_back(Rerun::with_captured(
          body, [&](const Array&) { return storage_array(whole(*variable++)); }));
    }
    for (const size_t written : entry.written) call.written.push_back(whole(written));
    Results results;
    for (const Rerun::Result& x : entry.results)
      results.push_back(allocate("checkpoint", x.dtype, x.shape));
    apply_regions(call, results, rerun_.staging->codes, [] {});  // It writes only its own arrays.
    return results;
  }

  const Rerun& rerun_;
  const Restored& restored_;
  Arrays arrays_;
};

}  // namespace

Graph Rerun::with_captured(const Graph& body, const std::function<Array(const Array&)>& next) {
  Graph graph;
  Importer importer(body, graph);
  for (const Value* value : body.captured) {
    graph.captured.push_back(importer.copy(*value));
    graph.captured.back()->storage->array = next(value->storage->array);
  }
  graph.body = importer.copy(body.body);
  return graph;
}

void Rerun::prune() {
  std::vector<bool> is_needed(variables.size());
  for (const Operand& x : wanted) is_needed[x.variable] = true;
  for (const auto& [handle, variable] : stacks) is_needed[variable] = true;
  std::vector<Entry> kept;
  for (Entry& entry : entries | std::views::reverse) {
    std::vector<size_t> used = entry.written;
    for (const Result& result : entry.results) used.push_back(result.variable);
    if (std::ranges::none_of(used, [&](size_t variable) -> bool { return is_needed[variable]; }))
      continue;
    for (const Operand& x : entry.inputs) used.push_back(x.variable);
    used.insert(used.end(), entry.captured.begin(), entry.captured.end());
    for (const size_t variable : used) {
      if (!is_needed[variable]) entry.last_used.push_back(variable);
      is_needed[variable] = true;
    }
    kept.push_back(std::move(entry));
  }
  std::ranges::reverse(kept);
  entries = std::move(kept);
}

void Rerun::restore(Restored& restored) const {
  const Override recomputing(thread_state.is_recomputing, true);
  Runner runner(*this, restored);
  InterruptPoll poll;
  for (const Entry& entry : entries) {
    runner.run(entry);
    poll.count(16 + element_count(entry.shape) / 16);
  }
  Arrays plain;
  for (const Operand& x : wanted) plain.push_back(runner.array_of(x));
  assembly.assemble(plain, restored.values);
  for (const auto& [handle, variable] : stacks)
    restored.stacks[handle.block()] = runner.whole(variable);
}

void Rerun::drop(Restored& restored) const {
  assembly.erase_from(restored.values);
  for (const auto& [handle, variable] : stacks) {
    if (!is_dry()) ByteStack::of(restored.stacks.at(handle.block())).clear();
    restored.stacks.erase(handle.block());
  }
}

}  // namespace jiffy::compiler
