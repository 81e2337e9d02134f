// Functions that rearrange an array by giving it other strides.
#include <algorithm>

#include "core/storage.h"
#include "jiffy/creation.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"

namespace jiffy {
namespace {

// Replaces a -1 with the extent that makes the sizes agree.
Shape resolve_shape(const Array& x, Dims wanted) {
  Shape shape = wanted;
  int64_t* unknown = nullptr;
  for (int64_t& extent : shape) {
    if (extent != -1) continue;
    if (std::exchange(unknown, &extent) != nullptr) {
      fail<ValueError>("reshape: only one dimension may be -1, but the shape is ", wanted);
    }
    extent = 1;
  }
  const int64_t known = checked_element_count("reshape", shape, x.dtype());
  const bool agrees = unknown == nullptr ? known == x.size() : known > 0 && x.size() % known == 0;
  if (!agrees) fail<ValueError>("reshape: cannot reshape shape ", x.shape(), " into ", wanted);
  if (unknown != nullptr) *unknown = x.size() / known;
  return shape;
}

// Finds the strides that show `x` in `shape`. Each run of axes that is evenly strided must be
// split into a whole number of the new axes.
bool find_strides(const Array& x, Dims shape, Shape& strides) {
  strides = contiguous_strides(shape);
  int new_axis = shape.size() - 1;
  for (int axis = x.ndim() - 1; axis >= 0;) {
    while (axis >= 0 && x.shape()[axis] == 1) --axis;
    if (axis < 0) break;
    const int64_t step = x.strides()[axis];
    int64_t run = 1;
    for (; axis >= 0 && (x.shape()[axis] == 1 || x.strides()[axis] == step * run); --axis) {
      run *= x.shape()[axis];
    }
    int64_t covered = 1;
    for (; new_axis >= 0 && covered < run; covered *= shape[new_axis--]) {
      strides[new_axis] = step * covered;
    }
    if (covered != run) return false;
  }
  return true;
}

// The view whose axis i is `x`'s axis `source(i)`.
template <class Source>
Array rearranged(const Array& x, const Source& source) {
  Shape shape;
  Shape strides;
  for (int i = 0; i < x.ndim(); ++i) {
    const auto axis = static_cast<int>(source(i));
    shape.push_back(x.shape()[axis]);
    strides.push_back(x.strides()[axis]);
  }
  return make_view(x, 0, shape, strides);
}

}  // namespace

Array reshape(const Array& x, Dims shape, std::optional<bool> copy) {
  const Shape resolved = resolve_shape(x, shape);
  if (copy != true && x.is_contiguous()) return make_reshaped_view(x, resolved);
  Shape strides;
  if (copy != true && find_strides(x, resolved, strides)) return make_view(x, 0, resolved, strides);
  if (copy == false) {
    fail<ValueError>("reshape: shape ", x.shape(), " with strides ", x.strides(), " cannot become ",
                     shape, " without a copy");
  }
  return make_reshaped_view(jiffy::copy(x), resolved);
}

Array permute_dims(const Array& x, Dims axes) {
  if (axes.size() != x.ndim()) {
    fail<ValueError>("permute_dims: axes ", axes, " do not match an array of shape ", x.shape());
  }
  checked_axes("permute_dims", Shape(axes), x.ndim());
  return rearranged(x, [&](int i) { return axes[i] < 0 ? axes[i] + x.ndim() : axes[i]; });
}

Array transpose(const Array& x) {
  return rearranged(x, [&](int i) { return x.ndim() - 1 - i; });
}

Array swapaxes(const Array& x, int64_t first, int64_t second) {
  const int a = checked_axis("swapaxes", first, x.ndim());
  const int b = checked_axis("swapaxes", second, x.ndim());
  return rearranged(x, [&](int i) { return i == a ? b : i == b ? a : i; });
}

Array matrix_transpose(const Array& x) {
  if (x.ndim() < 2) {
    fail<ValueError>("matrix_transpose: needs at least two dimensions, got shape ", x.shape());
  }
  return swapaxes(x, -2, -1);
}

Array moveaxis(const Array& x, Dims sources, Dims destinations) {
  const AxisMask moved = checked_axes("moveaxis", Shape(sources), x.ndim());
  const AxisMask taken = checked_axes("moveaxis", Shape(destinations), x.ndim());
  if (sources.size() != destinations.size()) {
    fail<ValueError>("moveaxis: sources ", sources, " and destinations ", destinations,
                     " differ in length");
  }
  Shape order = x.shape();
  for (int i = 0; i < sources.size(); ++i) {
    order[checked_axis("moveaxis", destinations[i], x.ndim())] = sources[i];
  }
  for (int position = 0, axis = 0; position < x.ndim(); ++position) {
    if (contains(taken, position)) continue;
    while (contains(moved, axis)) ++axis;
    order[position] = axis++;
  }
  return permute_dims(x, order);
}

Array expand_dims(const Array& x, const Axes& axes) {
  const int ndim = x.ndim() + axes.list().size();
  if (axes.is_all()) fail<TypeError>("expand_dims: an axis must be given");
  if (ndim > max_ndim) {
    fail<ValueError>("expand_dims: ", ndim, " dimensions exceed the limit of ", max_ndim);
  }
  const AxisMask added = checked_axes("expand_dims", axes, ndim);
  Shape shape;
  Shape strides;
  for (int position = 0, axis = 0; position < ndim; ++position) {
    const bool is_new = contains(added, position);
    shape.push_back(is_new ? 1 : x.shape()[axis]);
    strides.push_back(is_new ? 0 : x.strides()[axis++]);
  }
  return make_view(x, 0, shape, strides);
}

Array squeeze(const Array& x, const Axes& axes) {
  const AxisMask chosen = checked_axes("squeeze", axes, x.ndim());
  Shape shape;
  Shape strides;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (contains(chosen, axis)) {
      if (x.shape()[axis] == 1) continue;
      if (!axes.is_all()) {
        fail<ValueError>("squeeze: axis ", axis, " of shape ", x.shape(),
                         " does not have length 1");
      }
    }
    shape.push_back(x.shape()[axis]);
    strides.push_back(x.strides()[axis]);
  }
  return make_view(x, 0, shape, strides);
}

