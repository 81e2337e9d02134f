// The object that jf.compile returns.
#include "binding/binder.h"
#include "binding/compile/python_caller.h"
#include "binding/module.h"
#include "core/profiler.h"

#include <structmember.h>  // after Python.h

namespace jiffy::python {
namespace {

struct CompiledObject {
  PyObject base;
  vectorcallfunc entry;
  PyObject* function;  // null once the collector has cleared it
  PyObject* attributes;
  PyObject* weak_references;
  compiler::Cache* cache;
  Strictness strictness;
  bool is_method;  // set once it has been bound to an instance
};

PyTypeObject* compiled_type = nullptr;

CompiledObject& compiled_in(PyObject* object) { return *reinterpret_cast<CompiledObject*>(object); }

PyObject* call_compiled(PyObject* self, PyObject* const* values, size_t count, PyObject* keywords) {
  if (Py_EnterRecursiveCall(" in a compiled function") != 0) return nullptr;
  PyObject* result = guarded([&] {
    CompiledObject& compiled = compiled_in(self);
    if (compiled.function == nullptr) fail<Error>("compile: the function has been destroyed");
    const Arguments arguments(values, PyVectorcall_NARGS(count), keywords, compiled.is_method);
    PythonCaller caller(compiled.function, arguments, compiled.strictness);
    const auto staging = compiled.cache->enter();
    if (compiled.cache->call(arguments.signature, arguments.arrays, caller))
      return std::move(caller.result);
    return arguments.call_plainly(compiled.function);
  });
  Py_LeaveRecursiveCall();
  return result;
}

PyObject* call_compiled_profiled(PyObject* self, PyObject* const* values, size_t count,
                                 PyObject* keywords) {
  const profiler::Turn visit("compiled function");
  return call_compiled(self, values, count, keywords);
}

vectorcallfunc route = call_compiled;

PyObject* call_routed(PyObject* self, PyObject* const* values, size_t count, PyObject* keywords) {
  return route(self, values, count, keywords);
}

PyObject* bind_as_method(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  if (instance == nullptr || instance == Py_None) return Py_NewRef(self);
  compiled_in(self).is_method = true;
  return PyMethod_New(self, instance);
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  const CompiledObject& compiled = compiled_in(self);
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(compiled.function);
  Py_VISIT(compiled.attributes);
  int status = 0;
  if (compiled.cache == nullptr) return status;
  compiled.cache->for_each_context([&](const compiler::Context& context) {
    if (status == 0) status = static_cast<const AuditedState&>(context).traverse(visit, arg);
  });
  return status;
}

int clear(PyObject* self) {
  CompiledObject& compiled = compiled_in(self);
  Py_CLEAR(compiled.function);
  Py_CLEAR(compiled.attributes);
  delete std::exchange(compiled.cache, nullptr);
  return 0;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  Py_TRASHCAN_BEGIN(self, destroy);
  if (compiled_in(self).weak_references != nullptr) PyObject_ClearWeakRefs(self);
  clear(self);
  compiled_type->tp_free(self);
  Py_DECREF(compiled_type);
  Py_TRASHCAN_END;
}

}  // namespace

void divert_compiled(bool to_profiled) {
  route = to_profiled ? call_compiled_profiled : call_compiled;
}

void bind_compile(PyObject* module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(CompiledObject, entry), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(CompiledObject, attributes), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(CompiledObject, weak_references), READONLY,
       nullptr},
      {"__wrapped__", T_OBJECT_EX, offsetof(CompiledObject, function), READONLY, nullptr},
      {"_strict", T_BOOL, offsetof(CompiledObject, strictness.is_strict), READONLY, nullptr},
      {}};
  static PyGetSetDef properties[] = {
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}, {}};
  compiled_type = define_type(
      module, "jiffy._core._Compiled", "A function that jiffy.compile has wrapped.",
      sizeof(CompiledObject),
      {slot(Py_tp_call, PyVectorcall_Call), slot(Py_tp_descr_get, bind_as_method),
       slot(Py_tp_traverse, traverse), slot(Py_tp_clear, clear), slot(Py_tp_dealloc, destroy),
       slot(Py_tp_members, members), slot(Py_tp_getset, properties)},
      Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION);
  using Self = Typed<"_Compiled">;
  const Scope type(compiled_type);
  type.def("explain(self, /, *, llvm=False)",
           "Prints the recorded programs and what runs them, or why the function stays eager. With "
           "`llvm` it adds the text that LLVM is given.",
           [](const Self& self, bool with_llvm) {
             const compiler::Cache* cache = compiled_in(self.get()).cache;
             call(import_attribute("builtins", "print").get(),
                  pack(to_python(cache != nullptr ? cache->explain(with_llvm) : "")).get());
           });
  type.def(
      "__reduce__(self, /)", "Copies and pickles the function, but no recording.",
      [](const Self& self) -> Typed<"Any"> {
        return {call(import_attribute("jiffy._compile", "reduce").get(), pack(self).get())};
      });
  Scope(module).def("_set_llvm_command(lack, /, *words)", "See compiler/machine_code.h.",
                    [](const std::string& lack, const Each<Typed<"bytes">>& words) {
                      std::vector<std::string> command;
                      for (const auto& word : words.items) {
                        const char* text = PyBytes_AsString(word.get());
                        if (text == nullptr) throw PythonError();
                        command.emplace_back(text);
                      }
                      compiler::set_llvm_command(std::move(command), lack);
                    });
  Scope(module).def("_compile(fun, strict, /)", "See compile.",
                    [](const Callable& function, bool strict) -> Self {
                      auto cache = std::make_unique<compiler::Cache>(compiler::Bodies::audited);
                      Ref object = Ref::steal(PyType_GenericAlloc(compiled_type, 0));
                      CompiledObject& compiled = compiled_in(object.get());
                      compiled.entry = call_routed;
                      compiled.function = Py_NewRef(function.get());
                      compiled.cache = cache.release();
                      compiled.strictness = {strict, false};
                      return {object};
                    });
}

}  // namespace jiffy::python
