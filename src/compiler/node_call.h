// A node as the `Call` that shape rules and back ends take.
#pragma once

#include "compiler/ir.h"
#include "core/placeholders.h"

namespace jiffy::compiler {

/// Arrays without elements for a graph's views. Those of one storage share one, and so overlap as
/// the real arrays do.
class Placeholders {
 public:
  Array of(const View& view) {
    const Array& whole = whole_of(view.storage());
    return view.is_whole() ? whole
                           : make_view(whole, view.offset, view.shape(), view.layout->strides);
  }

  /// For two storages of one type and place, which no node uses together.
  void share(const Storage& storage, const Storage& other) {
    Array shared = whole_of(other);
    slot_of(storage) = std::move(shared);
  }

 private:
  Array& slot_of(const Storage& storage) {
    if (storage.id >= std::ssize(wholes_)) wholes_.resize(storage.id + 1);
    return wholes_[storage.id];
  }

  const Array& whole_of(const Storage& storage) {
    Array& whole = slot_of(storage);
    if (!whole.defined()) {
      whole = make_placeholder(storage.dtype, storage.layout->shape, storage.layout->strides,
                               storage.device);
    }
    return whole;
  }

  std::vector<Array> wholes_;  // by storage
};

class NodeCall {
 public:
  NodeCall(const Node& node, Placeholders& placeholders)
      : arrays_(arrays_of(node, placeholders)),
        inputs_(addresses_of(std::span(arrays_).first(node.input_count))),
        outputs_(std::span(arrays_).subspan(node.input_count)),
        call_{*node.primitive,
              Inputs(inputs_.data(), static_cast<int>(inputs_.size())),
              arrays_[main_of(node)].dtype(),
              arrays_[main_of(node)].shape(),
              node.params,
              node.views[main_of(node)].device()} {}

  // The call points into the vectors, which a move keeps and a copy would not.
  NodeCall(NodeCall&&) = default;

  const Call& call() const { return call_; }
  Outputs outputs() const { return outputs_; }

  /// The placeholders of the node's inputs and outputs, in the order of its views.
  std::span<const Array> arrays() const { return arrays_; }

 private:
  // The first output. A branch may have none.
  static size_t main_of(const Node& node) { return node.output_count > 0 ? node.input_count : 0; }

  static std::vector<Array> arrays_of(const Node& node, Placeholders& placeholders) {
    std::vector<Array> arrays(node.input_count + node.output_count);
    for (size_t i = 0; i < arrays.size(); ++i) arrays[i] = placeholders.of(node.views[i]);
    return arrays;
  }

  static std::vector<const Array*> addresses_of(std::span<const Array> arrays) {
    std::vector<const Array*> addresses(arrays.size());
    for (size_t i = 0; i < arrays.size(); ++i) addresses[i] = &arrays[i];
    return addresses;
  }

  std::vector<Array> arrays_;
  std::vector<const Array*> inputs_;
  Outputs outputs_;
  Call call_;
};

}  // namespace jiffy::compiler
