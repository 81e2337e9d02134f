// Many picks by up to three index arrays, each read where it lies, however it is broadcast.
#pragma once

#include "core/call.h"

namespace jiffy::cpu {

/// With fewer, setting up these loops costs more than it saves.
inline constexpr int64_t many_picks = 64;

/// Calls `write(i, positions[i])` in order. Reading eight positions before their writes measured
/// a fifth faster on Zen 3 than taking turns.
template <class Integer, class Write>
[[gnu::always_inline]] inline void for_each_position(const Integer* positions, int64_t count,
                                                     const Write write) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    int64_t batch[8];
#pragma GCC unroll 8
    for (int k = 0; k < 8; ++k) batch[k] = positions[i + k];
#pragma GCC unroll 8
    for (int k = 0; k < 8; ++k) write(i + k, batch[k]);
  }
  for (; i < count; ++i) write(i, positions[i]);
}

// The indices are the inputs after the first, and pick at least one element. Each function returns
// false if the arrays are too many or of uint64, or an index is out of range.

/// Fills `out`, if there is an index for each axis of `x`.
bool try_take_elements(const Array& x, const Inputs& inputs, const Array& out);

/// Adds the contiguous `terms` in order, if `x` is a contiguous vector of float32 or float64, and
/// its indices are contiguous int32 or int64. It writes nothing if it returns false.
bool try_add_elements(const Array& x, const Inputs& inputs, const Array& terms);

/// Writes each pick's offset in `x`, in the row-major order of `shape`.
bool try_find_offsets(const Array& x, const Inputs& inputs, int first_axis, Dims shape,
                      int64_t* offsets);

}  // namespace jiffy::cpu
