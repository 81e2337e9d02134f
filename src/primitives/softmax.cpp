#include "primitives/softmax.h"

#include "jiffy/elementwise.h"
#include "jiffy/reductions.h"
#include "primitives/reduction.h"

namespace jiffy::primitives {
namespace {

Array logsumexp_weights(const Primals& at) {
  return softmax_p.bind({&at.x()}, {.axes = Softmax::params_of(at).axes, .is_derivative = true});
}

}  // namespace

ArrayType Softmax::infer(const Call& call, int /*j*/) const {
  const Array& x = call.inputs[0];
  if (!reduces()) return {x.dtype(), x.shape()};
  return {x.dtype(), reduced_shape(x.shape(), params_of(call).axes, params_of(call).keepdims)};
}

void Softmax::pull_back(Backward& call, const Array& cotangent) const {
  const Array& g = cotangent;
  const AxisMask mask = params_of(call).axes;
  if (reduces()) return call.add(0, with_reduced_axes(g, call, mask) * logsumexp_weights(call));
  const Axes axes(list_axes(mask));
  const Array& y = call.output();
  call.add(0, member == SoftmaxKind::softmax ? y * (g - sum(g * y, axes, true))
                                             : g - exp(y) * sum(g, axes, true));
}

Array Softmax::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  const Axes axes(list_axes(params_of(at).axes));
  if (reduces()) return sum(logsumexp_weights(at) * tangent, axes);
  const Array& y = at.output();
  return member == SoftmaxKind::softmax ? y * (tangent - sum(tangent * y, axes, true))
                                        : tangent - sum(exp(y) * tangent, axes, true);
}

Array Softmax::batch(const Batch& batch) const {
  SoftmaxParams params = params_of(batch);
  params.axes <<= 1;
  return bind({&batch.inputs[0]}, params);
}

}  // namespace jiffy::primitives
