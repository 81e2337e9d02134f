// Products of matrices.
#pragma once

#include "jiffy/array.h"

namespace jiffy {

/// NumPy's `x @ y`: leading axes are a batch and broadcast, and a vector acts as a row on the left
/// and as a column on the right.
Array matmul(const Array& x, const Array& y);

}  // namespace jiffy
