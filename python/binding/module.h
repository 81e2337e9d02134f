// Each subject adds its names to the module.
#pragma once

#include <vector>

#include "binding/python.h"
#include "core/device.h"
#include "jiffy/indexing.h"
#include "jiffy/printing.h"

namespace jiffy {
class Tape;
}

namespace jiffy::python {

void bind_array_type(PyObject* module);
void bind_dtypes(PyObject* module);
void bind_creation(PyObject* module);
void bind_elementwise(PyObject* module);
void bind_reductions(PyObject* module);
void bind_views(PyObject* module);
void bind_join(PyObject* module);
void bind_split(PyObject* module);
void bind_diagonals(PyObject* module);
void bind_repeat_and_roll(PyObject* module);
void bind_pad(PyObject* module);
void bind_insert_and_delete(PyObject* module);
void bind_choose_and_put(PyObject* module);
void bind_grids(PyObject* module);
void bind_indexing(PyObject* module);
void bind_linalg(PyObject* module);
void bind_sorting(PyObject* module);
void bind_sets(PyObject* module);
void bind_statistics(PyObject* module);
void bind_products(PyObject* module);
void bind_convolution(PyObject* module);
void bind_dlpack(PyObject* module);
void bind_pickling(PyObject* module);
void bind_files(PyObject* module);
void bind_dtype_queries(PyObject* module);
void bind_printing(PyObject* module);
void bind_elementwise_composites(PyObject* module);
void bind_generator(PyObject* module);
void bind_trees(PyObject* module);
void bind_differentiation(PyObject* module);
void bind_custom_vjp(PyObject* module);
void bind_vmap(PyObject* module);
void bind_ragged(PyObject* module);
void bind_scan(PyObject* module);
void bind_control_flow(PyObject* module);
void bind_compile(PyObject* module);
void bind_training(PyObject* module);
void bind_profile(PyObject* module);
void bind_runtime(PyObject* module);
void bind_devices(PyObject* module);

// Array's slots, which must be set before the type is made ready.
void set_operator_slots(PyTypeObject& type, PyNumberMethods& number);
void set_indexing_slots(PyTypeObject& type);
void set_printing_slots(PyTypeObject& type);

/// What stands between a subscript's brackets.
std::vector<Index> to_entries(PyObject* key);

Device device_named(const char* operation, const std::string& name);

const PrintOptions& print_options();

/// Shows the garbage collector what the custom_vjp rules on a tape hold, unless vmap wrapped them.
int traverse_rules(const Tape& tape, visitproc visit, void* arg);

/// Sends the calls of compiled functions by way of the profiler, or straight again.
void divert_compiled(bool to_profiled);

}  // namespace jiffy::python
