// jiffy.linalg.
#include "binder.h"
#include "jiffy/jiffy.h"
#include "subjects.h"

namespace jiffy::python {

void bind_linalg(PyObject* module) {
  const Scope scope = Scope::submodule(module, "linalg");
  scope.def("vector_norm(x, /, *, axis=None, keepdims=False, ord=2)",
            "The norm of order `ord` over these axes, or all. Its gradient at the origin is 0.",
            [](const Array& x, const Axes& axes, bool keepdims, double order) {
              return linalg::vector_norm(x, axes, keepdims, order);
            });
}

}  // namespace jiffy::python
