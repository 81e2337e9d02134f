#include "subjects.h"

namespace jiffy::python {

void bind_dlpack(PyObject* /*module*/) {}

}  // namespace jiffy::python
