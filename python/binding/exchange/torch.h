// Guards against the ways in which PyTorch mistreats memory that it borrows or lends.
#pragma once

#include "binding/python.h"
#include "jiffy/array.h"

namespace jiffy::python {

/// Whether the running Python code is PyTorch's, which writes even to what is flagged read-only.
bool is_called_from_torch();

/// `torch.asarray` takes any buffer for a vector, and for one of the dtype that it is told or
/// assumes. This throws if it is what asks for `x`'s buffer, and would misread it.
void refuse_misreading_by_torch(const Array& x, int buffer_flags);

/// For a tensor, an alias whose memory `resize_` and `set_` cannot free. Anything else as it is.
Ref pinned_if_tensor(PyObject* producer);

}  // namespace jiffy::python
