#include "transforms/grad.h"

#include "jiffy/transforms.h"
#include "ops/all.h"

namespace jiffy {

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
  for (const Trace* trace = trace_of(value); trace != nullptr; trace = trace_of(trace->value)) {
    tape_->varying.push_back(trace->transform);
  }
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
