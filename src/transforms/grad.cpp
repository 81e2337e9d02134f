#include "transforms/grad.h"

#include "jiffy/transforms.h"
#include "ops/all.h"
#include "transforms/custom_vjp.h"

namespace jiffy {

// Runs each op on the values of its tracers, and notes it on the tape.
class GradScope::Recorder final : public Transform {
 public:
  Recorder(const char* name, Tape& tape) : Transform(name), tape_(tape) {}

  const Tape::Slot* slot_of(const Array& x) const {
    return owns(x) ? static_cast<const Tape::Slot*>(trace_of(x)->slot) : nullptr;
  }

  std::unique_ptr<Trace> new_trace(Array value, Trace::Role role = Trace::Role::result) {
    auto trace = std::make_unique<Trace>(*this, std::move(value), role);
    trace->slot = tape_.add_slot(trace->value);
    return trace;
  }

  Array apply(const Call& call) override {
    const Unwrapped outer(*this, call);
    Array value = jiffy::apply(outer.call());
    if (!outer.is_differentiated() || !is_inexact(value.dtype())) return value;
    Tape::Node* node = record_inputs(call, outer, outer.reads(), Tape::Form::one_result, 1);
    node->results[0] = record_result(value, outer.reads(), true);
    tape_.append(node);
    return value;
  }

  Results apply_all(const Call& call) override {
    const Unwrapped outer(*this, call);
    Results values = jiffy::apply_all(outer.call());
    if (!outer.is_differentiated()) return values;
    Tape::Node* node =
        record_inputs(call, outer, outer.reads(), Tape::Form::several_results, values.size());
    for (int j = 0; j < values.size(); ++j) {
      const bool traces =
          is_inexact(values[j].dtype()) && call.primitive.has_derivative(call.params, j);
      node->results[j] = record_result(values[j], outer.reads(), traces);
    }
    tape_.append(node);
    return values;
  }

  void apply_in_place(const Call& call, const Array& target) override {
    if (!owns(target) && is_inexact(target.dtype())) {
      adopt(*this, call.primitive.name, target,
            [&](const Array& old) { return new_trace(copy(old)); });
    }
    const Unwrapped outer(*this, call);
    if (!owns(target)) return jiffy::apply_in_place(outer.call(), target);
    if (trace_of(target)->role == Trace::Role::argument) refuse_write_to_argument(name);
    // Whatever is written, the rule must find the places again to clear their cotangent.
    Tape::Node* node = record_inputs(call, outer, call.primitive.reads(0), Tape::Form::write, 1);
    node->results[0] = tape_.use_of(target, slot_of(target));
    jiffy::apply_in_place(outer.call(), unwrap(target));
    tape_.append(node);
  }

  Arrays apply_custom(const CustomVjp& custom, const Arrays& inputs) override {
    Tape::CustomCall call;
    Arrays values;
    for (const Array& x : inputs) {
      call.inputs.push_back(tape_.use_of(x, slot_of(x)));
      // Read-only, since a write would change a traced value without being recorded.
      values.push_back(owns(x) ? broadcast_to(unwrap(x), x.shape()) : x);
    }
    CustomVjp::Forward forward = custom.forward(values);
    check_captured_nothing(forward.outputs, *this);
    check_captured_nothing(forward.residuals, *this);
    call.backward = std::move(forward.backward);
    for (const Array& residual : forward.residuals) call.residuals.push_back(tape_.save(residual));
    for (Array& output : forward.outputs) {
      if (is_inexact(output.dtype())) output = make_tracer(new_trace(copy(output)));
      call.outputs.push_back(tape_.use_of(output, slot_of(output)));
      call.output_kinds.emplace_back(output.dtype(), device_of(output));
    }
    tape_.append(std::move(call));
    return std::move(forward.outputs);
  }

 private:
  Tape::Node* record_inputs(const Call& call, const Unwrapped& outer, Reads reads, Tape::Form form,
                            int result_count) {
    Tape::Node* node = tape_.start_node(call, form, result_count);
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Array& x = call.inputs[i];
      node->inputs[i] = tape_.use_of(x, call.primitive.differentiable(i) ? slot_of(x) : nullptr);
      if (reads_input(reads, i)) node->inputs[i].value = tape_.save(outer.inputs()[i]);
    }
    return node;
  }

  // Turns `value` into its tracer, if it `traces`.
  Tape::Use record_result(Array& value, Reads reads, bool traces) {
    const Snapshot* saved = (reads & reads_output) != 0 ? tape_.save(value) : nullptr;
    if (traces) value = make_tracer(new_trace(std::move(value)));
    Tape::Use use = tape_.use_of(value, slot_of(value));
    use.value = saved;
    return use;
  }

  Tape& tape_;  // gone once the transform has returned
};

GradScope::GradScope(const char* name)
    : tape_(std::make_shared<Tape>()), recorder_(name, *tape_), arguments_(name) {}

GradScope::~GradScope() = default;

Array GradScope::add_argument(const Array& primal) {
  Array tracer = make_tracer(recorder_->new_trace(arguments_.hold(primal), Trace::Role::argument));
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
  check_usable(recorder_->name, result);
  return recorder_->owns(result) ? recorder_->unwrap(result) : result;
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

VjpResult vjp(const std::function<Arrays(const Arrays&)>& function, const Arrays& primals) {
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
