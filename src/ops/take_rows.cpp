#include "ops/take_rows.h"

#include <atomic>

#include "core/bytes.h"
#include "ops/strided.h"

namespace jiffy {
namespace {

// `x` as (outer, extent, row), and `out` as (outer, picks, row).
struct Take {
  const std::byte* from;
  std::byte* to;
  const void* indices;
  int64_t extent;
  int64_t picks;
  int64_t row_bytes;
};

// Copies rows [first, last) of the result. `Bytes` is a row's size, or 0 for any.
template <class Integer, int64_t Bytes>
bool copy_rows(const Take take, int64_t first, int64_t last) {
  const int64_t bytes = Bytes != 0 ? Bytes : take.row_bytes;
  const int64_t outer = first == 0 ? 0 : first / take.picks;
  const std::byte* from = take.from + outer * take.extent * bytes;
  // Each index is read once, so another thread cannot change it between its check and its use.
  const auto* indices = static_cast<const volatile Integer*>(take.indices);
  for (int64_t pick = first - outer * take.picks; first < last; ++first) {
    const int64_t index = indices[pick];
    const int64_t position = index < 0 ? index + take.extent : index;
    if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(take.extent)) return false;
    copy_bytes(take.to + first * bytes, from + position * bytes, bytes);
    if (++pick == take.picks) {
      pick = 0;
      from += take.extent * bytes;
    }
  }
  return true;
}

template <class Integer>
auto copier_for(int64_t row_bytes) {
  if (row_bytes == 1) return copy_rows<Integer, 1>;
  if (row_bytes == 4) return copy_rows<Integer, 4>;
  return row_bytes == 8 ? copy_rows<Integer, 8> : copy_rows<Integer, 0>;
}

}  // namespace

bool try_take_rows(const Array& x, const Array& indices, int axis, const Array& out) {
  if (!x.is_contiguous() || !indices.is_contiguous() || out.size() == 0 ||
      (indices.dtype() != int64 && indices.dtype() != int32)) {
    return false;
  }
  const int64_t row = element_count(x.shape().slice(axis + 1, x.ndim()));
  const int64_t rows = element_count(x.shape().slice(0, axis)) * indices.size();
  const Take take{bytes_of(x),     bytes_of(out),  bytes_of(indices),
                  x.shape()[axis], indices.size(), row * x.itemsize()};
  const auto copy = indices.dtype() == int64 ? copier_for<int64_t>(take.row_bytes)
                                             : copier_for<int32_t>(take.row_bytes);
  if (out.size() <= cheap_grain) return copy(take, 0, rows);
  std::atomic<bool> in_range = true;
  parallel_ranges(rows, std::max<int64_t>(1, cheap_grain / row), [&](int64_t first, int64_t last) {
    if (!copy(take, first, last)) in_range = false;
  });
  return in_range;
}

}  // namespace jiffy
