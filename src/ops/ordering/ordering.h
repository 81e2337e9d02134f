// What sets and statistics need of sorting and searching.
#pragma once

#include "jiffy/array.h"

namespace jiffy {

/// The elements that a sort along the last axis would put at `ranks`, without the sort. The int64
/// ranks lie along their last axis, and the others broadcast to those of `x`, whose rows are not
/// empty.
Array order_statistics(const Array& x, const Array& ranks);

/// An operand to compare with elements of `dtype`. A scalar adopts that dtype if it can, and
/// otherwise keeps its exact value.
Array comparable(const char* operation, const Operand& value, DType dtype);

/// For each element, its bin of a histogram, counted from 1. Outside them, 0 or the number of
/// edges.
Array histogram_bins(const Array& x, const Array& edges);

}  // namespace jiffy
