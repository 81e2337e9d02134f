#include "subjects.h"

namespace jiffy::python {

void bind_inspection(PyObject* /*module*/) {}

}  // namespace jiffy::python
