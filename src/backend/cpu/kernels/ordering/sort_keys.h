// Elements as unsigned integers that are in the same order, so that one loop serves every dtype.
//
// Both zeros have one key, and so do all NaNs. Keys are a private copy: another thread that writes
// to the elements can change a result, but cannot drive a loop out of bounds.
#pragma once

#include <cstddef>
#include <cstdint>

#include "jiffy/dtype.h"

namespace jiffy::kernels::order {

/// Contiguous elements.
struct Elements {
  const std::byte* at(int64_t i) const { return data + i * itemsize_of(dtype); }
  Elements slice(int64_t first, int64_t length) const { return {at(first), dtype, length}; }

  const std::byte* data;
  DType dtype;
  int64_t count;
};

enum class Direction : uint8_t {
  ascending,   // and then NaN
  descending,  // and then NaN
  reversed,    // NaN, and then descending
};

/// For real dtypes no wider than the key. Returns whether `decode` would give back the same bits,
/// which it does not for -0.0 or an unusual NaN.
template <class Key>
bool encode(Elements elements, Direction direction, Key* keys);

/// Keys of 32 bits are for real dtypes of up to 4 bytes, and those of 64 for the rest. Elements as
/// wide as their keys may take their place.
template <class Key>
void decode(const Key* keys, int64_t count, Direction direction, DType dtype, std::byte* out);

/// A complex element's key has two words, and the minor one decides ties.
void encode_complex(Elements elements, Direction direction, uint64_t* major, uint64_t* minor);

/// An ascending key that compares exactly with those of every other dtype.
using WideKey = unsigned __int128;
using WideKeyReader = WideKey (*)(const std::byte* element);
WideKeyReader wide_key_reader(DType dtype);
bool is_nan(WideKey key);

}  // namespace jiffy::kernels::order
