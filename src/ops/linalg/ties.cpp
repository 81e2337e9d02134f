#include "ops/linalg/ties.h"

#include <cmath>
#include <limits>

#include "core/batch.h"
#include "ops/linalg/matrices.h"
#include "ops/strided.h"

namespace jiffy::linalg {
namespace {

// Its parameters are whether only equal values count, the `Zero`, and the dtype that is shown.
class TiesOp final : public Op {
 public:
  constexpr TiesOp() : Op("find_ties") {}

  void run(const Call& call, const Array& out) const override {
    call.inputs[0].dtype() == float32 ? run_as<float>(call, out) : run_as<double>(call, out);
  }

  Array batch(const Batch& batch) const override {
    return batch.apply({&batch.inputs[0], 1}, batch.row.params);
  }

 private:
  template <class T>
  static void run_as(const Call& call, const Array& out) {
    Array spare;
    const Array& stack = dense(call.inputs[0], dtype_of<T>, spare);
    const int64_t n = stack.shape().back();
    const bool is_exact = call.params[0] != 0;
    const auto zero = static_cast<Zero>(call.params[1]);
    // A rule divides a difference by a gap, so one of the n * n terms of a derivative is off by
    // epsilon times the two values over their gap. Larger matrices have closer values, and more
    // terms to outweigh that one.
    const double epsilon = epsilon_of(static_cast<DType>(call.params[2]));
    const double of_pair = is_exact ? 0 : std::max(std::sqrt(epsilon) / n, 4 * epsilon);
    const double of_matrix = is_exact ? 0 : least_gap(dtype_of<T>);
    for (int64_t start = 0; start < stack.size(); start += n) {
      const T* values = reinterpret_cast<const T*>(bytes_of(stack)) + start;
      bool* is_tied = reinterpret_cast<bool*>(bytes_of(out)) + start;
      const double size = std::max(std::abs(values[0]), std::abs(values[n - 1]));
      const double noise = of_matrix * size + std::numeric_limits<T>::min();
      for (int64_t i = 0; i < n; ++i) {
        const double value = values[i];
        is_tied[i] = zero == Zero::undetermined ? value < noise : zero == Zero::kink && value == 0;
        if (i > 0 && std::abs(value - values[i - 1]) < noise + of_pair * std::abs(value)) {
          is_tied[i - 1] = is_tied[i] = true;
        }
      }
    }
  }
};

constexpr TiesOp ties_op;

}  // namespace

double least_gap(DType computed) { return std::pow(epsilon_of(computed), 0.75); }

Ties find_ties(const Array& values, DType shown, Zero zero) {
  const auto find = [&](int64_t is_exact) {
    return apply({ties_op,
                  {&values},
                  bool_,
                  values.shape(),
                  {is_exact, static_cast<int64_t>(zero), detail::ordinal(shown)}});
  };
  return {find(0), find(1)};
}

}  // namespace jiffy::linalg
