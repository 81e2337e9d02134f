// The members of the family of reductions and prefix scans.
#pragma once

#include <cstdint>

#include "jiffy/detail/reduction_list.h"

// Members that have a signature of their own, or that only the library's own ops call.
#define JIFFY_OTHER_REDUCTIONS(X) \
  X(any, Any)                     \
  X(all, All)                     \
  X(sum_of_squares, SumOfSquares) \
  X(argmax, ArgMax)               \
  X(argmin, ArgMin)

#define JIFFY_REDUCTIONS_AND_SCANS(X) \
  JIFFY_TOTALS(X) JIFFY_REDUCTIONS(X) JIFFY_OTHER_REDUCTIONS(X) JIFFY_SCANS(X)

namespace jiffy {

enum class ReductionKind : uint8_t {
#define JIFFY_ENUMERATE(name, Definition) name,
  JIFFY_REDUCTIONS_AND_SCANS(JIFFY_ENUMERATE)
#undef JIFFY_ENUMERATE
      count
};

constexpr bool is_scan(ReductionKind kind) { return kind > ReductionKind::argmin; }

/// Whether it gives the int64 position of the first element that wins.
constexpr bool locates(ReductionKind kind) {
  return kind == ReductionKind::argmax || kind == ReductionKind::argmin;
}

}  // namespace jiffy
