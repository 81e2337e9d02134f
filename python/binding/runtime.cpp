// Threads, memory, the kernels in use and the machine's limits.
#include "jiffy/runtime.h"

#include "binding/binder.h"
#include "binding/module.h"
#include "core/probes.h"

namespace jiffy::python {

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
  scope.def("_probe_memory(read, written, streams, threads, passes, /)",
            "The bytes a second of passes that read and write so many, shared among the threads.",
            [](int64_t read, int64_t written, bool streams, int64_t threads, int64_t passes) {
              return static_cast<int64_t>(probe_memory(read, written, streams, threads, passes));
            });
  scope.def("_probe_multiply_adds(dtype, threads, count, /)",
            "The multiply-adds a second of threads that each make `count`, in registers.",
            [](DType dtype, int64_t threads, int64_t count) {
              return static_cast<int64_t>(probe_multiply_adds(dtype, threads, count));
            });
  check(PyModule_AddStringConstant(module, "__version__", JIFFY_VERSION));
}

}  // namespace jiffy::python
