#include "ragged/segments.h"

#include <cstring>

#include "backend/cpu/bytes.h"
#include "backend/cpu/kernels/table.h"
#include "backend/cpu/lanes.h"
#include "core/batch.h"
#include "core/element.h"
#include "core/op.h"
#include "jiffy/ragged.h"
#include "jiffy/ragged_elementwise.h"
#include "jiffy/rows.h"
#include "jiffy/transforms.h"
#include "ops/api.h"

namespace jiffy {
namespace {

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
  constexpr SegmentReduction(const char* name, ReductionKind kind) : SegmentOp(name), kind_(kind) {}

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

  bool is_linear() const override { return kind_ == ReductionKind::sum; }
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

  ReductionKind kind_;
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
          ReductionKind::cumulative_sum,
          Lanes::contiguous(bytes_of(is_ready ? x : out) + skipped, out.dtype(), 1, length, width),
          bytes_of(out) + skipped);
    });
  }

  void pull_back(Backward& call, const Array& g) const override {
    const Array& offsets = call.y();
    call.add(0, segment_flip(segment_cumsum(segment_flip(g, offsets), offsets), offsets));
  }
};

// The sum of weights[i] * values[i, j] * per_row[row of i, j] is linear in each of its three parts.
// An op here gives the derivative by one part from the other two, so each one's transposes are the
// other ops. The inputs are those two, in this order, and the offsets.
enum class Part { weights, values, per_row };

Array segment_product(Part wanted, const Array& x, const Array& y, const Array& offsets);

class SegmentProduct final : public Op {
 public:
  constexpr SegmentProduct(const char* name, Part result) : Op(name), result_(result) {}

  void run(const Call& call, const Array& out) const override {
    Array spares[2];
    const std::byte* x = bytes_of(dense(call.inputs[0], out.dtype(), spares[0]));
    const std::byte* y = bytes_of(dense(call.inputs[1], out.dtype(), spares[1]));
    const kernels::MatmulKernel kernel = kernels::table.matmul[detail::ordinal(out.dtype())];
    const int64_t width = call.inputs[1].shape()[1];
    if (width == 0) return void(std::memset(bytes_of(out), 0, out.size() * out.itemsize()));
    const int64_t size = out.itemsize();
    const int64_t bytes = width * size;
    std::byte* to = bytes_of(out);
    for_each_segment(call.inputs[2], width, [&](int64_t row, int64_t start, int64_t length) {
      if (length == 0) {
        if (result_ == Part::per_row) std::memset(to + row * bytes, 0, bytes);
      } else if (result_ == Part::per_row) {
        kernel({1,
                width,
                length,
                {x + start * size, 0, 1},
                {y + start * bytes, width, 1},
                to + row * bytes});
      } else if (result_ == Part::values) {
        kernel({length,
                width,
                1,
                {x + start * size, 1, 1},
                {y + row * bytes, width, 1},
                to + start * bytes});
      } else {
        kernel({length,
                1,
                width,
                {x + start * bytes, width, 1},
                {y + row * bytes, 1, 0},
                to + start * size});
      }
    });
  }

  bool differentiable(int i) const override { return i < 2; }
  Reads reads(int i) const override { return (i == 0 ? reads_y : reads_x) | reads_rest; }

  void pull_back(Backward& call, const Array& g) const override {
    for (const int i : {0, 1}) {
      if (!call.wants(i)) continue;
      const Array& other = call.input(1 - i);
      call.add(i, result_ < part_of(1 - i) ? segment_product(part_of(i), g, other, call.input(2))
                                           : segment_product(part_of(i), other, g, call.input(2)));
    }
  }

  Array push_forward(const Primals& at, int i, const Array& tangent) const override {
    return segment_product(result_, i == 0 ? tangent : at.x(), i == 0 ? at.y() : tangent,
                           at.input(2));
  }

 private:
  Part part_of(int input) const {
    return static_cast<Part>(input < static_cast<int>(result_) ? input : input + 1);
  }

  Part result_;
};

