#include "transforms/grad.h"

#include "jiffy/jiffy.h"

namespace jiffy {
namespace {

[[noreturn]] void refuse_write_to_argument(const char* transform) {
  fail<TransformError>(
      transform,
      ": cannot write to an argument that is being differentiated. Write to a "
      "copy of it, or do so after the call. State in a Module belongs in register_buffer");
}

}  // namespace

// Runs each op on the values of its tracers, and notes it on the tape.
class GradScope::Recorder final : public Transform, public std::enable_shared_from_this<Recorder> {
 public:
  Recorder(const char* name, Tape& tape) : Transform(name), tape_(tape) {}

  const Tape::Slot* slot_of(const Array& x) const {
    const Trace* trace = trace_of(x);
    if (trace == nullptr || trace->transform.get() != this) return nullptr;
    return static_cast<const Tape::Slot*>(trace->state);
  }

  std::unique_ptr<Trace> new_trace(Array value, bool is_argument) {
    const Tape::Slot* slot = tape_.add_slot(value, is_argument);
    return std::make_unique<Trace>(shared_from_this(), std::move(value), slot);
  }

  Array read(const Array& tracer) const override { return unwrap(tracer); }

  Array apply(const Call& call) override {
    const Unwrapped outer(*this, call);
    Array value = jiffy::apply(outer.call());
    if (!outer.carries_gradient || !is_floating(value.dtype())) return value;
    Tape::Node* node = record_inputs(call, outer, outer.reads);
    const Snapshot* saved = (outer.reads & reads_output) != 0 ? tape_.save(value) : nullptr;
    Array result = make_tracer(new_trace(std::move(value), false));
    node->result = tape_.use_of(result, slot_of(result));
    node->result.value = saved;
    tape_.append(node);
    return result;
  }

  void apply_in_place(const Call& call, const Array& target) override {
    if (slot_of(target) == nullptr) {
      if (!is_floating(target.dtype())) {
        return jiffy::apply_in_place(Unwrapped(*this, call).call(), target);
      }
      adopt(call.op.name, target);
    }
    const Tape::Slot* slot = slot_of(target);
    if (slot->is_argument) refuse_write_to_argument(name);
    const Unwrapped outer(*this, call);
    // Whatever is written, the rule must find the places again to clear their cotangent.
    Tape::Node* node = record_inputs(call, outer, call.op.reads(0));
    node->result = tape_.use_of(target, slot);
    node->in_place = true;
    jiffy::apply_in_place(outer.call(), unwrap(target));
    tape_.append(node);
  }

 private:
  // A call as the transforms further out see it.
  struct Unwrapped {
    Unwrapped(const Recorder& recorder, const Call& original) : original(original) {
      const int count = original.inputs.size();
      views.pad_to(count, Array());
      for (int i = 0; i < count; ++i) {
        const Array& x = original.inputs[i];
        if (recorder.slot_of(x) == nullptr) {
          inputs.push_back(&x);
          continue;
        }
        const bool is_whole = x.block() == &storage_of(x);
        inputs.push_back(is_whole ? &trace_of(x)->value : &(views[i] = unwrap(x)));
        if (original.op.differentiable(i)) {
          carries_gradient = true;
          reads |= original.op.reads(i);
        }
      }
    }

    Call call() const {
      return {original.op, inputs, original.dtype, original.shape, original.params};
    }

    const Call& original;
    Inputs::List inputs;
    detail::SmallVector<Array, 6> views;
    bool carries_gradient = false;
    Reads reads = reads_nothing;
  };

  Tape::Node* record_inputs(const Call& call, const Unwrapped& outer, Reads reads) {
    Tape::Node* node = tape_.start_node(call);
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Array& x = call.inputs[i];
      node->inputs[i] = tape_.use_of(x, call.op.differentiable(i) ? slot_of(x) : nullptr);
      if (reads_input(reads, i)) node->inputs[i].value = tape_.save(*outer.inputs[i]);
    }
    return node;
  }

