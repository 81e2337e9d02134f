// Preparing the operands of a composite. An array that needs no change is not copied.
#pragma once

#include "core/element_types.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"

namespace jiffy {

/// A dtype fit for a chain of steps, so that the result is rounded only once. Integers go to
/// weak float64, which holds far more of them exactly.
constexpr DType chained_as(DType dtype) { return computed_as(floating(dtype)); }

inline Array widened(const Array& x) { return astype(x, chained_as(x.dtype()), false); }

inline Array conjugated(const Array& x) { return is_complex(x.dtype()) ? conj(x) : x; }

}  // namespace jiffy
