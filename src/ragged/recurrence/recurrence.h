// One direction of one layer of a recurrent network.
#pragma once

#include <cstdint>
#include <optional>

#include "jiffy/transforms.h"

namespace jiffy {

/// The gates are in PyTorch's order: r, z, n for a GRU, and i, f, g, o for an LSTM.
enum class Cell : uint8_t { tanh, relu, gru, lstm };

constexpr int64_t gate_count(Cell cell) {
  return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1;
}
constexpr int64_t state_count(Cell cell) { return cell == Cell::lstm ? 2 : 1; }

/// Runs a cell along rows of inputs that are projected already. Each step's other term is
/// `h @ weight.T + bias`.
///
/// `x` is (elements, gates * hidden) with the rows' `offsets`, or else (rows, length, gates *
/// hidden). `state` is (states, rows, hidden). Returns h at each element, and the final state.
Arrays recur(Cell cell, const Array& x, const std::optional<Array>& offsets, const Array& weight,
             const Array& bias, const Array& state, bool reverse);

}  // namespace jiffy
