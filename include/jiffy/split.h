// Cutting arrays into views.
#pragma once

#include <vector>

#include "jiffy/array.h"

namespace jiffy {

/// The entries along an axis. Those of a vector are 0-d copies.
std::vector<Array> unstack(const Array& x, int64_t axis = 0);

/// Equal parts. The count must divide the length.
std::vector<Array> split(const Array& x, int64_t count, int64_t axis = 0);

/// Parts whose lengths differ by 1 at most, the longer ones first.
std::vector<Array> array_split(const Array& x, int64_t count, int64_t axis = 0);

/// The parts before, between and after `positions`, which are read as a slice's bounds are.
std::vector<Array> split_at(const Array& x, Dims positions, int64_t axis = 0);

}  // namespace jiffy
