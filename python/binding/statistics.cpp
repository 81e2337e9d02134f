#include "subjects.h"

namespace jiffy::python {

void bind_statistics(PyObject* /*module*/) {}

}  // namespace jiffy::python
