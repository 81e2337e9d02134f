#include "compiler/program.h"

#include "compiler/passes/memory_planning.h"
#include "compiler/printer.h"
#include "core/gil.h"
#include "core/profiler.h"
#include "core/watcher.h"
#include "ops/training/unused.h"

namespace jiffy::compiler {
namespace {

using Kind = Storage::Kind;

const Array& external_array(const Storage& storage, std::span<const Array> arguments) {
  return storage.kind == Kind::argument ? arguments[storage.id] : storage.array;
}

int64_t bytes_of(const View& x) { return x.size() * itemsize_of(x.dtype()); }

profiler::Work profiled_work(const Node& node) {
  const View& result = node.outputs()[0];
  profiler::Work work{node.primitive->name, result.dtype(), result.shape(), {}, 0};
  work.is_backward |= node.is_backward;
  for (const View& out : node.outputs()) work.bytes += bytes_of(out);
  for (const View& x : node.inputs()) work.add_input(x.shape());
  return work;
}

// A group's inputs are those that it does not make itself, and its bytes those that reach memory.
// Its direction is that of most of its ops, since a loss and the start of its derivative often
// fuse.
profiler::Work profiled_work(const Node& group, std::string& name) {
  const Region& body = group.regions[0];
  const View& result = body.nodes.back().outputs()[0];
  profiler::Work work{{}, result.dtype(), result.shape(), {}, 0};
  work.is_backward |=
      2 * std::ranges::count_if(body.nodes, &Node::is_backward) > std::ssize(body.nodes);
  name = group.primitive->name;
  detail::SmallVector<const Storage*, 64> seen;
  for (const Node& node : body.nodes) {
    name.append(&node == body.nodes.data() ? "(" : ", ").append(node.primitive->name);
    for (const View& x : node.inputs()) {
      if (std::ranges::count(seen, &x.storage()) != 0) continue;
      seen.push_back(&x.storage());
      work.add_input(x.shape());
    }
    const View& out = node.outputs()[0];
    seen.push_back(&out.storage());
    const auto is_of_out = [&](const View& x) { return &x.storage() == &out.storage(); };
    if (std::ranges::any_of(body.yields, is_of_out)) work.bytes += bytes_of(out);
  }
  work.op = name += ')';
  return work;
}

}  // namespace

Program::Program(Graph graph) : graph_(std::move(graph)), arguments_(graph_.body.arguments.size()) {
  find_writes();
  prepare_steps();
  place_arrays();
}

void Program::find_writes() {
  const std::vector<Node>& nodes = graph_.body.nodes;
  const auto writes = [](const Node& node) { return any_within(node, std::mem_fn(&Node::writes)); };
  first_write_ = std::ranges::find_if(nodes, writes) - nodes.begin();
  std::vector<bool> is_written(graph_.storages.size());
  for (const Node& node : nodes) {
    for (const View& result : node.results()) is_written[result.storage().id] = true;
  }
  for (const Value* argument : graph_.body.arguments) {
    const Storage* storage = argument->storage;
    arguments_[storage->id].is_written = is_written[storage->id];
    if (is_written[storage->id]) written_.push_back(storage);
  }
  for (const Value* captured : graph_.captured) {
    const Storage* storage = captured->storage;
    if (is_written[storage->id]) written_.push_back(storage);
    if (storage->layout->size == 0) continue;
    captured_.push_back({address_range(storage->array), is_written[storage->id]});
  }
  std::ranges::sort(captured_, {}, begin_of);
}

void Program::prepare_steps() {
  Placeholders placeholders;
  steps_.reserve(graph_.body.nodes.size());
  for (const Node& node : graph_.body.nodes) {
    Step& step = steps_.emplace_back(Step{nullptr, NodeCall(node, placeholders)});
    const Call& call = step.call.call();
    const Outputs outputs = step.call.outputs();
    if (!has_work(call, outputs)) continue;
    work_ += std::min(work_of(call, outputs), work_worth_unlocking);
    step.plan = prepare(call, outputs);
  }
}

void Program::place_arrays() {
  const MemoryPlan memory = plan_memory(graph_, graph_.body);
  std::map<Device, int> arenas;
  for (const auto& [device, bytes] : memory.arena_bytes) {
    arenas[device] = static_cast<int>(allocations_.size());
    allocations_.push_back({uint8, device, {bytes}});
    arena_bytes_ += bytes;
  }
  std::vector<int> own_allocation(graph_.storages.size(), -1);
  for (const View& result : graph_.body.yields) {
    const Storage& storage = result.storage();
    if (!storage.is_external() && own_allocation[storage.id] < 0) {
      own_allocation[storage.id] = static_cast<int>(allocations_.size());
      allocations_.push_back({storage.dtype, storage.device, storage.layout->shape});
    }
    result_allocations_.push_back(own_allocation[storage.id]);
  }
  std::vector<bool> is_whole_placed(graph_.storages.size());  // Those views share a placeholder.
  const auto place = [&](const Array& placeholder, const View& view) {
    const Storage& storage = view.storage();
    if (view.is_whole() && is_whole_placed[storage.id]) return;
    if (view.is_whole()) is_whole_placed[storage.id] = true;
    const int64_t bytes = view.offset * itemsize_of(storage.dtype);
    if (storage.kind == Kind::argument) {
      arguments_[storage.id].relocations.add(placeholder, bytes);
    } else if (storage.kind != Kind::temporary) {
      point_at(placeholder, storage.array, bytes);
    } else if (own_allocation[storage.id] >= 0) {
      allocations_[own_allocation[storage.id]].relocations.add(placeholder, bytes);
    } else {
      allocations_[arenas[storage.device]].relocations.add(placeholder,
                                                           memory.offsets[storage.id] + bytes);
    }
  };
  for (size_t i = 0; i < steps_.size(); ++i) {
    const std::span<const Array> arrays = steps_[i].call.arrays();
    for (size_t k = 0; k < arrays.size(); ++k) place(arrays[k], graph_.body.nodes[i].views[k]);
  }
}

// One sweep over the arguments and the captured arrays, in the order of their addresses.
bool Program::accepts(std::span<const Array> arguments) const {
  if (written_.empty()) return true;
  detail::SmallVector<Footprint, 16> given;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].size() > 0 && !arguments_[i].relocations.empty())
      given.push_back({address_range(arguments[i]), arguments_[i].is_written});
  }
  std::ranges::sort(given, {}, begin_of);
  uintptr_t end_of_any = 0;
  uintptr_t end_of_written = 0;
  const Footprint* argument = given.begin();
  for (auto held = captured_.begin(); held != captured_.end() || argument != given.end();) {
    const bool takes_held = argument == given.end() ||
                            (held != captured_.end() && begin_of(*held) < begin_of(*argument));
    const auto& [range, is_written] = takes_held ? *held++ : *argument++;
    if (range.begin < (is_written ? end_of_any : end_of_written)) return false;
    end_of_any = std::max(end_of_any, range.end);
    if (is_written) end_of_written = std::max(end_of_written, range.end);
  }
  return true;
}

