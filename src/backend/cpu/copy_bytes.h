// Copying memory.
#pragma once

#include <cstdint>
#include <cstring>

namespace jiffy {

void copy_in_pieces(void* to, const void* from, int64_t bytes);

/// `memcpy`, less two of its costs. A call takes longer than moving one element. And from 2 KiB up
/// glibc uses `rep movsb`, which Zen 3 runs 20 times slower when the destination is a few bytes
/// past the source within a page, as it is in `y[1:] = x[:-1]`.
[[gnu::always_inline]] inline void copy_bytes(void* to, const void* from, int64_t bytes) {
  const uintptr_t lead =
      (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) % 4096;
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes >= 2048 && lead != 0 && lead < 32) {
    copy_in_pieces(to, from, bytes);
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace jiffy
