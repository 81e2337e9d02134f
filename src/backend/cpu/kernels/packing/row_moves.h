// Copying and adding rows of memory, as convolutions and products do round their kernels.
#pragma once

#include <cstdint>

namespace jiffy::kernels {

/// Contiguous rows that start `step` bytes apart.
struct Rows {
  void* data;
  int64_t step;
};

/// Each works on `count` rows of `bytes`, in order. The rows of `to` may overlap each other.
void copy_rows(Rows to, Rows from, int64_t count, int64_t bytes);

/// `to += from`, for float and double.
template <class T>
void add_rows(Rows to, Rows from, int64_t count, int64_t bytes);

}  // namespace jiffy::kernels
