// The extension module, jiffy._core.
#include "binding/module.h"
#include "binding/binder.h"

namespace jiffy::python {
namespace {

constexpr std::pair<const char*, void (*)(PyObject*)> subjects[] = {
    {"Types", bind_interpreter},
    {"Types", bind_array_type},
    {"Types", bind_dtypes},
    {"Dtypes", bind_dtype_queries},
    {"Creation", bind_creation},
    {"Elementwise", bind_elementwise},
    {"Elementwise", bind_elementwise_composites},
    {"Reductions", bind_reductions},
    {"Statistics", bind_statistics},
    {"Arranging", bind_views},
    {"Arranging", bind_join},
    {"Arranging", bind_split},
    {"Arranging", bind_diagonals},
    {"Arranging", bind_repeat_and_roll},
    {"Arranging", bind_pad},
    {"Arranging", bind_insert_and_delete},
    {"Arranging", bind_choose_and_put},
    {"Arranging", bind_grids},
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
    {"Transforms", bind_generator},
    {"Transforms", bind_trees},
    {"Transforms", bind_differentiation},
    {"Transforms", bind_custom_vjp},
    {"Transforms", bind_vmap},
    {"Transforms", bind_scan},
    {"Transforms", bind_control_flow},
    {"Transforms", bind_ragged},
    {"Transforms", bind_compile},
    {"Transforms", bind_training},
    {"Runtime", bind_runtime},
    {"Runtime", bind_profile},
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
