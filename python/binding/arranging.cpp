#include "subjects.h"

namespace jiffy::python {

void bind_arranging(PyObject* /*module*/) {}

}  // namespace jiffy::python
