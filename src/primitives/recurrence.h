// One direction of one layer of a recurrent network, and its gradient.
#pragma once

#include <span>
#include <vector>

#include "primitives/family.h"

namespace jiffy {

/// The equations are PyTorch's, and so is the gates' order: r, z, n for a GRU, and i, f, g, o for
/// an LSTM.
enum class Cell : uint8_t { tanh, relu, gru, lstm };

constexpr const char* name_of(Cell cell) {
  return std::array{"tanh", "relu", "gru", "lstm"}[static_cast<size_t>(cell)];
}
constexpr int64_t gate_count(Cell cell) {
  return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1;
}
constexpr int64_t state_count(Cell cell) { return cell == Cell::lstm ? 2 : 1; }

}  // namespace jiffy

namespace jiffy::primitives {

struct RecurrenceParams {
  Cell cell;
  bool reverse;
  bool keeps_gates;  // for the gradient, which needs them of a GRU or an LSTM
  static constexpr std::array names = {"cell", "reverse", "keeps_gates"};
};

/// Runs a cell along each segment of `x`, which is projected already. A step's other term is
/// `h @ weight.T + bias`. The floats are all float32 or all float64.
///
/// The derivative rules use `vjp` and `jvp`, so they are a subclass's, in src/ragged/.
class Recurrence : public Family<PrimitiveKind::recurrence, RecurrenceParams> {
 public:
  enum Input : uint8_t {
    x_input,        // (elements, gates * hidden)
    bias_input,     // (gates * hidden)
    weight_input,   // (gates * hidden, hidden)
    state_input,    // (states, rows, hidden): h, and an LSTM's c
    offsets_input,  // as in segments.h
  };
  enum Result : uint8_t {
    h_result,      // (elements, hidden)
    state_result,  // each row's last, in the shape of the first
    // Only with `keeps_gates`: (planes, elements, hidden). The planes are the gates, and then a
    // GRU's hidden term of n, or an LSTM's c.
    gates_result,
  };

  using Family::Family;

  int result_count(const Call& call) const override { return params_of(call).keeps_gates ? 3 : 2; }
  ArrayType infer(const Call& call, int j) const override;
  bool has_derivative(const Params& /*params*/, int j) const override { return j != gates_result; }
  Results batch_all(const Batch& batch) const override;

 protected:
  ~Recurrence() = default;
};

/// Goes back along the rows of a past `Recurrence`. It has no rules, and no transform may see it.
class RecurrenceGradient final
    : public Family<PrimitiveKind::recurrence_gradient, RecurrenceParams> {
 public:
  enum Input : uint8_t {
    by_h_input,      // the cotangents of `h_result`
    by_state_input,  // and of `state_result`
    weight_input,
    state_input,
    offsets_input,
    h_input,
    gates_input,  // only with `keeps_gates`
  };
  enum Result : uint8_t {
    by_x_result,
    by_state_result,
    previous_result,  // no cotangent, but the h that each element's step started from
    by_term_result,   // only for a GRU. In the others the hidden term's cotangent is that of x.
  };

  using Family::Family;

  int result_count(const Call& call) const override {
    return params_of(call).cell == Cell::gru ? 4 : 3;
  }
  ArrayType infer(const Call& call, int j) const override;
};

inline constexpr RecurrenceGradient recurrence_gradient_p("recurrence_backward");

/// Which element each row takes at each step.
struct RowSteps {
  RowSteps(std::span<const int64_t> offsets, bool reverse);

  int64_t rows() const { return std::ssize(offsets) - 1; }
  int64_t elements() const { return offsets.back(); }
  int64_t length(int64_t row) const { return offsets[row + 1] - offsets[row]; }
  int64_t position(int64_t row, int64_t step) const {
    return reverse ? offsets[row + 1] - 1 - step : offsets[row] + step;
  }

  std::span<const int64_t> offsets;
  bool reverse;
  std::vector<int64_t> order;  // the longest row first, so that those still going are a prefix
};

}  // namespace jiffy::primitives
