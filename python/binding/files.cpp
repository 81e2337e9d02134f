#include "subjects.h"

namespace jiffy::python {

void bind_files(PyObject* /*module*/) {}

}  // namespace jiffy::python
