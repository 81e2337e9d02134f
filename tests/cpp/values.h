// Comparing arrays in tests.
#pragma once

#include <vector>

#include "jiffy/jiffy.h"

namespace jiffy {

using Values = std::vector<double>;

/// The elements in row-major order.
inline Values values_of(const Array& x) {
  const Array packed = astype(x, float64);
  return {packed.data<double>(), packed.data<double>() + packed.size()};
}

}  // namespace jiffy
