// softmax, log_softmax and logsumexp.
#include <cmath>

#include "backend/cpu/lanes.h"
#include "core/batch.h"
#include "core/op.h"
#include "core/promotion.h"
#include "core/scratch.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/manipulation.h"
#include "jiffy/reductions.h"
#include "ops/log_of_total.h"
#include "ops/reduction/axes.h"
#include "ops/statistics/moments.h"

namespace jiffy {
namespace {

using kernels::Softmax;
using Stage = kernels::SoftmaxProblem::Stage;

// An exponential costs about this many additions.
constexpr int64_t cost = 4;

// A row of float32 up to this long, and its result, stay in L2 through the three steps.
constexpr int64_t longest_whole_row = 32768;

// Columns narrower than this would leave vectors mostly empty.
constexpr int64_t narrowest_strip = 8;

// A lane whose largest element is infinite has a softmax of NaN throughout. But its logsumexp does
// not depend on the elements beside +inf, nor on any if all are -inf. This gives those a weight of
// 0.
template <class T>
void clear_beside_infinities(const Lanes& in, std::byte* out) {
  for (int64_t start = 0; start < in.size(); start += in.outer_stride) {
    for (int64_t lane = start; lane < start + in.inner; ++lane) {
      T* weights = reinterpret_cast<T*>(out) + lane;
      if (!std::isnan(*weights)) continue;
      const T* x = reinterpret_cast<const T*>(in.data) + lane;
      T largest = *x;
      for (int64_t i = 0; i < in.outer_stride; i += in.inner) {
        if (std::isnan(x[i]) || x[i] > largest) largest = x[i];
      }
      for (int64_t i = 0; i < in.outer_stride; i += in.inner) {
        if (x[i] < largest || largest == -INFINITY) weights[i] = 0;
      }
    }
  }
}

// Its parameters are the mask of the axes, which are adjacent, and whether it is logsumexp's
// derivative. Its input is float32 or float64, and not empty.
class SoftmaxOp final : public Op {
 public:
  constexpr SoftmaxOp(const char* name, Softmax kind) : Op(name), kind_(kind) {}

  void run(const Call& call, const Array& out) const override {
    Array spare;
    const Array& x = dense(call.inputs[0], out.dtype(), spare);
    const auto lanes = adjacent_lanes(x, call.params[0]);
    if (!lanes) return;
    run_lanes(*lanes, bytes_of(out));
    if (call.params[1] == 0) return;
    (out.dtype() == float32 ? clear_beside_infinities<float>
                            : clear_beside_infinities<double>)(*lanes, bytes_of(out));
  }

  int64_t work(const Call& call, const Array& /*out*/) const override {
    return std::min(call.inputs[0].size(), INT64_MAX / cost) * cost;
  }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int /*i*/) const override { return reduces() ? reads_x : reads_output; }

  void pull_back(Backward& call, const Array& g) const override {
    const Axes axes = Axes(list_axes(call.params()[0]));
    if (reduces()) return call.add(0, with_reduced_axes(g, call, call.params()[0]) * weights(call));
    const Array& y = call.output();
    call.add(0, kind_ == Softmax::softmax ? y * (g - sum(g * y, axes, true))
                                          : g - exp(y) * sum(g, axes, true));
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    const Axes axes = Axes(list_axes(at.params()[0]));
    if (reduces()) return sum(weights(at) * tangent, axes);
    const Array& y = at.output();
    return kind_ == Softmax::softmax ? y * (tangent - sum(tangent * y, axes, true))
                                     : tangent - sum(exp(y) * tangent, axes, true);
  }

  Array batch(const Batch& batch) const override {
    return batch.apply({&batch.inputs[0], 1}, {batch.row.params[0] << 1, batch.row.params[1]});
  }

 private:
  bool reduces() const { return kind_ == Softmax::logsumexp; }

  // The derivative of logsumexp.
  static Array weights(const Primals& at);

