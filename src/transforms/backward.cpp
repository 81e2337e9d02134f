// The backward pass: one loop over the tape, from its end.
#include <algorithm>
#include <forward_list>
#include <map>

#include "core/element_types.h"
#include "core/interrupt.h"
#include "core/transform.h"
#include "jiffy/transforms.h"
#include "ops/all.h"
#include "ops/creation.h"
#include "ops/training/unused_gradients.h"
#include "ops/transfers.h"
#include "primitives/catalogue.h"
#include "transforms/cotangent_coverage.h"
#include "transforms/custom_vjp.h"
#include "transforms/tape.h"
#include "transforms/tracers.h"

namespace jiffy {
namespace {

using Slot = Tape::Slot;
using Use = Tape::Use;

Dims strides_of(const Use& use) { return {use.strides, use.strides + use.shape.size()}; }

// Half precision is widened for the whole pass, and a gradient is rounded once at the end.
DType working_dtype(const Slot& slot) { return computed_as(slot.dtype); }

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

// The sum of what has flowed back to one storage so far.
class Cotangent {
 public:
  bool is_zero() const { return !sum_.defined(); }

  Array take() { return std::move(sum_); }

  // Until a second term comes, the first is only borrowed.
  void add(Array term) {
    if (is_zero()) {
      sum_ = std::move(term);
    } else if ((owned_ || is_exclusive(sum_)) && !is_traced(sum_) && !is_traced(term)) {
      sum_ += term;
    } else {
      sum_ = sum_ + term;
      owned_ = true;
    }
  }

  // The sum as a contiguous array that may be written.
  const Array& owned(const Slot& slot) {
    if (is_zero()) {
      sum_ = zeros(slot.shape, working_dtype(slot), slot.device);
    } else if (!owned_ && !is_exclusive(sum_)) {
      sum_ = copy(sum_);
    }
    owned_ = true;
    return sum_;
  }

  Array part(const Use& use, Dims shape) {
    const Array& whole = owned(*use.slot);
    return use.strides == nullptr ? whole : make_view(whole, use.offset, shape, strides_of(use));
  }

 private:
  Array sum_;
  bool owned_ = false;
};

// A loop that multiplies by one matrix gives it a term `x.T @ g` at every step. With few rows in
// `x`, writing and adding that term costs more than computing it, so the terms are put off and
// made in one product.
struct Postponed {
  // Enough for an efficient product, and few enough to stay in the cache.
  static constexpr int64_t most_elements = int64_t{1} << 18;

  // Whether the operands to hold, and later join, are not much larger than the term.
  static bool is_worthwhile(const Tape::Node& node) {
    const Dims x = node.inputs[0].shape;
    const Dims y = node.inputs[1].shape;
    return x.size() <= 2 && y.size() == 2 && element_count(y) > 0 &&
           element_count(x) + element_count(node.result().shape) <= 2 * element_count(y);
  }

  bool is_for(const Use& use) const {
    if (use.shape != matrix->shape || use.offset != matrix->offset) return false;
    if (use.strides == nullptr || matrix->strides == nullptr) return use.strides == matrix->strides;
    return strides_of(use) == strides_of(*matrix);
  }

  const Use* matrix = nullptr;
  std::vector<const Use*> inputs;
  Arrays cotangents;
  int64_t elements = 0;
};

// While it lives, the profiler labels this thread's ops as backward.
class Sweep final : public Backward {
 public:
  explicit Sweep(int64_t slot_count) : cotangents_(slot_count), reads_(slot_count) {
    ++thread_state.backward_depth;
  }
  ~Sweep() { --thread_state.backward_depth; }
  Sweep(const Sweep&) = delete;
  Sweep& operator=(const Sweep&) = delete;

