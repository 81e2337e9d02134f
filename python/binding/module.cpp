// The extension module, jiffy._core.
#include "binder.h"
#include "jiffy/runtime.h"
#include "subjects.h"

namespace jiffy::python {
namespace {

void bind_runtime(PyObject* module) {
  const Scope scope(module);
  scope.def("get_num_threads()", "The most threads that one operation uses.",
            []() -> int64_t { return get_num_threads(); });
  scope.def("set_num_threads(count, /)",
            "Sets the most threads that one operation uses. Results do not depend on it.",
            [](int64_t count) { set_num_threads(count); });
  scope.def("instruction_set()", "The kernels in use: 'baseline', 'avx2', 'avx512' or 'neon'.",
            [] { return instruction_set(); });
  scope.def(
      "memory_stats()",
      "'reserved_bytes', in use or cached, and the 'system_allocations' made so far.",
      []() -> Typed<"dict[str, int]"> {
        const MemoryStats stats = memory_stats();
        return {Ref::steal(
            Py_BuildValue("{sNsN}", "reserved_bytes", PyLong_FromLongLong(stats.reserved_bytes),
                          "system_allocations", PyLong_FromLongLong(stats.system_allocations)))};
      });
  scope.def(
      "_definitions()", "Everything that the binder has defined, for the stubs.",
      []() -> Typed<"tuple[Any, ...]"> { return {list_definitions()}; });
  check(PyModule_AddStringConstant(module, "__version__", JIFFY_VERSION));
}

Ref create_module() {
  // The types are process-wide, so the module cannot be made twice.
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                                   "jiffy._core",
                                   nullptr,
                                   -1,
                                   nullptr,
                                   nullptr,
                                   nullptr,
                                   nullptr,
                                   nullptr};
  Ref module = Ref::steal(PyModule_Create(&definition));
  for (const auto bind :
       {bind_interpreter, bind_array_type,   bind_dtypes,    bind_creation,        bind_elementwise,
        bind_reductions,  bind_manipulation, bind_indexing,  bind_linalg,          bind_sorting,
        bind_sets,        bind_statistics,   bind_arranging, bind_products,        bind_convolution,
        bind_dlpack,      bind_pickling,     bind_files,     bind_inspection,      bind_printing,
        bind_predicates,  bind_random,       bind_trees,     bind_differentiation, bind_custom_vjp,
        bind_mapping,     bind_compile,      bind_training,  bind_runtime}) {
    bind(module.get());
  }
  return module;
}

}  // namespace
}  // namespace jiffy::python

PyMODINIT_FUNC PyInit__core() {  // NOLINT: Python chooses the name
  return jiffy::python::guarded(jiffy::python::create_module);
}
