// The extension module, jiffy._core.
#include "binding/binder.h"
#include "binding/subjects.h"
#include "jiffy/runtime.h"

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

constexpr std::pair<const char*, void (*)(PyObject*)> subjects[] = {
    {"Types", bind_interpreter},
    {"Types", bind_array_type},
    {"Types", bind_dtypes},
    {"Dtypes", bind_inspection},
    {"Creation", bind_creation},
    {"Elementwise", bind_elementwise},
    {"Elementwise", bind_predicates},
    {"Reductions", bind_reductions},
    {"Statistics", bind_statistics},
    {"Arranging", bind_manipulation},
    {"Arranging", bind_arranging},
    {"Indexing", bind_indexing},
    {"Sorting and sets", bind_sorting},
    {"Sorting and sets", bind_sets},
    {"Products", bind_products},
    {"Products", bind_convolution},
    {"Products", bind_linalg},
    {"Exchange and files", bind_dlpack},
    {"Exchange and files", bind_pickling},
    {"Exchange and files", bind_files},
    {"Printing", bind_printing},
    {"Transforms", bind_random},
    {"Transforms", bind_trees},
    {"Transforms", bind_differentiation},
    {"Transforms", bind_custom_vjp},
    {"Transforms", bind_mapping},
    {"Transforms", bind_scan},
    {"Transforms", bind_ragged},
    {"Transforms", bind_compile},
    {"Transforms", bind_training},
    {"Runtime", bind_runtime},
    {"Runtime", bind_profile},
    {"Runtime", bind_probes},
    {"Runtime", bind_devices},
};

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
  // For the reference page: each title, and how many of the module's names are defined by its end.
  const Ref sections = Ref::steal(PyList_New(0));
  for (const auto& [title, bind] : subjects) {
    bind(module.get());
    const int64_t names = PyDict_Size(PyModule_GetDict(module.get()));
    check(PyList_Append(sections.get(), pack(to_python(title), to_python(names)).get()));
  }
  check(PyModule_AddObjectRef(module.get(), "_sections", sections.get()));
  return module;
}

}  // namespace
}  // namespace jiffy::python

PyMODINIT_FUNC PyInit__core() {  // NOLINT: Python chooses the name
  return jiffy::python::guarded(jiffy::python::create_module);
}
