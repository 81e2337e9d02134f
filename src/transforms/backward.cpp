// The backward pass: one loop over the tape, from its end.
#include <algorithm>

#include "core/interrupt.h"
#include "core/transform.h"
#include "jiffy/transforms.h"
#include "ops/all.h"
#include "ops/creation.h"
#include "ops/training/unused_gradients.h"
#include "ops/transfers.h"
#include "primitives/catalogue.h"
#include "transforms/control_flow.h"
#include "transforms/custom_vjp.h"
#include "transforms/recorder.h"
#include "transforms/sweep.h"
#include "transforms/tracers.h"

namespace jiffy {
namespace {

using Use = Tape::Use;

// Sums over the axes along which an array of `shape` was broadcast.
Array sum_to_shape(Array x, Dims shape) {
  if (x.shape() == shape) return x;
  const int extra = x.ndim() - shape.size();
  Shape axes;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (axis < extra || shape[axis - extra] != x.shape()[axis]) axes.push_back(axis);
  }
  Array total = sum(x, std::move(axes));
  return total.shape() == shape ? total : reshape(total, shape);
}

// A use's shape, with length 1 where it repeats an element.
Shape distinct_shape(const Use& use) {
  Shape shape = use.shape;
  for (int axis = 0; use.strides != nullptr && axis < shape.size(); ++axis) {
    if (use.strides[axis] == 0) shape[axis] = 1;
  }
  return shape;
}

// If a view is a reshaped or transposed form of its whole storage, the order of axes that undoes
// it.
std::optional<Shape> order_in_storage(const Use& use) {
  if (use.offset != 0 || element_count(use.shape) != element_count(use.slot->shape)) return {};
  Shape order;
  for (int axis = 0; axis < use.shape.size(); ++axis) order.push_back(axis);
  std::sort(order.begin(), order.end(),
            [&](int64_t a, int64_t b) { return use.strides[a] > use.strides[b]; });
  int64_t step = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    const auto axis = static_cast<int>(order[i]);
    if (use.shape[axis] != 1 && use.strides[axis] != step) return {};
    step *= use.shape[axis];
  }
  return order;
}

// Whether its rule multiplies by values, which may be infinite.
bool reads_values(const Tape::Node& node) {
  const auto is_saved = [](const Use& use) { return use.value != nullptr; };
  return std::ranges::any_of(node.inputs, is_saved) || std::ranges::any_of(node.results, is_saved);
}

bool is_on_another_tape(const Array& x) {
  const Trace* trace = trace_of(x);
  return trace != nullptr && (trace->transform->keeps_tape() || is_on_another_tape(trace->value));
}

// Its own may still be running.
bool is_under_no_transform(const Tape& tape) {
  const Transform* at = thread_state.innermost;
  const auto* recorder = dynamic_cast<const Recorder*>(at);
  return (recorder != nullptr && &recorder->tape() == &tape ? at->enclosing() : at) == nullptr;
}

}  // namespace

// Whether the operands to hold, and later join, are not much larger than the term.
bool Sweep::Postponed::is_worthwhile(const Tape::Node& node) {
  const Dims x = node.inputs[0].shape;
  const Dims y = node.inputs[1].shape;
  return x.size() <= 2 && y.size() == 2 && element_count(y) > 0 &&
         element_count(x) + element_count(node.result().shape) <= 2 * element_count(y);
}

bool Sweep::Postponed::is_for(const Use& use) const {
  if (use.shape != matrix->shape || use.offset != matrix->offset) return false;
  if (use.strides == nullptr || matrix->strides == nullptr) return use.strides == matrix->strides;
  return use.all_strides() == matrix->all_strides();
}

Sweep::Sweep(int64_t slot_count, bool has_control_flow, std::vector<const Transform*> spreading)
    : cotangents_(slot_count),
      reads_(slot_count),
      has_control_flow_(has_control_flow),
      spreading_(std::move(spreading)) {
  ++thread_state.backward_depth;
}

