#include "backend/cpu/copy_bytes.h"

#include <cstddef>

namespace jiffy {

void copy_in_pieces(void* to, const void* from, int64_t bytes) {
  for (int64_t done = 0, piece = 1024; done < bytes; done += piece) {
    asm("" : "+r"(piece));  // A compiler that knew the size would use `rep movs` itself.
    std::memcpy(static_cast<std::byte*>(to) + done, static_cast<const std::byte*>(from) + done,
                bytes - done < piece ? bytes - done : piece);
  }
}

}  // namespace jiffy
