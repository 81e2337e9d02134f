#include "subjects.h"

namespace jiffy::python {

void bind_products(PyObject* /*module*/) {}

}  // namespace jiffy::python
