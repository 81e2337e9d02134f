#include "subjects.h"

namespace jiffy::python {

void bind_sorting(PyObject* /*module*/) {}

}  // namespace jiffy::python