void Sweep::seed(const Use& output, const Array& cotangent) {
  if (output.slot != nullptr) add_to(output, widened(cotangent));
}

void Sweep::visit_from(const Tape::Node* last) {
  InterruptPoll poll;
  for (const Tape::Node* node = last; node != nullptr; node = node->previous) {
    visit(*node);
    poll.count(16 + (node->results.empty() ? 0 : element_count(node->result().shape) / 16));
  }
}

void Sweep::visit(const Tape::Node& node) {
  using enum Tape::Form;
  switch (node.form) {
    case several_results:
      if (node.region != nullptr) return visit(*node.region);
      return node.custom != nullptr ? visit(*node.custom) : visit_several(node);
    case loop_start:
      if (looped_) looped_->finish();
      return;
    case checkpoint_start:
      return node.recomputation->drop(restored_);
    case checkpoint_end:
      return node.recomputation->restore(restored_);
    case one_result:
    case write:
      break;
  }
  Cotangent& cotangent = of(*node.result().slot);
  if (cotangent.is_zero()) return;
  settle(*node.result().slot);
  node_ = &node;
  if (has_control_flow_) doubt_ = cotangent.doubt();
  widened_.clear();
  const bool writes = node.form == Tape::Form::write;
  postponed_input_ = looped_ ? LoopedTerms::matrix_of(node) : -1;
  if (postponed_input_ >= 0) return postpone_in_loop(node, cotangent.take());
  if (node.inputs.size() == 2 && node.inputs[1].slot != nullptr && !writes &&
      !of(*node.inputs[1].slot).is_zero() && !has_control_flow_ &&
      node.primitive->kind == PrimitiveKind::matmul && Postponed::is_worthwhile(node)) {
    postponed_input_ = 1;
    return postpone(node, cotangent.take());
  }
  node.primitive->pull_back(
      *this, writes ? cotangent.part(node.result(), node.result().shape) : cotangent.take());
}

// Says whether any is reached, and finds the doubt of that.
bool Sweep::start_from(std::span<const Use> results) {
  Cotangent together;
  for (const Use& result : results) {
    if (!is_reached(result)) continue;
    together.expect(of(*result.slot).doubt());
    if (together.is_zero()) together.add(of(*result.slot).sum());
  }
  doubt_ = together.doubt();
  return !together.is_zero();
}

void Sweep::visit(const Tape::CustomCall& call) {
  if (!start_from(call.outputs)) return;
  Arrays cotangents;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Use& use = call.outputs[i];
    const auto [dtype, device] = call.output_kinds[i];
    cotangents.push_back(use.slot != nullptr ? finish(*use.slot) : zeros(use.shape, dtype, device));
  }
  Arrays residuals;
  for (const Snapshot* residual : call.residuals) residuals.push_back(value_of(*residual));
  std::vector<Shape> shapes;
  for (const Use& input : call.inputs) shapes.push_back(input.shape);
  Arrays terms = checked_backward(call.backward, residuals, cotangents, shapes);
  for (size_t i = 0; i < terms.size(); ++i) {
    if (!terms[i].defined() || call.inputs[i].slot == nullptr) continue;
    reads_.note(call.inputs[i]);
    add_to(call.inputs[i], widened(doubt_.defined() ? where(doubt_, terms[i], 0) : terms[i]));
  }
}

void Sweep::visit_several(const Tape::Node& node) {
  if (!start_from(node.results)) return;
  Results cotangents;
  for (const Use& result : node.results) {
    if (is_reached(result)) settle(*result.slot);
    cotangents.push_back(is_reached(result) ? of(*result.slot).take() : Array());
  }
  node_ = &node;
  widened_.clear();
  postponed_input_ = -1;
  node.primitive->pull_back_all(*this, cotangents);
}

Array Sweep::finish(const Slot& slot) {
  settle(slot);
  return astype(of(slot).owned(slot), slot.dtype, false);
}

