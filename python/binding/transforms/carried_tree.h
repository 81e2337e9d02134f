// A tree that a loop carries, or that a branch returns.
#pragma once

#include "binding/trees/tree.h"
#include "transforms/control_flow.h"

namespace jiffy::python {

/// Its leaves are arrays, numbers that become arrays, and generators, which pass by reference.
class CarriedTree {
 public:
  CarriedTree(const char* operation, PyObject* root);

  PyObject* root() const { return tree_.root(); }

  /// Its own leaves. The form says which of the 0-d ones are scalars.
  Carry carry() const { return split(tree_.leaves()); }

  /// Those of another tree, which must have the same structure and generators.
  Carry carry_of(PyObject* other) const;

  /// With no form, each 0-d array outside a Module is a scalar.
  Ref rebuild(const Arrays& arrays, std::string_view form = {}) const;

  /// Whether either could be rebuilt from the other's arrays.
  bool is_like(const CarriedTree& other) const;

 private:
  Carry split(const std::vector<Ref>& leaves) const;

  const char* operation_;
  Tree tree_;
};

}  // namespace jiffy::python
