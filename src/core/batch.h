// What a batching rule is given.
#pragma once

#include "core/primitive.h"

namespace jiffy {

/// A call under `vmap`. A batched input has the batch as its first axis, and so must the result.
struct Batch {
  const Call& row;  // Its dtype, shape and parameters are one row's.
  int64_t size;
  Inputs inputs;
  const bool* batched;

  /// The shape of the whole result.
  Shape shape() const { return concatenated({size}, row.shape); }

  /// An input's shape in one row.
  Dims row_shape(int i) const { return row.inputs[i].shape(); }

  /// An input, with axes of length 1 after the batch axis until a row has `ndim`. Broadcasting then
  /// lines the batches up. An unbatched input stays as it is.
  Array aligned(int i, int ndim) const;

  /// An input with a batch axis, along which an unbatched one is repeated.
  Array expanded(int i) const;

  /// Applies the same primitive to the whole batch.
  Array apply(std::span<const Array> arrays, Params params) const;
  Results apply_all(std::span<const Array> arrays, Params params) const;
};

}  // namespace jiffy