Array segment_product(Part wanted, const Array& x, const Array& y, const Array& offsets) {
  static constexpr SegmentProduct ops[] = {{"segment_dot", Part::weights},
                                           {"segment_outer", Part::values},
                                           {"segment_weighted_sum", Part::per_row}};
  Shape shape = {wanted == Part::per_row ? offsets.size() - 1 : x.shape()[0]};
  if (wanted != Part::weights) shape.push_back(y.shape()[1]);
  return apply({ops[static_cast<int>(wanted)],
                {&x, &y, &offsets},
                promote_types(x.dtype(), y.dtype()),
                shape});
}

// Its second input is a permutation, so its transpose is another gather, and no scatter into zeros.
class Permutation final : public SegmentOp {
 public:
  constexpr Permutation() : SegmentOp("permute") {}

  void run(const Call& call, const Array& out) const override {
    Array spare;
    const std::byte* from = bytes_of(dense(call.inputs[0], out.dtype(), spare));
    const Bounds order = bounds_of(call.inputs[1]);
    const int64_t width = width_of(out);
    const int64_t bytes = width * out.itemsize();
    parallel_ranges(out.shape()[0], std::max<int64_t>(1, cheap_grain / width),
                    [&](int64_t i, int64_t end) {
                      for (; i < end; ++i)
                        copy_bytes(bytes_of(out) + i * bytes, from + order[i] * bytes, bytes);
                    });
  }

  void pull_back(Backward& call, const Array& g) const override {
    call.add(0, permuted(g, inverse_of(call.y())));
  }
};

constexpr Permutation permutation_op;
constexpr SegmentReduction sum_op("segment_sum", ReductionKind::sum);
constexpr SegmentReduction max_op("segment_max", ReductionKind::max);
constexpr SegmentReduction min_op("segment_min", ReductionKind::min);
constexpr SegmentReduction argmax_op("segment_argmax", ReductionKind::argmax);
constexpr SegmentReduction argmin_op("segment_argmin", ReductionKind::argmin);
constexpr SegmentBroadcast broadcast_op;
constexpr SegmentCumsum cumsum_op;

// Half precision is computed in float32, and rounded once.
Array like_input(const Array& result, const Array& x) {
  return computed_as(x.dtype()) == x.dtype() ? result : astype(result, x.dtype());
}

}  // namespace

Array segment_reduce(ReductionKind kind, const Array& values, const Array& offsets) {
  const SegmentReduction& op = kind == ReductionKind::sum      ? sum_op
                               : kind == ReductionKind::max    ? max_op
                               : kind == ReductionKind::min    ? min_op
                               : kind == ReductionKind::argmax ? argmax_op
                                                               : argmin_op;
  const Array result =
      op(values, offsets, offsets.size() - 1, reduced_dtype(kind, computed_as(values.dtype())));
  return locates(kind) ? result : like_input(result, values);
}

Array segment_broadcast(const Array& per_row, const Array& offsets) {
  return broadcast_op(per_row, offsets, bounds_of(offsets).back(), per_row.dtype());
}

Array segment_weighted_sum(const Array& weights, const Array& values, const Array& offsets) {
  return segment_product(Part::per_row, weights, values, offsets);
}

Array segment_dot(const Array& values, const Array& per_row, const Array& offsets) {
  return segment_product(Part::weights, values, per_row, offsets);
}

Array segment_cumsum(const Array& values, const Array& offsets) {
  const DType dtype = reduced_dtype(ReductionKind::cumulative_sum, computed_as(values.dtype()));
  return like_input(cumsum_op(values, offsets, values.shape()[0], dtype), values);
}

Array permuted(const Array& x, const Array& order) {
  return permutation_op(x, order, order.size(), x.dtype());
}

Array inverse_of(const Array& order) {
  return integers_from(order.size(), [&](int64_t* inverse) {
    for (int64_t i = 0; i < order.size(); ++i) inverse[bounds_of(order)[i]] = i;
  });
}

Array segment_flip(const Array& values, const Array& offsets) {
  const Bounds bounds = bounds_of(offsets);
  const auto mirrored = [&](int64_t row, int64_t i) { return bounds[row + 1] - 1 - i; };
  return permuted(values, positions_from(offsets, mirrored));
}

}  // namespace jiffy
