// What the ops along axes share.
#pragma once

#include "primitives/reduction.h"

namespace jiffy {

/// `sum`, and the sum of squares of a real array, in an inexact dtype that is not half precision.
Array sum_as(DType computed, const Array& x, const Axes& axes, bool keepdims);
Array sum_of_squares_as(DType computed, const Array& x, const Axes& axes, bool keepdims);

/// How many elements go into each result, for axes that are yet to be checked.
int64_t count_along(const char* operation, const Array& x, const Axes& axes);

/// For a reduction with no identity: throws if no element would go into a result.
void check_reducible(const char* operation, const Array& x, const Axes& axes);

}  // namespace jiffy
