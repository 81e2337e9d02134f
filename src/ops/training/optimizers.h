// The optimiser step behind both the C++ and the Python classes.
#pragma once

#include <array>
#include <span>

#include "jiffy/training.h"

namespace jiffy::optim {

/// Python's classes hold these numbers.
enum class Method : uint8_t { sgd, rmsprop, adam, adamw };

/// Such as "Adam", and "Adam.step".
const char* name_of(Method method);
const char* step_name_of(Method method);

/// Every method has this many numbers for options: the first members of its struct, in order.
inline constexpr int64_t option_count = 5;

/// Throws if the option at this position cannot have this value.
void check_option(Method method, int64_t position, double value);

/// The options as a float64 array, checked. The update reads them from there, so that they are data
/// and not part of the program.
Array pack_options(Method method, std::span<const double, option_count> options);

/// What an optimiser keeps for one parameter, as positions in a `ParameterState`.
struct Part {
  enum : uint8_t {
    means,
    squares,
    velocities,
    count,   // int64, 0-d: how many updates its moments have had
    master,  // the float32 copy of a half-precision parameter
  };
};
inline constexpr int part_count = 5;

/// A part that is not needed is no array. All zeros is the state before the first update.
using ParameterState = std::array<Array, part_count>;

/// PyTorch's name for it, where it has one.
const char* name_of_part(Method method, int part);

/// The settings that decide which parts a method needs.
struct Variant {
  bool is_centered;
  bool has_momentum;  // now, or at any time before
};

void check_parameter(Method method, const Array& parameter);

/// `state` with just the parts that `parameter` needs, in the dtype that it needs. State of another
/// shape starts anew.
ParameterState fitted_state(Method method, Variant variant, const Array& parameter,
                            ParameterState state = {});

struct StepState {
  std::span<const ParameterState> of_parameters;
  const Array& options;
  const Array& steps;  // int64, 0-d: how many steps have been taken
};

/// Throws unless the gradients can update the parameters.
void check_step(Method method, std::span<const Array> parameters, std::span<const Array> gradients);

/// Checks everything, and only then changes anything. A parameter whose gradient is unused
/// is left alone, and so is its state.
void take_step(Method method, std::span<const Array> parameters, std::span<const Array> gradients,
               const StepState& state);

/// The float32 copy through which `polyak` moves a half-precision target. It starts as zeros.
Array master_of(const Array& target);

}  // namespace jiffy::optim
