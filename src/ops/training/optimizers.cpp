#include "ops/training/optimizers.h"

#include <array>
#include <cmath>
#include <cstring>

#include "core/element.h"
#include "core/op.h"
#include "core/watcher.h"
#include "ops/api.h"
#include "ops/training/unused.h"
#include "ops/training/updating.h"
#include "ops/transfers.h"

namespace jiffy::optim {
namespace {

using kernels::UpdateProblem;
using Options = std::array<double, option_count>;

// These fill in the numbers of a parameter's update numbered `step`, from 1. As in PyTorch, a
// momentum of zero leaves the velocities alone.

void plan_sgd(UpdateProblem& problem, const Options& options, double step) {
  const auto [lr, momentum, dampening, weight_decay, nesterov] = options;
  problem.rule = UpdateProblem::Rule::sgd;
  problem.step_size = lr;
  problem.penalty = weight_decay;
  problem.momentum = momentum;
  problem.velocity_rate = step == 1 ? 1 : 1 - dampening;
  problem.nesterov = nesterov != 0;
  if (momentum == 0) problem.velocities = nullptr;
}

void plan_rmsprop(UpdateProblem& problem, const Options& options, double /*step*/) {
  const auto [lr, alpha, eps, weight_decay, momentum] = options;
  problem.rule = UpdateProblem::Rule::rmsprop;
  problem.step_size = lr;
  problem.epsilon = eps;
  problem.penalty = weight_decay;
  problem.mean_beta = problem.square_beta = alpha;
  problem.momentum = momentum;
  if (momentum == 0) problem.velocities = nullptr;
}

void plan_adam(UpdateProblem& problem, const Options& options, double step) {
  const auto [lr, beta1, beta2, eps, weight_decay] = options;
  const double root_bias = std::sqrt(1 - std::pow(beta2, step));
  problem.rule = UpdateProblem::Rule::adam;
  problem.step_size = lr * root_bias / (1 - std::pow(beta1, step));
  problem.epsilon = eps * root_bias;
  problem.penalty = weight_decay;
  problem.mean_beta = beta1;
  problem.square_beta = beta2;
}

void plan_adamw(UpdateProblem& problem, const Options& options, double step) {
  plan_adam(problem, options, step);
  problem.decay = 1 - options[0] * std::exchange(problem.penalty, 0);
}

struct Option {
  const char* name;
  enum Range : uint8_t { finite, below_one, up_to_one } range = finite;  // and at least 0
};

// Updates a parameter. The inputs are its gradient, the options, whether the gradient was used, and
// then the parts of its state, which it also updates. The first param has a bit for each part that
// is there. The second says whether to read the third input, and otherwise the gradient counts.
class UpdateOp final : public Op {
 public:
  using Plan = void (*)(UpdateProblem&, const Options&, double step);

  constexpr UpdateOp(const char* method, const char* name, Plan plan,
                     std::array<Option, option_count> options)
      : Op(name), method(method), options(options), plan_(plan) {}

  bool updates_input(int i) const override { return i > 2; }
  bool runs_when_empty() const override { return true; }  // to count the step

  void run(const Call& call, const Array& parameter) const override {
    if (call.params[1] != 0 && !*elements_of<bool>(call.inputs[2])) return;
    void* parts[part_count] = {};
    for (int part = 0, input = 3; part < part_count; ++part) {
      if ((call.params[0] >> part & 1) != 0) parts[part] = bytes_of(call.inputs[input++]);
    }
    UpdateProblem whole{.means = parts[Part::means],
                        .squares = parts[Part::squares],
                        .velocities = parts[Part::velocities]};
    Options numbers;
    std::memcpy(numbers.data(), bytes_of(call.inputs[1]), sizeof numbers);
    auto* count = static_cast<uint64_t*>(parts[Part::count]);
    plan_(whole, numbers, count != nullptr ? static_cast<double>(*count + 1) : 1);
    if (whole.squares != nullptr || whole.velocities != nullptr) ++*count;
    if (parameter.size() == 0) return;
    run_update(whole, parameter, call.inputs[0], static_cast<float*>(parts[Part::master]));
  }

  const char* const method;
  const std::array<Option, option_count> options;

