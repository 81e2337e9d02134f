// Repeating each entry a number of times of its own, which may be none.
#include <cstring>

#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/element.h"
#include "core/op.h"
#include "jiffy/creation.h"
#include "ops/arranging/support.h"
#include "ops/indexing/gather.h"

namespace jiffy::arranging {
namespace {

// One position of the axes before the repeated one.
struct Lane {
  std::byte* to;
  const std::byte* from;
  const void* counts;
  int64_t total;  // of the counts
  int64_t entry_bytes;
};

// `Bytes` is an entry's size, or 0 if that is not known until run time.
template <class Count, int64_t Bytes>
void repeat_lane(const Lane& lane) {
  // A small entry is written this often whatever its count, which spares a mispredicted branch.
  constexpr int64_t ahead = Bytes == 0 ? 0 : std::is_same_v<Count, bool> ? 1 : 4;
  auto [to, from, counts, left, entry_bytes] = lane;
  const int64_t bytes = Bytes == 0 ? entry_bytes : Bytes;
  for (const auto* next = static_cast<const Stored<Count>*>(counts); left > 0; from += bytes) {
    const int64_t count = static_cast<Count>(*next++);
    int64_t done = 0;
    if (left >= ahead) {
      for (; done < ahead; ++done) std::memcpy(to + done * bytes, from, bytes);
    }
    for (; done < count; ++done) std::memcpy(to + done * bytes, from, bytes);
    to += count * bytes;
    left -= count;
  }
}

template <class Count>
auto loop_for(int64_t entry_bytes) {
  return entry_bytes == 1   ? repeat_lane<Count, 1>
         : entry_bytes == 2 ? repeat_lane<Count, 2>
         : entry_bytes == 4 ? repeat_lane<Count, 4>
         : entry_bytes == 8 ? repeat_lane<Count, 8>
                            : repeat_lane<Count, 0>;
}

// Its inputs are the array and the counts, and its parameters the axis and the counts' total.
class UnevenRepeatOp final : public Op {
 public:
  constexpr UnevenRepeatOp() : Op("repeat") {}

  void run(const Call& call, const Array& out) const override {
    Array spare;
    const Array& x = dense(call.inputs[0], out.dtype(), spare);
    const Array& counts = call.inputs[1];
    const auto axis = static_cast<int>(call.params[0]);
    const int64_t total = call.params[1];
    const int64_t entry_size = element_count(x.shape().slice(axis + 1, x.ndim()));
    const int64_t bytes = entry_size * x.itemsize();
    const auto loop = counts.dtype() == bool_ ? loop_for<bool>(bytes) : loop_for<int64_t>(bytes);
    const int64_t lanes = element_count(x.shape().slice(0, axis));
    const int64_t grain = std::max<int64_t>(1, cheap_grain / (total * entry_size));
    parallel_ranges(lanes, grain, [&](int64_t lane, int64_t end) {
      for (; lane < end; ++lane) {
        loop({bytes_of(out) + lane * total * bytes, bytes_of(x) + lane * counts.size() * bytes,
              bytes_of(counts), total, bytes});
      }
    });
  }

  bool differentiable(int i) const override { return i == 0; }
  bool is_linear() const override { return true; }
  Reads reads(int /*i*/) const override { return reads_y; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    const auto axis = static_cast<int>(call.params()[0]);
    Picks sources{{}, axis, AxisMask{1} << axis};
    sources.indices.push_back(
        repeat_unevenly(arange(call.y().size()), 0, call.y(), call.params()[1]));
    call.add_in_place(0, [&](const Array& sum) { accumulate(sum, sources, cotangent); });
  }

  Array batch(const Batch& batch) const override {
    const Params& row = batch.row.params;
    return repeat_unevenly(batch.inputs[0], static_cast<int>(row[0]) + 1, batch.inputs[1], row[1]);
  }
};

constexpr UnevenRepeatOp uneven_repeat_op;

}  // namespace

Array repeat_unevenly(const Array& x, int axis, const Array& counts, int64_t total) {
  const Shape shape = with_extent(x.shape(), axis, total);
  return apply({uneven_repeat_op, {&x, &counts}, x.dtype(), shape, {axis, total}});
}

}  // namespace jiffy::arranging