  void visit(const Tape::Node& node) {
    if (node.custom != nullptr) return visit(*node.custom);
    if (node.form == Tape::Form::several_results) return visit_several(node);
    Cotangent& cotangent = of(*node.result().slot);
    if (cotangent.is_zero()) return;
    settle(*node.result().slot);
    node_ = &node;
    widened_.clear();
    const bool writes = node.form == Tape::Form::write;
    is_postponing_ = node.inputs.size() == 2 && node.inputs[1].slot != nullptr && !writes &&
                     !of(*node.inputs[1].slot).is_zero() &&
                     node.primitive->kind == PrimitiveKind::matmul &&
                     Postponed::is_worthwhile(node);
    if (is_postponing_) return postpone(node, cotangent.take());
    node.primitive->pull_back(
        *this, writes ? cotangent.part(node.result(), node.result().shape) : cotangent.take());
  }

  void visit(const Tape::CustomCall& call) {
    if (!is_any_reached(call.outputs)) return;
    Arrays cotangents;
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const Use& use = call.outputs[i];
      const auto [dtype, device] = call.output_kinds[i];
      cotangents.push_back(use.slot != nullptr ? finish(*use.slot)
                                               : zeros(use.shape, dtype, device));
    }
    Arrays residuals;
    for (const Snapshot* residual : call.residuals) residuals.push_back(residual->value());
    std::vector<Shape> shapes;
    for (const Use& input : call.inputs) shapes.push_back(input.shape);
    Arrays terms = checked_backward(call.backward, residuals, cotangents, shapes);
    for (size_t i = 0; i < terms.size(); ++i) {
      if (!terms[i].defined() || call.inputs[i].slot == nullptr) continue;
      reads_.note(call.inputs[i]);
      add_to(call.inputs[i], std::move(terms[i]));
    }
  }

  Array finish(const Slot& slot) {
    settle(slot);
    return astype(of(slot).owned(slot), slot.dtype, false);
  }

  Array gradient(const Slot& slot) {
    const bool is_unused = of(slot).is_zero();
    Array result = finish(slot);
    if (is_unused) mark_unused(result);
    return result;
  }

  void add_to(const Use& use, Array term) {
    if (element_count(use.shape) == 0) return;
    const DType dtype = working_dtype(*use.slot);
    if (!identical(term.dtype(), dtype))
      term = astype(term, promote_types(term.dtype(), dtype), false);
    term = sum_to_shape(std::move(term), distinct_shape(use));
    if (!identical(term.dtype(), dtype)) term = astype(term, dtype);
    // A scalar on the host may have met arrays on another device, or be their cotangent.
    if (device_of(term) != use.slot->device) term = to_device(term, use.slot->device);
    Cotangent& cotangent = of(*use.slot);
    if (use.strides == nullptr) return cotangent.add(std::move(term));
    if (const std::optional<Shape> order = order_in_storage(use)) {
      term = reshape(permute_dims(term, *order), use.slot->shape);
      return cotangent.add(std::move(term));
    }
    const Array part = cotangent.part(use, term.shape());
    part += term;
  }

  const Params& params() const override { return node_->params; }
  int input_count() const override { return static_cast<int>(node_->inputs.size()); }
  Dims input_shape(int i) const override { return node_->inputs[i].shape; }
  bool wants(int i) const override {
    return node_->inputs[i].slot != nullptr && !(is_postponing_ && i == 1);
  }
  const Array& input(int i) const override { return saved(node_->inputs[i]); }
  const Array& result(int j) const override { return saved(node_->results[j]); }

  void add(int i, Array cotangent) override {
    reads_.note(node_->inputs[i]);
    add_to(node_->inputs[i], std::move(cotangent));
  }

  void add_in_place(int i, const std::function<void(const Array&)>& update) override {
    const Use& use = node_->inputs[i];
    reads_.note(use);
    update(of(*use.slot).part(use, use.shape));
  }

  Array elements_read(int j) const override { return reads_.mask(*node_->results[j].slot); }

  void check_elements_read(int i, std::function<void(const Array&)> check) override {
    reads_.check_later(*node_->inputs[i].slot, std::move(check));
  }

  void run_checks() const { reads_.run_checks(); }

 private:
  Cotangent& of(const Slot& slot) { return cotangents_[slot.index]; }

