#include "backend/cpu/indexing/take_elements.h"

#include <atomic>
#include <cstring>

#include "backend/cpu/indexing/take_rows.h"
#include "backend/cpu/strided.h"
#include "core/element_access.h"

namespace jiffy::cpu {
namespace {

constexpr int most_arrays = StridedLoop::max_operands - 1;

// The indices along one axis, for one row of picks.
struct Axis {
  const int64_t* indices;
  int64_t step;
  int64_t extent;
  int64_t stride;

  // Adds the current index's offset, unless it is out of range. Each index is read once, so
  // another thread cannot change it between its check and its use.
  [[gnu::always_inline]] bool add_to(int64_t& offset) const {
    int64_t position = *static_cast<const volatile int64_t*>(indices);
    if (!wrap_index(position, extent)) return false;
    offset += position * stride;
    return true;
  }
};

// Writes `count` elements of `Bytes` each, or if that is 0, their offsets.
template <int64_t Bytes, int Varying>
bool walk_row(std::byte* to, const std::byte* from, int64_t start, const Axis* varying,
              int64_t count) {
  Axis axes[Varying];
  std::copy_n(varying, Varying, axes);
  if (Bytes != 0 && Varying == 1 && axes[0].stride == 1) {
    prefetch_if_dense(from + start * Bytes, axes[0].extent * Bytes, count);
  }
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = start;
#pragma GCC unroll 3
    for (Axis& axis : axes) {
      if (!axis.add_to(offset)) return false;
      axis.indices += axis.step;
    }
    if constexpr (Bytes == 0) {
      std::memcpy(to + i * sizeof offset, &offset, sizeof offset);
    } else {
      std::memcpy(to + i * Bytes, from + offset * Bytes, Bytes);
    }
  }
  return true;
}

// Finds a batch of offsets and then reads them. A loop that did both would be too long for the
// processor to wait on many cache misses at once.
template <int64_t Bytes, int Varying>
bool walk_in_batches(std::byte* to, const std::byte* from, int64_t start, const Axis* varying,
                     int64_t count) {
  constexpr int64_t batch = 256;
  int64_t offsets[batch];
  Axis axes[Varying];
  std::copy_n(varying, Varying, axes);
  for (; count > 0; count -= batch, to += batch * Bytes) {
    const int64_t length = std::min(batch, count);
    if (!walk_row<0, Varying>(reinterpret_cast<std::byte*>(offsets), from, start, axes, length)) {
      return false;
    }
    for (int64_t i = 0; i < length; ++i)
      std::memcpy(to + i * Bytes, from + offsets[i] * Bytes, Bytes);
    for (Axis& axis : axes) axis.indices += length * axis.step;
  }
  return true;
}

using RowWalker = decltype(&walk_row<0, 1>);

constexpr RowWalker offset_walkers[most_arrays] = {walk_row<0, 1>, walk_row<0, 2>, walk_row<0, 3>};

template <int64_t Bytes>
constexpr RowWalker walkers[most_arrays] = {walk_row<Bytes, 1>, walk_in_batches<Bytes, 2>,
                                            walk_in_batches<Bytes, 3>};

// `out` is contiguous, and has the indices' common shape.
bool walk(const Array& x, const Inputs& inputs, int first_axis, const Region& out,
          const RowWalker* by_varying) {
  const int count = inputs.size() - 1;
  Array spares[most_arrays];
  Region operands[] = {out, out, out, out};
  for (int i = 0; i < count; ++i) {
    const Array& given = inputs[i + 1];
    if (given.dtype() == uint64) return false;
    operands[i + 1] = given.dtype() == int64 ? given : spares[i] = dense_copy(given, int64);
  }
  const StridedLoop loop(out.shape, std::span(operands, count + 1));
  if (loop.column_stride(0) != 1) return false;

  // An index that is the same all along a row is checked once for it.
  int order[most_arrays] = {0, 1, 2};
  const auto varies = [&](int i) { return loop.column_stride(i + 1) != 0; };
  const auto varying = static_cast<int>(
      std::max<ptrdiff_t>(1, std::partition(order, order + count, varies) - order));

  std::atomic<bool> in_range = true;
  const int64_t width = std::min(loop.columns(), element_grain);
  const auto walk_tile = [&](const StridedLoop::Offsets& at, int64_t rows, int64_t columns) {
    Axis axes[most_arrays];
    for (int64_t row = 0; row < rows; ++row) {
      const auto offset_of = [&](int operand) {
        return at[operand] + row * loop.row_stride(operand);
      };
      int64_t start = 0;
      for (int k = 0; k < count; ++k) {
        const int i = order[k];
        axes[k] = {reinterpret_cast<const int64_t*>(operands[i + 1].data) + offset_of(i + 1),
                   loop.column_stride(i + 1), x.shape()[first_axis + i],
                   x.strides()[first_axis + i]};
        if (k >= varying && !axes[k].add_to(start)) return false;
      }
      std::byte* to = out.data + offset_of(0) * itemsize_of(out.dtype);
      if (!by_varying[varying - 1](to, bytes_of(x), start, axes, columns)) return false;
    }
    return true;
  };
  loop.for_each_tile(element_grain / width, width, element_grain,
                     [&](const StridedLoop::Offsets& at, int64_t rows, int64_t columns) {
                       if (!walk_tile(at, rows, columns)) in_range = false;
                     });
  return in_range;
}

template <class Integer>
bool are_in_range(const Integer* indices, int64_t count, int64_t extent) {
  std::atomic<bool> in_range = true;
  parallel_ranges(count, cheap_grain, [=, &in_range](int64_t first, int64_t last) {
    const auto bound = static_cast<uint64_t>(extent);
    const auto is_outside = [bound](int64_t index) { return index + bound >= 2 * bound; };
    if (std::any_of(indices + first, indices + last, is_outside)) in_range = false;
  });
  return in_range;
}

// On one thread: finding a thread's share of the indices takes as long as adding them all.
template <class T, class Integer>
bool add_elements(const Array& x, const Array& given, const Array& packed) {
  const int64_t count = given.size();
  const int64_t extent = x.size();
  if (!are_in_range(elements_of<const Integer>(given), count, extent)) return false;
  const volatile Integer* indices = elements_of<const Integer>(given);
  const T* terms = elements_of<const T>(packed);
  T* sums = elements_of<T>(x);
  // Each is checked again, since another thread may have changed it.
  for_each_position(indices, count, [=](int64_t i, int64_t position) {
    if (wrap_index(position, extent)) sums[position] += terms[i];
  });
  return true;
}

}  // namespace

