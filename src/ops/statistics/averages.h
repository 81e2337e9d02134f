// What the binding needs to know of weighted averages.
#pragma once

#include "jiffy/error.h"

namespace jiffy {

/// The weights sum to zero. Python raises ZeroDivisionError.
struct ZeroWeights : ValueError {
  using ValueError::ValueError;
};

}  // namespace jiffy
