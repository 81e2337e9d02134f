// Keeping the mark of an unused gradient through a function of leaves.
#pragma once

#include <vector>

#include "binding/array/object.h"
#include "ops/training/unused.h"

namespace jiffy::python {

/// Calls `function(*leaves)`. Its result is unused if all the arrays among the leaves were.
inline Ref call_on_leaves(PyObject* function, PyObject* leaves) {
  std::vector<Array> arrays;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(leaves); ++i) {
    PyObject* leaf = PyTuple_GET_ITEM(leaves, i);
    if (!is_array(leaf)) continue;
    if (!is_marked(array_in(leaf))) return call(function, leaves);
    arrays.push_back(array_in(leaf));
  }
  const UnusedSources sources(arrays);
  Ref result = call(function, leaves);
  if (!is_array(result.get())) return result;
  Array marked = sources.pass_to(array_in(result.get()));
  return marked.block() == array_in(result.get()).block() ? result : wrap(std::move(marked));
}

}  // namespace jiffy::python
