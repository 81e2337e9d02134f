#include "transforms/looped_terms.h"

#include "ops/all.h"
#include "ops/copy.h"
#include "primitives/catalogue.h"
#include "transforms/control_flow.h"

namespace jiffy {
namespace {

constexpr auto name = "gradient";

// Machine code keeps a smaller matrix's sum in the first cache, or in registers.
constexpr int64_t smallest_matrix = 1024;
constexpr int64_t shortest_side = 8;

// With so many rows a product is bound by arithmetic. A short loop pays for them all.
constexpr int64_t rows_in_a_product = 32;
constexpr int64_t most_rows_in_a_term = 16;

int64_t rows_in_term(const Tape::Node& node, int matrix) {
  const Dims other = node.inputs[1 - matrix].shape;
  return other.size() == 1 ? 1 : other[1 - matrix];
}

Shape strides_of(const Tape::Use& use) {
  return use.strides != nullptr ? Shape(use.all_strides()) : contiguous_strides(use.shape);
}

}  // namespace

int LoopedTerms::matrix_of(const Tape::Node& node) {
  if (node.looped_inputs == 0 || node.primitive->kind != PrimitiveKind::matmul) return -1;
  for (const int i : {1, 0}) {
    const Tape::Use& use = node.inputs[i];
    if ((node.looped_inputs >> i & 1) != 0 && use.shape.size() == 2 &&
        node.inputs[1 - i].shape.size() <= 2 && element_count(use.shape) >= smallest_matrix &&
        std::ranges::min(use.shape) >= shortest_side && rows_in_term(node, i) >= 1 &&
        rows_in_term(node, i) <= most_rows_in_a_term &&
        std::ranges::count(strides_of(use), 0) == 0 && use.slot->device == Device::host) {
      return i;
    }
  }
  return -1;
}

LoopedTerms::Batch& LoopedTerms::batch_for(const Tape::Node& node) {
  const int matrix = matrix_of(node);
  const Tape::Use& use = node.inputs[matrix];
  const int64_t rows = rows_in_term(node, matrix);
  const Shape strides = strides_of(use);
  const auto [at, is_new] = batches_.try_emplace(
      {use.slot->index, use.offset, use.shape[0], use.shape[1], strides[0], strides[1], rows});
  if (is_new) {
    const int64_t terms = std::max<int64_t>(rows_in_a_product / rows, 4);
    const DType dtype = strong_dtype_of(working_dtype(*use.slot));
    at->second = {&use, zeros({terms, rows, use.shape[0]}, dtype),
                  zeros({terms, rows, use.shape[1]}, dtype)};
  }
  return at->second;
}

void LoopedTerms::make_counter(Batch& batch) {
  if (!batch.counter.defined()) batch.counter = full({}, batch.count, int64);
}

void LoopedTerms::add_product(const Batch& batch, const Array& left, const Array& right) const {
  const Tape::Use& use = *batch.matrix;
  const Array sum = cotangents_[use.slot->index].part(use, use.shape);
  const Array x = reshape(left, {-1, use.shape[0]});
  const Array y = reshape(right, {-1, use.shape[1]});
  const bool is_column_major = std::abs(sum.strides()[0]) < std::abs(sum.strides()[1]);
  const Array target = is_column_major ? matrix_transpose(sum) : sum;
  target += is_column_major ? matmul(matrix_transpose(y), x) : matmul(matrix_transpose(x), y);
}

void LoopedTerms::add(const Tape::Node& node, const Array& other, const Array& cotangent,
                      const Array& doubt) {
  Batch& batch = batch_for(node);
  Cotangent& sum = cotangents_[batch.matrix->slot->index];
  sum.expect(doubt);
  sum.owned(*batch.matrix->slot);
  if (doubt.defined()) make_counter(batch);
  const auto keep = [&](const Array& room, const Array& x) {
    assign(room, {batch.counter.defined() ? Index(batch.counter) : Index(batch.count)}, x);
  };
  const bool is_on_right = matrix_of(node) == 1;
  keep(batch.left, is_on_right ? other : transpose(cotangent));
  keep(batch.right, is_on_right ? cotangent : transpose(other));
  const int64_t capacity = batch.left.shape()[0];
  if (!batch.counter.defined()) {
    batch.count = (batch.count + 1) % capacity;
    if (batch.count == 0) add_product(batch, batch.left, batch.right);
    return;
  }
  // A term that has not come is overwritten by the next.
  batch.counter += doubt.defined() ? Operand(doubt) : Operand(1);
  const auto empty_it = [&](const Arrays&) {
    add_product(batch, batch.left, batch.right);
    overwrite(name, batch.counter, 0);
    return Arrays();
  };
  choose(name, batch.counter == capacity, {[](const Arrays&) { return Arrays(); }, empty_it});
}

void LoopedTerms::pin(const Tape::Region& region) {
  for (const Tape::Segment& segment : region.segments) {
    for (const Tape::Node* node = segment.last; node != nullptr; node = node->previous) {
      if (node->region != nullptr) pin(*node->region);
      const int matrix = matrix_of(*node);
      if (matrix >= 0 && cotangents_[node->inputs[matrix].slot->index].is_pinned())
        batch_for(*node);
    }
  }
  for (auto& [key, batch] : batches_) make_counter(batch);
}

void LoopedTerms::settle(Batch& batch) const {
  if (!batch.counter.defined() && batch.count == 0) return;
  const Array places = reshape(arange(batch.left.shape()[0]), {-1, 1, 1});
  const Array is_filled = batch.counter.defined() ? places < batch.counter : places < batch.count;
  add_product(batch, where(is_filled, batch.left, 0), where(is_filled, batch.right, 0));
  if (batch.counter.defined()) overwrite(name, batch.counter, 0);
  batch.count = 0;
}

void LoopedTerms::settle(const Tape::Slot& slot) {
  for (auto& [key, batch] : batches_) {
    if (batch.matrix->slot == &slot) settle(batch);
  }
}

void LoopedTerms::finish() {
  for (auto& [key, batch] : std::exchange(batches_, {})) settle(batch);
}

}  // namespace jiffy
