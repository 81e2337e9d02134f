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
  std::array<const char*, 3> moments;  // PyTorch's names for those in use, in StepState's order
};

const char* velocity_for(double momentum) { return momentum != 0 ? "momentum_buffer" : nullptr; }

Settings settings_of(const SGDOptions& o) {
  return {Method::sgd,
          {o.lr, o.momentum, o.dampening, o.weight_decay, o.nesterov ? 1.0 : 0.0},
          {nullptr, nullptr, velocity_for(o.momentum)}};
}

Settings settings_of(const RMSpropOptions& o) {
  return {Method::rmsprop,
          {o.lr, o.alpha, o.eps, o.weight_decay, o.momentum},
          {o.centered ? "grad_avg" : nullptr, "square_avg", velocity_for(o.momentum)}};
}

Settings settings_of(const AdamOptions& o) {
  return {Method::adam, {o.lr, o.beta1, o.beta2, o.eps, o.weight_decay}, {"exp_avg", "exp_avg_sq"}};
}

Settings settings_of(const AdamWOptions& o) {
  return {
      Method::adamw, {o.lr, o.beta1, o.beta2, o.eps, o.weight_decay}, {"exp_avg", "exp_avg_sq"}};
}

}  // namespace

struct Optimizer::State {
  State(std::vector<Array> given, const Settings& settings, Schedule schedule)
      : method(settings.method),
        moment_names(settings.moments),
        parameters(std::move(given)),
        options(pack_options(method, settings.numbers)),
        schedule(std::move(schedule)) {
    for (size_t kind = 0; kind < moments.size(); ++kind) {
      if (moment_names[kind] == nullptr) continue;
      for (const Array& x : parameters) moments[kind].push_back(new_moment(method, x));
    }
  }

  void change(const Settings& settings) const {
    const bool centers = settings.moments[0] != nullptr;
    const bool gains_momentum = settings.moments[2] != nullptr && moment_names[2] == nullptr;
    if (gains_momentum || centers != (moment_names[0] != nullptr)) {
      fail<ValueError>(name_of(method), ": it needs other moments to change ",
                       gains_momentum ? "momentum from 0" : "centered", ". Make a new optimiser");
    }
    copyto(options, pack_options(method, settings.numbers));
  }

  Array scheduled_rate() const { return astype(schedule(copy(steps)), float64, false); }

  Method method;
  std::array<const char*, 3> moment_names;
  std::vector<Array> parameters;
  std::array<std::vector<Array>, 3> moments;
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
  take_step(s.method, s.parameters, gradients,
            {s.moments[0], s.moments[1], s.moments[2], s.options, s.steps});
}

double Optimizer::lr() const {
  return (state_->schedule ? state_->scheduled_rate() : state_->rate).item<double>();
}

std::vector<std::pair<std::string, Array>> Optimizer::state() const {
  std::vector<std::pair<std::string, Array>> named = {{"steps", state_->steps}};
  for (size_t kind = 0; kind < state_->moments.size(); ++kind) {
    for (size_t i = 0; i < state_->moments[kind].size(); ++i) {
      named.emplace_back(join({state_->moment_names[kind], ".", i}), state_->moments[kind][i]);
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
