#include "backend/cpu/kernels/packing/row_moves.h"

#include <cstddef>
#include <cstring>

namespace jiffy::kernels {
namespace {

template <class T>
T* row_of(Rows rows, int64_t i) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(rows.data) + i * rows.step);
}

// A row is `Pieces` moves of `Size` bytes. The last is moved back to end where the row does.
template <int Size, int Pieces>
void copy_short_rows(Rows to, Rows from, int64_t count, int64_t bytes) {
  for (int64_t i = 0; i < count; ++i) {
    for (int piece = 0; piece < Pieces; ++piece) {
      const int64_t at = piece == Pieces - 1 ? bytes - Size : piece * Size;
      std::memcpy(row_of<std::byte>(to, i) + at, row_of<std::byte>(from, i) + at, Size);
    }
  }
}

// Every processor that we build for has vectors of this size.
template <class T>
struct Lanes {
  using Vector [[gnu::vector_size(16), gnu::aligned(alignof(T)), gnu::may_alias]] = T;
  static constexpr int64_t count = 16 / sizeof(T);

  static Vector& at(T* elements) { return *reinterpret_cast<Vector*>(elements); }
};

}  // namespace

void copy_rows(Rows to, Rows from, int64_t count, int64_t bytes) {
  if (bytes > 64 || bytes < 4) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(row_of<std::byte>(to, i), row_of<std::byte>(from, i), bytes);
    }
    return;
  }
  const auto copy = bytes > 48   ? copy_short_rows<16, 4>
                    : bytes > 32 ? copy_short_rows<16, 3>
                    : bytes > 16 ? copy_short_rows<16, 2>
                    : bytes > 8  ? copy_short_rows<8, 2>
                                 : copy_short_rows<4, 2>;
  copy(to, from, count, bytes);
}

template <class T>
void add_rows(Rows to, Rows from, int64_t count, int64_t bytes) {
  using L = Lanes<T>;
  const int64_t length = bytes / int64_t{sizeof(T)};
  for (int64_t i = 0; i < count; ++i) {
    T* sums = row_of<T>(to, i);
    T* terms = row_of<T>(from, i);
    int64_t j = 0;
#pragma GCC unroll 2
    for (; j + L::count <= length; j += L::count) L::at(sums + j) += L::at(terms + j);
    for (; j < length; ++j) sums[j] += terms[j];
  }
}

template void add_rows<float>(Rows, Rows, int64_t, int64_t);
template void add_rows<double>(Rows, Rows, int64_t, int64_t);

}  // namespace jiffy::kernels
