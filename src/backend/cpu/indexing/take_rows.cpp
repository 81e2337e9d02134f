#include "backend/cpu/indexing/take_rows.h"

#include <atomic>

#include "backend/cpu/copy_bytes.h"
#include "backend/cpu/strided.h"
#include "core/element_access.h"

namespace jiffy::cpu {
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

// Rows of a table that is larger than this are likely to miss the second-level cache.
constexpr int64_t cached_bytes = int64_t{1} << 19;

// Copies rows [first, last) of the result. `Bytes` is a row's size, or 0 for any.
template <class Integer, int64_t Bytes>
bool copy_rows(const Take take, int64_t first, int64_t last) {
  const int64_t bytes = Bytes != 0 ? Bytes : take.row_bytes;
  const int64_t outer = first == 0 ? 0 : first / take.picks;
  const std::byte* from = take.from + outer * take.extent * bytes;
  std::byte* to = take.to + first * bytes;
  // Each index is used as it was checked, whatever another thread does to it.
  const auto* indices = static_cast<const volatile Integer*>(take.indices);
  for (int64_t pick = first - outer * take.picks; first < last; pick = 0) {
    const int64_t end = std::min(take.picks, pick + last - first);
    first += end - pick;
    const auto copy_next = [&] {
      int64_t position = indices[pick];
      if (!wrap_index(position, take.extent)) return false;
      copy_bytes(to, from + position * bytes, bytes);
      ++pick;
      to += bytes;
      return true;
    };
    if constexpr (Bytes != 0) {
      prefetch_if_dense(from, take.extent * bytes, end - pick);
      while (pick + 4 <= end) {
        if (!(copy_next() && copy_next() && copy_next() && copy_next())) return false;
      }
    } else if (take.extent * bytes > cached_bytes) {
      while (pick + rows_ahead < end) {
        int64_t later = indices[pick + rows_ahead];
        if (wrap_index(later, take.extent)) prefetch_row(from + later * bytes, bytes);
        if (!copy_next()) return false;
      }
    }
    while (pick < end) {
      if (!copy_next()) return false;
    }
    from += take.extent * bytes;
  }
  return true;
}

template <class Integer>
auto copier_for(int64_t row_bytes) {
  switch (row_bytes) {
    case 1:
      return copy_rows<Integer, 1>;
    case 2:
      return copy_rows<Integer, 2>;
    case 4:
      return copy_rows<Integer, 4>;
    case 8:
      return copy_rows<Integer, 8>;
    case 12:
      return copy_rows<Integer, 12>;
    case 16:
      return copy_rows<Integer, 16>;
    default:
      return copy_rows<Integer, 0>;
  }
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
  if (out.size() <= cheap_grain && rows <= 2 * element_grain) return copy(take, 0, rows);
  std::atomic<bool> in_range = true;
  const int64_t grain = std::clamp<int64_t>(cheap_grain / row, 1, element_grain);
  parallel_ranges(rows, grain, [&](int64_t first, int64_t last) {
    if (!copy(take, first, last)) in_range = false;
  });
  return in_range;
}

}  // namespace jiffy::cpu
