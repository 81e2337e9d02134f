// The optimiser step behind both the C++ and the Python classes.
#pragma once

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

/// Zeros, in the dtype that a parameter's moments are kept in.
Array new_moment(Method method, const Array& parameter);

/// Each kind of moment is empty, or has an array for each parameter.
struct StepState {
  std::span<const Array> means;
  std::span<const Array> squares;
  std::span<const Array> velocities;
  const Array& options;
  const Array& steps;  // int64, 0-d: how many steps have been taken
};

/// Checks everything, and only then changes anything.
void take_step(Method method, std::span<const Array> parameters, std::span<const Array> gradients,
               const StepState& state);

}  // namespace jiffy::optim
