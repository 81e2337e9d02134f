// Grids of coordinates, and conversion between coordinates and flat positions.
#include <algorithm>

#include "jiffy/choose_and_put.h"
#include "jiffy/elementwise.h"
#include "jiffy/grids.h"
#include "jiffy/indexing.h"
#include "jiffy/join.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/creation.h"
#include "ops/indexing/gather.h"
#include "ops/transfers.h"
#include "primitives/indexing.h"

namespace jiffy {

using namespace arranging;

namespace {

int checked_ndim(const char* operation, size_t count) {
  if (count > max_ndim) {
    fail<ValueError>(operation, ": ", count, " dimensions exceed the limit of ", max_ndim);
  }
  return static_cast<int>(count);
}

// How many elements the first `rows` rows have left of a staircase that starts at `first_step`.
int64_t count_left_of(int64_t first_step, int64_t rows, int64_t columns) {
  const auto before = [&](__int128 step) {  // The sum of clamp(s, 0, columns) for s below it.
    const __int128 rising = std::clamp<__int128>(step - 1, 0, columns);
    return rising * (rising + 1) / 2 + std::max<__int128>(step - 1 - columns, 0) * columns;
  };
  return static_cast<int64_t>(before(__int128{first_step} + rows) - before(first_step));
}

std::pair<Array, Array> triangle_indices(const char* operation, int64_t rows, int64_t k,
                                         int64_t columns, bool lower,
                                         Device device = Device::host) {
  const int64_t size = checked_element_count(operation, {rows, columns}, int64);
  const int64_t first_step = std::clamp(k, -rows, columns) + (lower ? 1 : 0);
  const int64_t left = count_left_of(first_step, rows, columns);
  const int64_t count = lower ? left : size - left;
  const auto list = [=](int64_t* row_of, int64_t* column_of) {
    int64_t row = lower ? std::max<int64_t>(1 - first_step, 0) : 0;
    for (int64_t done = 0; done < count; ++row) {
      const int64_t step = std::clamp<int64_t>(first_step + row, 0, columns);
      const int64_t end = lower ? step : columns;
      for (int64_t column = lower ? 0 : step; column < end; ++column, ++done) {
        row_of[done] = row;
        column_of[done] = column;
      }
    }
  };
  std::pair<Array, Array> result;
  result.first = upload_from<int64_t>(operation, {count}, device, [&](std::span<int64_t> row_of) {
    result.second = upload_from<int64_t>(
        operation, {count}, device, [&](auto column_of) { list(row_of.data(), column_of.data()); });
  });
  return result;
}

std::pair<Array, Array> triangle_indices_from(const char* operation, const Array& x, int64_t k,
                                              bool lower) {
  if (x.ndim() != 2) fail<ValueError>(operation, ": needs a matrix, got shape ", x.shape());
  return triangle_indices(operation, x.shape()[0], k, x.shape()[1], lower, device_of(x));
}

}  // namespace

std::vector<Array> meshgrid(std::span<const Array> vectors, const MeshOptions& options) {
  const int ndim = checked_ndim("meshgrid", vectors.size());
  std::vector<Array> grids;
  grids.reserve(ndim);
  for (int i = 0; i < ndim; ++i) {
    const int axis = options.cartesian && ndim > 1 && i < 2 ? 1 - i : i;
    grids.push_back(along_axis(flattened(vectors[i]), axis, ndim));
  }
  if (!options.sparse) grids = broadcast_arrays(grids);
  if (options.copy) {
    for (Array& grid : grids) grid = copy(grid);
  }
  return grids;
}

std::vector<Array> sparse_indices(Dims shape, DType dtype) {
  const int ndim = checked_ndim("indices", shape.size());
  for (const int64_t extent : shape) checked_element_count("indices", {extent}, int64);
  std::vector<Array> grids;
  grids.reserve(ndim);
  for (int axis = 0; axis < ndim; ++axis) {
    grids.push_back(along_axis(astype(arange(shape[axis]), dtype, false), axis, ndim));
  }
  return grids;
}

Array indices(Dims shape, DType dtype) {
  const Shape stacked = concatenated({shape.size()}, shape);
  if (checked_element_count("indices", stacked, dtype) == 0) return zeros(stacked, dtype);
  return stack(broadcast_arrays(sparse_indices(shape, dtype)));
}

std::vector<Array> open_mesh(std::span<const Array> vectors) {
  const int ndim = checked_ndim("ix_", vectors.size());
  std::vector<Array> grids;
  grids.reserve(ndim);
  for (int axis = 0; axis < ndim; ++axis) {
    const Array& x = vectors[axis];
    if (x.ndim() != 1) fail<ValueError>("ix_: needs vectors, got shape ", x.shape());
    grids.push_back(along_axis(x.dtype() == bool_ ? nonzero(x)[0] : x, axis, ndim));
  }
  return grids;
}

std::pair<Array, Array> tril_indices(int64_t rows, int64_t k, std::optional<int64_t> columns) {
  return triangle_indices("tril_indices", rows, k, columns.value_or(rows), true);
}

std::pair<Array, Array> triu_indices(int64_t rows, int64_t k, std::optional<int64_t> columns) {
  return triangle_indices("triu_indices", rows, k, columns.value_or(rows), false);
}

std::vector<Array> diag_indices(int64_t length, int64_t ndim) {
  const int count = checked_ndim("diag_indices", std::max<int64_t>(ndim, 0));
  return std::vector<Array>(count, arange(length));
}

std::pair<Array, Array> tril_indices_from(const Array& x, int64_t k) {
  return triangle_indices_from("tril_indices_from", x, k, true);
}

std::pair<Array, Array> triu_indices_from(const Array& x, int64_t k) {
  return triangle_indices_from("triu_indices_from", x, k, false);
}

std::vector<Array> diag_indices_from(const Array& x) {
  check_least_ndim("diag_indices_from", x, 2);
  for (const int64_t extent : x.shape()) {
    if (extent == x.shape()[0]) continue;
    fail<ValueError>("diag_indices_from: all axes must have one length, got shape ", x.shape());
  }
  return std::vector<Array>(x.ndim(), iota(x.shape()[0], device_of(x)));
}

std::vector<Array> unravel_index(const Array& positions, Dims shape, bool column_major) {
  const int64_t size = checked_element_count("unravel_index", shape, bool_);
  if (shape.empty() && positions.ndim() > 0) {
    fail<ValueError>("unravel_index: a 0-d shape takes one index, got shape ", positions.shape());
  }
  Array rest = bounded(primitives::unravel_index_p, positions, size, IndexMode::raise);
  std::vector<Array> coordinates(shape.size());
  for (int remaining = shape.size() - 1; remaining >= 0; --remaining) {
    const int axis = column_major ? shape.size() - 1 - remaining : remaining;
    coordinates[axis] = rest;
    if (remaining == 0) break;
    rest = floor_divide(rest, shape[axis]);
    coordinates[axis] = coordinates[axis] - rest * shape[axis];
  }
  return coordinates;
}

Array ravel_multi_index(std::span<const Array> coordinates, Dims shape,
                        std::span<const IndexMode> modes, bool column_major) {
  constexpr auto name = "ravel_multi_index";
  checked_element_count(name, shape, bool_);
  if (std::ssize(coordinates) != shape.size()) {
    fail<ValueError>(name, ": there are ", coordinates.size(), " coordinates for shape ", shape);
  }
  if (modes.size() > 1 && std::ssize(modes) != shape.size()) {
    fail<ValueError>(name, ": there are ", modes.size(), " modes for shape ", shape);
  }
  if (shape.empty()) return zeros({}, int64);
  Array positions;
  for (int i = 0; i < shape.size(); ++i) {
    const int axis = column_major ? shape.size() - 1 - i : i;
    const IndexMode mode = modes.empty() ? IndexMode::raise : modes[modes.size() == 1 ? 0 : axis];
    Array along = bounded(primitives::ravel_index_p, coordinates[axis], shape[axis], mode);
    positions = i == 0 ? std::move(along) : positions * shape[axis] + along;
  }
  return positions;
}

}  // namespace jiffy
