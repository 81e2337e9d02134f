// A whole recurrence, or its first derivative, as one loop over raw memory.
#pragma once

#include <vector>

#include "core/op.h"
#include "ragged/recurrence/recurrence.h"
#include "ragged/segments.h"

namespace jiffy::recurrence {

/// The forward op's inputs. The backward op has the record and its cotangent for the first two.
enum Input : uint8_t { x_input, bias_input, weight_input, state_input, offsets_input };

/// The forward op's result, its **record**, is (planes, elements + rows, hidden). A state's plane
/// has its value at each element, and then at the end of each row. The planes after the states' are
/// what the backward sweep needs, and are there only under a transform: an LSTM's four gates, or a
/// GRU's three and the hidden term of n.
constexpr int64_t full_planes(Cell cell) {
  return state_count(cell) + (gate_count(cell) > 1 ? 4 : 0);
}

/// The order of the work, from a call's parameters and offsets.
struct Plan {
  Plan(const Params& params, const Array& offsets);

  int64_t rows() const { return std::ssize(bounds) - 1; }
  int64_t elements() const { return bounds.back(); }
  int64_t length(int64_t row) const { return length_at(bounds, row); }
  int64_t position(int64_t row, int64_t step) const {
    return reverse ? bounds[row + 1] - 1 - step : bounds[row] + step;
  }

  Cell cell;
  bool reverse;
  Bounds bounds;
  std::vector<int64_t> order;  // the longest row first, so that those still going are a prefix
};

/// Where the parts of the backward op's result, a vector, start.
struct Cotangents {
  Cotangents(Cell cell, int64_t elements, int64_t rows, int64_t hidden)
      : hidden_term(cell == Cell::gru ? elements * 3 * hidden : 0),
        previous(hidden_term + elements * gate_count(cell) * hidden),
        state(previous + elements * hidden),
        end(state + state_count(cell) * rows * hidden) {}

  int64_t hidden_term;  // That of x comes first. Only in a GRU do the two differ.
  int64_t previous;     // no cotangent, but the h that each element's step started from
  int64_t state;
  int64_t end;
};

void sweep_forward(const Call& call, const Array& out);
void sweep_backward(const Call& call, const Array& out);

}  // namespace jiffy::recurrence