 private:
  Plan plan_;
};

constexpr std::array<Option, option_count> sgd_options = {
    {{"lr"}, {"momentum"}, {"dampening", Option::up_to_one}, {"weight_decay"}, {"nesterov"}}};
constexpr std::array<Option, option_count> rmsprop_options = {
    {{"lr"}, {"alpha", Option::up_to_one}, {"eps"}, {"weight_decay"}, {"momentum"}}};
constexpr std::array<Option, option_count> adam_options = {{{"lr"},
                                                            {"beta1", Option::below_one},
                                                            {"beta2", Option::below_one},
                                                            {"eps"},
                                                            {"weight_decay"}}};

constexpr UpdateOp update_ops[] = {{"SGD", "SGD.step", plan_sgd, sgd_options},
                                   {"RMSprop", "RMSprop.step", plan_rmsprop, rmsprop_options},
                                   {"Adam", "Adam.step", plan_adam, adam_options},
                                   {"AdamW", "AdamW.step", plan_adamw, adam_options}};

const UpdateOp& op_of(Method method) { return update_ops[static_cast<int>(method)]; }

// The kernel trusts the layout of the state, which a program can replace.
void check_state(const char* operation, const Array& x, DType dtype, Dims shape) {
  if (x.dtype() != dtype || x.shape() != shape || !x.is_contiguous()) {
    fail<ValueError>(operation, ": expected contiguous state of shape ", shape, " and dtype ",
                     dtype, ", found ", x.shape(), " and ", x.dtype());
  }
  check_plain(operation, x);
  before_write(operation, x);
}

DType dtype_of_part(int part, const Array& parameter) {
  return part == Part::count ? int64 : computed_as(parameter.dtype());
}

Dims shape_of_part(int part, const Array& parameter) {
  return part == Part::count ? Dims() : parameter.shape();
}

std::array<bool, part_count> needed_parts(Method method, Variant variant, const Array& parameter) {
  std::array<bool, part_count> needs = {};
  needs[Part::means] = method >= Method::adam || (method == Method::rmsprop && variant.is_centered);
  needs[Part::squares] = method != Method::sgd;
  needs[Part::velocities] = method < Method::adam && variant.has_momentum;
  needs[Part::count] = needs[Part::squares] || needs[Part::velocities];
  needs[Part::master] = computed_as(parameter.dtype()) != parameter.dtype();
  return needs;
}

void check_parts(Method method, const Array& parameter, const ParameterState& state) {
  const char* operation = op_of(method).name;
  const auto needs = needed_parts(
      method, {state[Part::means].defined(), state[Part::velocities].defined()}, parameter);
  for (int part = 0; part < part_count; ++part) {
    if (needs[part] != state[part].defined()) {
      fail<ValueError>(operation, ": a parameter's state has the wrong parts");
    }
    if (!needs[part]) continue;
    check_state(operation, state[part], dtype_of_part(part, parameter),
                shape_of_part(part, parameter));
  }
}

}  // namespace

const char* name_of(Method method) { return op_of(method).method; }
const char* step_name_of(Method method) { return op_of(method).name; }

void check_option(Method method, int64_t position, double value) {
  const auto [name, range] = op_of(method).options.at(position);
  const double limit = range == Option::finite ? INFINITY : 1;
  if (value >= 0 && (range == Option::up_to_one ? value <= limit : value < limit)) return;
  constexpr const char* ranges[] = {"finite and at least 0", "in [0, 1)", "in [0, 1]"};
  fail<ValueError>(name_of(method), ": ", name, " must be ", ranges[range], ", got ", value);
}

Array pack_options(Method method, std::span<const double, option_count> options) {
  for (int64_t i = 0; i < option_count; ++i) check_option(method, i, options[i]);
  if (method == Method::sgd && options[4] != 0 && (options[1] == 0 || options[2] != 0)) {
    fail<ValueError>("SGD: nesterov needs a momentum and no dampening, got ", options[1], " and ",
                     options[2]);
  }
  Array packed = staging_array("empty", float64, {option_count});
  std::memcpy(bytes_of(packed), options.data(), options.size_bytes());
  return packed;
}

const char* name_of_part(Method method, int part) {
  const bool is_adam = method >= Method::adam;
  const std::array<const char*, part_count> names = {is_adam ? "exp_avg" : "grad_avg",
                                                     is_adam ? "exp_avg_sq" : "square_avg",
                                                     "momentum_buffer", "step", "master_copy"};
  return names.at(part);
}

void check_parameter(Method method, const Array& parameter) {
  if (!is_floating(parameter.dtype())) {
    fail<TypeError>(name_of(method), ": parameters must be floats, got ", parameter.dtype());
  }
}

ParameterState fitted_state(Method method, Variant variant, const Array& parameter,
                            ParameterState state) {
  check_parameter(method, parameter);
  for (int part = 0; part < part_count; ++part) {
    if (state[part].defined() && state[part].shape() != shape_of_part(part, parameter)) state = {};
  }
  const auto needs = needed_parts(method, variant, parameter);
  for (int part = 0; part < part_count; ++part) {
    const DType dtype = dtype_of_part(part, parameter);
    if (!needs[part]) {
      state[part] = Array();
    } else if (state[part].defined()) {
      state[part] = astype(state[part], dtype, false);
    } else {
      state[part] = zeros(shape_of_part(part, parameter), dtype);
    }
  }
  return state;
}

void check_step(Method method, std::span<const Array> parameters,
                std::span<const Array> gradients) {
  check_update(op_of(method).name, parameters, gradients, "gradient");
}

void take_step(Method method, std::span<const Array> parameters, std::span<const Array> gradients,
               const StepState& state) {
  const UpdateOp& op = op_of(method);
  check_step(method, parameters, gradients);
  check_state(op.name, state.options, float64, {option_count});
  check_state(op.name, state.steps, int64, {});
  if (state.of_parameters.size() != parameters.size()) {
    fail<ValueError>(op.name, ": the optimiser's state is missing");
  }
  std::vector<Array> usages;  // empty unless a gradient is marked
  for (size_t i = 0; i < parameters.size(); ++i) {
    check_parts(method, parameters[i], state.of_parameters[i]);
    if (!is_marked(gradients[i])) continue;
    usages.resize(parameters.size());
    usages[i] = usage_of(gradients[i]);
  }
  const Sources terms(op.name, parameters, gradients);
  state.steps += 1;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool may_be_unused = !usages.empty() && usages[i].defined();
    const Array* inputs[3 + part_count] = {&terms[i], &state.options,
                                           may_be_unused ? &usages[i] : &state.options};
    int count = 3;
    Params params = {0, may_be_unused ? 1 : 0};
    for (int part = 0; part < part_count; ++part) {
      if (!state.of_parameters[i][part].defined()) continue;
      params[0] |= int64_t{1} << part;
      inputs[count++] = &state.of_parameters[i][part];
    }
    apply_in_place(
        {op, Inputs(inputs, count), parameters[i].dtype(), parameters[i].shape(), params},
        parameters[i]);
  }
}

}  // namespace jiffy::optim
