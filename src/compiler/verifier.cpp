#include "compiler/verifier.h"

#include "compiler/iteration_space.h"
#include "compiler/node_call.h"
#include "compiler/printer.h"
#include "primitives/control.h"
#include "primitives/fused.h"

namespace jiffy::compiler {
namespace {

using Kind = Storage::Kind;

class Verifier {
 public:
  Verifier(const Graph& graph, const char* stage)
      : graph_(graph),
        stage_(stage),
        states_(graph.values.size()),
        is_made_(graph.storages.size()) {}

  void check_graph() {
    for (size_t i = 0; i < graph_.body.arguments.size(); ++i) {
      if (graph_.body.arguments[i]->storage->id != static_cast<int>(i)) {
        refuse("the arguments are not the first storages");
      }
    }
    region_ = &graph_.body;
    for (const Value* value : graph_.captured) {
      define_first(*value, Kind::captured);
      check_elements(*value);
    }
    check_region(graph_.body);
    if (graph_.result_flags.size() != graph_.body.yields.size()) refuse("a result has no flags");
  }

 private:
  struct State {
    const Region* region = nullptr;  // that defines it
    bool is_overwritten = false;
  };

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<Error>("compile: the IR is wrong after ", stage_, ": ", parts...,
                node_ != nullptr ? ", in `" + print(*node_) + "`" : "");
  }

  void check_region(const Region& region) {
    const Region* outer = std::exchange(region_, &region);
    const Node* owner = node_;
    for (const Value* argument : region.arguments) define_first(*argument, Kind::argument);
    for (const Node& node : region.nodes) check_node(node);
    node_ = owner;
    for (const View& yielded : region.yields) {
      check_use(*yielded.value);
      check_bounds(yielded);
      if (yielded.storage().kind == Kind::constant) refuse("a constant is yielded");
    }
    region_ = outer;
  }

  void check_node(const Node& node) {
    node_ = nullptr;
    const bool is_control = primitives::is_control(*node.primitive);
    if ((node.output_count == 0 && !is_control) ||
        node.input_count + node.output_count > node.views.size()) {
      refuse("a node of ", node.primitive->name, " lacks an output");
    }
    node_ = &node;
    for (const View& x : node.inputs()) check_use(*x.value);
    for (const View& x : node.views) check_bounds(x);
    for (const View& result : node.results()) define_result(result);
    if (is_control) return check_control(node);
    check_updates(node);
    check_devices(node);
    for (const Region& region : node.regions) check_region(region);
    if (node.primitive->kind == PrimitiveKind::fused) {
      check_fused(node);
    } else if (!node.regions.empty()) {
      refuse("the primitive takes no region");
    }
    check_types(node);
  }

  void check_elements(const Value& value) const {
    const Storage& storage = *value.storage;
    const Array& array = storage.array;
    if (!array.defined() || !identical(array.dtype(), storage.dtype) ||
        array.shape() != storage.layout->shape || device_of(array) != storage.device) {
      refuse(print(value), " has no array of its type");
    }
  }

  void check_use(const Value& value) const {
    if (value.storage->kind == Kind::constant) return check_elements(value);
    const State& state = states_[value.id];
    if (state.region == nullptr) refuse(print(value), " is used before it is defined");
    if (state.region != region_) refuse(print(value), " is used outside its region");
    if (state.is_overwritten) refuse(print(value), " is used after it is overwritten");
  }

  void check_bounds(const View& view) const {
    if (view.size() == 0) return;
    const Layout& whole = *view.storage().layout;
    const Reach used(view.shape(), view.layout->strides);
    const Reach held(whole.shape, whole.strides);
    if (whole.size == 0 || view.offset + used.lowest < held.lowest ||
        view.offset + used.highest > held.highest) {
      refuse("a view of ", print(*view.value), " is out of bounds");
    }
  }

  void define(const Value& value) {
    if (std::exchange(states_[value.id].region, region_) != nullptr) {
      refuse(print(value), " is defined twice");
    }
  }

  void define_first(const Value& value, Kind kind) {
    define(value);
    if (value.storage->kind != kind || value.previous != nullptr || is_made_[value.storage->id]) {
      refuse(print(value), " is not a new storage of the right kind");
    }
    is_made_[value.storage->id] = true;
  }

  void define_result(const View& result) {
    const Value& value = *result.value;
    if (value.previous == nullptr) {
      if (!result.is_whole() || !(result.layout->is_contiguous || result.size() == 0)) {
        refuse("the new array ", print(value), " is not whole and contiguous");
      }
      return define_first(value, Kind::temporary);
    }
    if (value.storage->kind == Kind::constant) refuse("a constant is written");
    if (value.previous->storage != value.storage) {
      refuse(print(value), " follows a version of another storage");
    }
    check_use(*value.previous);
    states_[value.previous->id].is_overwritten = true;
    define(value);
  }

  void check_updates(const Node& node) const {
    std::vector<const Value*> updated;
    for (size_t i = 0; i < node.input_count; ++i) {
      if (!node.primitive->updates_input(static_cast<int>(i))) continue;
      const View& x = node.inputs()[i];
      if (!states_[x.value->id].is_overwritten) refuse("input ", i, " has no next version");
      if (x.device() != node.device()) refuse("input ", i, " is on another device");
      updated.push_back(x.value);
    }
    for (const View& result : node.results().subspan(node.output_count)) {
      if (std::ranges::count(updated, result.value->previous) == 0) {
        refuse(print(*result.value), " is neither an output nor an updated input");
      }
    }
  }

