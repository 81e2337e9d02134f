#include "primitives/products.h"

#include "core/element_types.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/products.h"
#include "jiffy/views.h"

namespace jiffy::primitives {
namespace {

// `x @ y`, laid out in column-major order if asked. An outer product is elementwise, so that it
// fuses with the sum that it goes into.
Array product(const Array& x, const Array& y, bool column_major) {
  if (column_major)
    return matrix_transpose(product(matrix_transpose(y), matrix_transpose(x), false));
  return x.shape().back() == 1 ? x * y : matmul(x, y);
}

Array as_rows(const Array& x) {
  return reshape(x, {element_count(x.shape().slice(0, x.ndim() - 1)), x.shape().back()});
}

}  // namespace

ArrayType Matmul::infer(const Call& call, int /*j*/) const {
  const Array& x = call.inputs[0];
  const Array& y = call.inputs[1];
  ArrayType type{x.dtype(), stack_of(x.shape())};
  if (y.ndim() > 2) broadcast_with(type.shape, stack_of(y.shape()));
  if (x.ndim() > 1) type.shape.push_back(x.shape()[x.ndim() - 2]);
  if (y.ndim() > 1) type.shape.push_back(y.shape().back());
  return type;
}

void Matmul::pull_back(Backward& call, const Array& cotangent) const {
  const bool x_is_vector = call.input_shape(0).size() == 1;
  const bool y_is_vector = call.input_shape(1).size() == 1;
  Array g = y_is_vector ? expand_dims(cotangent, -1) : cotangent;
  if (x_is_vector) g = expand_dims(g, -2);
  // Half precision must not be rounded before it is summed over a broadcast batch.
  const auto for_input = [&](int i) {
    const bool is_summed =
        element_count(stack_of(g.shape())) != element_count(stack_of(call.input_shape(i)));
    return is_summed ? astype(g, computed_as(g.dtype()), false) : g;
  };
  if (call.wants(0)) {
    const Array y = y_is_vector ? expand_dims(call.y(), 0) : matrix_transpose(call.y());
    Array by_x = product(for_input(0), y, params_of(call).x_column_major);
    call.add(0, x_is_vector ? squeeze(by_x, -2) : std::move(by_x));
  }
  if (call.wants(1)) {
    Array x = x_is_vector ? expand_dims(call.x(), 0) : call.x();
    if (x.ndim() > 2 && call.input_shape(1).size() <= 2) {  // Let the product sum the batch.
      x = as_rows(x);
      g = as_rows(g);
    }
    Array by_y = product(matrix_transpose(x), for_input(1), params_of(call).y_column_major);
    call.add(1, y_is_vector ? squeeze(by_y, -1) : std::move(by_y));
  }
}

Array Matmul::push_forward(const Primals& at, int i, const Array& tangent) const {
  return i == 0 ? matmul(tangent, at.y()) : matmul(at.x(), tangent);
}

Array Matmul::batch(const Batch& batch) const {
  const int x_ndim = batch.row_shape(0).size();
  const int y_ndim = batch.row_shape(1).size();
  // A batch of vectors against one matrix is a single product.
  if (!batch.batched[1] && y_ndim <= 2) return matmul(batch.inputs[0], batch.inputs[1]);
  if (!batch.batched[0] && x_ndim <= 2 && y_ndim == 1)
    return matmul(batch.inputs[1], transpose(batch.inputs[0]));
  const int ndim = std::max({x_ndim, y_ndim, 2});
  const Array y =
      y_ndim == 1 ? expand_dims(batch.aligned(1, ndim - 1), -1) : batch.aligned(1, ndim);
  return reshape(matmul(batch.aligned(0, ndim), y), batch.shape());
}

ArrayType ShortDots::infer(const Call& call, int /*j*/) const {
  const auto leading = [&](int i) {
    return call.inputs[i].shape().slice(0, call.inputs[i].ndim() - 1);
  };
  return {call.inputs[0].dtype(), broadcast_shapes(leading(0), leading(1))};
}

void ShortDots::pull_back(Backward& call, const Array& cotangent) const {
  for (const int i : {0, 1}) {
    if (call.wants(i)) call.add(i, expand_dims(cotangent, -1) * call.input(1 - i));
  }
}

Array ShortDots::push_forward(const Primals& at, int i, const Array& tangent) const {
  return bind({&tangent, &at.input(1 - i)});
}

Array ShortDots::batch(const Batch& batch) const {
  const int ndim = batch.row.shape.size() + 1;
  const Array x = batch.aligned(0, ndim);
  const Array y = batch.aligned(1, ndim);
  return bind({&x, &y});
}

Array SlidingDots::operator()(const Array& signal, const Array& weights,
                              SlidingDotsParams params) const {
  const DType dtype = promote_types(signal.dtype(), weights.dtype());
  const Array x = astype(signal, computed_as(dtype), false);
  const Array y = astype(weights, computed_as(dtype), false);
  return astype(bind({&x, &y}, params), dtype, false);
}

ArrayType SlidingDots::infer(const Call& call, int /*j*/) const {
  return {call.inputs[0].dtype(), {params_of(call).count}};
}

void SlidingDots::pull_back(Backward& call, const Array& cotangent) const {
  const int64_t shift = params_of(call).shift;
  const int64_t width = call.input_shape(1)[0];
  if (call.wants(0)) {
    call.add(0, (*this)(cotangent, flip(call.y()), {1 - width - shift, call.input_shape(0)[0]}));
  }
  if (call.wants(1)) call.add(1, (*this)(call.x(), cotangent, {shift, width}));
}

Array SlidingDots::push_forward(const Primals& at, int i, const Array& tangent) const {
  return (*this)(i == 0 ? tangent : at.x(), i == 0 ? at.y() : tangent, params_of(at));
}

}  // namespace jiffy::primitives