  // Makes a storage, and so all its views, a tracer, because a traced value is being written to it.
  void adopt(const char* operation, const Array& target) {
    Block& storage = storage_of(target);
    if (storage.epoch < level || is_shared(storage)) {
      fail<TransformError>(operation, ": cannot write a value traced by ", name, " into an array ",
                           is_shared(storage) ? "that shares memory with another library"
                                              : "made before it was called",
                           ". Write stop_gradient of the value, or use a new array");
    }
    // Recording a copy lets any transform further out go on tracing the value.
    std::unique_ptr<Trace> trace = new_trace(copy(storage_array(target)), false);
    delete std::exchange(storage.trace, trace.release());
  }

  Tape& tape_;  // gone once the transform has returned
};

bool GradScope::ArgumentGuard::before_change(const Array* target) {
  if (target != nullptr && may_overlap(*target, watched())) refuse_write_to_argument(name_);
  return true;
}

GradScope::GradScope(const char* name)
    : tape_(std::make_shared<Tape>()), recorder_(std::make_shared<Recorder>(name, *tape_)) {}

GradScope::~GradScope() { recorder_->mark_returned(); }

Array GradScope::add_argument(const Array& primal) {
  if (!is_floating(primal.dtype())) {
    fail<TypeError>(recorder_->name, ": cannot differentiate by an array of dtype ", primal.dtype(),
                    ". Convert it with astype, or pass it as another argument");
  }
  guards_.emplace_front(value_of(primal), recorder_->name);
  // Each element needs a cotangent of its own, even in a broadcast view; and the guard cannot see
  // another library's writes.
  const bool is_usable = primal.is_contiguous() && !can_change_unseen(primal);
  Array tracer = make_tracer(recorder_->new_trace(is_usable ? primal : copy(primal), true));
  tape_->arguments.push_back(recorder_->slot_of(tracer));
  return tracer;
}

Array GradScope::add_output(const Array& result) {
  Array value = value_of(result);
  tape_->outputs.push_back(tape_->use_of(result, recorder_->slot_of(result)));
  return value;
}

Array GradScope::add_loss(const Array& result) {
  if (result.ndim() != 0 || !is_floating(result.dtype())) {
    fail<TypeError>(recorder_->name, ": the function must return a 0-d float array, but returned ",
                    "shape ", result.shape(), " and dtype ", result.dtype(),
                    ". Reduce it with sum or mean, or use vjp");
  }
  return add_output(result);
}

Array GradScope::value_of(const Array& result) const {
  if (is_traced(result)) trace_of(result)->transform->check_usable(recorder_->name);
  return recorder_->slot_of(result) != nullptr ? unwrap(result) : result;
}

std::vector<Array> gradients_of(const Array& loss, const Tape& tape) {
  const Array one = ones_like(loss);
  return tape.pull_back({&one, 1});
}

namespace {

Arrays trace_all(GradScope& scope, const Arrays& primals) {
  Arrays tracers;
  tracers.reserve(primals.size());
  for (const Array& primal : primals) tracers.push_back(scope.add_argument(primal));
  return tracers;
}

}  // namespace

Vjp vjp(const std::function<Arrays(const Arrays&)>& function, const Arrays& primals) {
  GradScope scope("vjp");
  Arrays outputs = function(trace_all(scope, primals));
  for (Array& output : outputs) output = scope.add_output(output);
  return {std::move(outputs),
          [tape = scope.tape()](const Arrays& cotangents) { return tape->pull_back(cotangents); }};
}

std::function<std::pair<Array, Arrays>(const Arrays&)> value_and_grad(
    std::function<Array(const Arrays&)> function) {
  return [function = std::move(function)](const Arrays& primals) {
    GradScope scope("grad");
    const Array loss = scope.add_loss(function(trace_all(scope, primals)));
    return std::pair(loss, gradients_of(loss, *scope.tape()));
  };
}

std::function<Arrays(const Arrays&)> grad(std::function<Array(const Arrays&)> function) {
  return [both = value_and_grad(std::move(function))](const Arrays& primals) {
    return both(primals).second;
  };
}

std::function<Array(const Array&)> grad(std::function<Array(const Array&)> function) {
  auto on_list = [function = std::move(function)](const Arrays& x) { return function(x[0]); };
  return
      [both = value_and_grad(std::move(on_list))](const Array& x) { return both({x}).second[0]; };
}

}  // namespace jiffy