  void check_devices(const Node& node) const {
    for (const View& out : node.outputs()) {
      if (out.device() != node.device()) refuse("the outputs are on two devices");
    }
    if (node.primitive->is_transfer()) {
      if (node.inputs()[0].device() == node.device()) refuse("a transfer stays on one device");
      return;
    }
    for (size_t i = 0; i < node.input_count; ++i) {
      const View& x = node.inputs()[i];
      if (x.device() != node.device() &&
          !is_host_scalar(x.device(), x.shape(), x.layout->strides)) {
        refuse("input ", i, " is on another device");
      }
    }
  }

  void check_types(const Node& node) {
    const NodeCall typed(node, placeholders_);
    const int count = node.primitive->result_count(typed.call());
    if (count != std::ssize(node.outputs())) refuse("the primitive has ", count, " results");
    for (int j = 0; j < count; ++j) {
      const View& out = node.outputs()[j];
      const ArrayType type = node.primitive->infer(typed.call(), j);
      // A write converts its result to the target's dtype.
      const bool is_write = out.value->previous != nullptr;
      if (out.shape() != type.shape || (!is_write && out.dtype() != type.dtype)) {
        refuse("the shape rule gives ", type.dtype, type.shape, " for result ", j);
      }
    }
  }

  void check_control(const Node& node) {
    const bool is_loop = node.primitive->kind == PrimitiveKind::loop;
    if (node.input_count == 0 || node.regions.empty() || (is_loop && node.regions.size() > 1)) {
      refuse("it lacks an input, or has the wrong number of regions");
    }
    const View& choice = node.inputs()[0];
    if (!choice.shape().empty() ||
        (choice.dtype() != bool_ && (is_loop || choice.dtype() != int64))) {
      refuse("its first input cannot steer it");
    }
    const auto is_alike = [](const View& a, const View& b) {
      return identical(a.dtype(), b.dtype()) && a.device() == b.device() && a.shape() == b.shape();
    };
    const size_t carried = is_loop ? node.output_count : 0;
    if (!std::ranges::equal(node.inputs().first(carried), node.outputs().first(carried),
                            is_alike)) {
      refuse("the carry changes its type");
    }
    const std::span<const View> given = node.inputs().subspan(is_loop ? 0 : 1);
    std::vector<bool> is_written(given.size());
    for (const Region& region : node.regions) {
      check_region(region);
      if (!std::ranges::equal(given, region.arguments, is_alike, {}, View::whole) ||
          !std::ranges::equal(node.outputs(), region.yields, is_alike)) {
        refuse("a region's arguments or yields do not match");
      }
      for (size_t i = carried; i < given.size(); ++i) {
        is_written[i] = is_written[i] || states_[region.arguments[i]->id].is_overwritten;
      }
      for (const View& x : region.yields) {
        const auto is_its = [&](const View& y) { return &y.storage() == &x.storage(); };
        if (x.storage().kind != Kind::temporary || !x.layout->is_contiguous ||
            x.size() != x.storage().layout->size ||
            std::ranges::count_if(region.yields, is_its) > 1) {
          refuse("a region yields what is not a new array of its own");
        }
      }
    }
    for (size_t i = carried; i < given.size(); ++i) {
      if (is_written[i] && !states_[given[i].value->id].is_overwritten) {
        refuse("a region writes input ", i, ", which has no next version");
      }
    }
  }

  void check_fused(const Node& node) const {
    if (node.regions.size() != 1 ||
        node.params.as<primitives::FusedParams>().body != node.regions.data()) {
      refuse("the parameters do not name the node's one region");
    }
    const Region& body = node.regions[0];
    if (!std::ranges::equal(node.inputs(), body.arguments, have_one_type, {}, View::whole)) {
      refuse("the inputs do not match the region's arguments");
    }
    if (!std::ranges::equal(node.outputs(), body.yields, have_one_type)) {
      refuse("the outputs do not match what the region yields");
    }
    for (size_t i = 0; i < body.arguments.size(); ++i) {
      const Value* argument = body.arguments[i];
      const auto yielded = std::ranges::find(body.yields, argument->storage,
                                             [](const View& x) { return &x.storage(); });
      const bool is_output =
          yielded != body.yields.end() &&
          node.outputs()[yielded - body.yields.begin()].value->previous == node.inputs()[i].value;
      if (is_output != states_[argument->id].is_overwritten) {
        refuse("the node and its region disagree on whether input ", i, " is written");
      }
    }
    IterationSpace space;
    for (const Node& inner : body.nodes) {
      const auto is_constant = [](const View& x) { return x.storage().kind == Kind::constant; };
      if (!space.admit(inner) || std::ranges::any_of(inner.inputs(), is_constant)) {
        refuse("`", print(inner), "` does not fit the group");
      }
    }
  }

  const Graph& graph_;
  const char* stage_;
  std::vector<State> states_;  // by value
  std::vector<bool> is_made_;  // by storage
  Placeholders placeholders_;
  const Region* region_ = nullptr;
  const Node* node_ = nullptr;
};

}  // namespace

void verify(const Graph& graph, const char* stage) { Verifier(graph, stage).check_graph(); }

}  // namespace jiffy::compiler
