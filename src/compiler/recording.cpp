#include "compiler/recording.h"

#include <algorithm>

#include "compiler/importer.h"
#include "core/backend.h"
#include "core/placeholders.h"
#include "core/transform.h"
#include "core/write_watcher.h"
#include "jiffy/creation.h"
#include "ops/training/unused_gradients.h"
#include "primitives/copy.h"

namespace jiffy::compiler {
namespace {

using Kind = Storage::Kind;

// Every result is held until the recording ends. A function beyond these limits stays eager.
constexpr size_t max_ops = 200'000;
constexpr int64_t max_bytes_held = int64_t{2} << 30;

struct HeldArray final : ForeignMemory {
  explicit HeldArray(Array held) : array(std::move(held)) { begin_export(array); }
  ~HeldArray() override { end_export(array); }
  const Array* original() const override { return &array; }
  Array array;
};

// A copy that no observer or profile sees.
Array snapshot_of(const Array& x) {
  Array copy = allocate_on(device_of(x), "compile", x.dtype(), x.shape());
  if (x.size() > 0) run({primitives::copy_p, {&x}, x.dtype(), x.shape()}, {&copy, 1});
  return copy;
}

}  // namespace

Recording::Recording(std::span<const Array> arguments) : arguments_(arguments) {
  for (const Array& x : arguments) {
    stand_ins_.push_back(make_stand_in(x, std::make_unique<HeldArray>(x)));
    if (is_unused(x)) mark_unused(stand_ins_.back());
    graph.body.arguments.push_back(add_variable(Kind::argument, stand_ins_.back()).value);
  }
  set_observer(this);
}

Recording::Recording(DryRun& attempt, std::span<const Array> carry) : attempt_(&attempt) {
  for (const Array& x : carry) {
    stand_ins_.push_back(allocate_on(device_of(x), "compile", x.dtype(), x.shape()));
    graph.body.arguments.push_back(add_variable(Kind::argument, stand_ins_.back()).value);
  }
  set_observer(this);
}

void Recording::stop() {
  if (thread_state.observer == this) set_observer(outer_);
}

void Recording::refuse(std::string reason) {
  if (attempt_ != nullptr) attempt_->abandon(std::move(reason));
  if (refusal.empty()) refusal = std::move(reason);
}

void Recording::made(const Array& storage) {
  if (!refusal.empty()) return;
  unused_.emplace(storage.block(), storage);
  bytes_held_ += storage.size() * storage.itemsize();
}

Recording::Variable& Recording::add_variable(Kind kind, const Array& storage) {
  Value* value = graph.add_value(kind, storage.dtype(), device_of(storage),
                                 graph.layout(storage.shape(), storage.strides()));
  if (kind == Kind::captured) {
    value->storage->array = storage;
    graph.captured.push_back(value);
  }
  if (kind == Kind::constant) value->storage->array = snapshot_of(storage);
  if (!value->storage->is_external()) bytes_held_ += value->storage->bytes();
  variables_.push_back({storage, value});
  return *(by_storage_[storage.block()] = &variables_.back());
}

Recording::Variable& Recording::variable_of(const Array& x) {
  const Block& storage = storage_of(x);
  if (const auto known = by_storage_.find(&storage); known != by_storage_.end()) {
    return *known->second;
  }
  const bool is_outside = storage.epoch < start || storage.foreign != nullptr;
  if (!is_outside && unused_.erase(&storage) == 0) {
    refuse("it uses an array that another thread made meanwhile");
  }
  return add_variable(is_outside ? Kind::captured : Kind::constant, storage_array(x));
}

View Recording::view_of(const Array& x, Value* value) {
  if (x.block() == &storage_of(x)) return View::whole(value);
  return {value, graph.layout(x.shape(), x.strides()), storage_offset(x)};
}

// A constant that is to be written or returned is copied afresh at each call.
void Recording::make_mutable(Variable& variable) {
  const Storage& old = *variable.value->storage;
  if (old.kind != Kind::constant) return;
  Value* copy = graph.add_value(Kind::temporary, old.dtype, old.device, old.layout);
  graph.body.nodes.push_back({&primitives::copy_p,
                              {},
                              {View::whole(variable.value), View::whole(copy)},
                              1,
                              1,
                              is_backward()});
  variable.value = copy;
}

Value* Recording::write(Variable& variable) {
  const Storage& storage = *variable.value->storage;
  if (!storage.is_external() && storage.layout->shape.empty()) ++scalar_writes_;
  return variable.value = graph.add_version(variable.value);
}

bool Recording::may_go_on() {
  if (std::exchange(is_running_op_, true)) refuse(caught_error);
  if (op_count_++ >= max_ops) refuse(join({"it runs more than ", max_ops, " ops"}));
  if (bytes_held_ > max_bytes_held) refuse("its intermediate results add up to more than 2 GiB");
  if (!refusal.empty()) {
    by_storage_.clear();
    variables_.clear();
    unused_.clear();
  }
  return refusal.empty();
}

void Recording::starting_regions(const RegionCall& call, Outputs outputs) {
  if (!may_go_on()) return;
  std::vector<Variable*> captured;  // by any of the bodies
  std::unordered_map<const Variable*, size_t> positions;
  for (const Graph& body : call.bodies) {
    for (const Value* value : body.captured) {
      Variable& variable = variable_of(value->storage->array);
      if (positions.try_emplace(&variable, captured.size()).second) captured.push_back(&variable);
    }
  }
  std::vector<bool> is_written(captured.size());
  for (const Array& x : call.written) {
    make_mutable(variable_of(x));
    is_written[positions.at(&variable_of(x))] = true;
  }

  Node node{.primitive = &call.primitive,
            .params = {},
            .input_count = static_cast<uint32_t>(call.inputs.size() + captured.size()),
            .output_count = static_cast<uint32_t>(outputs.size()),
            .is_backward = is_backward(),
            .is_recomputed = thread_state.is_recomputing};
  for (const Array& x : call.inputs) node.views.push_back(view_of(x, variable_of(x).value));
  for (const Variable* variable : captured) node.views.push_back(View::whole(variable->value));
  for (const Graph& body : call.bodies) {
    Importer importer(body, graph);
    std::vector<Value*> arguments(captured.size());
    for (const Value* value : body.captured) {
      arguments[positions.at(&variable_of(value->storage->array))] =
          importer.add(*value, Kind::argument);
    }
    Region& region = node.regions.emplace_back(importer.copy(body.body));
    for (size_t i = 0; i < captured.size(); ++i) {
      const Storage& outer = *captured[i]->value->storage;
      region.arguments.push_back(
          arguments[i] != nullptr
              ? arguments[i]
              : graph.add_value(Kind::argument, outer.dtype, outer.device, outer.layout));
    }
    for_each_region(region, [&](const Region& inner) { op_count_ += inner.nodes.size(); });
  }
  for (const Array& out : outputs) {
    node.views.push_back(View::whole(add_variable(Kind::temporary, out).value));
  }
  for (size_t i = 0; i < captured.size(); ++i) {
    if (is_written[i]) node.views.push_back(View::whole(write(*captured[i])));
  }
  graph.body.nodes.push_back(std::move(node));
}

Graph Recording::graph_of(const RegionCall& call, Outputs outputs) {
  Recording recording;
  recording.starting_regions(call, outputs);
  for (const Array& out : outputs) {
    recording.graph.body.yields.push_back(View::whole(recording.variable_of(out).value));
    recording.graph.result_flags.push_back({true, false});
  }
  return std::move(recording.graph);
}

void Recording::finish_region(const std::vector<Array>& results) {
  attempt_->check();
  if (is_running_op_) refuse(caught_error);
  std::unordered_set<const Block*> yielded;
  for (Array result : results) {
    if (is_traced(result)) refuse("it returns a tracer of a transform that has ended");
    const Storage* storage = variable_of(result).value->storage;
    if (storage->kind != Kind::temporary || !result.is_contiguous() ||
        result.size() != storage->layout->size || yielded.contains(&storage_of(result))) {
      result = copy(result);
    }
    yielded.insert(&storage_of(result));
    graph.body.yields.push_back(view_of(result, variable_of(result).value));
  }
  stop();
  for (const auto& [array, value] : variables_) {  // Only these have been computed.
    const bool is_computed = (storage_of(array).flags & Block::known) != 0;
    if (value->storage->kind == Kind::temporary && is_computed) value->storage->array = array;
  }
}

void Recording::starting(const Call& call, Outputs outputs, bool in_place) {
  if (!may_go_on()) return;
  detail::SmallVector<Variable*, 8> read;
  detail::SmallVector<Variable*, 8> written;  // each once, and the target first
  for (int i = 0; i < call.inputs.size(); ++i) read.push_back(&variable_of(call.inputs[i]));
  if (in_place) written.push_back(&variable_of(outputs[0]));
  for (int i = 0; i < read.size(); ++i) {
    if (call.primitive.updates_input(i) && std::ranges::count(written, read[i]) == 0) {
      written.push_back(read[i]);
    }
  }
  for (Variable* variable : written) make_mutable(*variable);

  Node node{.primitive = &call.primitive,
            .params = call.params,
            .input_count = static_cast<uint32_t>(read.size()),
            .output_count = static_cast<uint32_t>(outputs.size()),
            .is_backward = is_backward(),
            .is_recomputed = thread_state.is_recomputing};
  node.views.reserve(read.size() + (in_place ? 0 : outputs.size()) + written.size());
  for (int i = 0; i < read.size(); ++i)
    node.views.push_back(view_of(call.inputs[i], read[i]->value));
  for (const Array& out : outputs) {
    node.views.push_back(
        view_of(out, in_place ? write(*written[0]) : add_variable(Kind::temporary, out).value));
  }
  for (int i = in_place ? 1 : 0; i < written.size(); ++i) {
    node.views.push_back(View::whole(write(*written[i])));
  }
  graph.body.nodes.push_back(std::move(node));
}

void Recording::check_leak(const Array& storage, uint32_t our_references) {
  if (storage.block()->references > our_references) {
    has_leaked = true;
    return;
  }
  // A storage that a transform adopted holds newer ones, and only we have kept it alive.
  delete std::exchange(storage.block()->trace, nullptr);
}

void Recording::check_leaks() {
  for (const auto& [block, storage] : unused_) check_leak(storage, 1);
  for (const auto& [array, value] : variables_) {
    Storage& storage = *value->storage;
    if (storage.kind != Kind::captured) check_leak(array, storage.kind == Kind::argument ? 2 : 1);
    if (storage.kind == Kind::temporary) storage.array = array;  // in case it is a constant
  }
}

std::vector<Array> Recording::finish(std::vector<Array> results) {
  stop();
  for (size_t i = 0; i < arguments_.size(); ++i) {
    // A write to a stand-in ends only its own mark.
    if (is_marked(arguments_[i]) && !is_marked(stand_ins_[i]))
      storage_of(arguments_[i]).is_marked = false;
  }
  if (is_running_op_) refuse(caught_error);
  if (std::ranges::any_of(results, is_traced)) refuse("it returns a tracer");
  if (!refusal.empty()) return results;
  std::vector<const Variable*> returned;
  for (Array& result : results) {
    Variable& variable = variable_of(result);
    make_mutable(variable);
    returned.push_back(&variable);
    graph.body.yields.push_back(view_of(result, variable.value));
    graph.result_flags.push_back({result.is_writable(), is_marked(result)});
    result = Array();
  }
  check_leaks();
  for (size_t i = 0; i < results.size(); ++i) {
    const View& view = graph.body.yields[i];
    Storage& storage = view.storage();
    if (storage.kind == Kind::temporary) storage.array = Array();  // now the caller's
    results[i] =
        returned_array(storage.kind == Kind::argument ? arguments_[storage.id] : returned[i]->array,
                       view, graph.result_flags[i]);
  }
  return results;
}

}  // namespace jiffy::compiler
