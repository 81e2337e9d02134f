#include "ragged/segments.h"

#include <cstring>

#include "core/batch.h"
#include "core/element.h"
#include "jiffy/jiffy.h"
#include "ops/lanes.h"

namespace jiffy {
namespace {

using kernels::Reduction;

// Calls `body(row, start, length)` for each segment. Threads get about equal numbers of elements.
template <class Body>
void for_each_segment(const Array& offsets, int64_t width, const Body& body) {
  constexpr int64_t cost_of_a_row = 64;  // in elements
  const Bounds bounds = bounds_of(offsets);
  const auto cost_before = [&](int64_t row) { return bounds[row] * width + row * cost_of_a_row; };
  const int64_t rows = offsets.size() - 1;
  parallel_ranges(cost_before(rows), cheap_grain, [&](int64_t from, int64_t to) {
    int64_t row = 0;
    for (int64_t last = rows; row < last;) {
      const int64_t middle = (row + last) / 2;
      cost_before(middle) < from ? row = middle + 1 : last = middle;
    }
    for (; row < rows && cost_before(row) < to; ++row)
      body(row, bounds[row], length_at(bounds, row));
  });
}

// Its inputs are an array and the offsets.
class SegmentOp : public Op {
 public:
  using Op::Op;

  bool differentiable(int i) const override { return i == 0; }
  Reads reads(int /*i*/) const override { return reads_y; }
  bool is_linear() const override { return true; }

  // The batch becomes a feature.
  Array batch(const Batch& batch) const override {
    const Array x = moveaxis(batch.inputs[0], {0}, {1});
    Shape shape = x.shape();
    shape[0] = batch.row.shape[0];
    return moveaxis(apply({*this, {&x, &batch.inputs[1]}, batch.row.dtype, shape}), {1}, {0});
  }

  Array operator()(const Array& x, const Array& offsets, int64_t length, DType dtype) const {
    Shape shape = x.shape();
    shape[0] = length;
    return apply({*this, {&x, &offsets}, dtype, shape});
  }

 protected:
  ~SegmentOp() = default;

  static int64_t width_of(const Array& out) { return out.size() / out.shape()[0]; }
};

class SegmentReduction final : public SegmentOp {
 public:
  constexpr SegmentReduction(const char* name, Reduction kind) : SegmentOp(name), kind_(kind) {}

  void run(const Call& call, const Array& out) const override {
    Array spare;
    const Array& x = dense(call.inputs[0], call.inputs[0].dtype(), spare);
    const int64_t width = width_of(out);
    for_each_segment(call.inputs[1], width, [&](int64_t row, int64_t start, int64_t length) {
      std::byte* to = bytes_of(out) + row * width * out.itemsize();
      if (length == 0) return void(std::memset(to, 0, width * out.itemsize()));
      const std::byte* from = bytes_of(x) + start * width * x.itemsize();
      reduce_lanes(kind_, computed_as(x.dtype()),
                   Lanes::contiguous(from, x.dtype(), 1, length, width), to);
    });
  }

  bool is_linear() const override { return kind_ == Reduction::sum; }
  Reads reads(int /*i*/) const override { return is_linear() ? reads_y : reads_xy | reads_output; }

  void pull_back(Backward& call, const Array& g) const override {
    const Array spread = segment_broadcast(g, call.y());
    call.add(0, is_linear() ? spread : shared_by_winners(spread, call));
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    return segment_sum(shared_by_winners(tangent, at), at.y());
  }

 private:
  static Array shared_by_winners(const Array& terms, const Primals& at) {
    const Array winners = (at.x() == segment_broadcast(at.output(), at.y())) | isnan(at.x());
    return where(winners, terms / segment_broadcast(segment_sum(winners, at.y()), at.y()), 0);
  }

  Reduction kind_;
};

class SegmentBroadcast final : public SegmentOp {
 public:
  constexpr SegmentBroadcast() : SegmentOp("segment_broadcast") {}

  void run(const Call& call, const Array& out) const override {
    Array spare;
    const std::byte* from = bytes_of(dense(call.inputs[0], out.dtype(), spare));
    const kernels::CopyKernel kernel = kernels::copy_kernel(out.dtype(), out.dtype());
    const int64_t width = width_of(out);
    const int64_t bytes = width * out.itemsize();
    for_each_segment(call.inputs[1], width, [&](int64_t row, int64_t start, int64_t length) {
      kernel({bytes_of(out) + start * bytes, from + row * bytes, length, width, width, 1, 0, 1});
    });
  }

  void pull_back(Backward& call, const Array& g) const override {
    call.add(0, segment_sum(g, call.y()));
  }
};

class SegmentCumsum final : public SegmentOp {
 public:
  constexpr SegmentCumsum() : SegmentOp("segment_cumsum") {}

  void run(const Call& call, const Array& out) const override {
    const Array& x = call.inputs[0];
    const bool is_ready = x.is_contiguous() && x.dtype() == out.dtype();
    if (!is_ready) copy_elements(out, x);
    const int64_t width = width_of(out);
    for_each_segment(call.inputs[1], width, [&](int64_t, int64_t start, int64_t length) {
      if (length == 0) return;
      const int64_t skipped = start * width * out.itemsize();
      scan_lanes(
          Reduction::cumulative_sum,
          Lanes::contiguous(bytes_of(is_ready ? x : out) + skipped, out.dtype(), 1, length, width),
          bytes_of(out) + skipped);
    });
  }

  void pull_back(Backward& call, const Array& g) const override {
    const Array& offsets = call.y();
    call.add(0, segment_flip(segment_cumsum(segment_flip(g, offsets), offsets), offsets));
  }
};

constexpr SegmentReduction sum_op("segment_sum", Reduction::sum);
constexpr SegmentReduction max_op("segment_max", Reduction::max);
constexpr SegmentReduction min_op("segment_min", Reduction::min);
constexpr SegmentReduction argmax_op("segment_argmax", Reduction::argmax);
constexpr SegmentReduction argmin_op("segment_argmin", Reduction::argmin);
constexpr SegmentBroadcast broadcast_op;
constexpr SegmentCumsum cumsum_op;

// Half precision is computed in float32, and rounded once.
Array like_input(const Array& result, const Array& x) {
  return computed_as(x.dtype()) == x.dtype() ? result : astype(result, x.dtype());
}

}  // namespace

Array segment_reduce(Reduction kind, const Array& values, const Array& offsets) {
  const SegmentReduction& op = kind == Reduction::sum      ? sum_op
                               : kind == Reduction::max    ? max_op
                               : kind == Reduction::min    ? min_op
                               : kind == Reduction::argmax ? argmax_op
                                                           : argmin_op;
  const Array result =
      op(values, offsets, offsets.size() - 1, reduced_dtype(kind, computed_as(values.dtype())));
  return locates(kind) ? result : like_input(result, values);
}

Array segment_broadcast(const Array& per_row, const Array& offsets) {
  return broadcast_op(per_row, offsets, bounds_of(offsets).back(), per_row.dtype());
}

Array segment_cumsum(const Array& values, const Array& offsets) {
  const DType dtype = reduced_dtype(Reduction::cumulative_sum, computed_as(values.dtype()));
  return like_input(cumsum_op(values, offsets, values.shape()[0], dtype), values);
}

Array segment_flip(const Array& values, const Array& offsets) {
  const Bounds bounds = bounds_of(offsets);
  const auto mirrored = [&](int64_t row, int64_t i) { return bounds[row + 1] - 1 - i; };
  return take(values, positions_from(offsets, mirrored), 0);
}

}  // namespace jiffy
