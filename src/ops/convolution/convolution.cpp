// conv1d and conv2d: their checks, and a family of three ops that is closed under differentiation.
#include "jiffy/convolution.h"

#include <cstring>

#include "core/batch.h"
#include "core/element.h"
#include "core/op.h"
#include "jiffy/creation.h"
#include "jiffy/manipulation.h"
#include "ops/convolution/convolution.h"

namespace jiffy {
namespace convolution {
namespace {

// The parameters are the strides, the paddings and the dilations, each with the height's in its
// upper half.
constexpr int64_t largest_setting = INT32_MAX;

Params params_of(Sliding down, Sliding across) {
  return {down.stride << 32 | across.stride, down.padding << 32 | across.padding,
          down.dilation << 32 | across.dilation};
}

Sliding sliding_in(const Params& params, int shift) {
  const auto setting = [&](int i) { return params[i] >> shift & largest_setting; };
  return {setting(0), setting(1), setting(2)};
}

// `shared_axis[a][b]` is the axis of a that b has and the third array lacks. `shared_axis[a][a]`
// counts the groups, which all three have.
constexpr int shared_axis[3][3] = {{3, 4, 0}, {4, 0, 1}, {0, 4, 3}};

// Moves the batch axis inside `axis` of a row, as its slower part.
Array folded(const Array& rows, int axis) {
  Shape shape = rows.shape().slice(1, rows.ndim());
  if (__builtin_mul_overflow(shape[axis], rows.shape()[0], &shape[axis])) {
    fail<ValueError>("vmap: a batch of convolutions of shape ", rows.shape(), " is too big");
  }
  return reshape(moveaxis(rows, {0}, {axis}), shape);
}

Array solve(Role result, Dims shape, Role role_of_a, const Array& a, const Array& b,
            const Params& params);

// Its inputs are the other two arrays, in the order of their roles.
class ConvolutionOp final : public Op {
 public:
  constexpr ConvolutionOp(const char* name, Role result, Role first, Role second)
      : Op(name), result_(result), roles_{first, second} {}

  int64_t work(const Call& call, const Array& out) const override {
    const auto arrays = by_role(call, out);
    int64_t multiplications = 0;
    if (__builtin_mul_overflow(arrays[weights]->size(),
                               element_count(arrays[output]->shape().slice(0, 3)),
                               &multiplications)) {
      return INT64_MAX;
    }
    return multiplications / 8;
  }

  void run(const Call& call, const Array& out) const override {
    if (call.inputs[0].size() == 0 || call.inputs[1].size() == 0) {
      std::memset(bytes_of(out), 0, out.size() * out.itemsize());
      return;
    }
    compute(result_, by_role(call, out), sliding_in(call.params, 32), sliding_in(call.params, 0));
  }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int i) const override { return i == 0 ? reads_y : reads_x; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    for (const int i : {0, 1}) {
      if (!call.wants(i)) continue;
      call.add(i, solve(roles_[i], call.input_shape(i), result_, cotangent, call.input(1 - i),
                        call.params()));
    }
  }

  Array push_forward(const Primals& at, int i, const Array& tangent) const override {
    return solve(result_, at.output().shape(), roles_[i], tangent, at.input(1 - i), at.params());
  }

  // The rows of one input are more images, outputs or channels. Rows of both are more groups.
  Array batch(const Batch& batch) const override {
    const bool both = batch.batched[0] && batch.batched[1];
    const auto operand = [&](int i) {
      if (!batch.batched[i]) return batch.inputs[i];
      return folded(batch.inputs[i], shared_axis[roles_[i]][both ? roles_[i] : result_]);
    };
    const int axis = shared_axis[result_][both ? result_ : roles_[batch.batched[0] ? 0 : 1]];
    const Dims row = batch.row.shape;
    const Shape apart = concatenated(row.slice(0, axis), {batch.size}, row.slice(axis, row.size()));
    checked_element_count(name, apart, batch.row.dtype);
    Shape merged = row;
    merged[axis] *= batch.size;
    const Array all = solve(result_, merged, roles_[0], operand(0), operand(1), batch.row.params);
    return moveaxis(reshape(all, apart), {axis}, {0});
  }

  Array operator()(Dims shape, Role role_of_a, const Array& a, const Array& b,
                   const Params& params) const {
    const bool in_order = role_of_a == roles_[0];
    return apply({*this, {in_order ? &a : &b, in_order ? &b : &a}, a.dtype(), shape, params});
  }

