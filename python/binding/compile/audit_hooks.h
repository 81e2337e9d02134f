// How C++ code tells `compile` of the Python state that it reads, which no bytecode shows.
#pragma once

#include "binding/python.h"
#include "core/thread_state.h"

namespace jiffy::python {

/// The call that this thread is auditing.
class AuditListener {
 public:
  virtual void on_tree_node(PyObject* object, bool is_in_module) = 0;
  virtual void on_copy(PyObject* copy, PyObject* original) = 0;

 protected:
  ~AuditListener() = default;
};

inline constinit thread_local AuditListener* current_listener = nullptr;

/// Must accompany the visit of any object in a tree, be it a container or a leaf.
inline void note_tree_node(PyObject* object, bool is_in_module) {
  if (is_observed() && current_listener != nullptr) [[unlikely]] {
    current_listener->on_tree_node(object, is_in_module);
  }
}

/// Must accompany the making of a container, Module, function or other object from another's parts.
/// A Module must have its `__dict__` by then.
inline void note_copy(PyObject* copy, PyObject* original) {
  if (is_observed() && current_listener != nullptr) [[unlikely]] {
    current_listener->on_copy(copy, original);
  }
}

}  // namespace jiffy::python
