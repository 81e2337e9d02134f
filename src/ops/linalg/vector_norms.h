// Roots of sums of powers that neither overflow nor vanish on the way.
#pragma once

#include "jiffy/array.h"

namespace jiffy {

/// `sum(abs(x) ** 2)`, in the real form of `chained_as(x.dtype())`.
Array sum_of_squared_sizes(const Array& x, const Axes& axes, bool keepdims);

/// `sqrt(sum(abs(x) ** 2) / divisor)`, in the same dtype. The divisor
/// broadcasts to the result, and takes no gradient.
Array root_mean_square(const Array& x, const Axes& axes, bool keepdims, const Operand& divisor);

/// `vector_norm`, before it is rounded to half precision.
Array wide_norm(const Array& x, const Axes& axes, bool keepdims, double order);

}  // namespace jiffy
