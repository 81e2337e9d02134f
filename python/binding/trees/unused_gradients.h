// Keeping the mark of an unused gradient through a function of leaves.
#pragma once

#include <vector>

#include "binding/array/object.h"
#include "ops/training/unused_gradients.h"

namespace jiffy::python {

inline bool is_marked_leaf(PyObject* leaf) { return is_array(leaf) && is_marked(array_in(leaf)); }

/// Calls `function(*leaves)`. A result of zeros is unused if some leaf was, unless another is a
/// used gradient. `is_gradient(i)` tells whether a leaf without the mark is known to be one.
template <class IsGradient>
Ref call_on_leaves(PyObject* function, PyObject* leaves, const IsGradient& is_gradient) {
  std::vector<Array> arrays;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(leaves); ++i) {
    PyObject* leaf = PyTuple_GET_ITEM(leaves, i);
    if (is_marked_leaf(leaf)) arrays.push_back(array_in(leaf));
  }
  if (arrays.empty()) return call(function, leaves);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(leaves); ++i) {
    PyObject* leaf = PyTuple_GET_ITEM(leaves, i);
    if (is_array(leaf) && !is_marked(array_in(leaf)) && is_gradient(i))
      return call(function, leaves);
  }
  const UnusedSources sources(arrays);
  Ref result = call(function, leaves);
  if (!is_array(result.get())) return result;
  Array marked = sources.pass_to(array_in(result.get()));
  return marked.block() == array_in(result.get()).block() ? result : wrap(std::move(marked));
}

}  // namespace jiffy::python
