#include "ops/strided.h"

#include <cstdlib>

#include "kernels/table.h"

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

void copy_elements(const Region& to, const Region& from) {
  if (element_count(to.shape) == 0) return;
  const Region operands[] = {to, from};
  const StridedLoop loop(to.shape, operands);
  const kernels::CopyKernel kernel = kernels::copy_kernel(from.dtype, to.dtype);

  // A transposition goes in squares, so that each cache line is used up before it is evicted.
  constexpr int64_t square = 32;
  const auto runs_down = [&](int i) {
    return loop.row_stride(i) != 0 &&
           std::abs(loop.row_stride(i)) < std::abs(loop.column_stride(i));
  };
  const bool transposes = runs_down(0) || runs_down(1);
  const int64_t columns = transposes ? square : std::min(loop.columns(), cheap_grain);
  const int64_t rows = transposes                                    ? square
                       : loop.rows() * loop.columns() <= cheap_grain ? loop.rows()
                                                                     : cheap_grain / columns;
  loop.for_each_tile(rows, columns, cheap_grain, [&](auto offsets, int64_t height, int64_t width) {
    kernel({to.data + offsets[0] * itemsize_of(to.dtype),
            from.data + offsets[1] * itemsize_of(from.dtype), height, width, loop.row_stride(0),
            loop.column_stride(0), loop.row_stride(1), loop.column_stride(1)});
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
