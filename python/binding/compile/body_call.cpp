#include "binding/compile/body_call.h"

#include "binding/compile/audit.h"

namespace jiffy::python {
namespace {

// Ending a dry run inside an `except` block skips the instructions that would restore this.
class HandledException {
 public:
  HandledException() = default;
  ~HandledException() { PyErr_SetHandledException(handled_.get()); }
  HandledException(const HandledException&) = delete;
  HandledException& operator=(const HandledException&) = delete;

 private:
  static Ref current() {
    PyObject* handled = PyErr_GetHandledException();
    return handled != nullptr ? Ref::steal(handled) : Ref();
  }

  const Ref handled_ = current();
};

CallArguments all_of(const Ref& tuple) {
  return {{items_in(tuple.get()).begin(), items_in(tuple.get()).end()}};
}

}  // namespace

void within_body(const std::function<void()>& code) {
  if (!is_dry()) return code();
  try {
    code();
  } catch (const PythonError&) {
    const std::string type = reinterpret_cast<PyTypeObject*>(PyErr_Occurred())->tp_name;
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw;
    PyErr_Clear();
    thread_state.dry_run->abandon("it can raise " + type);
  }
}

Ref call_body(PyObject* function, std::initializer_list<PyObject*> older,
              const std::function<Ref()>& arguments) {
  if (!is_dry() || Audit::covers(*thread_state.dry_run)) {
    const Ref given = arguments();
    if (current_listener != nullptr) Audit::note_call(function, all_of(given));
    return call(function, given.get());
  }
  Ref result;
  within_body([&] {
    if (is_inside_tracer()) thread_state.dry_run->abandon("a debugger is running");
    Guards unused;
    Audit audit(unused, thread_state.dry_run);
    const HandledException restored;
    audit.listen();
    audit.attempt([&] {
      for (PyObject* object : older) audit.accesses.mark_old(object);
    });
    const Ref given = arguments();
    audit.start(function, all_of(given));
    result = call(function, given.get());
    audit.finish();
  });
  return result;
}

}  // namespace jiffy::python
