// sort, partition, topk and their relatives.
#include "jiffy/sorting.h"

#include "backend/cpu/kernels/scalar/sort_rows.h"
#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/op.h"
#include "jiffy/creation.h"
#include "jiffy/indexing.h"
#include "jiffy/manipulation.h"
#include "ops/indexing/gather.h"
#include "ops/ordering/ordering.h"

namespace jiffy {
namespace {

using kernels::order::Arrangement;
using kernels::order::Rows;

Rows rows_in(const Array& dense_array, int64_t length) {
  return {bytes_of(dense_array), dense_array.dtype(), dense_array.size() / length, length};
}

// An op whose result is some of its first input's elements, picked along one axis.
class PickingOp : public Op {
 public:
  using Op::Op;

  // Sorting an element takes as long as copying a dozen.
  int64_t work(const Call& call, const Array& /*out*/) const override {
    return std::min(call.inputs[0].size(), work_worth_unlocking) * 12;
  }

  bool differentiable(int i) const override { return i == 0; }
  Reads reads(int /*i*/) const override { return reads_xy; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    const Picks picks = sources(call);
    call.add_in_place(0, [&](const Array& sum) { accumulate(sum, picks, cotangent); });
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    return gather(tangent, sources(at));
  }

 protected:
  ~PickingOp() = default;

  // Where the elements of the result came from.
  virtual Picks sources(const Primals& at) const = 0;
};

// Its parameters are the axis, the arrangement and k. It gives the elements, or their positions.
class ArrangeOp final : public PickingOp {
 public:
  constexpr ArrangeOp(const char* name, bool locates) : PickingOp(name), locates_(locates) {}

  Array operator()(const Array& x, int axis, Arrangement arrangement, int64_t k = 0) const {
    const Params params = {axis, static_cast<int64_t>(arrangement), k};
    if (arrangement != Arrangement::largest) {
      return apply({*this, {&x}, locates_ ? int64 : x.dtype(), x.shape(), params});
    }
    Shape shape = x.shape();
    shape[axis] = k;
    return apply({*this, {&x}, int64, shape, params});
  }

  void run(const Call& call, const Array& out) const override {
    const Array& x = call.inputs[0];
    const auto axis = static_cast<int>(call.params[0]);
    if (element_count(x.shape().slice(axis + 1, x.ndim())) == 1) {
      Array spare;
      return arrange(call.params, rows_in(dense(x, x.dtype(), spare), x.shape()[axis]), out);
    }
    // Two transpositions, which go tile by tile, cost far less than sorting across cache lines.
    const Array rows = moveaxis(x, {axis}, {-1});
    const Array target = moveaxis(out, {axis}, {-1});
    const Array arranged = allocate(name, out.dtype(), target.shape());
    Array spare;
    arrange(call.params, rows_in(dense(rows, x.dtype(), spare), x.shape()[axis]), arranged);
    copy_elements(target, arranged);
  }

  bool differentiable(int /*i*/) const override { return !locates_; }

  Array batch(const Batch& batch) const override {
    const Params& params = batch.row.params;
    return batch.apply({&batch.inputs[0], 1}, {params[0] + 1, params[1], params[2]});
  }

 private:
  void arrange(const Params& params, Rows rows, const Array& out) const {
    const auto arrangement = static_cast<Arrangement>(params[1]);
    if (locates_) return arrange_positions(rows, arrangement, params[2], elements_of<int64_t>(out));
    arrange_values(rows, arrangement, params[2], bytes_of(out));
  }

  Picks sources(const Primals& at) const override;

  bool locates_;
};

constexpr ArrangeOp sort_op("sort", false);
constexpr ArrangeOp argsort_op("argsort", true);

// The picks of `take_along_axis`, for positions that have the array's other extents.
Picks picks_along(const Array& positions, int axis) {
  return picks_along_axis(positions.shape(), positions, axis);
}

Picks ArrangeOp::sources(const Primals& at) const {
  const Params& params = at.params();
  const auto axis = static_cast<int>(params[0]);
  return picks_along(argsort_op(at.x(), axis, static_cast<Arrangement>(params[1]), params[2]),
                     axis);
}

// `take_along_axis`, for positions that argsort has just made and that therefore need no check. Its
// parameter is the axis.
class PickOp final : public PickingOp {
 public:
  constexpr PickOp() : PickingOp("take_along_axis") {}

  Array operator()(const Array& x, const Array& positions, int axis) const {
    // A dense copy of a view could cost far more than the few elements that are wanted.
    if (!x.is_contiguous()) return gather(x, picks_along(positions, axis));
    return apply({*this, {&x, &positions}, x.dtype(), positions.shape(), {axis}});
  }

  int64_t work(const Call& /*call*/, const Array& out) const override { return out.size(); }
  Reads reads(int /*i*/) const override { return reads_y; }

  void run(const Call& call, const Array& out) const override {
    const Array& x = call.inputs[0];
    const auto axis = static_cast<int>(call.params[0]);
    const int64_t inner = element_count(x.shape().slice(axis + 1, x.ndim()));
    Array spares[2];
    pick_values(rows_in(dense(x, x.dtype(), spares[0]), x.shape()[axis] * inner), inner,
                elements_of<int64_t>(dense(call.inputs[1], int64, spares[1])), out.shape()[axis],
                bytes_of(out));
  }

