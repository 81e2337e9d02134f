// The last step of the composite forms of logsumexp.
#pragma once

#include <cmath>

#include "jiffy/elementwise.h"

namespace jiffy {

/// `log` of a sum of exponentials. A sum of 0, from terms that are all masked, has a slope of 0.
inline Array log_of_total(const Array& total) {
  const Array is_masked = total == 0;
  return where(is_masked, -INFINITY, log(where(is_masked, 1, total)));
}

}  // namespace jiffy
