// Losses and optimisers.
#pragma once

#include <span>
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

/// The defaults are PyTorch's.
struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

/// Adam with decoupled weight decay.
class AdamW {
 public:
  explicit AdamW(std::vector<Array> parameters, AdamWOptions options = {});
  AdamW(AdamW&&) = default;
  AdamW& operator=(AdamW&&) = default;

  /// Updates the parameters in place, each in one pass.
  void step(std::span<const Array> gradients);

  /// They may change between steps, even of a compiled function.
  const AdamWOptions& options() const { return options_; }
  void set_options(const AdamWOptions& options);

 private:
  std::vector<Array> parameters_;
  std::vector<Array> first_moments_;
  std::vector<Array> second_moments_;
  AdamWOptions options_;
  Array packed_options_;
  Array steps_;
};

/// Moves each target the fraction `tau` of the way to its source, in place.
void polyak(std::span<const Array> targets, std::span<const Array> sources, double tau);

struct ClippedGradients {
  std::vector<Array> gradients;
  Array norm;  ///< before clipping
};

/// Copies of the gradients, scaled so that their joint 2-norm is at most `max_norm`.
ClippedGradients clip_grad_norm(std::span<const Array> gradients, double max_norm);

}  // namespace jiffy::optim
