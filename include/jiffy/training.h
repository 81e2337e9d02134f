// Losses and optimisers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "jiffy/array.h"

namespace jiffy::nn {

/// How a loss combines its elements' losses.
enum class Reduce { mean, sum, none };

/// The target must have the prediction's shape or be a scalar: broadcasting a column against a row
/// here is nearly always a mistake.
Array mse_loss(const Array& prediction, const Operand& target, Reduce reduce = Reduce::mean);

/// Half the squared error up to `delta`, and linear beyond.
Array huber_loss(const Array& prediction, const Operand& target, double delta = 1,
                 Reduce reduce = Reduce::mean);

}  // namespace jiffy::nn

namespace jiffy::optim {

/// Maps the number of steps taken so far, a 0-d array, to a learning rate. One that is written in
/// ops, as those below are, is replayed by `compile`.
using Schedule = std::function<Array(const Array& step)>;

/// From `init` to `end` in `steps` steps, along a line or half a cosine, and then constant.
Schedule linear_schedule(double init, double end, int64_t steps);
Schedule cosine_decay(double init, int64_t decay_steps, double end = 0);

/// Multiplies by `decay_rate` at every step, or once in every `step_size`.
Schedule exponential_decay(double init, double decay_rate);
Schedule step_decay(double init, double decay_rate, int64_t step_size);

/// Each schedule after the first starts from its own step 0 at its boundary.
Schedule join_schedules(std::vector<Schedule> schedules, std::vector<int64_t> boundaries);

/// A line from `init` to the start of `schedule` in `steps` steps, and then `schedule`.
Schedule warmup_schedule(Schedule schedule, int64_t steps, double init = 0);

// The optimisers' algorithms and defaults are PyTorch's.

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

/// What all the optimisers can do.
class Optimizer {
 public:
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  virtual ~Optimizer();

  /// Updates the parameters in place, each in one pass. One that the loss did not use, and whose
  /// gradient `grad` has marked so, is left alone with all its state.
  void step(std::span<const Array> gradients);

  /// The learning rate of the next step.
  double lr() const;

  /// The step count, and each parameter's moments, own count and float32 copy, by name. They are
  /// not copies: write saved values into them to resume.
  std::vector<std::pair<std::string, Array>> state() const;

 protected:
  struct State;
  explicit Optimizer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

template <class Options>
class OptimizerWith : public Optimizer {
 public:
  /// A schedule takes the place of `options.lr`.
  explicit OptimizerWith(std::vector<Array> parameters, Options options = {},
                         Schedule schedule = {});

  /// They may change between steps, even of a compiled function, except for `centered`.
  const Options& options() const { return options_; }
  void set_options(const Options& options);

 private:
  Options options_;
};

class SGD : public OptimizerWith<SGDOptions> {
 public:
  using OptimizerWith::OptimizerWith;
};

class RMSprop : public OptimizerWith<RMSpropOptions> {
 public:
  using OptimizerWith::OptimizerWith;
};

/// Its weight decay is added to the gradient.
class Adam : public OptimizerWith<AdamOptions> {
 public:
  using OptimizerWith::OptimizerWith;
};

/// Adam with decoupled weight decay.
class AdamW : public OptimizerWith<AdamWOptions> {
 public:
  using OptimizerWith::OptimizerWith;
};

/// Moves each target the fraction `tau` of the way to its source, in place. A half-precision
/// target moves by way of a float32 copy, which lives as long as it does.
void polyak(std::span<const Array> targets, std::span<const Array> sources, double tau);

struct ClippedGradients {
  std::vector<Array> gradients;
  Array norm;  ///< before clipping
};

/// Copies of the gradients, scaled so that their joint 2-norm is at most `max_norm`.
ClippedGradients clip_grad_norm(std::span<const Array> gradients, double max_norm);

/// Copies of the gradients, with each element limited to [-clip_value, clip_value].
std::vector<Array> clip_grad_value(std::span<const Array> gradients, double clip_value);

}  // namespace jiffy::optim
