// The optimiser step behind both the C++ and the Python class.
#pragma once

#include <span>

#include "jiffy/training.h"

namespace jiffy::optim {

/// The options as a float64 array, in the order of their declaration. Throws if one is invalid.
/// The update reads them from there, so that they are data and not part of the program.
Array pack_options(const AdamWOptions& options);

/// Zeros, in the dtype that a parameter's moments are kept in.
Array new_moment(const Array& parameter);

struct AdamWState {
  std::span<const Array> first_moments;
  std::span<const Array> second_moments;
  const Array& options;
  const Array& steps;  // int64, 0-d: how many steps have been taken
};

/// Checks everything, and only then changes anything.
void adamw_step(std::span<const Array> parameters, std::span<const Array> gradients,
                const AdamWState& state);

}  // namespace jiffy::optim
