#include "ops/linalg/ties.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "backend/cpu/kernels/scalar/linalg.h"
#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/op.h"
#include "jiffy/elementwise.h"
#include "ops/linalg/matrices.h"

namespace jiffy::linalg {
namespace {

// For each vector, the size of the part of the matrix that it lies in. That is about its own value
// if the rows differ widely in scale, and the mean value if the vectors are spread evenly.
template <class T>
void find_reach(const T* values, const T* vectors, std::vector<double>& reach) {
  std::ranges::fill(reach, 0);
  const int64_t n = std::ssize(reach);
  for (const T* row = vectors; row < vectors + n * n; row += n) {
    double size = 0;
    for (int64_t i = 0; i < n; ++i) size += row[i] * row[i] * std::abs(values[i]);
    for (int64_t i = 0; i < n; ++i) reach[i] += row[i] * row[i] * size;
  }
}

enum class Test : uint8_t { exact, worked_in_double, worked_in_own_dtype };

// Its inputs are the values and real vectors, and its parameters the `Test`, the `Zero`, and the
// dtype that is shown.
class TiesOp final : public Op {
 public:
  constexpr TiesOp() : Op("find_ties") {}

  void run(const Call& call, const Array& out) const override {
    call.inputs[0].dtype() == float32 ? run_as<float>(call, out) : run_as<double>(call, out);
  }

  Array batch(const Batch& batch) const override {
    const Array inputs[] = {batch.expanded(0), batch.expanded(1)};
    return batch.apply(inputs, batch.row.params);
  }

 private:
  template <class T>
  static void run_as(const Call& call, const Array& out) {
    Array spare;
    const Array& stack = dense(call.inputs[0], dtype_of<T>, spare);
    Array spare_vectors;
    const Array& vectors = dense(call.inputs[1], dtype_of<T>, spare_vectors);
    const int64_t n = stack.shape().back();
    const auto test = static_cast<Test>(call.params[0]);
    const bool is_exact = test == Test::exact;
    const auto zero = static_cast<Zero>(call.params[1]);
    // A rule divides a difference by a gap, so one of the n * n terms of a derivative is off by
    // epsilon times the two values over their gap. Larger matrices have closer values, and more
    // terms to outweigh that one.
    const double epsilon = epsilon_of(static_cast<DType>(call.params[2]));
    // Values that the program saw as equal may part in their last bits when found with vectors.
    const double of_pair =
        is_exact ? 16 * epsilon_of(dtype_of<T>) : std::max(std::sqrt(epsilon) / n, 4 * epsilon);
    // Rounding the elements parts equal values by a fraction of their reach. LAPACK may mix all the
    // rows besides, and then its error is an epsilon or so of the largest value. At gaps down to 3
    // of those, float32 gradients of whitening were within 2e-3 of float64's.
    const double of_reach = is_exact ? 0 : least_gap(dtype_of<T>);
    const double of_largest =
        is_exact ? 0 : 2 * epsilon_of(test == Test::worked_in_double ? float64 : dtype_of<T>);
    constexpr double least = std::numeric_limits<T>::min();
    std::vector<double> reach(n);
    for (int64_t start = 0; start < stack.size(); start += n) {
      const T* values = reinterpret_cast<const T*>(bytes_of(stack)) + start;
      bool* is_tied = reinterpret_cast<bool*>(bytes_of(out)) + start;
      if (!is_exact)
        find_reach(values, reinterpret_cast<const T*>(bytes_of(vectors)) + start * n, reach);
      const double largest = std::max(std::abs(values[0]), std::abs(values[n - 1]));
      for (int64_t i = 0; i < n; ++i) {
        const double value = values[i];
        is_tied[i] = zero == Zero::undetermined ? value < of_reach * largest + least
                                                : zero == Zero::kink && value == 0;
        if (i == 0) continue;
        const double noise = of_reach * std::max(reach[i - 1], reach[i]) + of_largest * largest;
        if (std::abs(value - values[i - 1]) < noise + of_pair * std::abs(value) + least) {
          is_tied[i - 1] = is_tied[i] = true;
        }
      }
    }
  }
};

constexpr TiesOp ties_op;

}  // namespace

double least_gap(DType computed) { return std::pow(epsilon_of(computed), 0.75); }

Ties find_ties(const Array& x, const Array& values, const Array& vectors, DType shown, Zero zero) {
  const Array sizes = is_complex(vectors.dtype()) ? abs(vectors) : vectors;
  const auto find = [&](Test test) {
    return apply(
        {ties_op,
         {&values, &sizes},
         bool_,
         values.shape(),
         {static_cast<int64_t>(test), static_cast<int64_t>(zero), detail::ordinal(shown)}});
  };
  const bool is_small = std::max(rows_of(x), columns_of(x)) <= kernels::linalg::small_side;
  return {find(is_small ? Test::worked_in_double : Test::worked_in_own_dtype), find(Test::exact)};
}

}  // namespace jiffy::linalg
