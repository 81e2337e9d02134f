#include "primitives/statistics.h"

#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/join.h"
#include "jiffy/sorting.h"
#include "ops/creation.h"

namespace jiffy::primitives {
namespace {

// The piece of the function that each `x` is on. Beyond the points, both its ends are the nearest.
struct Pieces {
  explicit Pieces(const Primals& at) : count(at.y().size()) {
    const Array x = astype(at.x(), float64, false);
    const Array xp = astype(at.y(), float64, false);
    const Array fp = astype(at.input(2), float64, false);
    const Array passed = searchsorted(xp, x, Side::right);
    lower = maximum(passed - 1, 0);
    upper = minimum(passed, count - 1);
    const Array is_inside = lower != upper;
    const Array start = take(xp, lower, 0);
    const Array width = where(is_inside, take(xp, upper, 0) - start, 1);
    fraction = where(is_inside, x - start, 0) / width;
    slope = where(is_inside, take(fp, upper, 0) - take(fp, lower, 0), 0) / width;
  }

  // Interpolates other values at the points.
  Array blend(const Array& values) const {
    return take(values, lower, 0) * (1 - fraction) + take(values, upper, 0) * fraction;
  }

  // The transpose of that.
  Array spread(const Array& values) const {
    return scatter_add(
        scatter_add(zeros({count}, float64, device_of(lower)), lower, values * (1 - fraction)),
        upper, values * fraction);
  }

  int64_t count;
  Array lower;
  Array upper;
  Array fraction;
  Array slope;
};

}  // namespace

ArrayType Bincount::infer(const Call& call, int /*j*/) const {
  const DType weights = call.inputs.size() > 1 ? call.inputs[1].dtype() : int64;
  const DType sums = is_floating(weights) ? float64 : weights == uint64 ? uint64 : int64;
  return {sums, {params_of(call).length}};
}

void Bincount::pull_back(Backward& call, const Array& cotangent) const {
  const auto [first, length] = params_of(call);
  const Array bins = call.x() - first;
  const Array padded = concat({cotangent, zeros({1}, cotangent.dtype(), device_of(cotangent))});
  call.add(1, take(padded, where((bins >= 0) & (bins < length), bins, length), 0));
}

ArrayType Interpolation::infer(const Call& call, int /*j*/) const {
  return {call.dtype, call.inputs[0].shape()};
}

// Moving a point to the right acts as lowering it by the slope.
void Interpolation::pull_back(Backward& call, const Array& cotangent) const {
  const Pieces pieces(call);
  if (call.wants(0)) call.add(0, cotangent * pieces.slope);
  if (call.wants(1)) call.add(1, pieces.spread(-cotangent * pieces.slope));
  if (call.wants(2)) call.add(2, pieces.spread(cotangent));
}

Array Interpolation::push_forward(const Primals& at, int i, const Array& tangent) const {
  const Pieces pieces(at);
  if (i == 0) return tangent * pieces.slope;
  return i == 1 ? pieces.blend(tangent) * -pieces.slope : pieces.blend(tangent);
}

// Rows with points of their own are looped over.
Array Interpolation::batch(const Batch& batch) const {
  if (batch.batched[1] || batch.batched[2]) return {};
  return bind(batch.inputs, batch.row.dtype, batch.shape());
}

}  // namespace jiffy::primitives
