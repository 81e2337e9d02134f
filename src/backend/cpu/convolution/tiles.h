// Convolution by matrix products with patches of the input. It serves every dtype.
#pragma once

#include "backend/cpu/convolution/geometry.h"

namespace jiffy::convolution {

/// The groups are the first axis of all three arrays.
void compute_by_tiles(const Problem& problem, const Addresses& data);

}  // namespace jiffy::convolution
