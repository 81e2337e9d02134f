#include "binding/compile/cpython_versions.h"

#include <unordered_map>

#include "binding/exchange/borrow_and_lend.h"

#define JIFFY_KNOWS_FRAMES (PY_VERSION_HEX < 0x030F0000)
#define JIFFY_HAS_MONITORING (PY_VERSION_HEX >= 0x030C0000)

// No public function shows the operands on a frame's stack.
#if JIFFY_KNOWS_FRAMES
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#endif
#undef Py_BUILD_CORE
#endif

namespace jiffy::python {
namespace {

thread_local InstructionHook::Step current_step = nullptr;

}  // namespace

#if !JIFFY_KNOWS_FRAMES
PyObject* frame_slot(PyFrameObject* /*frame*/, Py_ssize_t /*position*/) { return nullptr; }
PyObject* function_of(PyFrameObject* /*frame*/) { return nullptr; }
#elif PY_VERSION_HEX >= 0x030E0000
// The lowest bit says whether the reference is counted.
static PyObject* untagged(_PyStackRef entry) {
  return reinterpret_cast<PyObject*>(entry.bits & ~uintptr_t{1});
}
PyObject* frame_slot(PyFrameObject* frame, Py_ssize_t position) {
  return untagged(*(frame->f_frame->localsplus + position));
}
PyObject* function_of(PyFrameObject* frame) { return untagged(frame->f_frame->f_funcobj); }
#else
PyObject* frame_slot(PyFrameObject* frame, Py_ssize_t position) {
  PyObject* const* slots = frame->f_frame->localsplus;
  return slots[position];
}
PyObject* function_of(PyFrameObject* frame) {
#if JIFFY_HAS_MONITORING
  return frame->f_frame->f_funcobj;
#else
  return reinterpret_cast<PyObject*>(frame->f_frame->f_func);
#endif
}
#endif

// From 3.13 an instance's attributes may lie in the instance, and be set without its dict's
// knowing.
bool DictVersion::is_kept_for([[maybe_unused]] PyObject* dict) {
#if PY_VERSION_HEX >= 0x030D0000
  struct Values {  // how `_dictvalues` starts, whose header C++ cannot include
    uint8_t capacity, size, is_embedded;
  };
  const auto* values = reinterpret_cast<Values*>(reinterpret_cast<PyDictObject*>(dict)->ma_values);
  return values == nullptr || values->is_embedded == 0;
#else
  return true;
#endif
}

bool is_inside_tracer() { return PyThreadState_Get()->tracing != 0; }

#if JIFFY_HAS_MONITORING
namespace {

// Monitoring is for the whole interpreter, so it is on while any thread has a hook.
class Monitor {
 public:
  bool acquire() {
    // The other four numbers are meant for debuggers and the like.
    for (int tool = 3; users_ == 0 && tool_ < 0 && tool <= 4; ++tool) {
      if (ask("get_tool", "(i)", tool).get() == Py_None) start(tool);
    }
    users_ += tool_ >= 0 ? 1 : 0;
    return tool_ >= 0;
  }

  void release() {
    if (--users_ > 0) return;
    const int tool = std::exchange(tool_, -1);
    ask("set_events", "(ii)", tool, 0);
    ask("register_callback", "(iOO)", tool, event().get(), Py_None);
    ask("free_tool_id", "(i)", tool);
  }

 private:
  static PyObject* module() {
    static PyObject* const monitoring = import_attribute("sys", "monitoring").release();
    return monitoring;
  }

  template <class... Arguments>
  static Ref ask(const char* function, const char* format, Arguments... arguments) {
    return Ref::steal(PyObject_CallMethod(module(), function, format, arguments...));
  }

  static Ref event() {
    const Ref events = Ref::steal(PyObject_GetAttrString(module(), "events"));
    return Ref::steal(PyObject_GetAttrString(events.get(), "INSTRUCTION"));
  }

  static PyObject* on_instruction(PyObject* /*self*/, PyObject* const* /*code_and_offset*/,
                                  Py_ssize_t /*count*/) {
    if (current_step != nullptr && current_step(PyEval_GetFrame()) < 0) return nullptr;
    Py_RETURN_NONE;
  }

