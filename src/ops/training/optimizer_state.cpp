#include "ops/training/optimizer_state.h"

#include <algorithm>
#include <cmath>

#include "core/element_types.h"
#include "core/write_watcher.h"
#include "jiffy/elementwise.h"
#include "jiffy/reductions.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/training/in_place_updates.h"
#include "ops/training/unused_gradients.h"
#include "ops/transfers.h"
#include "primitives/copy.h"

namespace jiffy::optim {
namespace {

using primitives::Part;
using primitives::Update;
using primitives::UpdateRule;
using Option = Method::Option;

constexpr std::array<Option, option_count> sgd_options = {
    {{"lr"}, {"momentum"}, {"dampening", Option::up_to_one}, {"weight_decay"}, {"nesterov"}}};
constexpr std::array<Option, option_count> rmsprop_options = {
    {{"lr"}, {"alpha", Option::up_to_one}, {"eps"}, {"weight_decay"}, {"momentum"}}};
constexpr std::array<Option, option_count> adam_options = {{{"lr"},
                                                            {"beta1", Option::below_one},
                                                            {"beta2", Option::below_one},
                                                            {"eps"},
                                                            {"weight_decay"}}};

constexpr Method methods[] = {{"SGD", primitives::sgd_p, sgd_options},
                              {"RMSprop", primitives::rmsprop_p, rmsprop_options},
                              {"Adam", primitives::adam_p, adam_options},
                              {"AdamW", primitives::adamw_p, adam_options}};

bool is_adam(const Method& method) { return method.update.rule >= UpdateRule::adam; }

// The kernel trusts the layout of the state, which a program can replace.
void check_layout(const char* operation, const Array& x, DType dtype, Dims shape) {
  if (x.dtype() != dtype || x.shape() != shape || !x.is_contiguous()) {
    fail<ValueError>(operation, ": expected contiguous state of shape ", shape, " and dtype ",
                     dtype, ", found ", x.shape(), " and ", x.dtype());
  }
}

void check_updatable(const char* operation, const Array& x) {
  check_plain(operation, x);
  before_write(operation, x);
}

DType dtype_of_part(int part, const Array& parameter) {
  return part == Part::count ? int64 : computed_as(parameter.dtype());
}

Dims shape_of_part(int part, const Array& parameter) {
  return part == Part::count ? Dims() : parameter.shape();
}

}  // namespace

const Method& Method::named(std::string_view name) {
  const Method* found = std::ranges::find(methods, name, &Method::name);
  if (found == std::end(methods)) fail<ValueError>("optim: there is no method ", name);
  return *found;
}

const char* Method::name_of_part(int part) const {
  const std::array<const char*, part_count> names = {is_adam(*this) ? "exp_avg" : "grad_avg",
                                                     is_adam(*this) ? "exp_avg_sq" : "square_avg",
                                                     "momentum_buffer", "step", "master_copy"};
  return names.at(part);
}

int Method::position_of(std::string_view option) const {
  const auto* found = std::ranges::find(options, option, &Option::name);
  return found == options.end() ? -1 : static_cast<int>(found - options.begin());
}

void Method::check_option(int position, double value) const {
  const auto [option, range] = options.at(position);
  const double limit = range == Option::finite ? INFINITY : 1;
  if (value >= 0 && (range == Option::up_to_one ? value <= limit : value < limit)) return;
  constexpr const char* ranges[] = {"finite and at least 0", "in [0, 1)", "in [0, 1]"};
  fail<ValueError>(name, ": ", option, " must be ", ranges[range], ", got ", value);
}

void Method::check_options(std::span<const double, option_count> values) const {
  for (int i = 0; i < option_count; ++i) check_option(i, values[i]);
  if (update.rule == UpdateRule::sgd && values[4] != 0 && (values[1] == 0 || values[2] != 0)) {
    fail<ValueError>("SGD: nesterov needs a momentum and no dampening, got ", values[1], " and ",
                     values[2]);
  }
}

void Method::check_parameter(const Array& parameter) const {
  if (!is_floating(parameter.dtype())) {
    fail<TypeError>(name, ": parameters must be floats, got ", parameter.dtype());
  }
}

bool has_started(const ParameterState& state) {
  return std::ranges::any_of(std::array{Part::count, Part::master}, [&](int part) {
    return state[part].defined() && any(state[part]).item<bool>();
  });
}

OptimizerState::OptimizerState(const Method& method, std::span<const double, option_count> options,
                               bool is_centered)
    : method_(&method),
      variant_{is_centered, false},
      options_(upload<double>(method.name, options, Device::host)),
      steps_(zeros({}, int64)) {
  method.check_options(options);
  const int momentum = method.position_of("momentum");
  variant_.has_momentum = momentum >= 0 && options[momentum] != 0;
}

OptimizerState::OptimizerState(const Method& method, Variant variant, Array options, Array steps)
    : method_(&method), variant_(variant), options_(std::move(options)), steps_(std::move(steps)) {
  check_layout(method.update.name, options_, float64, {option_count});
  check_layout(method.update.name, steps_, int64, {});
}

OptimizerState OptimizerState::beside(const Array& parameter) const {
  const Device device = device_of(parameter);
  return {*method_, variant_, to_device(options_, device), to_device(steps_, device)};
}

Array OptimizerState::option(int position) const { return make_view(options_, position, {}, {}); }

void OptimizerState::set_option(int position, const Operand& value) {
  if (!value.is_array()) method_->check_option(position, value.scalar().as<double>());
  overwrite(primitives::assign_p.name, option(position), value);
  if (std::string_view(method_->options[position].name) != "momentum") return;
  variant_.has_momentum |= value.is_array() || value.scalar().as<double>() != 0;
}

PartSet OptimizerState::needed_parts(Variant variant, const Array& parameter) const {
  const UpdateRule rule = method_->update.rule;
  PartSet needs = {};
  needs[Part::means] = is_adam(*method_) || (rule == UpdateRule::rmsprop && variant.is_centered);
  needs[Part::squares] = rule != UpdateRule::sgd;
  needs[Part::velocities] = !is_adam(*method_) && variant.has_momentum;
  needs[Part::count] = needs[Part::squares] || needs[Part::velocities];
  needs[Part::master] = computed_as(parameter.dtype()) != parameter.dtype();
  return needs;
}

ParameterState OptimizerState::fitted(const Array& parameter, ParameterState state) const {
  method_->check_parameter(parameter);
  for (int part = 0; part < part_count; ++part) {
    if (state[part].defined() && state[part].shape() != shape_of_part(part, parameter)) state = {};
  }
  const PartSet needs = needed_parts(variant_, parameter);
  for (int part = 0; part < part_count; ++part) {
    const DType dtype = dtype_of_part(part, parameter);
    if (!needs[part]) {
      state[part] = Array();
    } else if (state[part].defined()) {
      state[part] = to_device(astype(state[part], dtype, false), device_of(parameter));
    } else {
      state[part] = zeros(shape_of_part(part, parameter), dtype, device_of(parameter));
    }
  }
  return state;
}

void OptimizerState::check_parts(const Array& parameter, const ParameterState& state) const {
  const char* operation = method_->update.name;
  const PartSet needs =
      needed_parts({state[Part::means].defined(), state[Part::velocities].defined()}, parameter);
  for (int part = 0; part < part_count; ++part) {
    if (needs[part] != state[part].defined()) {
      fail<ValueError>(operation, ": a parameter's state has the wrong parts");
    }
    if (!needs[part]) continue;
    check_layout(operation, state[part], dtype_of_part(part, parameter),
                 shape_of_part(part, parameter));
    check_updatable(operation, state[part]);
  }
}

void OptimizerState::check_step(std::span<const Array> parameters,
                                std::span<const Array> gradients) const {
  check_update(method_->update.name, parameters, gradients, "gradient");
}

void OptimizerState::step(std::span<const Array> parameters, std::span<const Array> gradients,
                          std::span<const ParameterState> states) const {
  const Update& update = method_->update;
  check_step(parameters, gradients);
  check_updatable(update.name, options_);
  check_updatable(update.name, steps_);
  if (states.size() != parameters.size()) {
    fail<ValueError>(update.name, ": the optimiser's state is missing");
  }
  std::vector<Array> usages;  // empty unless a gradient is marked
  for (size_t i = 0; i < parameters.size(); ++i) {
    check_parts(parameters[i], states[i]);
    if (!is_marked(gradients[i])) continue;
    usages.resize(parameters.size());
    usages[i] = usage_of(gradients[i]);
  }
  const Sources terms(update.name, parameters, gradients);
  steps_ += 1;
  const Array* options = &options_;
  Array moved;  // for a model that is on several devices
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Device device = device_of(parameters[i]);
    if (device != device_of(*options)) options = &(moved = to_device(options_, device));
    primitives::UpdateParams params = {{}, !usages.empty() && usages[i].defined()};
    const Array* inputs[Update::first_part + part_count] = {
        &terms[i], options, params.may_be_unused ? &usages[i] : options};
    int count = Update::first_part;
    for (int part = 0; part < part_count; ++part) {
      params.parts[part] = states[i][part].defined();
      if (params.parts[part]) inputs[count++] = &states[i][part];
    }
    update.bind_in_place(Inputs(inputs, count), parameters[i], params);
  }
}

void OptimizerState::start_load(const PartSet& stored) {
  variant_.has_momentum |= stored[Part::velocities];
}

OptimizerState::Load OptimizerState::prepare_load(const Array& parameter, ParameterState state,
                                                  PartSet stored) const {
  const auto count = std::ranges::count(stored, true);
  if (count == 0) return {std::move(state), {}};
  Load load = {fitted(parameter, std::move(state)), {}};
  if (count > 1 || !stored[Part::master]) {
    // Moments come together, but a velocity can start later than the others.
    stored[Part::means] = stored[Part::squares] = stored[Part::count] = true;
    stored[Part::velocities] |= !load.state[Part::squares].defined();
  }
  for (int part = 0; part < part_count; ++part) {
    if (stored[part]) load.targets[part] = load.state[part];
  }
  if (stored[Part::master] && !load.state[Part::master].defined()) {  // It has been widened since.
    load.targets[Part::master] = zeros(parameter.shape(), float32, device_of(parameter));
  }
  return load;
}

void OptimizerState::finish_load() {
  const int momentum = method_->position_of("momentum");
  variant_.has_momentum |= momentum >= 0 && option(momentum).item<double>() != 0;
}

}  // namespace jiffy::optim
