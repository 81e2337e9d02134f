// Guards: facts about Python's state that must hold for a recording to be replayed.
#pragma once

#include <cstring>
#include <deque>
#include <map>

#include "binding/compile/cpython_versions.h"
#include "compiler/cache.h"
#include "jiffy/array.h"

namespace jiffy::python {

/// A part of one object, and what it held.
struct Guard {
  enum class Kind : uint8_t {
    field,      // the pointer at `field`
    entry,      // a dict's value for `key`, or none
    item,       // a list's at `position`, or none
    length,     // a container's
    emptiness,  // likewise
    contents,   // all that a container holds
    branches,   // the same, but for plain values, which may come and go
    specials,   // a class's entries with names like `__this__`
    query,      // what `holder(*key)` returns
    memory,     // where a NumPy array's elements are
    role,       // that an array is a scalar
  };

  /// Looks again. A value may have been replaced by an equal one, which is then kept instead.
  bool holds();

  /// Takes note of the present state.
  void fill();

  Kind kind;
  Ref holder;
  Ref key = {};
  Py_ssize_t position = 0;
  PyObject** field = nullptr;
  std::vector<Ref> values = {};  // An empty one stands for what is absent.
  int64_t number = 0;
  Array elements = {};

  // For messages.
  Ref name = {};
  Ref file = {};
  int line = 0;
};

class Guards {
 public:
  /// `guard` must have been filled.
  Guard& add(Guard guard) { return guards_.emplace_back(std::move(guard)); }

  /// Ends the adding, and arranges for `hold` to be quick.
  void seal();

  bool hold() {
    for (Probe& probe : probes_) {
      if (read(probe) != probe.expected && !recheck(probe)) [[unlikely]]
        return false;
    }
    return unprobed_.empty() || all_hold(unprobed_);
  }

  /// What made `hold` fail.
  compiler::Context::Change change() const;

  int traverse(visitproc visit, void* arg) const;

 private:
  // While a word of memory stays the same, so does all that some guards look at.
  struct Probe {
    const uint64_t* word;
    uint64_t expected;
  };

  // The word may be a pointer.
  static uint64_t read(const Probe& probe) {
    uint64_t word = 0;
    std::memcpy(&word, probe.word, sizeof word);
    return word;
  }

  bool recheck(Probe& probe);
  bool all_hold(const std::vector<Guard*>& guards);

  std::deque<Guard> guards_;
  std::map<PyObject*, DictVersion> versions_;  // It ends before the guards let the dicts go.
  std::vector<Probe> probes_;
  std::vector<std::vector<Guard*>> probed_;  // for each probe
  std::vector<Guard*> unprobed_;
  const Guard* failed_ = nullptr;
};

/// "`name`", or failing that "a list".
std::string describe(PyObject* object, const Ref& name);

}  // namespace jiffy::python
