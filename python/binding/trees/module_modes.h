// A Module's `training` flag, and how recordings depend on it.
#pragma once

#include <functional>
#include <unordered_set>

#include "binding/python.h"

namespace jiffy::python {

/// The `training` attribute. It lives in the Module's dict, so that copies and pickles carry it.
PyGetSetDef mode_property();

/// Whether this assignment only switches a mode, which leaves recordings valid.
bool switches_mode(PyObject* module, PyObject* name, PyObject* value);

/// Makes this thread's recording, if there is one, depend on the Module's mode.
void note_mode(PyObject* module);

/// While it lives, it notes the first mode of each older Module whose mode this thread reads,
/// sets or copies. A recording must be running.
class ModeLog {
 public:
  ModeLog();
  ~ModeLog();
  ModeLog(const ModeLog&) = delete;
  ModeLog& operator=(const ModeLog&) = delete;

  /// Tells whether those Modules are in those modes. It keeps none of them alive.
  std::function<bool()> condition() const;

 private:
  friend void note_mode(PyObject* module);

  struct Noted {
    Ref module;  // a weak reference
    bool is_training;
  };

  ModeLog* previous_;
  uint64_t start_;
  std::unordered_set<PyObject*> seen_;
  std::vector<Noted> noted_;
};

}  // namespace jiffy::python
