#include "compiler/program.h"

#include "compiler/printer.h"
#include "core/byte_stack.h"
#include "core/profiler.h"
#include "core/write_watcher.h"
#include "ops/training/unused_gradients.h"
#include "ops/transfers.h"
#include "primitives/control.h"
#include "primitives/copy.h"

namespace jiffy::compiler {
namespace {

using Kind = Storage::Kind;

// What replaying a node costs beyond its elements: about 15 ns.
constexpr int64_t work_of_a_step = 128;
constexpr int64_t most_counted_work = int64_t{1} << 30;

const Array& external_array(const Storage& storage, std::span<const Array> arguments) {
  return storage.kind == Kind::argument ? arguments[storage.id] : storage.array;
}

int64_t bytes_of(const View& x) { return x.size() * itemsize_of(x.dtype()); }

profiler::Work profiled_work(const Node& node) {
  const View& result = node.output_count > 0 ? node.outputs()[0] : node.inputs()[0];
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

Program::Program(Graph graph, CodeCache& codes)
    : graph_(std::move(graph)), arguments_(graph_.body.arguments.size()) {
  find_writes();
  const MemoryPlan memory = plan_memory(graph_);
  std::vector<Place> places = place_storages(memory);
  pack_numbers(places);
  for (const auto& [storage, home] : memory.lodgers) {
    const Place& outer = places[home.storage().id];
    places[storage->id] = {outer.fixed, outer.moving,
                           outer.bytes + home.offset * itemsize_of(home.dtype()), storage, true};
  }
  Placeholders placeholders;
  steps_.reserve(graph_.body.nodes.size());
  for (const Node& node : graph_.body.nodes)
    steps_.push_back(prepare_step(node, placeholders, places));
  point_placeholders(places);
  int64_t work = 0;
  for_each_step(steps_, [&](const Step& step) { work += step.work + work_of_a_step; });
  tiers_.emplace(graph_, steps_, codes, work);
  for_each_step(steps_, [&](const Step& step) {
    if (step.control != nullptr) step.control->tiers = &*tiers_;
  });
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
    if (ByteStack::is_handle(storage->array)) stacks_.push_back(storage->array);
    if (storage->layout->size == 0) continue;
    captured_.push_back({address_range(storage->array), is_written[storage->id]});
  }
  std::ranges::sort(captured_, {}, begin_of);
}

// By storage.
std::vector<Program::Place> Program::place_storages(const MemoryPlan& memory) {
  std::vector<Place> places(graph_.storages.size());
  allocations_.reserve(memory.arena_bytes.size() + graph_.body.yields.size());  // so none moves
  std::map<Device, Relocations*> arenas;
  for (const auto& [device, bytes] : memory.arena_bytes) {
    arenas[device] = &allocations_.emplace_back(Allocation{uint8, device, {bytes}}).relocations;
    arena_bytes_ += bytes;
  }
  std::vector<int> own_allocations(places.size(), -1);
  for (const View& result : graph_.body.yields) {
    const Storage& storage = result.storage();
    if (!storage.is_external() && own_allocations[storage.id] < 0) {
      own_allocations[storage.id] = static_cast<int>(allocations_.size());
      allocations_.push_back({storage.dtype, storage.device, storage.layout->shape});
      places[storage.id].moving = &allocations_.back().relocations;
    }
    result_allocations_.push_back(own_allocations[storage.id]);
  }
  for (size_t i = 0; i < arguments_.size(); ++i) places[i].moving = &arguments_[i].relocations;
  // With few placeholders, those of a long program stay in cache as its arena does.
  std::map<std::tuple<Device, int64_t, const Layout*, int>, const Storage*> tenants;
  for (const Storage& storage : graph_.storages) {
    Place& place = places[storage.id];
    place.first_tenant = &storage;
    if (storage.kind == Kind::captured || storage.kind == Kind::constant) {
      place.fixed = &storage.array;
    } else if (const int64_t offset = memory.offsets[storage.id]; offset != MemoryPlan::no_place) {
      const std::tuple key(storage.device, offset, storage.layout, detail::code_of(storage.dtype));
      place = {nullptr, arenas[storage.device], offset,
               tenants.try_emplace(key, &storage).first->second};
    }
  }
  return places;
}

// Where each had its own block, a program of 66,000 different numbers took nearly twice as long.
void Program::pack_numbers(std::vector<Place>& places) {
  std::string bytes;
  for (const Storage& storage : graph_.storages) {
    if (storage.kind != Kind::constant || !storage.array.defined() || storage.layout->size != 1 ||
        storage.device != Device::host) {
      continue;
    }
    bytes.resize(divide_up(std::ssize(bytes), storage.bytes()) * storage.bytes());
    places[storage.id].fixed = &numbers_;
    places[storage.id].bytes = std::ssize(bytes);
    bytes += download_bytes(storage.array);
  }
  numbers_ = upload("compile", bytes.data(), uint8, {std::ssize(bytes)}, Device::host);
}

Step Program::prepare_copy(const View& from, const View& to, Placeholders& placeholders,
                           const std::vector<Place>& places) {
  copies_.push_back({&primitives::copy_p, {}, {from, to}, 1, 1});
  return prepare_step(copies_.back(), placeholders, places);
}

Step Program::prepare_step(const Node& node, Placeholders& placeholders,
                           const std::vector<Place>& places) {
  for (const View& out : node.outputs()) {
    placeholders.share(out.storage(), *places[out.storage().id].first_tenant);
  }
  Step step{&node, NodeCall(node, placeholders)};
  if (!primitives::is_control(*node.primitive)) {
    const Call& call = step.call.call();
    if (const Outputs outputs = step.call.outputs(); has_work(call, outputs)) {
      step.work = std::min(work_of(call, outputs), most_counted_work);
      work_ += step.work;
      step.plan = prepare(call, outputs);
    }
    return step;
  }
  step.control = std::make_unique<ControlSteps>();
  const int64_t work_before = work_;
  for (const Region& region : node.regions) {
    std::vector<Step>& body = step.control->bodies.emplace_back();
    body.reserve(region.nodes.size() + node.output_count);
    for (const Node& inner : region.nodes)
      body.push_back(prepare_step(inner, placeholders, places));
  }
  if (node.primitive->kind != PrimitiveKind::loop) return step;
  std::vector<Step>& body = step.control->bodies[0];
  for (size_t i = 0; i < node.output_count; ++i) {
    const View& carried = node.outputs()[i];
    step.control->entry.push_back(prepare_copy(node.inputs()[i], carried, placeholders, places));
    if (const View& next = node.regions[0].yields[i]; !places[next.storage().id].is_lodger) {
      body.push_back(prepare_copy(next, carried, placeholders, places));
    }
  }
  step.control->work = work_ - work_before;
  for_each_step(body, [&](const Step&) { step.control->work += work_of_a_step; });
  return step;
}

void Program::point_placeholders(const std::vector<Place>& places) {
  std::vector<bool> is_whole_placed(places.size());  // Such views share a placeholder.
  for_each_step(steps_, [&](const Step& step) {
    const View* view = step.node->views.data();
    for (const Array& placeholder : step.call.arrays()) {
      const View& x = *view++;
      const Place& place = places[x.storage().id];
      if (x.is_whole() && is_whole_placed[place.first_tenant->id]) continue;
      if (x.is_whole()) is_whole_placed[place.first_tenant->id] = true;
      const int64_t bytes = place.bytes + x.offset * itemsize_of(x.dtype());
      place.fixed != nullptr ? point_at(placeholder, *place.fixed, bytes)
                             : place.moving->add(placeholder, bytes);
    }
  });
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

[[gnu::noinline]] void Program::run_steps_profiled(const Step*& step, Pacer& pacer) const {
  std::string name;
  for (const Node& node : graph_.body.nodes) {
    profiler::time_kernel([&] { step->run(pacer); },
                          [&] {
                            const bool is_group = node.primitive->kind == PrimitiveKind::fused;
                            return is_group ? profiled_work(node, name) : profiled_work(node);
                          });
    ++step;
  }
}

// It leaves `step` at the one that fails.
void Program::run_steps(const Step*& step, bool recurs) {
  GilScope scope(work_ >= work_worth_unlocking);
  Pacer pacer(scope);
  if (is_profiled()) [[unlikely]] {
    return run_steps_profiled(step, pacer);
  }
  if (recurs) return tiers_->run(step, pacer);
  for (const Step& next : steps_) next.run(pacer);
}

void Program::run_into(Outputs outputs) {
  detail::SmallVector<Array, 2> arenas;
  for (Allocation& next : std::span(allocations_).first(allocations_.size() - outputs.size())) {
    arenas.push_back(allocate_on(next.device, "compile", next.dtype, next.shape));
    next.relocations.move_to(arenas.back());
  }
  for (size_t j = 0; j < outputs.size(); ++j) {
    allocations_[result_allocations_[j]].relocations.move_to(outputs[j]);
  }
  const Step* step = steps_.data();
  run_steps(step, false);
}

bool Program::try_run(std::span<const Array> arguments, Results& results) {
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
    run_steps(step, true);
  } catch (const Error&) {
    if (step - steps_.data() >= first_write_) throw;
    return false;
  }
  for (const Array& stack : stacks_) ByteStack::of(stack).clear();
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

std::string Program::describe(bool with_llvm) const {
  int64_t ops = 0;
  for_each_region(graph_.body, [&](const Region& region) {
    ops += std::ranges::count_if(region.nodes, [](const Node& x) { return x.regions.empty(); });
  });
  return join({ops, " ops in ", steps_.size(), " steps, with ", arena_bytes_,
               " bytes for intermediate results\n  tier: ", tiers_->describe(), "\n", print(graph_),
               with_llvm ? "\n" + tiers_->llvm_text() : ""});
}

}  // namespace jiffy::compiler