bool try_add_elements(const Array& x, const Inputs& inputs, const Array& terms) {
  const Array& indices = inputs[1];
  if (x.ndim() != 1 || !x.is_contiguous() || !indices.is_contiguous() || may_overlap(x, indices)) {
    return false;
  }
  const auto add = [&]<class T>(T /*tag*/) {
    if (indices.dtype() == int32) return add_elements<T, int32_t>(x, indices, terms);
    return indices.dtype() == int64 && add_elements<T, int64_t>(x, indices, terms);
  };
  return x.dtype() == float32 ? add(float{}) : x.dtype() == float64 && add(double{});
}

bool try_take_elements(const Array& x, const Inputs& inputs, const Array& out) {
  if (inputs.size() - 1 != x.ndim() || x.ndim() > most_arrays) {
    return false;
  }
  const int64_t bytes = x.itemsize();
  const RowWalker* by_varying = bytes == 1   ? walkers<1>
                                : bytes == 2 ? walkers<2>
                                : bytes == 4 ? walkers<4>
                                : bytes == 8 ? walkers<8>
                                             : walkers<16>;
  return walk(x, inputs, 0, out, by_varying);
}

bool try_find_offsets(const Array& x, const Inputs& inputs, int first_axis, Dims shape,
                      int64_t* offsets) {
  if (inputs.size() - 1 > most_arrays) return false;
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
  const Region out(reinterpret_cast<std::byte*>(offsets), int64, shape, strides);
  return walk(x, inputs, first_axis, out, offset_walkers);
}

}  // namespace jiffy::cpu
