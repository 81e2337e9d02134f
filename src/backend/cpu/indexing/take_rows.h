// The commonest gather, without the general one's lists of offsets.
#pragma once

#include "jiffy/array.h"

namespace jiffy::cpu {

/// About 5 us of picking single elements.
inline constexpr int64_t element_grain = int64_t{1} << 13;

/// How many picks ahead a row is fetched. The processor cannot guess where the next one starts.
inline constexpr int64_t rows_ahead = 4;

/// Starts loading a row's first lines, from which the processor finds the rest.
[[gnu::always_inline]] inline void prefetch_row(const std::byte* row, int64_t bytes) {
  for (int64_t at = 0; at < bytes && at < 512; at += 64) __builtin_prefetch(row + at);
}

/// Starts loading all of a stretch that fits the first-level cache, if `picks` will use most lines.
/// Picks in no order would otherwise wait for each.
[[gnu::always_inline]] inline void prefetch_if_dense(const std::byte* from, int64_t bytes,
                                                     int64_t picks) {
  if (bytes < 512 || bytes > 16384 || picks * 32 < bytes) return;
  for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(from + at);
}

/// Counts a negative index from the end. Returns whether it is in range.
[[gnu::always_inline]] inline bool wrap_index(int64_t& index, int64_t extent) {
  index += extent & (index >> 63);
  return __builtin_expect(static_cast<uint64_t>(index) < static_cast<uint64_t>(extent), true);
}

/// Fills `out` with the entries at `indices` along `axis`, if both arrays are contiguous and the
/// indices are int32 or int64. Returns false otherwise, or if an index is out of range.
bool try_take_rows(const Array& x, const Array& indices, int axis, const Array& out);

}  // namespace jiffy::cpu
