// One direction of one layer of a recurrent network.
#pragma once

#include <optional>

#include "jiffy/transforms.h"
#include "primitives/recurrence.h"

namespace jiffy {

/// Runs a cell along rows of inputs that are projected already. Each step's other term is
/// `h @ weight.T + bias`.
///
/// `x` is (elements, gates * hidden) with the rows' `offsets`, or else (rows, length, gates *
/// hidden). `state` is (states, rows, hidden). Returns h at each element, and the final state.
Arrays recur(Cell cell, const Array& x, const std::optional<Array>& offsets, const Array& weight,
             const Array& bias, const Array& state, bool reverse);

}  // namespace jiffy
