#include "primitives/segments.h"

#include <vector>

#include "core/element_types.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/join.h"
#include "jiffy/views.h"
#include "ops/creation.h"
#include "ops/transfers.h"
#include "primitives/reduction.h"

namespace jiffy::primitives {
namespace {

using Part = SegmentProduct::Part;

Shape with_length(Dims shape, int64_t length) {
  Shape result = shape;
  result[0] = length;
  return result;
}

// The batch becomes a feature.
Array batch_as_feature(const Batch& batch) {
  const Call& row = batch.row;
  const Array x = moveaxis(batch.inputs[0], {0}, {1});
  const Shape shape = with_length(x.shape(), row.shape[0]);
  return moveaxis(apply({row.primitive, {&x, &batch.inputs[1]}, row.dtype, shape, row.params}), {1},
                  {0});
}

// Half precision is added up in float32, and rounded once.
Array total(const Array& x, const Array& offsets) {
  const DType computed = computed_as(x.dtype());
  const Array wide = sum_p.in_segments.bind({&x, &offsets}, {computed});
  return computed == x.dtype() ? wide : astype(wide, x.dtype());
}

Array spread(const Array& per_row, const Primals& at) {
  return segment_broadcast_p(per_row, at.y(), at.input_shape(0)[0]);
}

Array flipped(const Array& x, const Array& offsets) {
  return segment_flip_p(x, offsets, x.shape()[0]);
}

// Joins what `rule(elements)` gives for each segment that has any. Some segment has.
template <class Rule>
Array segment_by_segment(const Primals& at, const Rule& rule) {
  const Array offsets = to_device(at.y(), Device::host);
  const std::span bounds = known_elements<int64_t>(offsets);
  std::vector<Array> pieces;
  for (int64_t row = 0; row + 1 < offsets.size(); ++row) {
    if (bounds[row] < bounds[row + 1]) pieces.push_back(rule(Slice{bounds[row], bounds[row + 1]}));
  }
  return concat(pieces);
}

class ReducedInSegments final : public Reduced {
 public:
  explicit ReducedInSegments(const Primals& at) : at_(at) {}

  const Array& x() const override { return at_.x(); }
  Array output() const override { return spread(at_.output(), at_); }
  Array total(const Array& y) const override { return spread(primitives::total(y, at_.y()), at_); }
  Array product_of_others() const override {
    if (x().size() == 0) return zeros_like(x());
    return segment_by_segment(at_, [&](const Slice& elements) {
      return jiffy::product_of_others(index(x(), {elements}), 1);
    });
  }

 private:
  const Primals& at_;
};

bool has_no_input(const Primals& at) { return element_count(at.input_shape(0)) == 0; }

Array product_for(Part wanted, const Array& x, const Array& y, const Array& offsets) {
  const SegmentProduct& product = wanted == Part::weights  ? segment_dot_p
                                  : wanted == Part::values ? segment_outer_p
                                                           : segment_weighted_sum_p;
  return product.bind({&x, &y, &offsets});
}

}  // namespace

ArrayType SegmentReduction::infer(const Call& call, int /*j*/) const {
  const Dims shape = call.inputs[0].shape();
  return {reduced_dtype(dense.is.kind, params_of(call).computed),
          with_length(shape, is_scan(dense.is.kind) ? shape[0] : call.inputs[1].size() - 1)};
}

bool SegmentReduction::differentiable(int i) const { return i == 0 && dense.differentiable(0); }
Reads SegmentReduction::reads(int /*i*/) const { return dense.reads(0) | reads_y; }
bool SegmentReduction::is_linear() const { return dense.is_linear(); }
Array SegmentReduction::batch(const Batch& batch) const { return batch_as_feature(batch); }

void SegmentReduction::pull_back(Backward& call, const Array& cotangent) const {
  if (!is_scan(dense.is.kind))
    return call.add(0, dense.is.derivative(spread(cotangent, call), ReducedInSegments(call)));
  if (is_linear()) {
    const Array& offsets = call.y();
    const Array reversed = flipped(cotangent, offsets);
    return call.add(0, flipped(bind({&reversed, &offsets}, {cotangent.dtype()}), offsets));
  }
  if (has_no_input(call)) return;
  call.add(0, segment_by_segment(call, [&](const Slice& elements) {
             return dense.scan_cotangent(index(call.x(), {elements}), 0,
                                         index(cotangent, {elements}));
           }));
}

Array SegmentReduction::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  if (!is_scan(dense.is.kind))
    return total(dense.is.derivative(tangent, ReducedInSegments(at)), at.y());
  if (has_no_input(at)) return zeros_like(at.output());
  return segment_by_segment(at, [&](const Slice& elements) {
    return dense.scan_tangent(index(at.x(), {elements}), 0, index(tangent, {elements}));
  });
}

Array SegmentCopy::operator()(const Array& x, const Array& offsets, int64_t length) const {
  return bind({&x, &offsets}, x.dtype(), with_length(x.shape(), length));
}

ArrayType SegmentCopy::infer(const Call& call, int /*j*/) const {
  const Array& x = call.inputs[0];
  return {x.dtype(),
          with_length(x.shape(), (pattern == Pattern::broadcast ? call.shape : x.shape())[0])};
}

void SegmentCopy::pull_back(Backward& call, const Array& cotangent) const {
  if (pattern == Pattern::broadcast) return call.add(0, total(cotangent, call.y()));
  const SegmentCopy& inverse = pattern == Pattern::flip      ? segment_flip_p
                               : pattern == Pattern::permute ? unpermute_p
                                                             : permute_p;
  call.add(0, inverse(cotangent, call.y(), cotangent.shape()[0]));
}

Array SegmentCopy::batch(const Batch& batch) const { return batch_as_feature(batch); }

ArrayType SegmentProduct::infer(const Call& call, int /*j*/) const {
  const Array& x = call.inputs[0];
  const Array& y = call.inputs[1];
  Shape shape = {result == Part::per_row ? call.inputs[2].size() - 1 : x.shape()[0]};
  if (result != Part::weights) shape.push_back(y.shape()[1]);
  return {promote_types(x.dtype(), y.dtype()), shape};
}

void SegmentProduct::pull_back(Backward& call, const Array& cotangent) const {
  const auto part_of = [&](int input) {
    return static_cast<Part>(input < static_cast<int>(result) ? input : input + 1);
  };
  const Array& offsets = call.input(2);
  for (const int i : {0, 1}) {
    if (!call.wants(i)) continue;
    const Array& other = call.input(1 - i);
    call.add(i, result < part_of(1 - i) ? product_for(part_of(i), cotangent, other, offsets)
                                        : product_for(part_of(i), other, cotangent, offsets));
  }
}

Array SegmentProduct::push_forward(const Primals& at, int i, const Array& tangent) const {
  return bind({i == 0 ? &tangent : &at.x(), i == 0 ? &at.y() : &tangent, &at.input(2)});
}

}  // namespace jiffy::primitives
