// Convolutions: the choice of a method, and the order in memory that it needs.
#include "primitives/convolution.h"

#include <cstring>
#include <optional>

#include "backend/cpu/convolution/direct.h"
#include "backend/cpu/convolution/tiles.h"
#include "backend/cpu/plan_table.h"

namespace jiffy::convolution {
namespace {

using cpu::CallOf;
using ByRole = std::array<const Array*, 3>;

// The order of each role's axes in memory: as they come, or with the groups first or last.
using Order = std::array<int, 5>;
constexpr Order plain_order = {0, 1, 2, 3, 4};
constexpr Order planar_order = {3, 0, 1, 2, 4};
constexpr Order interleaved_order = {0, 1, 2, 4, 3};

// An array's elements, contiguous in another order of its axes: where they are, or else in a spare.
class Arranged {
 public:
  Arranged(const Array& x, const Order& order, bool is_read) : array_(x) {
    bool in_order = true;
    int64_t step = 1;
    for (int i = 4; i >= 0; step *= shape_[i--]) {
      shape_[i] = x.shape()[order[i]];
      strides_[i] = x.strides()[order[i]];
      in_order &= shape_[i] == 1 || strides_[i] == step;
    }
    if (in_order) return;
    spare_ = allocate("convolution", x.dtype(), {shape_, shape_ + 5});
    if (is_read) copy_elements(spare_, original());
  }

  std::byte* data() const { return bytes_of(spare_.defined() ? spare_ : array_); }

  void write_back() const {
    if (spare_.defined()) copy_elements(original(), spare_);
  }

 private:
  Region original() const {
    return {bytes_of(array_), array_.dtype(), {shape_, shape_ + 5}, {strides_, strides_ + 5}};
  }

  const Array& array_;
  int64_t shape_[5];
  int64_t strides_[5];
  Array spare_;
};

Problem problem_of(Role result, const ByRole& arrays, Sliding down, Sliding across) {
  const DType dtype = arrays[input]->dtype();
  const Dims x = arrays[input]->shape();
  const Dims w = arrays[weights]->shape();
  const Dims y = arrays[output]->shape();
  Geometry geometry = {x[0], {down, x[1], w[2], y[1]}, {across, x[2], w[3], y[2]}};
  if (geometry.taps() == 1 && !geometry.is_padded() && down.stride == 1 && across.stride == 1) {
    const int64_t pixels = geometry.pixels();  // They stand alone, and so make one long line.
    geometry = {1, {{}, 1, 1, 1}, {{}, pixels, 1, pixels}};
  }
  const bool interleaves = is_floating(dtype) && w[0] >= 4 && w[1] * w[4] <= 4;
  return {result, dtype, geometry, w[0], w[4], w[1], interleaves};
}

// The direct method's vectors run across a group's outputs, or its channels for the input. With few
// of those, a matrix product may use the lanes enough better to pay for its patches.
bool suits_direct(const Problem& problem) {
  if (!is_floating(problem.dtype)) return false;
  if (problem.is_interleaved) return true;
  const int64_t lanes = kernels::table.convolution[detail::ordinal(problem.dtype)]->lanes;
  if (problem.result == input) {
    // Adding a tap's part of a patch to the input took as long as 8 multiplications of vectors.
    const int64_t idle = lanes - problem.channels;
    return 3 * idle < lanes || problem.outputs * idle <= 8 * lanes;
  }
  // With one row of taps, patches need no copy.
  const Geometry& geometry = problem.geometry;
  return 2 * problem.outputs >= lanes || geometry.down.taps > 1 ||
         geometry.across.taps * problem.channels <= 16;
}

class ConvolutionPlan {
 public:
  using For = primitives::Convolution;

  ConvolutionPlan(const CallOf<For>& call, const Array& out)
      : has_terms_(call.inputs[0].size() != 0 && call.inputs[1].size() != 0) {
    if (!has_terms_) return;
    problem_ = problem_of(call.primitive.result, by_role(call, out), call.params.along(0),
                          call.params.along(1));
    if (suits_direct(problem_)) direct_.emplace(problem_);
  }

  void prepare_for_replay() {
    if (direct_) direct_->keep_lists();
  }

  static int64_t work(const CallOf<For>& call, const Array& out) {
    const ByRole arrays = by_role(call, out);
    int64_t multiplications = 0;
    if (__builtin_mul_overflow(arrays[weights]->size(),
                               element_count(arrays[output]->shape().slice(0, 3)),
                               &multiplications)) {
      return INT64_MAX;
    }
    return multiplications / 8;
  }

  void run(const CallOf<For>& call, const Array& out) const {
    if (!has_terms_) return void(std::memset(bytes_of(out), 0, out.size() * out.itemsize()));
    const ByRole arrays = by_role(call, out);
    const Order& order = problem_.is_interleaved ? interleaved_order
                         : direct_               ? plain_order
                                                 : planar_order;
    const auto arrange = [&](Role role) {
      return Arranged(*arrays[role], role == weights ? plain_order : order,
                      role != problem_.result);
    };
    const Arranged arranged[] = {arrange(input), arrange(weights), arrange(output)};
    const Addresses data = {arranged[input].data(), arranged[weights].data(),
                            arranged[output].data()};
    direct_ ? direct_->compute(data) : compute_by_tiles(problem_, data);
    arranged[problem_.result].write_back();
  }

 private:
  static ByRole by_role(const CallOf<For>& call, const Array& out) {
    ByRole arrays = {&out, &out, &out};
    for (const int i : {0, 1}) arrays[call.primitive.roles[i]] = &call.inputs[i];
    return arrays;
  }

  bool has_terms_;
  Problem problem_ = {};
  std::optional<Direct> direct_;
};

}  // namespace
}  // namespace jiffy::convolution

namespace jiffy::cpu {

void add_convolution_plans(PlanTable& table) { table.add<convolution::ConvolutionPlan>(); }

}  // namespace jiffy::cpu
