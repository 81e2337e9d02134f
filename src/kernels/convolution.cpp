// The direct convolution: a few pixels' sums stay in registers while the taps go by. Each sum is in
// the order of the taps, so its place in a tile cannot change its bits.
#include "kernels/convolution.h"

#include "kernels/install.h"
#include "kernels/matmul_matrix.h"
#include "kernels/scalar/convolution.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

// How the input meets a vector of weights.
enum class Reading : uint8_t { one_element, whole_vector, partial_vector };

template <class T, int Pixels, int Vectors>
[[gnu::always_inline]] inline void store_tile(const Vector<T> (&sums)[Pixels][Vectors], T* to,
                                              int64_t step) {
  unrolled<Pixels>([&](int i) {
    unrolled<Vectors>([&](int j) { sums[i][j].store_unaligned(to + j * lanes<T>); });
    to = opaque(to + step);
  });
}

// Fills `Vectors` vectors of each pixel, from `column` on.
template <class T, Reading How, int Pixels, int Vectors>
void fill_pixels(const StretchProblem& problem, int64_t column) {
  const StretchProblem at = problem;
  const auto load = [&](const T* from) {
    return How == Reading::partial_vector ? load_partial(from, at.width)
                                          : Vector<T>::load_unaligned(from);
  };
  for (int64_t next = 0; next < at.pixels; next += Pixels) {
    const int64_t first = smaller(next, at.pixels - Pixels);  // The last tile is moved back.
    Vector<T> sums[Pixels][Vectors];
    unrolled<Pixels>([&](int i) { unrolled<Vectors>([&](int j) { sums[i][j] = T{0}; }); });
    const T* x = static_cast<const T*>(at.x) + first * at.x_step;
    if (How != Reading::one_element) x += column;
    for (int64_t row = 0; row < at.rows; ++row) {
      const T* w = static_cast<const T*>(at.w) + row * at.w_row_step + column;
      for (int64_t term = 0; term < at.terms; ++term, w += at.w_step) {
        const T* from = opaque(x + row * at.x_row_step + at.offsets[term]);
        Vector<T> weights[Vectors];
        unrolled<Vectors>([&](int j) { weights[j] = load(w + j * lanes<T>); });
        unrolled<Pixels>([&](int i) {
          const T* pixel = from + i * at.x_step;
          const Vector<T> factor = How == Reading::one_element ? Vector<T>(*pixel) : load(pixel);
          unrolled<Vectors>(
              [&](int j) { sums[i][j] = xsimd::fma(factor, weights[j], sums[i][j]); });
        });
      }
    }
    // A shared kernel's last vector may spill into later pixels, which are yet to be written.
    T* const out = static_cast<T*>(at.out) + first * at.out_step + column;
    const int64_t room = (at.pixels - first - Pixels + 1) * at.width - column;
    if (How == Reading::partial_vector ||
        (How == Reading::one_element && room < Vectors * lanes<T>)) {
      T spare[Pixels * Vectors * lanes<T>];
      store_tile(sums, spare, Vectors * lanes<T>);
      const int64_t bytes = smaller(at.width - column, Vectors * lanes<T>) * sizeof(T);
      copy_rows({out, at.out_step * int64_t{sizeof(T)}}, {spare, sizeof sums[0]}, Pixels, bytes);
    } else {
      store_tile(sums, out, at.out_step);
    }
  }
}

// Two FMA units with a latency of four need eight independent sums.
template <class T, Reading How, int Vectors>
void fill_columns(const StretchProblem& problem, int64_t column) {
  constexpr int pixels = Vectors == 1 ? 8 : 6;
  if (problem.pixels >= pixels) return fill_pixels<T, How, pixels, Vectors>(problem, column);
  fill_pixels<T, How, 1, Vectors>(problem, column);
}

// From the last columns to the first, which therefore overwrite what the last spilled.
template <class T>
void shared_kernel(const StretchProblem& problem) {
  int64_t vectors = divide_up(problem.width, lanes<T>);
  for (; vectors >= 2; vectors -= 2) {
    fill_columns<T, Reading::one_element, 2>(problem, (vectors - 2) * lanes<T>);
  }
  if (vectors == 1) fill_columns<T, Reading::one_element, 1>(problem, 0);
}

template <class T>
void separate_kernel(const StretchProblem& problem) {
  if (problem.width < lanes<T>) return fill_columns<T, Reading::partial_vector, 1>(problem, 0);
  // A few pixels at a time, so that memory is read nearly in order.
  constexpr int64_t few = 8;
  StretchProblem part = problem;
  part.pixels = smaller(problem.pixels, few);
  for (int64_t next = 0; next < problem.pixels; next += few) {
    const int64_t first = smaller(next, problem.pixels - part.pixels);
    part.out = static_cast<T*>(problem.out) + first * problem.out_step;
    part.x = static_cast<const T*>(problem.x) + first * problem.x_step;
    for (int64_t column = 0; column < part.width; column += lanes<T>) {
      fill_columns<T, Reading::whole_vector, 1>(part, smaller(column, part.width - lanes<T>));
    }
  }
}

}  // namespace

void install_convolution(Table& table) {
  table.shared_convolution[slot<float>] = shared_kernel<float>;
  table.shared_convolution[slot<double>] = shared_kernel<double>;
  table.separate_convolution[slot<float>] = separate_kernel<float>;
  table.separate_convolution[slot<double>] = separate_kernel<double>;
}

}  // namespace jiffy::kernels::JIFFY_ISA
