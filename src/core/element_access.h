// The addresses of an array's elements in the host's memory.
//
// Only a back end, and code that moves data into or out of Jiffy, may include this.
#pragma once

#include "core/storage.h"

namespace jiffy {

/// The first element's address, unchecked. The array is no tracer.
inline std::byte* bytes_of(const Array& x) { return x.block()->data; }

template <class T>
T* elements_of(const Array& x) {
  return reinterpret_cast<T*>(bytes_of(x));
}

}  // namespace jiffy
