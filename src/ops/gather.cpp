#include "ops/gather.h"

#include "core/batch.h"
#include "core/bytes.h"
#include "core/element.h"
#include "core/op.h"
#include "core/scratch.h"
#include "jiffy/jiffy.h"
#include "ops/copy.h"
#include "ops/strided.h"
#include "ops/take_rows.h"

namespace jiffy {
namespace {

// In all three ops, input 0 holds values and the rest are indices. The parameters are the first
// axis and the named axes.

Shape broadcast_index_shape(const Inputs& inputs) {
  Shape shape = inputs[1].shape();
  for (int i = 2; i < inputs.size(); ++i) {
    if (!broadcast_with(shape, inputs[i].shape())) {
      fail<IndexError>("index: cannot broadcast index arrays of shapes ", shape, " and ",
                       inputs[i].shape());
    }
  }
  return shape;
}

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

// The offsets of all the elements of some axes, in row-major order.
class OffsetList {
 public:
  explicit OffsetList(int64_t count) : count_(count) {
    if (count > inline_capacity) {
      const int64_t checked = checked_element_count("index", {count}, int64);
      offsets_ = scratch_.emplace(checked * sizeof(int64_t)).as<int64_t>();
    }
  }

  OffsetList(Dims shape, Dims strides) : OffsetList(element_count(shape)) {
    offsets_[0] = 0;
    int64_t done = 1;
    for (int axis = shape.size() - 1; axis >= 0; done *= shape[axis--]) {
      for (int64_t i = done; i < done * shape[axis]; ++i) {
        offsets_[i] = offsets_[i - done] + strides[axis];
      }
    }
  }

  int64_t size() const { return count_; }
  int64_t* data() const { return offsets_; }

 private:
  static constexpr int64_t inline_capacity = 16;

  int64_t count_;
  int64_t inline_[inline_capacity];
  int64_t* offsets_ = inline_;
  std::optional<Scratch> scratch_;
};

// Checks every index, and turns them into offsets. They are private from here on, so neither the
// write itself nor another thread can push one out of range.
void resolve(const Call& call, const Array& indexed, Dims index_shape, const OffsetList& picked) {
  const auto first_axis = static_cast<int>(call.params[0]);
  int64_t* offsets = picked.data();
  for (int i = 1; i < call.inputs.size(); ++i) {
    const Array& given = call.inputs[i];
    // A 0-d index is checked like an integer, even when nothing is picked.
    const bool only_checks = picked.size() == 0 && given.ndim() == 0;
    const int64_t count = only_checks ? 1 : picked.size();
    Array spare;
    if (given.dtype() != int64 || !given.is_contiguous() || given.size() != count) {
      spare = allocate("index", int64, only_checks ? Dims() : index_shape);
      copy_elements(spare, given);
    }
    const auto* indices = elements_of<const int64_t>(spare.defined() ? spare : given);
    const int64_t extent = indexed.shape()[first_axis + i - 1];
    const int64_t stride = indexed.strides()[first_axis + i - 1];
    const int64_t wrap = given.dtype() == uint64 ? 0 : extent;
    for (int64_t j = 0; j < count; ++j) {
      const int64_t index = indices[j];
      const int64_t position = index < 0 ? index + wrap : index;
      if (position < 0 || position >= extent) [[unlikely]] {
        const MessagePart shown =
            wrap == extent ? MessagePart(index) : static_cast<uint64_t>(index);
        fail<IndexError>("index: ", shown, " is out of bounds for axis ",
                         list_axes(call.params[1])[i - 1], " with size ", extent);
      }
      if (!only_checks) offsets[j] = (i == 1 ? 0 : offsets[j]) + position * stride;
    }
  }
}

// Calls `visit(strided, packed, length)` for each contiguous run of picked elements: its offset in
// `indexed`, and its offset in a contiguous array of the gathered shape. Only with `any_order` may
// threads share the runs.
template <class Visit>
void for_each_run(const Call& call, const Array& indexed, bool any_order, const Visit& visit) {
  const Shape index_shape = broadcast_index_shape(call.inputs);
  const OffsetList picked(element_count(index_shape));
  resolve(call, indexed, index_shape, picked);
  if (indexed.size() == 0 || picked.size() == 0) return;

  const Dims shape = indexed.shape();
  const Dims strides = indexed.strides();
  const auto first = static_cast<int>(call.params[0]);
  const int after = first + call.inputs.size() - 1;
  int64_t length = 1;
  int end = shape.size();
  while (end > after && (shape[end - 1] == 1 || strides[end - 1] == length)) length *= shape[--end];
  const OffsetList outer(shape.slice(0, first), strides.slice(0, first));
  const OffsetList inner(shape.slice(after, end), strides.slice(after, end));

  const int64_t entries = outer.size() * picked.size();
  const int64_t entry_size = inner.size() * length;
  const bool shared = any_order && entries * entry_size > cheap_grain;
  const int64_t grain = shared ? std::max<int64_t>(1, cheap_grain / entry_size) : entries;
  parallel_ranges(entries, grain, [&](int64_t entry, int64_t last) {
    const int64_t* outer_offset = outer.data() + (entry == 0 ? 0 : entry / picked.size());
    int64_t pick = entry == 0 ? 0 : entry % picked.size();
    for (int64_t packed = entry * entry_size; entry < last; ++entry) {
      const int64_t start = *outer_offset + picked.data()[pick];
      for (int64_t i = 0; i < inner.size(); ++i, packed += length) {
        visit(start + inner.data()[i], packed, length);
      }
      if (++pick == picked.size()) {
        pick = 0;
        ++outer_offset;
      }
    }
  });
}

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
    // The general way also reports an index that is out of range.
    if (call.inputs.size() == 2 &&
        try_take_rows(call.inputs[0], call.inputs[1], static_cast<int>(call.params[0]), out))
      return;
    const std::byte* from = bytes_of(call.inputs[0]);
    std::byte* to = bytes_of(out);
    const int64_t itemsize = out.itemsize();
    for_each_run(call, call.inputs[0], true, [=](int64_t strided, int64_t packed, int64_t length) {
      copy_bytes(to + packed * itemsize, from + strided * itemsize, length * itemsize);
    });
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
    const std::byte* from = bytes_of(packed_values(call, target, spare));
    std::byte* to = bytes_of(target);
    const int64_t itemsize = target.itemsize();
    for_each_run(call, target, false, [=](int64_t strided, int64_t packed, int64_t length) {
      copy_bytes(to + strided * itemsize, from + packed * itemsize, length * itemsize);
    });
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
    const std::byte* from = bytes_of(packed_values(call, target, spare));
    std::byte* to = bytes_of(target);
    const int64_t itemsize = target.itemsize();
    const auto add = visit_dtype(target.dtype(), []<class T>() { return &add_run<T>; });
    for_each_run(call, target, false, [=](int64_t strided, int64_t packed, int64_t length) {
      add(to + strided * itemsize, from + packed * itemsize, length);
    });
  }

  void pull_back(Backward& call, const Array& cotangent) const override {
    if (call.wants(0)) call.add(0, gather(cotangent, saved_picks(call)));
  }

 private:
  template <class T>
  static void add_run(void* to, const void* from, int64_t length) {
    using Sum =
        std::conditional_t<std::is_integral_v<T>, uint64_t, std::conditional_t<Half<T>, float, T>>;
    auto* sums = static_cast<Stored<T>*>(to);
    const auto* terms = static_cast<const Stored<T>*>(from);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) {
      sums[i] = convert<T>(convert<Sum>(sums[i]) + convert<Sum>(terms[i]));
    }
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
