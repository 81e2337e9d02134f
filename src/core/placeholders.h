// Arrays that stand for others, for the compiler, which decides where elements lie but reads none.
#pragma once

#include "core/storage.h"

namespace jiffy {

/// A storage with no elements of its own: enough for a shape rule, or to prepare a plan. Before a
/// plan runs, `point_at` gives it, and each view of it, some memory.
inline Array make_placeholder(DType dtype, Dims shape, Dims strides, Device device) {
  Array result(new_storage(dtype, shape, 0));
  set_view(result.block(), shape, strides, true);
  set_device(*result.block(), device);
  return result;
}

/// Makes a placeholder start `bytes` after the first element of `memory`, which it does not keep
/// alive.
inline void point_at(const Array& placeholder, const Array& memory, int64_t bytes) {
  placeholder.block()->data = memory.block()->data + bytes;
}

/// Where a placeholder keeps its address, for machine code to read.
inline const void* address_slot(const Array& placeholder) {
  return static_cast<const void*>(&placeholder.block()->data);
}

/// A storage of its own over the elements of `x`, which `owner` keeps alive.
inline Array make_stand_in(const Array& x, std::unique_ptr<ForeignMemory> owner) {
  return wrap_foreign(x.block()->data, x.dtype(), x.shape(), x.strides(), x.is_writable(),
                      std::move(owner), device_of(x));
}

}  // namespace jiffy
