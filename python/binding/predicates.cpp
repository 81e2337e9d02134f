#include "subjects.h"

namespace jiffy::python {

void bind_predicates(PyObject* /*module*/) {}

}  // namespace jiffy::python
