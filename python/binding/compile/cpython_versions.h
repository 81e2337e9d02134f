// What compile needs of CPython that differs between its versions.
#pragma once

#include <cstdint>
#include <memory>

#include "binding/python.h"

namespace jiffy::python {

/// The entry of a frame's array of variables, which goes on into its stack. It may be null.
PyObject* frame_slot(PyFrameObject* frame, Py_ssize_t position);

PyObject* function_of(PyFrameObject* frame);

/// Whether a debugger or a profiler is running its own code, of which Python reports nothing.
bool is_inside_tracer();

/// Has `step` called before each instruction that this thread runs, until `stop`.
class InstructionHook {
 public:
  /// It returns -1 if it has set an exception.
  using Step = int (*)(PyFrameObject* frame);

  explicit InstructionHook(Step step);
  ~InstructionHook() { stop(); }
  InstructionHook(const InstructionHook&) = delete;
  InstructionHook& operator=(const InstructionHook&) = delete;

  void stop() noexcept;

  /// Why it could not start, or null.
  const char* problem = nullptr;

 private:
  bool is_running_ = false;
  Py_tracefunc displaced_ = nullptr;
  Ref displaced_argument_;
};

/// A word that changes whenever a dict's entries do, for as long as this lives.
class DictVersion {
 public:
  explicit DictVersion(PyObject* dict);
  ~DictVersion();  // NOLINT(performance-trivially-destructible): only in Python 3.11
  DictVersion(const DictVersion&) = delete;
  DictVersion& operator=(const DictVersion&) = delete;

  /// Whether the interpreter reports every change to this one.
  static bool is_kept_for(PyObject* dict);

  const uint64_t* word() const { return word_; }

 private:
  [[maybe_unused]] PyObject* dict_;
  const uint64_t* word_;
};

}  // namespace jiffy::python