Array flip(const Array& x, const Axes& axes) {
  const AxisMask chosen = checked_axes("flip", axes, x.ndim());
  Shape strides = x.strides();
  int64_t offset = 0;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (!contains(chosen, axis)) continue;
    offset += (x.shape()[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  return make_view(x, offset, x.shape(), strides);
}

Array broadcast_to(const Array& x, Dims shape) {
  checked_element_count("broadcast_to", shape, x.dtype());
  if (!broadcasts_to(x.shape(), shape)) {
    fail<ValueError>("broadcast_to: cannot broadcast shape ", x.shape(), " to ", shape);
  }
  Shape strides;
  strides.pad_to(shape.size() - x.ndim(), 0);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    strides.push_back(x.shape()[axis] == 1 ? 0 : x.strides()[axis]);
  }
  return make_view(x, 0, shape, strides, false);
}

std::vector<Array> broadcast_arrays(std::span<const Array> arrays) {
  Shape shape;
  for (const Array& x : arrays) {
    if (!broadcast_with(shape, x.shape())) {
      fail<ValueError>("broadcast_arrays: cannot broadcast shapes ", shape, " and ", x.shape());
    }
  }
  std::vector<Array> views;
  views.reserve(arrays.size());
  for (const Array& x : arrays) views.push_back(x.shape() == shape ? x : broadcast_to(x, shape));
  return views;
}

Array atleast_1d(const Array& x) { return x.ndim() >= 1 ? x : make_reshaped_view(x, {1}); }
Array atleast_2d(const Array& x) {
  return x.ndim() >= 2 ? x : arranging::along_axis(atleast_1d(x), 1, 2);
}
Array atleast_3d(const Array& x) { return x.ndim() >= 3 ? x : expand_dims(atleast_2d(x), 2); }

Array rot90(const Array& x, int64_t turns, int64_t axis1, int64_t axis2) {
  arranging::check_least_ndim("rot90", x, 2);
  const Axes both = {axis1, axis2};
  checked_axes("rot90", both, x.ndim());
  switch (turns & 3) {
    case 0:
      return make_view(x, 0, x.shape(), x.strides());
    case 1:
      return swapaxes(flip(x, axis2), axis1, axis2);
    case 2:
      return flip(x, both);
    default:
      return swapaxes(flip(x, axis1), axis1, axis2);
  }
}

}  // namespace jiffy