  void run_lanes(const Lanes& in, std::byte* out) const {
    const kernels::SoftmaxKernel kernel = kernels::table.softmax[detail::ordinal(in.dtype)];
    const int64_t itemsize = itemsize_of(in.dtype);
    const int64_t out_stride = reduces() ? in.inner : in.outer_stride;
    const bool is_whole = in.length <= (in.inner == 1 ? longest_whole_row : column_piece);
    if (is_whole && in.size() <= kernels::strip_width) {
      return kernel(
          {kind_,
           {out, in.data, in.outer, in.length, in.inner, in.outer_stride, in.inner, out_stride}});
    }
    const int64_t longest = is_whole ? in.length : in.inner == 1 ? row_piece : column_piece / 4;
    const int64_t widest =
        is_whole ? std::clamp<int64_t>(cheap_grain / in.length / 16 * 16, 256, kernels::strip_width)
                 : kernels::strip_width;
    const LaneBlocks blocks(in, longest, widest, cheap_grain / cost);
    const auto lane_of = [&](const LaneBlocks::Block& block) {
      return (block.first * in.inner + block.column) * itemsize;
    };
    const auto problem_of = [&](const LaneBlocks::Block& block) {
      const int64_t offset = blocks.offset(block) * itemsize;
      return kernels::ReduceProblem{out + (reduces() ? lane_of(block) : offset),
                                    in.data + offset,
                                    block.count,
                                    block.length,
                                    block.width,
                                    in.outer_stride,
                                    in.inner,
                                    out_stride};
    };
    if (is_whole)
      return blocks.for_each([&](const auto& block) { kernel({kind_, problem_of(block)}); });

    const Scratch maxima(in.outer * in.inner * itemsize);
    const Scratch totals(in.outer * in.inner * itemsize);
    const Scratch partial(in.outer * blocks.pieces() * in.inner * itemsize);
    reduce_lanes(ReductionKind::max, in.dtype, in, maxima.as<std::byte>());
    blocks.for_each([&](const auto& block) {
      kernel({kind_, problem_of(block), Stage::exponentials,
              maxima.as<std::byte>() + lane_of(block),
              partial.as<std::byte>() + block.result * itemsize});
    });
    reduce_lanes(
        ReductionKind::sum, in.dtype,
        Lanes::contiguous(partial.as<std::byte>(), in.dtype, in.outer, blocks.pieces(), in.inner),
        totals.as<std::byte>());
    blocks.for_each([&](const auto& block) {
      if (reduces() && block.start > 0) return;
      kernel({kind_, problem_of(block), Stage::results, maxima.as<std::byte>() + lane_of(block),
              totals.as<std::byte>() + lane_of(block)});
    });
  }

  Softmax kind_;
};

constexpr SoftmaxOp softmax_op("softmax", Softmax::softmax);
constexpr SoftmaxOp log_softmax_op("log_softmax", Softmax::log_softmax);
constexpr SoftmaxOp logsumexp_op("logsumexp", Softmax::logsumexp);

Array SoftmaxOp::weights(const Primals& at) {
  const Array& x = at.x();
  return apply({softmax_op, {&x}, x.dtype(), x.shape(), {at.params()[0], 1}});
}

// An input in a dtype to compute in. What the op does not take is composed of other ops.
class Logits {
 public:
  Logits(const SoftmaxOp& op, const Array& x, const Axes& axes)
      : op_(op), axes_(axes), mask_(checked_axes(op.name, axes, x.ndim())), wide_(widened(x)) {
    check_real(op.name, wide_.dtype());
  }

  const Array& wide() const { return wide_; }

  bool suit_op() const {
    const std::optional<Lanes> lanes = adjacent_lanes(wide_, mask_);
    return wide_.size() > 0 && mask_ != 0 && lanes &&
           (lanes->inner == 1 || lanes->inner >= narrowest_strip || wide_.size() <= 256);
  }

  Array run(Dims shape) const {
    return apply({op_, {&wide_}, wide_.dtype(), shape, {static_cast<int64_t>(mask_), 0}});
  }

  Shape reduced(bool keepdims) const { return reduced_shape(wide_.shape(), mask_, keepdims); }

  // What to subtract before exponentiating. It cancels out, so it needs no gradient.
  Array shift() const {
    if (reduced_count(wide_.shape(), mask_) == 0) return sum(wide_, axes_, true);
    return stop_gradient(max(wide_, axes_, true));
  }

 private:
  const SoftmaxOp& op_;
  const Axes& axes_;
  AxisMask mask_;
  Array wide_;
};

}  // namespace

Array logsumexp(const Array& x, const Axes& axes, bool keepdims) {
  const Logits logits(logsumexp_op, x, axes);
  if (logits.suit_op()) return narrowed_to_real(logits.run(logits.reduced(keepdims)), x);
  const Array largest = logits.shift();
  const Array shift = where(isfinite(largest), largest, 0);
  const Array result = log_of_total(sum(exp(logits.wide() - shift), axes, true)) + shift;
  return narrowed_to_real(keepdims ? result : squeeze(result, axes), x);
}

Array softmax(const Array& x, const Axes& axes) {
  const Logits logits(softmax_op, x, axes);
  if (logits.suit_op()) return narrowed_to_real(logits.run(x.shape()), x);
  const Array weights = exp(logits.wide() - logits.shift());
  return narrowed_to_real(weights / sum(weights, axes, true), x);
}

Array log_softmax(const Array& x, const Axes& axes) {
  const Logits logits(log_softmax_op, x, axes);
  if (logits.suit_op()) return narrowed_to_real(logits.run(x.shape()), x);
  const Array shifted = logits.wide() - logits.shift();
  return narrowed_to_real(shifted - log(sum(exp(shifted), axes, true)), x);
}

}  // namespace jiffy
