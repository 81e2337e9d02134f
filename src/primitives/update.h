// Moving a parameter in place, together with the state that is kept for it.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

/// The optimisers are PyTorch's. Each comment lists the rule's options.
enum class UpdateRule : uint8_t {
  sgd,      // lr, momentum, dampening, weight_decay, nesterov
  rmsprop,  // lr, alpha, eps, weight_decay, momentum
  adam,     // lr, beta1, beta2, eps, weight_decay
  adamw,    // the same
  follow,   // one, 0-d: the fraction of the way to move to the "gradient", which is a goal
};

inline constexpr int option_count = 5;

/// The parts of a parameter's state. Each is contiguous, and all but the count have the parameter's
/// shape and the dtype in which it is computed. All zeros is the state before the first update.
struct Part {
  enum : uint8_t {
    means,
    squares,
    velocities,  // left alone while the momentum is zero
    count,       // int64, 0-d: how many updates its moments have had

    // The float32 copy of a half-precision parameter. It takes the update, and the parameter is its
    // rounding. An element that is not was written meanwhile, and replaces its master first.
    master,
  };
};

inline constexpr int part_count = 5;
using PartSet = std::array<bool, part_count>;

struct UpdateParams {
  PartSet parts;
  bool may_be_unused = false;
  static constexpr std::array names = {"parts", "may_be_unused"};
};

/// Updates the parameter that is its target, in one pass. The options are data and not parameters,
/// so that they may change under a replay.
class Update final : public Family<PrimitiveKind::update, UpdateParams> {
 public:
  /// The inputs.
  enum : uint8_t {
    gradient,    // floats of the parameter's shape
    options,     // float64
    usage,       // read only if it `may_be_unused`: a 0-d bool, and nothing happens if it is false
    first_part,  // and then the others that are there, in order
  };

  constexpr Update(const char* name, UpdateRule rule) : Family(name), rule(rule) {}

  ArrayType infer(const Call& call, int /*j*/) const override {
    return {call.dtype, call.inputs[gradient].shape()};
  }
  bool updates_input(int i) const override { return i >= first_part; }
  bool runs_when_empty() const override { return true; }  // to count the step

  const UpdateRule rule;
};

inline constexpr Update sgd_p("SGD.step", UpdateRule::sgd);
inline constexpr Update rmsprop_p("RMSprop.step", UpdateRule::rmsprop);
inline constexpr Update adam_p("Adam.step", UpdateRule::adam);
inline constexpr Update adamw_p("AdamW.step", UpdateRule::adamw);
inline constexpr Update polyak_p("polyak", UpdateRule::follow);

}  // namespace jiffy::primitives
