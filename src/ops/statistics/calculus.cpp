// Integrals and slopes of sampled functions.
#include "core/promotion.h"
#include "core/storage.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/join.h"
#include "jiffy/reductions.h"
#include "jiffy/statistics.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/statistics/moments.h"
#include "ops/transfers.h"

namespace jiffy {
namespace {

// A view without the first `front` and the last `back` positions of an axis.
Array trimmed(const Array& x, int axis, int64_t front, int64_t back) {
  const int64_t length = std::max<int64_t>(0, x.shape()[axis] - front - back);
  return arranging::part_of(x, axis, length == 0 ? 0 : front, length);
}

Array first_along(const Array& x, int axis) { return trimmed(x, axis, 0, x.shape()[axis] - 1); }
Array last_along(const Array& x, int axis) { return trimmed(x, axis, x.shape()[axis] - 1, 0); }

// Coordinates are subtracted before they are narrowed, since they may be large and close together.
Array steps_of(const Array& coordinates, int axis) {
  const Array wide = widened(coordinates);
  return trimmed(wide, axis, 1, 0) - trimmed(wide, axis, 0, 1);
}

// A view of a vector that broadcasts along `axis` of `x`.
Array lying_along(const Array& vector, const Array& x, int axis) {
  return arranging::along_axis(vector, 0, x.ndim() - axis);
}

// The slopes at the inner points, and those of the first and the last chord.
struct Slopes {
  Array inner;
  Array first;
  Array last;
};

Slopes even_slopes(const Array& f, int axis, const Operand& step, const Operand& two_steps) {
  const int64_t rest = f.shape()[axis] - 2;
  return {(trimmed(f, axis, 2, 0) - trimmed(f, axis, 0, 2)) / two_steps,
          (trimmed(f, axis, 1, rest) - first_along(f, axis)) / step,
          (last_along(f, axis) - trimmed(f, axis, rest, 1)) / step};
}

// A parabola's slope at the middle point weights each chord's slope by the other's width.
Slopes uneven_slopes(const Array& f, int axis, const Array& steps) {
  const Array chords = steps_of(f, axis) / steps;
  const Array before = trimmed(steps, 0, 0, 1);
  const Array after = trimmed(steps, 0, 1, 0);
  return {(trimmed(chords, axis, 0, 1) * after + trimmed(chords, axis, 1, 0) * before) /
              (before + after),
          first_along(chords, axis), last_along(chords, axis)};
}

Slopes slopes_along(const Array& f, int axis, const Array* spacing) {
  if (spacing == nullptr) return even_slopes(f, axis, 1, 2);
  check_real("gradient", spacing->dtype());
  const DType dtype = real_dtype_of(f.dtype());
  if (spacing->ndim() == 0) {
    const Array step = astype(*spacing, dtype, false);
    return even_slopes(f, axis, step, 2 * step);
  }
  if (spacing->shape() != Dims{f.shape()[axis]}) {
    fail<ValueError>("gradient: coordinates of shape ", spacing->shape(), " do not fit axis ", axis,
                     " of shape ", f.shape());
  }
  const Array steps = astype(steps_of(moved_beside(f, *spacing), 0), dtype, false);
  return uneven_slopes(f, axis, lying_along(steps, f, axis));
}

}  // namespace

Array trapezoid(const Array& y, const std::optional<Array>& x, const Operand& dx, int64_t axis) {
  const int along = checked_axis("trapezoid", axis, y.ndim());
  const bool is_real_number = !dx.is_array() && !is_complex(dx.dtype());
  const DType common = x ? result_type(y, *x) : is_real_number ? y.dtype() : result_type(y, dx);
  const DType wide = chained_as(common);
  const Array heights = astype(y, wide, false);
  const Array doubled = trimmed(heights, along, 1, 0) + trimmed(heights, along, 0, 1);
  Array widths;
  if (x) {
    widths = x->ndim() == 1 ? lying_along(steps_of(*x, 0), y, along)
                            : steps_of(*x, checked_axis("trapezoid", axis, x->ndim()));
    widths = astype(widths, wide, false);
  }
  const Operand width = x ? Operand(widths) : dx;
  if (Shape shape = doubled.shape(); !broadcast_with(shape, width.shape())) {
    fail<ValueError>("trapezoid: ", x ? "x" : "dx", " of shape ", x ? x->shape() : dx.shape(),
                     " does not fit axis ", along, " of shape ", y.shape());
  }
  return astype(sum(doubled * width, along - y.ndim()) / 2, floating(common), false);
}

std::vector<Array> gradient(const Array& f, std::span<const Array> spacings, const Axes& axes,
                            int64_t edge_order) {
  if (f.dtype() == bool_) fail<TypeError>("gradient: cannot subtract values of dtype bool");
  const AxisMask mask = checked_axes("gradient", axes, f.ndim());
  const Shape chosen = axes.is_all() ? list_axes(mask) : Shape(axes.list());
  const bool one_for_all = spacings.size() == 1 && spacings[0].ndim() == 0;
  if (!spacings.empty() && !one_for_all && std::ssize(spacings) != chosen.size()) {
    fail<TypeError>("gradient: there are ", chosen.size(), " axes, but ", spacings.size(),
                    " spacings");
  }
  if (edge_order != 1 && edge_order != 2) {
    fail<ValueError>("gradient: edge_order must be 1 or 2, got ", edge_order);
  }
  DType dtype = floating(f.dtype());
  if (is_weak(dtype)) {
    for (const Array& spacing : spacings) dtype = promote_types(dtype, spacing.dtype());
  }
  const Array wide = widened(f);
  std::vector<Array> results;
  for (int i = 0; i < chosen.size(); ++i) {
    const int axis = checked_axis("gradient", chosen[i], f.ndim());
    if (f.shape()[axis] <= edge_order) {
      fail<ValueError>("gradient: axis ", axis, " of shape ", f.shape(), " needs at least ",
                       edge_order + 1, " elements");
    }
    auto [inner, first, last] =
        slopes_along(wide, axis, spacings.empty() ? nullptr : &spacings[one_for_all ? 0 : i]);
    if (edge_order == 2) {  // A parabola's slopes at the ends of a chord average to the chord's.
      first = 2 * first - first_along(inner, axis);
      last = 2 * last - last_along(inner, axis);
    }
    results.push_back(astype(concat({first, inner, last}, axis), dtype, false));
  }
  return results;
}

}  // namespace jiffy