  Array batch(const Batch& batch) const override {
    const Array arrays[] = {batch.expanded(0), batch.expanded(1)};
    return batch.apply(arrays, {batch.row.params[0] + 1});
  }

 private:
  Picks sources(const Primals& at) const override {
    return picks_along(at.y(), static_cast<int>(at.params()[0]));
  }
};

constexpr PickOp pick_op;

class SelectOp final : public PickingOp {
 public:
  constexpr SelectOp() : PickingOp("quantile") {}

  void run(const Call& call, const Array& out) const override {
    const Array& x = call.inputs[0];
    const int64_t length = x.shape().back();
    const Array ranks = allocate(name, int64, out.shape());
    copy_elements(ranks, call.inputs[1]);
    // They come from the caller's q, which another thread may have changed since it was checked.
    const std::span list(elements_of<int64_t>(ranks), ranks.size());
    for (int64_t& rank : list) rank = std::clamp<int64_t>(rank, 0, length - 1);
    Array spare;
    select_values(rows_in(dense(x, x.dtype(), spare), length), list.data(), out.shape().back(),
                  bytes_of(out));
  }

  Array batch(const Batch& batch) const override {
    const Array arrays[] = {batch.expanded(0), batch.aligned(1, batch.row.shape.size())};
    return batch.apply(arrays, {});
  }

 private:
  Picks sources(const Primals& at) const override {
    Shape shape = at.x().shape();
    shape.back() = at.y().shape().back();
    return picks_along(take_along_axis(argsort(at.x()), broadcast_to(at.y(), shape)),
                       shape.size() - 1);
  }
};

constexpr SelectOp select_op;

Array sorted(const ArrangeOp& op, const Array& x, std::optional<int64_t> axis, bool descending) {
  if (!axis) return sorted(op, reshape(x, {-1}), 0, descending);
  return op(x, checked_axis(op.name, *axis, x.ndim()),
            descending ? Arrangement::descending : Arrangement::ascending);
}

Array partitioned(const char* operation, const ArrangeOp& op, const Array& x, Dims kth,
                  std::optional<int64_t> axis) {
  if (!axis) return partitioned(operation, op, reshape(x, {-1}), kth, 0);
  const int along = checked_axis(operation, *axis, x.ndim());
  const int64_t length = x.shape()[along];
  for (const int64_t k : kth) {
    if ((k < -length || k >= length) && x.size() > 0) {
      fail<ValueError>(operation, ": kth ", k, " is out of bounds for axis ", along, " of shape ",
                       x.shape());
    }
  }
  // A sort takes about as long as two partitions.
  if (kth.size() != 1) return op(x, along, Arrangement::ascending);
  return op(x, along, Arrangement::partition, kth[0] < 0 ? kth[0] + length : kth[0]);
}

}  // namespace

Array sort(const Array& x, std::optional<int64_t> axis, bool descending) {
  return sorted(sort_op, x, axis, descending);
}

Array argsort(const Array& x, std::optional<int64_t> axis, bool descending) {
  return sorted(argsort_op, x.ndim() == 0 ? reshape(x, {1}) : x, axis, descending);
}

std::pair<Array, Array> topk(const Array& x, int64_t k, int64_t axis) {
  const int along = checked_axis("topk", axis, x.ndim());
  if (k < 0 || k > x.shape()[along]) {
    fail<ValueError>("topk: cannot take ", k, " elements along axis ", along, " of shape ",
                     x.shape());
  }
  Array positions = argsort_op(x, along, Arrangement::largest, k);
  return {pick_op(x, positions, along), std::move(positions)};
}

Array partition(const Array& x, Dims kth, std::optional<int64_t> axis) {
  return partitioned("partition", sort_op, x, kth, axis);
}

Array argpartition(const Array& x, Dims kth, std::optional<int64_t> axis) {
  return partitioned("argpartition", argsort_op, x.ndim() == 0 ? reshape(x, {1}) : x, kth, axis);
}

Array lexsort(std::span<const Array> keys, int64_t axis) {
  if (keys.empty()) fail<TypeError>("lexsort: needs at least one key");
  for (const Array& key : keys) {
    if (key.shape() != keys[0].shape()) {
      fail<ValueError>("lexsort: all keys must have one shape, got ", keys[0].shape(), " and ",
                       key.shape());
    }
  }
  const int along = checked_axis("lexsort", axis, std::max(1, keys[0].ndim()));
  if (keys[0].ndim() == 0) return zeros({}, int64);
  Array order = argsort(keys[0], along);
  for (const Array& key : keys.subspan(1)) {
    const Array changes = argsort(pick_op(key, order, along), along);
    order = pick_op(order, changes, along);
  }
  return order;
}

Array order_statistics(const Array& x, const Array& ranks) {
  Shape shape = x.shape();
  shape.back() = ranks.shape().back();
  if (is_complex(x.dtype())) return take_along_axis(sort(x), broadcast_to(ranks, shape));
  return apply({select_op, {&x, &ranks}, x.dtype(), shape});
}

}  // namespace jiffy