  void start(int tool) {
    static PyMethodDef callback = {
        "audit", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(on_instruction)),
        METH_FASTCALL, nullptr};
    ask("use_tool_id", "(is)", tool, "jiffy.compile");
    tool_ = tool;
    ask("register_callback", "(iON)", tool, event().get(), PyCFunction_New(&callback, nullptr));
    ask("set_events", "(iO)", tool, event().get());
  }

  int tool_ = -1;
  int users_ = 0;
};

Monitor monitor;

struct Watched {
  uint64_t version = 0;
  int64_t users = 0;
};

// It is never freed, since dicts go on changing while the process ends.
std::unordered_map<PyObject*, Watched>& watched_dicts() {
  static auto* const all = new std::unordered_map<PyObject*, Watched>;
  return *all;
}

int on_dict_change(PyDict_WatchEvent /*event*/, PyObject* dict, PyObject* /*key*/,
                   PyObject* /*value*/) {
  const auto found = watched_dicts().find(dict);
  if (found != watched_dicts().end()) ++found->second.version;
  return 0;
}

int dict_watcher() {
  static const int watcher = check(PyDict_AddWatcher(on_dict_change));
  return watcher;
}

}  // namespace

InstructionHook::InstructionHook(Step step) {
  if (!JIFFY_KNOWS_FRAMES) {
    problem = "this version of Jiffy cannot trace this version of Python";
  } else if (!monitor.acquire()) {
    problem = "other tools have taken all the places in sys.monitoring";
  } else {
    is_running_ = true;
    current_step = step;
  }
}

void InstructionHook::stop() noexcept {
  if (!std::exchange(is_running_, false)) return;
  current_step = nullptr;
  const SavedException in_flight;
  try {
    monitor.release();
  } catch (const PythonError&) {
    PyErr_WriteUnraisable(nullptr);
  }
}

DictVersion::DictVersion(PyObject* dict) : dict_(dict) {
  check(PyDict_Watch(dict_watcher(), dict));
  Watched& watched = watched_dicts()[dict];
  ++watched.users;
  word_ = &watched.version;
}

DictVersion::~DictVersion() {
  if (--watched_dicts()[dict_].users > 0) return;
  watched_dicts().erase(dict_);
  PyDict_Unwatch(dict_watcher(), dict_);
}

#else
namespace {

int on_event(PyObject* /*argument*/, PyFrameObject* frame, int event, PyObject* /*detail*/) {
  if (current_step == nullptr) return 0;
  if (event == PyTrace_CALL || event == PyTrace_RETURN)
    frame->f_trace_opcodes = event == PyTrace_CALL ? 1 : 0;
  return event == PyTrace_OPCODE ? current_step(frame) : 0;
}

}  // namespace

InstructionHook::InstructionHook(Step step)
    : displaced_(PyThreadState_Get()->c_tracefunc),
      displaced_argument_(Ref::borrow(PyThreadState_Get()->c_traceobj)) {
  PyEval_SetTrace(on_event, nullptr);
  if (PyThreadState_Get()->c_tracefunc != on_event) {
    problem = "an audit hook forbids tracing";
    return;
  }
  is_running_ = true;
  current_step = step;
}

void InstructionHook::stop() noexcept {
  if (!std::exchange(is_running_, false)) return;
  current_step = nullptr;
  const SavedException in_flight;  // Audit hooks run in here.
  // A debugger that the function goes on to start does not expect to hear of instructions.
  for (_PyInterpreterFrame* frame = PyThreadState_Get()->cframe->current_frame; frame != nullptr;
       frame = frame->previous) {
    if (frame->frame_obj != nullptr && frame->frame_obj->f_trace == nullptr)
      frame->frame_obj->f_trace_opcodes = 0;
  }
  PyEval_SetTrace(displaced_, displaced_argument_.get());
}

DictVersion::DictVersion(PyObject* dict)
    : dict_(dict), word_(&reinterpret_cast<PyDictObject*>(dict)->ma_version_tag) {}

DictVersion::~DictVersion() = default;
#endif

}  // namespace jiffy::python
