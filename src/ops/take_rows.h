// The commonest gather, without the general one's lists of offsets.
#pragma once

#include "jiffy/array.h"

namespace jiffy {

/// Fills `out` with the entries at `indices` along `axis`, if both arrays are contiguous and the
/// indices are int32 or int64. Returns false otherwise, or if an index is out of range.
bool try_take_rows(const Array& x, const Array& indices, int axis, const Array& out);

}  // namespace jiffy
