// Products and norms.
#pragma once

#include "jiffy/array.h"

namespace jiffy {

/// NumPy's `x @ y`: leading axes are a batch and broadcast, and a vector acts as a row on the left
/// and as a column on the right.
Array matmul(const Array& x, const Array& y);

namespace linalg {

/// The order may be any number, or infinite. The gradient at the origin is 0.
Array vector_norm(const Array& x, const Axes& axes = {}, bool keepdims = false, double order = 2);

}  // namespace linalg

}  // namespace jiffy
