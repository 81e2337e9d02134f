#include "backend/cpu/strided.h"

#include <cstdlib>

#include "backend/cpu/kernels/table.h"
#include "core/element_access.h"
#include "core/scratch.h"

namespace jiffy {

StridedLoop::StridedLoop(Dims shape, std::span<const Region> operands) {
  for (int from_end = 1; from_end <= shape.size(); ++from_end) {
    Dimension next{shape[shape.size() - from_end], {}};
    if (next.extent == 1) continue;
    size_ *= next.extent;
    bool continues_last = count_ > 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      const int axis = operands[i].shape.size() - from_end;
      if (axis >= 0 && operands[i].shape[axis] != 1) next.strides[i] = operands[i].strides[axis];
      if (continues_last) {
        const Dimension& last = dimensions_[count_ - 1];
        continues_last = next.strides[i] == last.strides[i] * last.extent;
      }
    }
    if (continues_last) {
      dimensions_[count_ - 1].extent *= next.extent;
    } else {
      dimensions_[count_++] = next;
    }
  }
  // A tile costs divisions to find, so a tiny one takes its rows from a long axis instead.
  if (count_ > 2 && dimensions_[0].extent * dimensions_[1].extent <= 16 &&
      dimensions_[2].extent > 4 * dimensions_[1].extent) {
    std::swap(dimensions_[1], dimensions_[2]);
  }
  if (count_ == 0) dimensions_[count_++] = {1, {1, 1, 1, 1}};
  if (count_ == 1) dimensions_[count_++] = {1, {}};
}

bool StridedLoop::follow_memory() {
  if (size_ < 256 || rows() == 1) return false;
  const auto step = [](const Dimension& dimension, int i) {
    return std::abs(dimension.strides[i]);
  };
  const auto finest = [&](int first, int i) {
    return std::min_element(
        dimensions_ + first, dimensions_ + count_, [&](const Dimension& a, const Dimension& b) {
          return step(a, i) != 0 && (step(b, i) == 0 || step(a, i) < step(b, i));
        });
  };
  std::swap(dimensions_[0], *finest(0, 0));
  for (int i = 1; i < max_operands; ++i) {
    Dimension& across = *finest(1, i);
    if (step(across, i) != 0 && step(across, i) < step(dimensions_[0], i)) {
      std::swap(dimensions_[1], across);
      return true;
    }
  }
  return false;
}

StridedLoop::Offsets StridedLoop::offsets_of(int64_t matrix, int64_t row, int64_t column) const {
  Offsets offsets = {};
  const auto advance = [&](int dimension, int64_t steps) {
    for (int i = 0; i < max_operands; ++i) offsets[i] += steps * dimensions_[dimension].strides[i];
  };
  advance(0, column);
  advance(1, row);
  for (int dimension = 2; dimension < count_; ++dimension) {
    advance(dimension, matrix % dimensions_[dimension].extent);
    matrix /= dimensions_[dimension].extent;
  }
  return offsets;
}

TileShape long_tiles(const StridedLoop& loop, int64_t size) {
  if (loop.rows() * loop.columns() <= size) return {loop.rows(), loop.columns()};
  // An even number of pieces, since a third or a fifth would leave one of two threads idle.
  const auto piece = [](int64_t length, int64_t longest, int64_t unit) {
    if (length <= longest) return length;
    return even_piece(divide_up(length, 2), longest, unit);
  };
  const int64_t columns = piece(loop.columns(), size, 64);
  return {piece(loop.rows(), std::max<int64_t>(1, size / columns), 1), columns};
}

TileShape transposing_tiles(const StridedLoop& loop, int64_t itemsize) {
  // Of runs from 64 to 1024 bytes and tiles from 16 to 128 KiB, these were the fastest by 5-20%.
  constexpr int64_t run_bytes = 256;
  constexpr int64_t tile_bytes = 65536;
  const int64_t size = tile_bytes / itemsize;
  const int64_t rows =
      even_piece(loop.rows(), std::max(run_bytes / itemsize, size / loop.columns()), 16);
  return {rows, even_piece(loop.columns(), size / rows, 16)};
}

void copy_elements(const Region& to, const Region& from) {
  const int64_t count = element_count(to.shape);
  if (count == 0) return;
  const kernels::CopyKernel kernel = kernels::copy_kernel(from.dtype, to.dtype);
  // A short vector is copied in less time than a loop takes to plan.
  if (to.shape.size() == 1 && from.shape.size() <= 1 && count <= cheap_grain) {
    const int64_t step = element_count(from.shape) == 1 ? 0 : from.strides[0];
    return kernel({to.data, from.data, 1, count, 0, to.strides[0], 0, step});
  }
  const Region operands[] = {to, from};
  StridedLoop loop(to.shape, operands);
  const bool transposes = loop.follow_memory();
  const int64_t itemsize = itemsize_of(from.dtype);
  const auto [rows, columns] =
      transposes ? transposing_tiles(loop, itemsize) : long_tiles(loop, cheap_grain);
  // Rows that lie far apart would evict each other while they are written a square at a time.
  const bool is_buffered = transposes && loop.rows() >= 16 && columns < loop.columns();
  loop.for_each_tile(rows, columns, cheap_grain, [&](auto offsets, int64_t height, int64_t width) {
    std::byte* out = to.data + offsets[0] * itemsize_of(to.dtype);
    const std::byte* in = from.data + offsets[1] * itemsize;
    if (!is_buffered) {
      return kernel({out, in, height, width, loop.row_stride(0), loop.column_stride(0),
                     loop.row_stride(1), loop.column_stride(1)});
    }
    const int64_t pitch = staggered(width, itemsize);
    const Scratch buffer(height * pitch * itemsize);
    kernels::copy_kernel(from.dtype, from.dtype)({buffer.as<void>(), in, height, width, pitch, 1,
                                                  loop.row_stride(1), loop.column_stride(1)});
    kernel({out, buffer.as<void>(), height, width, loop.row_stride(0), loop.column_stride(0), pitch,
            1});
  });
}

void fill_elements(const Array& to, const void* value) {
  if (to.is_contiguous() && to.size() <= cheap_grain) {
    return kernels::copy_kernel(to.dtype(),
                                to.dtype())({bytes_of(to), value, 1, to.size(), 0, 1, 0, 0});
  }
  copy_elements(to, {static_cast<std::byte*>(const_cast<void*>(value)), to.dtype(), {}, {}});
}

Array dense_copy(const Array& x, DType dtype) {
  Array result = allocate("copy", dtype, x.shape());
  copy_elements(result, x);
  return result;
}

}  // namespace jiffy
