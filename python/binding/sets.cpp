#include "subjects.h"

namespace jiffy::python {

void bind_sets(PyObject* /*module*/) {}

}  // namespace jiffy::python
