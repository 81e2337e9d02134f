// Exchanging a Ragged with Arrow's list arrays, through its C data and stream interfaces. jiffy.h
// leaves this header out. Take the structs from <arrow/c/abi.h>, nanoarrow or any other copy.
#pragma once

#include "jiffy/ragged.h"

struct ArrowSchema;
struct ArrowArray;
struct ArrowArrayStream;

namespace jiffy {

/// Fills both structs with a large_list, in which each feature axis is a fixed_size_list. The
/// values are shared unless they are bool or not contiguous. Any thread may release the structs.
void to_arrow(const Ragged& x, ArrowSchema& schema, ArrowArray& array);

/// A list, large_list or fixed_size_list without nulls. The values are read-only, and shared unless
/// they are bool or misaligned. It takes over both structs, even if it throws.
Ragged from_arrow(ArrowSchema& schema, ArrowArray& array);

/// The same for all of a stream's arrays. If more than one has values, they are copied.
Ragged from_arrow(ArrowArrayStream& stream);

}  // namespace jiffy
