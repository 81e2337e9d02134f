#include "primitives/convolution.h"

#include "jiffy/views.h"

namespace jiffy::primitives {

using enum convolution::Role;

namespace {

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

// One of the three arrays, from the other two in either order.
Array find(Convolution::Role result, Dims shape, Convolution::Role role_of_a, const Array& a,
           const Array& b, const ConvolutionParams& params) {
  const Convolution& primitive = convolution_p[result];
  const bool in_order = role_of_a == primitive.roles[0];
  return primitive.bind({in_order ? &a : &b, in_order ? &b : &a}, a.dtype(), shape, params);
}

}  // namespace

constinit const Convolution convolution_p[3] = {{"convolution_to_input", input, weights, output},
                                                {"convolution_to_weights", weights, input, output},
                                                {"convolution", output, input, weights}};

ArrayType Convolution::infer(const Call& call, int /*j*/) const {
  const DType dtype = call.inputs[0].dtype();
  const Dims a = call.inputs[0].shape();
  const Dims b = call.inputs[1].shape();
  if (result == input) return {dtype, {b[0], call.shape[1], call.shape[2], a[0], a[4]}};
  if (result == weights) return {dtype, {a[3], b[4], call.shape[2], call.shape[3], a[4]}};
  const auto positions = [&](int axis) {
    const auto [stride, padding, dilation] = params_of(call).along(axis);
    return (a[1 + axis] + 2 * padding - (b[2 + axis] - 1) * dilation - 1) / stride + 1;
  };
  return {dtype, {a[0], positions(0), positions(1), b[0], b[1]}};
}

void Convolution::pull_back(Backward& call, const Array& cotangent) const {
  for (const int i : {0, 1}) {
    if (!call.wants(i)) continue;
    call.add(i, find(roles[i], call.input_shape(i), result, cotangent, call.input(1 - i),
                     params_of(call)));
  }
}

Array Convolution::push_forward(const Primals& at, int i, const Array& tangent) const {
  return find(result, at.output().shape(), roles[i], tangent, at.input(1 - i), params_of(at));
}

// The rows of one input are more images, outputs or channels. Rows of both are more groups.
Array Convolution::batch(const Batch& batch) const {
  const bool both = batch.batched[0] && batch.batched[1];
  const auto operand = [&](int i) {
    if (!batch.batched[i]) return batch.inputs[i];
    return folded(batch.inputs[i], shared_axis[roles[i]][both ? roles[i] : result]);
  };
  const int axis = shared_axis[result][both ? result : roles[batch.batched[0] ? 0 : 1]];
  const Dims row = batch.row.shape;
  const Shape apart = concatenated(row.slice(0, axis), {batch.size}, row.slice(axis, row.size()));
  checked_element_count(name, apart, batch.row.dtype);
  Shape merged = row;
  merged[axis] *= batch.size;
  const Array all = find(result, merged, roles[0], operand(0), operand(1), params_of(batch));
  return moveaxis(reshape(all, apart), {axis}, {0});
}

}  // namespace jiffy::primitives
