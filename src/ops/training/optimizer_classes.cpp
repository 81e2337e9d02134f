// The optimisers of the C++ API.
#include <array>

#include "core/fail.h"
#include "jiffy/creation.h"
#include "jiffy/training.h"
#include "ops/training/optimizer_state.h"

namespace jiffy::optim {
namespace {

struct Settings {
  const char* method;
  std::array<double, option_count> numbers;
  bool is_centered = false;
};

Settings settings_of(const SGDOptions& o) {
  return {"SGD", {o.lr, o.momentum, o.dampening, o.weight_decay, o.nesterov ? 1.0 : 0.0}};
}

Settings settings_of(const RMSpropOptions& o) {
  return {"RMSprop", {o.lr, o.alpha, o.eps, o.weight_decay, o.momentum}, o.centered};
}

Settings settings_of(const AdamOptions& o) {
  return {"Adam", {o.lr, o.beta1, o.beta2, o.eps, o.weight_decay}};
}

Settings settings_of(const AdamWOptions& o) {
  return {"AdamW", {o.lr, o.beta1, o.beta2, o.eps, o.weight_decay}};
}

}  // namespace

struct Optimizer::State {
  State(std::vector<Array> given, const Settings& settings, Schedule schedule)
      : shared(Method::named(settings.method), settings.numbers, settings.is_centered),
        parameters(std::move(given)),
        of_parameters(parameters.size()),
        schedule(std::move(schedule)) {
    if (!parameters.empty()) shared = shared.beside(parameters[0]);
    fit_states();
  }

  void fit_states() {
    for (size_t i = 0; i < parameters.size(); ++i) {
      of_parameters[i] = shared.fitted(parameters[i], of_parameters[i]);
    }
  }

  void change(const Settings& settings) {
    const Variant before = shared.variant();
    if (settings.is_centered != before.is_centered) {
      fail<ValueError>(settings.method,
                       ": it needs other moments to change centered. Make a new optimiser");
    }
    shared.method().check_options(settings.numbers);
    for (int i = 0; i < option_count; ++i) shared.set_option(i, settings.numbers[i]);
    if (shared.variant() == before) return;
    fit_states();
    // A compiled step that lacks the velocities has captured the old array, and so ends with it.
    shared = {shared.method(), shared.variant(), copy(shared.options()), shared.steps()};
  }

  Array scheduled_rate() const { return astype(schedule(copy(shared.steps())), float64, false); }

  OptimizerState shared;
  std::vector<Array> parameters;
  std::vector<ParameterState> of_parameters;
  Schedule schedule;
};

Optimizer::Optimizer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::step(std::span<const Array> gradients) {
  State& s = *state_;
  if (s.schedule) s.shared.set_option(0, s.scheduled_rate());
  s.shared.step(s.parameters, gradients, s.of_parameters);
}

double Optimizer::lr() const {
  return (state_->schedule ? state_->scheduled_rate() : state_->shared.option(0)).item<double>();
}

std::vector<std::pair<std::string, Array>> Optimizer::state() const {
  std::vector<std::pair<std::string, Array>> named = {{"steps", state_->shared.steps()}};
  for (int part = 0; part < part_count; ++part) {
    for (size_t i = 0; i < state_->of_parameters.size(); ++i) {
      const Array& x = state_->of_parameters[i][part];
      if (x.defined())
        named.emplace_back(join({state_->shared.method().name_of_part(part), ".", i}), x);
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