[[gnu::noinline]] void Program::run_steps_profiled(const Step*& step) const {
  std::string name;
  for (const Node& node : graph_.body.nodes) {
    profiler::time_kernel(
        [&] { step->run(); },
        [&] { return node.regions.empty() ? profiled_work(node) : profiled_work(node, name); });
    ++step;
  }
}

bool Program::try_run(std::span<const Array> arguments, std::vector<Array>& results) {
  for (const Storage* storage : written_) {
    before_write("compile", external_array(*storage, arguments));
  }
  for (size_t i = 0; i < arguments.size(); ++i) arguments_[i].relocations.move_to(arguments[i]);
  detail::SmallVector<Array, 8> allocated;
  for (Allocation& next : allocations_) {
    allocated.push_back(allocate_on(next.device, "compile", next.dtype, next.shape));
    next.relocations.move_to(allocated.back());
  }
  const Step* step = steps_.data();
  try {
    const GilScope scope(work_ >= work_worth_unlocking);
    if (is_profiled()) [[unlikely]] {
      run_steps_profiled(step);
    } else {
      for (const Step* end = step + steps_.size(); step != end; ++step) step->run();
    }
  } catch (const Error&) {
    if (step - steps_.data() >= first_write_) throw;
    return false;
  }
  results.reserve(result_allocations_.size());
  for (size_t j = 0; j < result_allocations_.size(); ++j) {
    const View& view = graph_.body.yields[j];
    const ResultFlags flags = graph_.result_flags[j];
    const int own = result_allocations_[j];
    results.push_back(returned_array(
        own >= 0 ? allocated[own] : external_array(view.storage(), arguments), view, flags));
    if (own >= 0 && flags.is_marked) mark_unused(results.back());
  }
  return true;
}

std::string Program::describe() const {
  int64_t ops = 0;
  for_each_region(graph_.body, [&](const Region& region) {
    ops += std::ranges::count_if(region.nodes, [](const Node& x) { return x.regions.empty(); });
  });
  return join({ops, " ops in ", steps_.size(), " steps, with ", arena_bytes_,
               " bytes for intermediate results\n", print(graph_)});
}

}  // namespace jiffy::compiler
