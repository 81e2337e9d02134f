#include "compiler/ir.h"

#include "compiler/hash.h"
#include "compiler/printer.h"
#include "core/byte_stack.h"
#include "ops/transfers.h"
#include "primitives/fused.h"

namespace jiffy {

ArrayType primitives::Fused::infer(const Call& call, int j) const {
  const compiler::View& yielded = params_of(call).body->yields[j];
  return {yielded.dtype(), yielded.shape()};
}

int primitives::Fused::result_count(const Call& call) const {
  return static_cast<int>(params_of(call).body->yields.size());
}

namespace compiler {
namespace {

bool is_row_major(Dims shape, Dims strides) {
  int64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; step *= shape[axis--]) {
    if (shape[axis] != 1 && strides[axis] != step) return false;
  }
  return true;
}

// These compare parts of two graphs, which number their storages in order of first use.

bool is_same_view(const View& a, const View& b) {
  return a.storage().id == b.storage().id && a.value->version == b.value->version &&
         a.offset == b.offset && a.shape() == b.shape() &&
         Dims(a.layout->strides) == b.layout->strides;
}

bool is_same_node(const Node& a, const Node& b) {
  const auto is_same_region = [](const Region& x, const Region& y) {
    return std::ranges::equal(x.nodes, y.nodes, is_same_node) &&
           std::ranges::equal(x.yields, y.yields, is_same_view);
  };
  return a.primitive == b.primitive && a.params == b.params && a.input_count == b.input_count &&
         std::ranges::equal(a.views, b.views, is_same_view) &&
         std::ranges::equal(a.regions, b.regions, is_same_region);
}

const char* difference_between(const Storage& a, const Storage& b) {
  if (a.kind != b.kind || !identical(a.dtype, b.dtype) || a.device != b.device ||
      Dims(a.layout->shape) != b.layout->shape) {
    return "an array's shape or origin";
  }
  // Another library's array is wrapped anew each time, so it is known by its address.
  if (a.kind == Storage::Kind::captured && !same_elements(a.array, b.array) &&
      !(ByteStack::is_handle(a.array) && ByteStack::is_handle(b.array))) {
    return "a captured array, or one that NumPy made";
  }
  if (a.kind == Storage::Kind::constant && !have_same_bits(a.array, b.array)) {
    return "a number or a constant array";
  }
  return nullptr;
}

}  // namespace

const View& Node::home_of_argument(size_t i) const {
  if (primitive->kind == PrimitiveKind::branch) return inputs()[i + 1];
  return primitive->kind == PrimitiveKind::loop && i < output_count ? outputs()[i] : inputs()[i];
}

bool Node::is_pure() const {
  return !writes() && regions.empty() && !primitive->has_hidden_effects();
}

const Layout* Graph::layout(Dims shape, Dims strides) {
  uint64_t hash = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    hash = mixed(mixed(hash, shape[axis]), strides[axis]);
  }
  for (auto [at, end] = layouts_.equal_range(hash); at != end; ++at) {
    if (shape == at->second.shape && strides == at->second.strides) return &at->second;
  }
  Layout added{shape, strides, element_count(shape), is_row_major(shape, strides)};
  return &layouts_.emplace(hash, std::move(added))->second;
}

Storage* Graph::add_storage(Storage::Kind kind, DType dtype, Device device, const Layout* layout) {
  storages.push_back({static_cast<int>(storages.size()), kind, dtype, device, layout});
  return &storages.back();
}

Value* Graph::add_value(Storage::Kind kind, DType dtype, Device device, const Layout* layout) {
  values.push_back(
      {static_cast<int>(values.size()), 0, add_storage(kind, dtype, device, layout), nullptr});
  return &values.back();
}

Value* Graph::add_version(Value* previous) {
  values.push_back(
      {static_cast<int>(values.size()), previous->version + 1, previous->storage, previous});
  return &values.back();
}

Array returned_array(const Array& storage, const View& view, ResultFlags flags) {
  const Layout& layout = *view.layout;
  const bool is_whole = view.offset == 0 && storage.shape() == layout.shape &&
                        storage.strides() == layout.strides &&
                        storage.is_writable() == flags.is_writable;
  return is_whole
             ? storage
             : make_view(storage, view.offset, layout.shape, layout.strides, flags.is_writable);
}

std::string difference_between(const Graph& a, const Graph& b) {
  const auto [ours, theirs] = std::ranges::mismatch(a.body.nodes, b.body.nodes, is_same_node);
  if (ours != a.body.nodes.end() && theirs != b.body.nodes.end()) {
    return join({"op ", ours - a.body.nodes.begin(), ", `", print(*ours), "` against `",
                 print(*theirs), "`"});
  }
  if (a.body.nodes.size() != b.body.nodes.size()) return "the number of ops";
  if (!std::ranges::equal(a.body.yields, b.body.yields, is_same_view) ||
      a.result_flags != b.result_flags || a.storages.size() != b.storages.size()) {
    return "the arrays returned";
  }
  for (const Storage& storage : a.storages) {
    if (const char* difference = difference_between(storage, b.storages[storage.id])) {
      return difference;
    }
  }
  return {};
}

}  // namespace compiler
}  // namespace jiffy
