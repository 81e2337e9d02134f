// Grids of coordinates, and the indices that name parts of an array. Indices are int64.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "jiffy/array.h"
#include "jiffy/choose_and_put.h"

namespace jiffy {

struct MeshOptions {
  bool cartesian = true;  // The first vector runs along axis 1 and the second along axis 0.
  bool sparse = false;    // Each result keeps length 1 along the others' axes.
  bool copy = true;       // Otherwise the results are views.
};

/// One array for each vector, in which that vector runs along an axis of its own.
std::vector<Array> meshgrid(std::span<const Array> vectors, const MeshOptions& options = {});

/// For each axis of `shape`, every element's position along it, stacked on a first axis.
Array indices(Dims shape, DType dtype = int64);

/// The same as separate arrays that broadcast to `shape`.
std::vector<Array> sparse_indices(Dims shape, DType dtype = int64);

/// Python's `ix_`: indices that pick every combination from vectors of integers, or masks.
std::vector<Array> open_mesh(std::span<const Array> vectors);

/// The rows and columns of what `tril` and `triu` keep, in row-major order.
std::pair<Array, Array> tril_indices(int64_t rows, int64_t k = 0,
                                     std::optional<int64_t> columns = {});
std::pair<Array, Array> triu_indices(int64_t rows, int64_t k = 0,
                                     std::optional<int64_t> columns = {});

/// The indices of the main diagonal of `ndim` axes of one length.
std::vector<Array> diag_indices(int64_t length, int64_t ndim = 2);

/// The same three for the shape of an array.
std::pair<Array, Array> tril_indices_from(const Array& x, int64_t k = 0);
std::pair<Array, Array> triu_indices_from(const Array& x, int64_t k = 0);
std::vector<Array> diag_indices_from(const Array& x);

/// The coordinates in `shape` of positions among its elements, one array for each axis.
std::vector<Array> unravel_index(const Array& positions, Dims shape, bool column_major = false);

/// The inverse. There is one mode for all axes or one for each, and none means `raise`.
Array ravel_multi_index(std::span<const Array> coordinates, Dims shape,
                        std::span<const IndexMode> modes = {}, bool column_major = false);

struct SpacingOptions {
  bool endpoint = true;
  std::optional<DType> dtype = {};  // by default that of the ends, or float32 for integers
  int64_t axis = 0;                 // where the samples go, if the ends are arrays
};

/// `base` to the power of `count` evenly spaced exponents.
Array logspace(const Operand& start, const Operand& stop, int64_t count, const Operand& base = 10,
               const SpacingOptions& options = {});

/// `count` values from `start` to `stop`, with one ratio between neighbours.
Array geomspace(const Operand& start, const Operand& stop, int64_t count,
                const SpacingOptions& options = {});

}  // namespace jiffy
