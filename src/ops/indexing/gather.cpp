#include "ops/indexing/gather.h"

#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/op.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/manipulation.h"
#include "ops/arranging/support.h"
#include "ops/copy.h"
#include "ops/indexing/picked_runs.h"
#include "ops/indexing/take_elements.h"
#include "ops/indexing/take_rows.h"

namespace jiffy {
namespace {

// In all three ops, input 0 holds values and the rest are indices. The parameters are the first
// axis and the named axes.

// The parts of a call that follow from the indices.
struct Plan {
  Plan(const Array& x, const Picks& picks)
      : params{picks.first_axis, static_cast<int64_t>(picks.named_axes)} {
    inputs.push_back(&x);
    for (const Array& indices : picks.indices) inputs.push_back(&indices);
    const Dims shape = x.shape();
    gathered_shape = concatenated(shape.slice(0, picks.first_axis), broadcast_index_shape(inputs),
                                  shape.slice(picks.first_axis + picks.indices.size(), x.ndim()));
  }

  Params params;
  Inputs::List inputs;
  Shape gathered_shape;
};

Picks saved_picks(const Backward& call) {
  Picks picks{{}, static_cast<int>(call.params()[0]), static_cast<AxisMask>(call.params()[1])};
  for (int i = 1; i < call.input_count(); ++i) picks.indices.push_back(call.input(i));
  return picks;
}

void write_through(const Op& op, const Array& target, const Picks& picks, const Operand& values);

// The picks for a whole batch. If any index is batched, the batch joins the picked axes, and so
// comes at `batch_position` in what is gathered; otherwise it stays first.
struct BatchedPicks {
  BatchedPicks(const Batch& batch, Array array, bool array_is_batched) : indexed(std::move(array)) {
    const auto first = static_cast<int>(batch.row.params[0]);
    int ndim = 0;
    bool varies = false;
    for (int i = 1; i < batch.inputs.size(); ++i) {
      ndim = std::max(ndim, batch.row_shape(i).size());
      varies |= batch.batched[i];
    }
    picks.first_axis = varies ? first : first + 1;
    picks.named_axes = static_cast<AxisMask>(batch.row.params[1]);
    batch_position = varies ? first : 0;
    for (int i = 1; i < batch.inputs.size(); ++i) picks.indices.push_back(batch.aligned(i, ndim));
    if (!varies || !array_is_batched) return;
    // Each row picks from its own part. That index goes last, so that the others keep their names.
    Shape rows = {batch.size};
    rows.pad_to(ndim + 1, 1);
    indexed = moveaxis(indexed, {0}, {first + picks.indices.size()});
    picks.indices.push_back(reshape(arange(batch.size), rows));
  }

  Array indexed;
  Picks picks;
  int64_t batch_position;
};

class IndexedOp : public Op {
 public:
  using Op::Op;
  bool runs_when_empty() const override { return true; }
  bool may_fail(DType /*result*/) const override { return true; }
  bool is_linear() const override { return true; }
  bool differentiable(int i) const override { return i == 0; }
  Reads reads(int /*i*/) const override { return reads_y | reads_rest; }
};

class GatherOp final : public IndexedOp {
 public:
  constexpr GatherOp() : IndexedOp("index") {}

  int64_t work(const Call& /*call*/, const Array& out) const override { return out.size(); }

  void run(const Call& call, const Array& out) const override {
    const Array& x = call.inputs[0];
    const auto first_axis = static_cast<int>(call.params[0]);
    if (call.inputs.size() == 2 && try_take_rows(x, call.inputs[1], first_axis, out)) return;
    if (out.size() >= many_picks && try_take_elements(x, call.inputs, out)) return;
    read_picked(call, x, out);  // It also reports an index that is out of range.
  }

  void pull_back(Backward& call, const Array& cotangent) const override {
    call.add_in_place(0, [&](const Array& sum) { accumulate(sum, saved_picks(call), cotangent); });
  }

  Array batch(const Batch& batch) const override {
    const BatchedPicks all(batch, batch.inputs[0], batch.batched[0]);
    return moveaxis(gather(all.indexed, all.picks), {all.batch_position}, {0});
  }
};

// Input 0 has the gathered shape and the target's dtype.
class ScatterFamily : public IndexedOp {
 public:
  using IndexedOp::IndexedOp;
  int64_t work(const Call& call, const Array& /*out*/) const override {
    return call.inputs[0].size();
  }

