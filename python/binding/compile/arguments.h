// A compiled function's arguments: their signature, and the arrays among them.
#pragma once

#include <map>

#include "binding/compile/object_template.h"
#include "compiler/cache.h"

namespace jiffy::python {

class Arguments {
 public:
  /// `is_method` says that the first is `self`.
  Arguments(PyObject* const* values, Py_ssize_t positional, PyObject* keywords, bool is_method);

  /// Calls the function as it was called, but for NumPy's arrays having become ours. `before` sees
  /// the arguments as the function is about to.
  Ref call_plainly(PyObject* function,
                   const std::function<void(const Arguments&)>& before = {}) const;

  /// Calls it with one of `stand_ins` in place of each of `arrays`, but for the sources that are
  /// kept.
  Ref call_with(PyObject* function, std::span<const Array> stand_ins,
                const std::function<bool(int source)>& is_kept) const;

  /// The object in that place of `sources`, as the function sees it.
  Ref source(int position) const;

  /// In `sources`, or its size if it is not there.
  int position_of(PyObject* object) const;

  const std::span<PyObject* const> values;
  PyObject* const keywords;
  compiler::Signature signature;
  detail::SmallVector<Array, 8> arrays;  // each once

  /// The arrays and containers, each once, which the signature describes.
  detail::SmallVector<PyObject*, 8> sources;

  /// The objects that it names by their identity.
  detail::SmallVector<PyObject*, 8> objects;

  bool has_ragged = false;

 private:
  void add(PyObject* value, int depth);
  void add_value(PyObject* value);
  bool add_source(PyObject* value, int array);
  std::vector<bool> find_changed(std::span<const Ref> replacements) const;
  Ref call_replacing(PyObject* function, const std::function<Ref(int source)>& replacement,
                     const std::function<void(const Arguments&)>& before) const;

  Py_ssize_t positional_;
  bool is_method_;
  detail::SmallVector<int, 8> array_numbers_;  // for each source, or -1
  detail::SmallVector<Ref, 8> held_;  // what the containers hold, which another thread may take out
  static constexpr int few = 16;
  std::map<PyObject*, int> later_positions_;  // of the sources past the first few
  bool converts_ = false;
};

}  // namespace jiffy::python
