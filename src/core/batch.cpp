#include "core/batch.h"

namespace jiffy {

Array Batch::aligned(int i, int ndim) const {
  const Array& x = inputs[i];
  const int missing = ndim + 1 - x.ndim();
  if (!batched[i] || missing <= 0) return x;
  const auto padded = [&](Dims dims, int64_t filler) {
    Shape result = {dims[0]};
    result.pad_to(1 + missing, filler);
    return concatenated(result, dims.slice(1, dims.size()));
  };
  return make_view(x, 0, padded(x.shape(), 1), padded(x.strides(), 0));
}

Array Batch::expanded(int i) const {
  const Array& x = inputs[i];
  if (batched[i]) return x;
  return make_view(x, 0, concatenated({size}, x.shape()), concatenated({0}, x.strides()), false);
}

Array Batch::apply(std::span<const Array> arrays, Params params) const {
  return jiffy::apply(
      {row.primitive, Inputs::list_of(arrays), row.dtype, shape(), params, row.device});
}

Results Batch::apply_all(std::span<const Array> arrays, Params params) const {
  return jiffy::apply_all({row.primitive, Inputs::list_of(arrays), bool_, {}, params, row.device});
}

}  // namespace jiffy
