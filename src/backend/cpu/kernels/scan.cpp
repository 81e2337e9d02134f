// Turns each prefix scan's definition into loops along one axis. A lane is taken in order, as NumPy
// does it. `F` is the function that combines.
#include "backend/cpu/kernels/install.h"
#include "backend/cpu/kernels/reduce_steps.h"
#include "backend/cpu/kernels/transpose.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

using functions::Add, functions::Float, functions::Multiply;

// A running float32 total would stop growing at 2^24 ones.
template <class T>
using Running =
    std::conditional_t<ComplexNumber<T>, Complex<double>, std::conditional_t<Float<T>, double, T>>;

template <class F, class T>
void scan_row(T* out, const Stored<T>* in, int64_t length) {
  auto total = static_cast<Running<T>>(in[0]);
  out[0] = static_cast<T>(in[0]);
  for (int64_t i = 1; i < length; ++i) {
    total = on_elements<F>(total, static_cast<Running<T>>(in[i]));
    out[i] = static_cast<T>(total);
  }
}

// One row is bound by the latency of each step, so four go side by side in the lanes of a vector.
template <class F, class T>
void scan_four_rows(T* out, const T* in, int64_t length, int64_t out_stride, int64_t in_stride) {
  using Doubles [[gnu::vector_size(32)]] = double;
  using Floats [[gnu::vector_size(16)]] = float;
  constexpr double none = std::same_as<F, Add> ? -0.0 : 1;  // Unlike 0, -0 changes no sum.
  Doubles vector = {none, none, none, none};
  int64_t i = 0;
  if constexpr (std::is_same_v<T, float>) {
    for (; i + 4 <= length; i += 4) {
      Square<float> square;
      square.load(in + i, in_stride);
      square.transpose();
#pragma GCC unroll 4
      for (auto& column : square.rows) {
        const auto x = __builtin_bit_cast(Floats, column.data);
        const Doubles wide = {x[0], x[1], x[2], x[3]};
        vector = std::same_as<F, Add> ? vector + wide : vector * wide;
        column.data = __builtin_convertvector(vector, Floats);
      }
      square.transpose();
      square.store(out + i, out_stride);
    }
  }
  double totals[] = {vector[0], vector[1], vector[2], vector[3]};
  for (; i < length; ++i) {
#pragma GCC unroll 4
    for (int row = 0; row < 4; ++row)
      totals[row] = on_elements<F>(totals[row], double{in[row * in_stride + i]});
#pragma GCC unroll 4
    for (int row = 0; row < 4; ++row) out[row * out_stride + i] = static_cast<T>(totals[row]);
  }
}

template <class F, class T>
void scan_strip(T* out, const Stored<T>* in, int64_t length, int64_t width, int64_t stride) {
  Running<T> totals[strip_width];
  for (int64_t j = 0; j < width; ++j) {
    totals[j] = static_cast<Running<T>>(in[j]);
    out[j] = static_cast<T>(in[j]);
  }
  for (int64_t at = stride; at < length * stride; at += stride) {
    for (int64_t j = 0; j < width; ++j) {
      totals[j] = on_elements<F>(totals[j], static_cast<Running<T>>(in[at + j]));
      out[at + j] = static_cast<T>(totals[j]);
    }
  }
}

template <class F, class T>
void scan(const ReduceProblem& whole) {
  ReduceProblem problem = whole;
  auto* out = static_cast<T*>(problem.out);
  const auto* in = static_cast<const Stored<T>*>(problem.in);
  if constexpr (Float<T> && (std::same_as<F, Add> || std::same_as<F, Multiply>)) {
    for (; problem.inner == 1 && problem.in_length_stride == 1 && problem.outer >= 4;
         problem.outer -= 4) {
      scan_four_rows<F>(out, in, problem.length, problem.out_outer_stride, problem.in_outer_stride);
      out += 4 * problem.out_outer_stride;
      in += 4 * problem.in_outer_stride;
    }
  }
  for_each_lane(
      problem, [&](int64_t to, int64_t from) { scan_row<F>(out + to, in + from, problem.length); },
      [&](int64_t to, int64_t from, int64_t width) {
        scan_strip<F>(out + to, in + from, problem.length, width, problem.in_length_stride);
      });
}

template <class D>
void install_definition(Table::ByDType<ReduceKernel>& kernels) {
  for_each_dtype([&]<class T>() {
    if constexpr (is_built<T> && !Half<T>) {
      if constexpr (functions::folds<D, T>) kernels[slot<T>] = scan<typename D::Combine, T>;
    }
  });
}

}  // namespace

void install_scan(Table& table) {
#define JIFFY_INSTALL(name, Definition) \
  install_definition<functions::Definition>(table.reduce[static_cast<int>(ReductionKind::name)]);
  JIFFY_SCANS(JIFFY_INSTALL)
#undef JIFFY_INSTALL
}

}  // namespace jiffy::kernels::JIFFY_ISA
