// Reductions and statistics. With `keepdims`, a reduced axis stays, with length 1.
#pragma once

#include <optional>

#include "jiffy/array.h"
#include "jiffy/detail/reduction_list.h"

namespace jiffy {

/// `sum` and `prod`. Integers and bools accumulate in 64 bits unless `dtype` says otherwise. Floats
/// are summed in a cascade, so the error grows with the logarithm of the length, along any axis.
#define JIFFY_DECLARE(name, Definition)                                    \
  Array name(const Array& x, const Axes& axes = {}, bool keepdims = false, \
             std::optional<DType> dtype = {});
JIFFY_TOTALS(JIFFY_DECLARE)
#undef JIFFY_DECLARE

/// Such as `max` and `min`, in which NaN wins, and tied elements share the gradient equally.
#define JIFFY_DECLARE(name, Definition) \
  Array name(const Array& x, const Axes& axes = {}, bool keepdims = false);
JIFFY_REDUCTIONS(JIFFY_DECLARE)
#undef JIFFY_DECLARE

Array any(const Array& x, const Axes& axes = {}, bool keepdims = false);
Array all(const Array& x, const Axes& axes = {}, bool keepdims = false);

/// The first position of the extreme value or of a NaN; in the flattened array if there is no axis.
Array argmax(const Array& x, std::optional<int64_t> axis = {}, bool keepdims = false);
Array argmin(const Array& x, std::optional<int64_t> axis = {}, bool keepdims = false);

/// Such as running totals and products; of the flattened array if there is no axis.
#define JIFFY_DECLARE(name, Definition) \
  Array name(const Array& x, std::optional<int64_t> axis = {}, std::optional<DType> dtype = {});
JIFFY_SCANS(JIFFY_DECLARE)
#undef JIFFY_DECLARE

Array count_nonzero(const Array& x, const Axes& axes = {}, bool keepdims = false);

/// Integers and bools give weak float64.
Array mean(const Array& x, const Axes& axes = {}, bool keepdims = false,
           std::optional<DType> dtype = {});

/// The divisor is the count less `correction`. The second is Python's `std`.
Array var(const Array& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Array stddev(const Array& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);

/// These do not overflow, and take -inf for an excluded entry.
Array logsumexp(const Array& x, const Axes& axes = {}, bool keepdims = false);
Array softmax(const Array& x, const Axes& axes = -1);
Array log_softmax(const Array& x, const Axes& axes = -1);

}  // namespace jiffy