 private:
  std::array<const Array*, 3> by_role(const Call& call, const Array& out) const {
    std::array<const Array*, 3> arrays = {&out, &out, &out};
    for (const int i : {0, 1}) arrays[roles_[i]] = &call.inputs[i];
    return arrays;
  }

  Role result_;
  Role roles_[2];
};

constexpr ConvolutionOp ops[] = {{"convolution_to_input", input, weights, output},
                                 {"convolution_to_weights", weights, input, output},
                                 {"convolution", output, input, weights}};

Array solve(Role result, Dims shape, Role role_of_a, const Array& a, const Array& b,
            const Params& params) {
  return ops[result](shape, role_of_a, a, b, params);
}

void check_setting(const char* operation, const char* what, int64_t value, int64_t lowest) {
  if (value < lowest || value > largest_setting) {
    fail<ValueError>(operation, ": the ", what, " must be from ", lowest, " to ", largest_setting,
                     ", got ", value);
  }
}

// `x` and `w` have `axes` spatial axes. A line is an image of height 1.
Array convolve(const char* operation, int axes, const Array& x, const Array& w, Sliding down,
               Sliding across, int64_t groups) {
  const auto refuse = [&](const auto&... reason) {
    fail<ValueError>(operation, ": cannot convolve shape ", x.shape(), " with weights of shape ",
                     w.shape(), ": ", reason...);
  };
  if (x.ndim() != axes + 2 || w.ndim() != axes + 2) refuse("both need ", axes + 2, " axes");
  check_setting(operation, "number of groups", groups, 1);
  const int64_t channels = w.shape().back();
  if (x.shape().back() % groups != 0 || x.shape().back() / groups != channels) {
    refuse(x.shape().back(), " channels are not ", groups, " x ", channels);
  }
  if (w.shape()[0] % groups != 0) refuse(w.shape()[0], " outputs do not make ", groups, " groups");

  const auto positions = [&](int axis, Sliding sliding) -> int64_t {
    check_setting(operation, "stride", sliding.stride, 1);
    check_setting(operation, "padding", sliding.padding, 0);
    check_setting(operation, "dilation", sliding.dilation, 1);
    if (w.shape()[axis] == 0) refuse("the window is empty");
    const __int128 padded = __int128{x.shape()[axis]} + 2 * sliding.padding;
    const __int128 window = __int128{w.shape()[axis] - 1} * sliding.dilation + 1;
    if (padded > INT64_MAX) refuse("the padded input is too big");
    if (window > padded) refuse("the window is longer than the padded input along axis ", axis);
    return static_cast<int64_t>(padded - window) / sliding.stride + 1;
  };
  const int64_t height = axes == 2 ? positions(1, down) : 1;
  const int64_t width = positions(axes, across);
  const int64_t images = x.shape()[0];
  const int64_t outputs = w.shape()[0] / groups;
  const Shape shape =
      axes == 2 ? Shape{images, height, width, w.shape()[0]} : Shape{images, width, w.shape()[0]};
  const DType dtype = promote_types(x.dtype(), w.dtype());
  const DType wide = computed_as(dtype);
  checked_element_count(operation, shape, wide);

  const auto height_of = [&](const Array& a) { return axes == 2 ? a.shape()[1] : 1; };
  const Array grouped_x =
      reshape(astype(x, wide, false), {images, height_of(x), x.shape()[axes], groups, channels});
  const Array grouped_w =
      reshape(astype(w, wide, false), {groups, outputs, height_of(w), w.shape()[axes], channels});
  const Array result = solve(output, {images, height, width, groups, outputs}, input, grouped_x,
                             grouped_w, params_of(down, across));
  return astype(reshape(result, shape), dtype, false);
}

}  // namespace
}  // namespace convolution

Array conv1d(const Array& x, const Array& w, int64_t stride, int64_t padding, int64_t dilation,
             int64_t groups) {
  return convolution::convolve("conv1d", 1, x, w, {}, {stride, padding, dilation}, groups);
}

Array conv2d(const Array& x, const Array& w, Dims stride, Dims padding, Dims dilation,
             int64_t groups) {
  for (const Dims setting : {stride, padding, dilation}) {
    if (setting.size() != 1 && setting.size() != 2) {
      fail<ValueError>("conv2d: a stride, padding or dilation is one number or two, got ", setting);
    }
  }
  return convolution::convolve("conv2d", 2, x, w, {stride[0], padding[0], dilation[0]},
                               {stride.back(), padding.back(), dilation.back()}, groups);
}

}  // namespace jiffy
