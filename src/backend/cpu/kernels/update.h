// One optimiser update of contiguous parameters and their moments.
#pragma once

#include <cstdint>

namespace jiffy::kernels {

struct UpdateProblem {
  /// With `g` the gradient plus `penalty` times the parameter, the parameter moves against:
  enum class Rule : uint8_t {
    sgd,      // g, or its velocity
    rmsprop,  // g / (deviation + epsilon), or its velocity
    adam,     // mean / (sqrt(square) + epsilon)
    follow,   // its distance from the "gradient", which is here a goal
  };

  Rule rule = Rule::sgd;
  void* parameters = nullptr;
  const void* gradients = nullptr;
  int64_t count = 0;

  // The moments. One that is null is not used.
  void* means = nullptr;
  void* squares = nullptr;
  void* velocities = nullptr;

  double step_size = 0;  // Adam's bias corrections are folded into this and `epsilon`
  double epsilon = 0;
  double penalty = 0;
  double decay = 1;  // the factor that decoupled weight decay multiplies a parameter by

  // How much of each moment is kept.
  double mean_beta = 0;
  double square_beta = 0;
  double momentum = 0;

  double velocity_rate = 1;  // how much of `g` SGD adds to its velocity
  bool nesterov = false;
};

}  // namespace jiffy::kernels
