#include "binding/python.h"

#include <unistd.h>

#include <atomic>
#include <new>
#include <thread>

#include "binding/stack_room.h"
#include "core/gil.h"
#include "core/interrupt.h"
#include "core/out_of_memory.h"
#include "core/profiler.h"
#include "ops/statistics/averages.h"
#include "ragged/row_batch.h"

namespace jiffy::python {
namespace {

PyObject* transform_error = nullptr;
PyObject* restart_error = nullptr;

// Before 3.14, Python ends a daemon thread at exit by unwinding its stack, without the lock. Our
// destructors would then touch Python objects. Such a thread stops here for good instead.
class UnwindBarrier {
 public:
  ~UnwindBarrier() {
    while (!passed_) pause();
  }
  void pass() { passed_ = true; }

 private:
  bool passed_ = false;
};

// Almost any call into Python can give up the lock, and most have no barrier. So such a thread also
// stops before it frees an object, and where it would unwind through a destructor.
std::atomic<std::thread::id> exiting_thread;
std::terminate_handler usual_terminate = nullptr;

void stop_if_python_is_ending_it() {
  const std::thread::id exiting = exiting_thread.load(std::memory_order_relaxed);
  if (exiting == std::thread::id() || exiting == std::this_thread::get_id()) return;
#if PY_VERSION_HEX >= 0x030D0000
  while (Py_IsFinalizing() != 0) pause();
#else
  while (_Py_IsFinalizing() != 0) pause();
#endif
}

void watch_for_exit() {
  static PyMethodDef note_exit = {
      "note_exit",
      [](PyObject*, PyObject*) {
        if (exiting_thread.exchange(std::this_thread::get_id()) == std::thread::id()) {
          usual_terminate = std::set_terminate([] {
            if (!std::current_exception()) stop_if_python_is_ending_it();
            usual_terminate();
          });
        }
        Py_RETURN_NONE;
      },
      METH_NOARGS, nullptr};
  call(import_attribute("atexit", "register").get(),
       pack(Ref::steal(PyCFunction_New(&note_exit, nullptr))).get());
}

// An exception that NumPy has too. A program that uses NumPy may catch NumPy's, so ours then
// derives from that as well.
struct SharedException {
  PyObject* to_raise() {
    try {
      if (joint == nullptr && find_module(numpy_module)) {
        const Ref bases = pack(Ref::borrow(plain), import_attribute(numpy_module, name));
        const std::string qualified = join({"jiffy.", name});
        joint = Ref::steal(PyErr_NewException(qualified.c_str(), bases.get(), nullptr)).release();
        // Pickle cannot find this class by its name, so it stores the plain one, its first base.
        static PyMethodDef reduce = {"__reduce__",
                                     [](PyObject* self, PyObject*) {
                                       return Py_BuildValue(
                                           "ON", PyTuple_GET_ITEM(Py_TYPE(self)->tp_bases, 0),
                                           PyObject_GetAttrString(self, "args"));
                                     },
                                     METH_NOARGS, nullptr};
        const Ref method =
            Ref::steal(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(joint), &reduce));
        check(PyObject_SetAttrString(joint, "__reduce__", method.get()));
      }
    } catch (const PythonError&) {
      PyErr_Clear();
    }
    return joint != nullptr ? joint : plain;
  }

  const char* name;
  const char* numpy_module;
  PyObject* plain = nullptr;
  PyObject* joint = nullptr;
};

SharedException axis_error{"AxisError", "numpy.exceptions"};
SharedException linalg_error{"LinAlgError", "numpy.linalg"};

PyObject* class_for(const std::exception& error) {
  const auto is = [&]<class E>(E*) { return dynamic_cast<const E*>(&error) != nullptr; };
  if (is(static_cast<AxisError*>(nullptr))) return axis_error.to_raise();
  if (is(static_cast<LinAlgError*>(nullptr))) return linalg_error.to_raise();
  if (is(static_cast<ZeroWeights*>(nullptr))) return PyExc_ZeroDivisionError;
  if (is(static_cast<ValueError*>(nullptr))) return PyExc_ValueError;
  if (is(static_cast<TypeError*>(nullptr))) return PyExc_TypeError;
  if (is(static_cast<IndexError*>(nullptr))) return PyExc_IndexError;
  if (is(static_cast<OverflowError*>(nullptr))) return PyExc_OverflowError;
  if (is(static_cast<MemoryError*>(nullptr))) return PyExc_MemoryError;
  if (is(static_cast<TransformError*>(nullptr))) return transform_error;
  return PyExc_RuntimeError;
}

PyObject* add_exception(PyObject* module, const char* name, const char* doc, PyObject* bases) {
  const std::string qualified = join({"jiffy.", name});
  Ref type = Ref::steal(PyErr_NewExceptionWithDoc(qualified.c_str(), doc, bases, nullptr));
  check(PyModule_AddObjectRef(module, name, type.get()));
  return type.release();
}

}  // namespace

