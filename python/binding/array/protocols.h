// The special methods by which NumPy, PyTorch and others take an Array.
#pragma once

namespace jiffy::python {

void bind_array_protocols();

}  // namespace jiffy::python
