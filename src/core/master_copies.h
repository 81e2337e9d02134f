// Float32 copies of half-precision arrays, for updates that have no object to keep them in.
#pragma once

#include "core/storage.h"

namespace jiffy {

/// The one that was attached to these very elements, or no array.
Array find_master(const Array& x);

/// For an `x` that has none. It lives as long as `x`'s storage.
void attach_master(const Array& x, Array master);

/// For a storage that is being destroyed.
void drop_masters(const Block& storage) noexcept;

}  // namespace jiffy