void Ref::drop_last(PyObject* object) noexcept {
  stop_if_python_is_ending_it();
  Py_DECREF(object);
}

std::string text_of(PyObject* object) {
  const Ref text = Ref::steal(PyObject_Str(object));
  const Ref bytes = Ref::steal(PyUnicode_AsEncodedString(text.get(), "utf-8", "backslashreplace"));
  return {PyBytes_AS_STRING(bytes.get()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.get()))};
}

PyObject* intern(const char* text) {
  return Ref::steal(PyUnicode_InternFromString(text)).release();
}

Ref find_attribute(PyObject* object, PyObject* name) {
  PyObject* value = PyObject_GetAttr(object, name);
  if (value != nullptr || PyErr_ExceptionMatches(PyExc_AttributeError) == 0)
    return Ref::steal(value);
  PyErr_Clear();
  return {};
}

Ref find_module(const char* name) {
  PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
  return module == Py_None ? Ref() : Ref::borrow(module);
}

Ref import_attribute(const char* module, const char* name) {
  return Ref::steal(PyObject_GetAttrString(Ref::steal(PyImport_ImportModule(module)).get(), name));
}

Ref call(PyObject* function, PyObject* arguments, PyObject* keywords) {
  if (keywords != nullptr && !PyDict_Check(keywords))
    fail<TypeError>("expected a dict, got ", type_name(keywords));
  check_stack_room();
  const profiler::Turn programs_turn;
  UnwindBarrier barrier;
  PyObject* result = PyObject_Call(function, arguments, keywords);
  barrier.pass();
  return Ref::steal(result);
}

Ref call_vector(PyObject* function, PyObject* const* arguments, Py_ssize_t positional,
                PyObject* keyword_names) {
  check_stack_room();
  const profiler::Turn programs_turn;
  UnwindBarrier barrier;
  PyObject* result = PyObject_Vectorcall(function, arguments, positional, keyword_names);
  barrier.pass();
  return Ref::steal(result);
}

std::pair<Ref, Ref> split_pair(PyObject* pair, const char* operation, const char* who) {
  if ((!PyTuple_Check(pair) && !PyList_Check(pair)) || PySequence_Fast_GET_SIZE(pair) != 2) {
    fail<TypeError>(operation, ": ", who, " must return a pair, got ", type_name(pair),
                    PyTuple_Check(pair) ? join({" of ", PyTuple_GET_SIZE(pair)}) : "");
  }
  return {Ref::borrow(PySequence_Fast_GET_ITEM(pair, 0)),
          Ref::borrow(PySequence_Fast_GET_ITEM(pair, 1))};
}

void raise_current_exception() noexcept {
  try {
    throw;
  } catch (const PythonError&) {  // NOLINT(bugprone-empty-catch): it is set already
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const Restart& restart) {
    PyErr_SetString(restart_error, restart.what());
  } catch (const std::exception& error) {
    RowBatch::note_error();
    PyErr_Format(class_for(error), "%s", error.what());
  }
  // What the failed call held is in our caches now, where Python and `new` cannot get at it.
  if (PyErr_ExceptionMatches(PyExc_MemoryError) != 0) give_back_cached_memory();
}

bool try_forget_exception() {
  if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0 &&
      PyErr_ExceptionMatches(restart_error) == 0) {
    return false;
  }
  // Every level of the recursion would try again, and so double the calls.
  if (PyErr_ExceptionMatches(PyExc_RecursionError) != 0) return false;
  PyErr_Clear();
  return true;
}

void bind_interpreter(PyObject* module) {
  // No `except Exception` catches it.
  restart_error = add_exception(module, "_Restart", "vmap gives up running all its rows at once.",
                                PyExc_BaseException);
  watch_for_exit();
  const Ref both = pack(Ref::borrow(PyExc_ValueError), Ref::borrow(PyExc_IndexError));
  axis_error.plain = add_exception(module, axis_error.name, "An axis is out of range.", both.get());
  linalg_error.plain =
      add_exception(module, linalg_error.name, "A matrix is singular, or cannot be factorised.",
                    PyExc_ValueError);
  transform_error =
      add_exception(module, "TransformError", "A transform such as grad cannot do this correctly.",
                    PyExc_RuntimeError);
  prepare_to_throw();
  set_interrupt_check([] { check(PyErr_CheckSignals()); });
  set_gil({[]() -> void* { return PyEval_SaveThread(); },
           [](void* state) {
             UnwindBarrier barrier;
             PyEval_RestoreThread(static_cast<PyThreadState*>(state));
             barrier.pass();
           }});
}

}  // namespace jiffy::python
