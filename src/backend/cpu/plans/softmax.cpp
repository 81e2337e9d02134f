// softmax, log_softmax and logsumexp.
#include "primitives/softmax.h"

#include <cmath>

#include "backend/cpu/along_axis.h"
#include "backend/cpu/plan_table.h"
#include "core/scratch.h"

namespace jiffy::cpu {
namespace {

using Stage = kernels::SoftmaxProblem::Stage;

// An exponential costs about this many additions.
constexpr int64_t cost = 4;

// A row of float32 up to this long, and its result, stay in L2 through the three steps.
constexpr int64_t longest_whole_row = 32768;

// For `SoftmaxParams::is_derivative`.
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

void run_lanes(SoftmaxKind kind, const Lanes& in, std::byte* out) {
  const bool reduces = kind == SoftmaxKind::logsumexp;
  const kernels::SoftmaxKernel kernel = kernels::table.softmax[detail::ordinal(in.dtype)];
  const int64_t itemsize = itemsize_of(in.dtype);
  const int64_t out_stride = reduces ? in.inner : in.outer_stride;
  const bool is_whole = in.length <= (in.inner == 1 ? longest_whole_row : column_piece);
  if (is_whole && in.size() <= kernels::strip_width) {
    return kernel(
        {kind,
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
    return kernels::ReduceProblem{out + (reduces ? lane_of(block) : offset),
                                  in.data + offset,
                                  block.count,
                                  block.length,
                                  block.width,
                                  in.outer_stride,
                                  in.inner,
                                  out_stride};
  };
  if (is_whole)
    return blocks.for_each([&](const auto& block) { kernel({kind, problem_of(block)}); });

  const Scratch maxima(in.outer * in.inner * itemsize);
  const Scratch totals(in.outer * in.inner * itemsize);
  const Scratch partial(in.outer * blocks.pieces() * in.inner * itemsize);
  reduce_lanes(ReductionKind::max, in.dtype, in, maxima.as<std::byte>());
  blocks.for_each([&](const auto& block) {
    kernel({kind, problem_of(block), Stage::exponentials, maxima.as<std::byte>() + lane_of(block),
            partial.as<std::byte>() + block.result * itemsize});
  });
  reduce_lanes(
      ReductionKind::sum, in.dtype,
      Lanes::contiguous(partial.as<std::byte>(), in.dtype, in.outer, blocks.pieces(), in.inner),
      totals.as<std::byte>());
  blocks.for_each([&](const auto& block) {
    if (reduces && block.start > 0) return;
    kernel({kind, problem_of(block), Stage::results, maxima.as<std::byte>() + lane_of(block),
            totals.as<std::byte>() + lane_of(block)});
  });
}

struct SoftmaxPlan {
  using For = primitives::Softmax;

  static void run(const CallOf<For>& call, const Array& out) {
    Array spare;
    const Array& x = dense(call.inputs[0], out.dtype(), spare);
    const auto lanes = adjacent_lanes(x, call.params.axes);
    if (!lanes) return;
    run_lanes(call.primitive.member, *lanes, bytes_of(out));
    if (!call.params.is_derivative) return;
    (out.dtype() == float32 ? clear_beside_infinities<float>
                            : clear_beside_infinities<double>)(*lanes, bytes_of(out));
  }

  static int64_t work(const CallOf<For>& call, const Array& /*out*/) {
    return std::min(call.inputs[0].size(), INT64_MAX / cost) * cost;
  }
};

}  // namespace

void add_softmax_plans(PlanTable& table) { table.add<SoftmaxPlan>(); }

}  // namespace jiffy::cpu