Array Sweep::gradient(const Slot& slot) {
  const bool is_unused = of(slot).is_zero();
  Array result = finish(slot);
  if (is_unused) mark_unused(result);
  if (is_unused || !has_control_flow_) return result;
  // A staged sum starts from 0, and a plain one from its first term. Only a zero's sign shows that.
  result = result + 0;
  const Array doubt = of(slot).doubt();
  const bool may_be_unused = doubt.defined() && !is_traced(doubt) && !is_traced(result);
  return may_be_unused ? unused_unless(doubt, result) : result;
}

void Sweep::add_to(const Use& use, Array term) {
  if (element_count(use.shape) == 0) return;
  const DType dtype = working_dtype(*use.slot);
  if (!identical(term.dtype(), dtype))
    term = astype(term, promote_types(term.dtype(), dtype), false);
  term = sum_to_shape(std::move(term), distinct_shape(use));
  if (!identical(term.dtype(), dtype)) term = astype(term, dtype);
  // A scalar on the host may have met arrays on another device, or be their cotangent.
  if (device_of(term) != use.slot->device) term = to_device(term, use.slot->device);
  Cotangent& cotangent = of(*use.slot);
  cotangent.expect(doubt_);
  if (use.strides != nullptr) {
    const std::optional<Shape> order = order_in_storage(use);
    if (!order) {
      const Array part = cotangent.part(use, term.shape());
      part += term;
      return;
    }
    term = reshape(permute_dims(term, *order), use.slot->shape);
  }
  // A staged step hands its cotangents to the next as copies.
  if (has_control_flow_ && cotangent.is_zero() && (!is_dense(term) || is_on_another_tape(term))) {
    term = copy(term);
  }
  cotangent.add(std::move(term));
}

void Sweep::add(int i, Array cotangent) {
  reads_.note(node_->inputs[i]);
  if (doubt_.defined() && reads_values(*node_)) cotangent = where(doubt_, cotangent, 0);
  add_to(node_->inputs[i], std::move(cotangent));
}

void Sweep::add_in_place(int i, const std::function<void(const Array&)>& update) {
  const Use& use = node_->inputs[i];
  reads_.note(use);
  of(*use.slot).expect(doubt_);
  update(of(*use.slot).part(use, use.shape));
}

// The matrix has a term already, so its cotangent is never taken for zero meanwhile.
void Sweep::postpone(const Tape::Node& node, Array cotangent) {
  if (wants(0)) node.primitive->pull_back(*this, cotangent);
  const Use& matrix = node.inputs[1];
  reads_.note(matrix);
  const auto found = postponed_.find(matrix.slot->index);
  if (found != postponed_.end() && !found->second.is_for(matrix)) settle(*matrix.slot);
  Postponed& terms = postponed_[matrix.slot->index];
  terms.matrix = &matrix;
  terms.elements += element_count(node.inputs[0].shape) + cotangent.size();
  terms.inputs.push_back(node.inputs.data());
  terms.recomputed.push_back(node.inputs[0].value->is_retired() ? saved(node.inputs[0]) : Array());
  terms.cotangents.push_back(std::move(cotangent));
  if (terms.elements >= Postponed::most_elements) settle(*matrix.slot);
}

void Sweep::postpone_in_loop(const Tape::Node& node, const Array& cotangent) {
  const int other = 1 - postponed_input_;
  if (wants(other)) node.primitive->pull_back(*this, cotangent);
  reads_.note(node.inputs[postponed_input_]);
  looped_->add(node, input(other), cotangent, doubt_);
}

// Must come before a slot's cotangent is read or cleared.
void Sweep::settle(const Slot& slot) {
  if (looped_) looped_->settle(slot);
  if (postponed_.empty()) return;
  const auto entry = postponed_.extract(slot.index);
  if (entry.empty()) return;
  const auto joined = [](Arrays parts) {
    for (Array& part : parts) {
      if (part.ndim() == 1) part = expand_dims(part, 0);
    }
    return parts.size() == 1 ? parts[0] : concat(parts);
  };
  Postponed& terms = entry.mapped();
  Arrays inputs = std::move(terms.recomputed);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) inputs[i] = saved(*terms.inputs[i]);
  }
  add_to(*terms.matrix,
         matmul(matrix_transpose(joined(std::move(inputs))), joined(std::move(terms.cotangents))));
}

