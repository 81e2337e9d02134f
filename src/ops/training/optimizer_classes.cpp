// The optimisers of the C++ API.
#include <array>

#include "core/fail.h"
#include "core/storage.h"
#include "jiffy/creation.h"
#include "jiffy/training.h"
#include "ops/training/optimizers.h"

namespace jiffy::optim {
namespace {

struct Settings {
  Method method;
  std::array<double, option_count> numbers;
  Variant variant = {};
};

Settings settings_of(const SGDOptions& o) {
  return {Method::sgd,
          {o.lr, o.momentum, o.dampening, o.weight_decay, o.nesterov ? 1.0 : 0.0},
          {false, o.momentum != 0}};
}

Settings settings_of(const RMSpropOptions& o) {
  return {Method::rmsprop,
          {o.lr, o.alpha, o.eps, o.weight_decay, o.momentum},
          {o.centered, o.momentum != 0}};
}

Settings settings_of(const AdamOptions& o) {
  return {Method::adam, {o.lr, o.beta1, o.beta2, o.eps, o.weight_decay}};
}

Settings settings_of(const AdamWOptions& o) {
  return {Method::adamw, {o.lr, o.beta1, o.beta2, o.eps, o.weight_decay}};
}

}  // namespace

struct Optimizer::State {
  State(std::vector<Array> given, const Settings& settings, Schedule schedule)
      : method(settings.method),
        variant(settings.variant),
        parameters(std::move(given)),
        of_parameters(parameters.size()),
        options(pack_options(method, settings.numbers)),
        schedule(std::move(schedule)) {
    fit_states();
  }

  void fit_states() {
    for (size_t i = 0; i < parameters.size(); ++i) {
      of_parameters[i] = fitted_state(method, variant, parameters[i], of_parameters[i]);
    }
  }

  void change(const Settings& settings) {
    if (settings.variant.is_centered != variant.is_centered) {
      fail<ValueError>(name_of(method),
                       ": it needs other moments to change centered. Make a new optimiser");
    }
    const Array packed = pack_options(method, settings.numbers);
    if (variant.has_momentum || !settings.variant.has_momentum) return copyto(options, packed);
    variant.has_momentum = true;
    fit_states();
    // A compiled step that lacks the velocities has captured the old array, and so ends with it.
    options = packed;
    rate = make_view(options, 0, {}, {});
  }

  Array scheduled_rate() const { return astype(schedule(copy(steps)), float64, false); }

  Method method;
  Variant variant;
  std::vector<Array> parameters;
  std::vector<ParameterState> of_parameters;
  Array options;
  Array rate = make_view(options, 0, {}, {});
  Array steps = zeros({}, int64);
  Schedule schedule;
};

Optimizer::Optimizer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::step(std::span<const Array> gradients) {
  const State& s = *state_;
  if (s.schedule) copyto(s.rate, s.scheduled_rate());
  take_step(s.method, s.parameters, gradients, {s.of_parameters, s.options, s.steps});
}

double Optimizer::lr() const {
  return (state_->schedule ? state_->scheduled_rate() : state_->rate).item<double>();
}

std::vector<std::pair<std::string, Array>> Optimizer::state() const {
  std::vector<std::pair<std::string, Array>> named = {{"steps", state_->steps}};
  for (int part = 0; part < part_count; ++part) {
    for (size_t i = 0; i < state_->of_parameters.size(); ++i) {
      const Array& x = state_->of_parameters[i][part];
      if (x.defined()) named.emplace_back(join({name_of_part(state_->method, part), ".", i}), x);
    }
  }
  return named;
}

template <class Options>
OptimizerWith<Options>::OptimizerWith(std::vector<Array> parameters, Options options,
                                      Schedule schedule)
    : Optimizer(std::make_unique<State>(std::move(parameters), settings_of(options),
                                        std::move(schedule))),
      options_(options) {}

template <class Options>
void OptimizerWith<Options>::set_options(const Options& options) {
  state_->change(settings_of(options));
  options_ = options;
}

template class OptimizerWith<SGDOptions>;
template class OptimizerWith<RMSpropOptions>;
template class OptimizerWith<AdamOptions>;
template class OptimizerWith<AdamWOptions>;

}  // namespace jiffy::optim
