#include "subjects.h"

namespace jiffy::python {

void bind_convolution(PyObject* /*module*/) {}

}  // namespace jiffy::python
