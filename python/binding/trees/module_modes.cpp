#include "binding/trees/module_modes.h"

#include <algorithm>

#include "binding/binder.h"
#include "binding/trees/module_object.h"
#include "core/thread_state.h"
#include "core/transform.h"

namespace jiffy::python {
namespace {

thread_local ModeLog* current_log = nullptr;
uint64_t mode_switches = 0;

PyObject* mode_name() {
  static PyObject* const name = intern("training");
  return name;
}

// Borrowed. A subclass may keep something other than a bool there.
PyObject* mode_of(PyObject* module) {
  PyObject* attributes = module_in(module).attributes;
  PyObject* mode = attributes != nullptr ? PyDict_GetItem(attributes, mode_name()) : nullptr;
  return mode != nullptr ? mode : Py_True;
}

PyObject* get_mode(PyObject* self, void* /*closure*/) {
  return guarded([&] {
    note_mode(self);
    return Ref::borrow(mode_of(self));
  });
}

int set_mode(PyObject* self, PyObject* value, void* /*closure*/) {
  return guarded([&] {
    ++mode_switches;
    const Ref attributes = Ref::steal(PyObject_GenericGetDict(self, nullptr));
    return PyDict_SetItem(attributes.get(), mode_name(), value != nullptr ? value : Py_True);
  });
}

}  // namespace

PyGetSetDef mode_property() {
  return {"training", get_mode, set_mode, "Whether it is in training mode, as it is at first.",
          nullptr};
}

bool switches_mode(PyObject* module, PyObject* name, PyObject* value) {
  if (value == nullptr || !PyBool_Check(value) || !PyUnicode_Check(name) ||
      PyUnicode_Compare(name, mode_name()) != 0 || !PyBool_Check(mode_of(module)))
    return false;
  // Where a subclass hides the property, reads go unseen.
  return find_attribute(reinterpret_cast<PyObject*>(Py_TYPE(module)), name).get() ==
         PyDict_GetItem(module_type->tp_dict, name);
}

void note_mode(PyObject* module) {
  ModeLog* log = current_log;
  if (log == nullptr || module_in(module).epoch >= log->start_ || !log->seen_.insert(module).second)
    return;
  log->noted_.push_back(
      {Ref::steal(PyWeakref_NewRef(module, nullptr)), mode_of(module) == Py_True});
}

ModeLog::ModeLog()
    : previous_(std::exchange(current_log, this)), start_(thread_state.observer->level()) {}

ModeLog::~ModeLog() { current_log = previous_; }

std::function<bool()> ModeLog::condition() const {
  if (noted_.empty()) return {};
  return [noted = noted_, checked_at = mode_switches - 1, holds = false]() mutable {
    if (std::exchange(checked_at, mode_switches) == mode_switches) return holds;
    return holds = std::ranges::all_of(noted, [](const Noted& entry) {
             const Ref module = Ref::steal(PyObject_CallNoArgs(entry.module.get()));
             return module.get() == Py_None ||
                    (mode_of(module.get()) == Py_True) == entry.is_training;
           });
  };
}

}  // namespace jiffy::python
