#include "subjects.h"

namespace jiffy::python {

void bind_printing(PyObject* /*module*/) {}

}  // namespace jiffy::python