  void batch_in_place(const Batch& batch, const Array& target) const override {
    const BatchedPicks all(batch, target, true);
    write_through(*this, all.indexed, all.picks,
                  moveaxis(batch.expanded(0), {0}, {all.batch_position}));
  }

 protected:
  static const Array& packed_values(const Call& call, const Array& target, Array& spare) {
    const Array& values = call.inputs[0];
    return values.is_contiguous() ? apart_from(target, values, spare)
                                  : dense(values, values.dtype(), spare);
  }
};

class ScatterOp final : public ScatterFamily {
 public:
  constexpr ScatterOp() : ScatterFamily("assignment") {}

  void run(const Call& call, const Array& target) const override {
    Array spare;
    write_picked(call, target, packed_values(call, target, spare));
  }

  // Even with no traced value, the overwritten places must lose their cotangent.
  void pull_back(Backward& call, const Array& cotangent) const override {
    const Picks picks = saved_picks(call);
    const Array written = call.wants(0) ? gather(cotangent, picks) : Array();
    scatter(cotangent, picks, 0);
    if (call.wants(0)) call.add(0, where(survivors(cotangent.shape(), picks), written, 0));
  }

 private:
  // Which writes were the last to their place: write each one's number, and read them back.
  static Array survivors(Dims target_shape, const Picks& picks) {
    Shape shape = target_shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (axis < picks.first_axis || axis >= picks.first_axis + picks.indices.size())
        shape[axis] = 1;
    }
    const Array last_writer = empty(shape, int64);
    const Shape gathered = Plan(last_writer, picks).gathered_shape;
    const Array numbers = reshape(arange(element_count(gathered)), gathered);
    scatter(last_writer, picks, numbers);
    return gather(last_writer, picks) == numbers;
  }
};

class AccumulateOp final : public ScatterFamily {
 public:
  constexpr AccumulateOp() : ScatterFamily("scatter_add") {}

  void run(const Call& call, const Array& target) const override {
    Array spare;
    add_picked(call, target, packed_values(call, target, spare));
  }

  void pull_back(Backward& call, const Array& cotangent) const override {
    if (call.wants(0)) call.add(0, gather(cotangent, saved_picks(call)));
  }
};

constexpr GatherOp gather_op;
constexpr ScatterOp scatter_op;
constexpr AccumulateOp accumulate_op;

void write_through(const Op& op, const Array& target, const Picks& picks, const Operand& values) {
  Plan plan(target, picks);
  checked_element_count(op.name, plan.gathered_shape, target.dtype());
  Array spare;
  const Array& given = value_to_write(op.name, values, plan.gathered_shape, target.dtype(), spare);
  const Array source = broadcast_to(astype(given, target.dtype(), false), plan.gathered_shape);
  plan.inputs[0] = &source;
  apply_in_place({op, plan.inputs, target.dtype(), target.shape(), plan.params}, target);
}

}  // namespace

void check_indices(const char* operation, const Array& indices) {
  if (!is_integer(indices.dtype())) {
    fail<IndexError>(operation, ": an array of indices must hold integers, not ", indices.dtype());
  }
}

Picks picks_along_axis(Dims shape, const Array& indices, int axis) {
  // Nothing can be picked from an empty array, so its axes, which may be huge, are not listed.
  const bool is_empty = element_count(shape) == 0;
  Picks picks{{}, 0, checked_axes("index", {}, shape.size())};
  for (int i = 0; i < shape.size(); ++i) {
    if (i == axis) {
      picks.indices.push_back(indices);
      continue;
    }
    const Array positions =
        is_empty ? broadcast_to(zeros({}, int64), {shape[i]}) : arange(shape[i]);
    picks.indices.push_back(arranging::along_axis(positions, i, shape.size()));
  }
  return picks;
}

Array gather(const Array& x, const Picks& picks) {
  const Plan plan(x, picks);
  return apply({gather_op, plan.inputs, x.dtype(), plan.gathered_shape, plan.params});
}

void scatter(const Array& target, const Picks& picks, const Operand& values) {
  write_through(scatter_op, target, picks, values);
}

void accumulate(const Array& target, const Picks& picks, const Operand& values) {
  write_through(accumulate_op, target, picks, values);
}

}  // namespace jiffy