const Array& Sweep::saved(const Use& use) const {
  if (use.value == nullptr) {
    fail<Error>(node_->primitive->name,
                ": its derivative reads a value that `reads` does not name");
  }
  const Array& value = value_of(*use.value);
  if (computed_as(value.dtype()) == value.dtype()) return value;
  return widened_.emplace_front(astype(value, float32));
}

// A cotangent lives from the last use of its storage back to the op that made it.
int64_t Tape::peak_elements() const {
  std::vector<bool> is_live(slot_count_);
  int64_t live = 0;
  int64_t postponed = 0;
  const auto reach = [&](const Use& use) {
    if (use.slot == nullptr || is_live[use.slot->index]) return;
    is_live[use.slot->index] = true;
    live += element_count(use.slot->shape);
  };
  std::ranges::for_each(outputs, reach);
  int64_t peak = live;
  for (const Node* node = last_node_; node != nullptr; node = node->previous) {
    int64_t largest_term = 0;
    for (const Use& result : node->results)
      largest_term = std::max(largest_term, element_count(result.shape));
    for (const Use& input :
         node->custom != nullptr ? std::span(node->custom->inputs) : node->inputs) {
      reach(input);
      if (input.slot != nullptr) largest_term = std::max(largest_term, element_count(input.shape));
    }
    peak = std::max(peak, live + largest_term);
    for (const Use& result : node->results) {
      if (node->form == Form::write || result.slot == nullptr || !is_live[result.slot->index])
        continue;
      live -= element_count(result.shape);
      if (node->primitive->kind == PrimitiveKind::matmul) postponed += element_count(result.shape);
    }
  }
  return peak + std::min(postponed, Sweep::Postponed::most_elements);
}

std::vector<Array> Tape::pull_back(std::span<const Array> cotangents) const {
  if (cotangents.size() != outputs.size()) {
    fail<ValueError>("vjp: there are ", outputs.size(), " outputs, but ", cotangents.size(),
                     " cotangents");
  }
  if (is_broken) {
    fail<TransformError>(
        "grad: the function caught an error from a compiled loop or branch that writes in place. "
        "Let the error pass, or check the cause beforehand");
  }
  // Which arrays its snapshots are can change, and a recording would not follow.
  if (is_observed() && epoch_ < thread_state.observer->level()) {
    thread_state.observer->refuse("it calls a pullback that was made outside it");
  }
  std::vector<const Transform*> spreading;
  for (Transform* at = thread_state.innermost; at && has_control_flow; at = at->enclosing()) {
    at->note_control_flow();
    const auto is_it = [&](const auto& transform) { return transform.lock().get() == at; };
    const auto has_it = [&](const Array& x) { return x.defined() && at->pervades(x); };
    if (std::ranges::any_of(varying, is_it) || std::ranges::any_of(cotangents, has_it)) {
      spreading.push_back(at);
    }
  }
  Sweep sweep(slot_count_, has_control_flow, std::move(spreading));
  if (has_control_flow && is_under_no_transform(*this)) sweep.gather_looped_terms();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!cotangents[i].defined()) continue;
    if (cotangents[i].shape() != outputs[i].shape) {
      fail<ValueError>("vjp: output ", i, " has shape ", outputs[i].shape,
                       ", but its cotangent has shape ", cotangents[i].shape());
    }
    sweep.seed(outputs[i], cotangents[i]);
  }
  sweep.visit_from(last_node_);
  sweep.run_checks();
  std::vector<Array> results;
  results.reserve(arguments.size());
  for (const Slot* argument : arguments) results.push_back(sweep.gradient(*argument));
  return results;
}

}  // namespace jiffy
