// Repeating and rolling.
#pragma once

#include <optional>

#include "jiffy/array.h"

namespace jiffy {

/// Each entry along an axis, or of the flattened array, several times in a row. There is one count
/// for all entries, or one for each.
Array repeat(const Array& x, int64_t count, std::optional<int64_t> axis = {});
Array repeat(const Array& x, Dims counts, std::optional<int64_t> axis = {});

/// The whole of `x`, repeated along each axis. The shorter of the shape and the counts gets leading
/// ones.
Array tile(const Array& x, Dims counts);

/// A copy of any size, filled with the elements in row-major order, which start again when they run
/// out. Zeros if there are none.
Array resize(const Array& x, Dims shape);

/// A copy with the entries moved towards the end; those that fall off come back at the start.
/// Without axes it rolls the flattened array, and keeps the shape.
Array roll(const Array& x, Dims shifts, std::optional<Dims> axes = {});

}  // namespace jiffy
