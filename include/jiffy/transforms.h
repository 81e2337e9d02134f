// Differentiation. The transforms nest, to any order.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "jiffy/array.h"

namespace jiffy {

using Arrays = std::vector<Array>;

struct Vjp {
  Arrays outputs;

  /// Maps a cotangent for each output to one for each primal. It may be called many times.
  std::function<Arrays(const Arrays&)> pullback;
};

/// Evaluates `function` at `primals`, which must be floats, and records its derivative there.
Vjp vjp(const std::function<Arrays(const Arrays&)>& function, const Arrays& primals);

/// For a function with a 0-d float result: its value, and its gradient by each argument.
std::function<std::pair<Array, Arrays>(const Arrays&)> value_and_grad(
    std::function<Array(const Arrays&)> function);

/// The gradient alone, of a function of several arrays or of one.
std::function<Arrays(const Arrays&)> grad(std::function<Array(const Arrays&)> function);
std::function<Array(const Array&)> grad(std::function<Array(const Array&)> function);

/// A copy of `x` through which no gradient flows.
Array stop_gradient(const Array& x);

}  // namespace jiffy
