// Copying parts of one graph into another.
#pragma once

#include "compiler/ir.h"

namespace jiffy::compiler {

/// A value that has no counterpart yet is given a new one when it is first met.
class Importer {
 public:
  Importer(const Graph& from, Graph& to) : to_(to), values_(from.values.size()) {}

  /// Makes the counterpart of a value that is defined outside what is copied.
  Value* add(const Value& value, Storage::Kind kind);

  bool has(const Value& value) const { return values_[value.id] != nullptr; }

  Value* copy(const Value& value);
  View copy(const View& view);
  Node copy(const Node& node);
  Region copy(const Region& region);

 private:
  const Layout* copy(const Layout& layout) { return to_.layout(layout.shape, layout.strides); }

  Graph& to_;
  std::vector<Value*> values_;
};

}  // namespace jiffy::compiler