  bool is_reached(const Use& use) { return use.slot != nullptr && !of(*use.slot).is_zero(); }

  bool is_any_reached(std::span<const Use> uses) {
    return std::ranges::any_of(uses, [&](const Use& use) { return is_reached(use); });
  }

  void visit_several(const Tape::Node& node) {
    if (!is_any_reached(node.results)) return;
    Results cotangents;
    for (const Use& result : node.results) {
      if (is_reached(result)) settle(*result.slot);
      cotangents.push_back(is_reached(result) ? of(*result.slot).take() : Array());
    }
    node_ = &node;
    widened_.clear();
    is_postponing_ = false;
    node.primitive->pull_back_all(*this, cotangents);
  }

  // The matrix has a term already, so its cotangent is never taken for zero meanwhile.
  void postpone(const Tape::Node& node, Array cotangent) {
    if (wants(0)) node.primitive->pull_back(*this, cotangent);
    const Use& matrix = node.inputs[1];
    reads_.note(matrix);
    const auto found = postponed_.find(matrix.slot->index);
    if (found != postponed_.end() && !found->second.is_for(matrix)) settle(*matrix.slot);
    Postponed& terms = postponed_[matrix.slot->index];
    terms.matrix = &matrix;
    terms.elements += element_count(node.inputs[0].shape) + cotangent.size();
    terms.inputs.push_back(node.inputs.data());
    terms.cotangents.push_back(std::move(cotangent));
    if (terms.elements >= Postponed::most_elements) settle(*matrix.slot);
  }

  // Must come before a slot's cotangent is read or cleared.
  void settle(const Slot& slot) {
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
    Arrays inputs;
    for (const Use* input : terms.inputs) inputs.push_back(saved(*input));
    add_to(*terms.matrix, matmul(matrix_transpose(joined(std::move(inputs))),
                                 joined(std::move(terms.cotangents))));
  }

  const Array& saved(const Use& use) const {
    if (use.value == nullptr) {
      fail<Error>(node_->primitive->name,
                  ": its derivative reads a value that `reads` does not name");
    }
    const Array& value = use.value->value();
    if (computed_as(value.dtype()) == value.dtype()) return value;
    return widened_.emplace_front(astype(value, float32));
  }

  std::vector<Cotangent> cotangents_;
  CotangentCoverage reads_;
  std::map<int64_t, Postponed> postponed_;  // by slot
  const Tape::Node* node_ = nullptr;
  bool is_postponing_ = false;                // the term of the node's second input
  mutable std::forward_list<Array> widened_;  // the node's half-precision values
};

}  // namespace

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
  return peak + std::min(postponed, Postponed::most_elements);
}

std::vector<Array> Tape::pull_back(std::span<const Array> cotangents) const {
  if (cotangents.size() != outputs.size()) {
    fail<ValueError>("vjp: there are ", outputs.size(), " outputs, but ", cotangents.size(),
                     " cotangents");
  }
  // Which arrays its snapshots are can change, and a recording would not follow.
  if (is_observed() && epoch_ < thread_state.observer->level()) {
    thread_state.observer->refuse("it calls a pullback that was made outside it");
  }
  Sweep sweep(slot_count_);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!cotangents[i].defined()) continue;
    if (cotangents[i].shape() != outputs[i].shape) {
      fail<ValueError>("vjp: output ", i, " has shape ", outputs[i].shape,
                       ", but its cotangent has shape ", cotangents[i].shape());
    }
    if (outputs[i].slot != nullptr) sweep.add_to(outputs[i], cotangents[i]);
  }
  InterruptPoll poll;
  for (const Node* node = last_node_; node != nullptr; node = node->previous) {
    sweep.visit(*node);
    poll.count(16 + (node->results.empty() ? 0 : element_count(node->result().shape) / 16));
  }
  sweep.run_checks();
  std::vector<Array> results;
  results.reserve(arguments.size());
  for (const Slot* argument : arguments) results.push_back(sweep.gradient(*argument));
  return results;
}

}  // namespace jiffy
