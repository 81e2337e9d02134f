// Prefix scans along one axis. Each lane is added up in order, as NumPy does it.
#include "backend/cpu/kernels/install.h"
#include "backend/cpu/kernels/reduce_rows.h"
#include "backend/cpu/kernels/transpose.h"
#include "primitives/functions/function.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

using functions::Float, functions::Inexact;

struct Sum {
  static constexpr double none = -0.0;
  static auto combine(auto a, auto b) { return a + b; }
};

struct Product {
  static constexpr double none = 1;
  static auto combine(auto a, auto b) { return a * b; }
};

// A running float32 total would stop growing at 2^24 ones.
template <class T>
using Running =
    std::conditional_t<ComplexNumber<T>, Complex<double>, std::conditional_t<Float<T>, double, T>>;

template <class R, class T>
void scan_row(T* out, const T* in, int64_t length) {
  auto total = static_cast<Running<T>>(in[0]);
  out[0] = in[0];
  for (int64_t i = 1; i < length; ++i) {
    total = R::combine(total, static_cast<Running<T>>(in[i]));
    out[i] = static_cast<T>(total);
  }
}

// One row is bound by the latency of each step, so four go side by side in the lanes of a vector.
template <class R, class T>
void scan_four_rows(T* out, const T* in, int64_t length, int64_t out_stride, int64_t in_stride) {
  using Doubles [[gnu::vector_size(32)]] = double;
  using Floats [[gnu::vector_size(16)]] = float;
  Doubles vector = {R::none, R::none, R::none, R::none};
  int64_t i = 0;
  if constexpr (std::is_same_v<T, float>) {
    for (; i + 4 <= length; i += 4) {
      Square<float> square;
      square.load(in + i, in_stride);
      square.transpose();
#pragma GCC unroll 4
      for (auto& column : square.rows) {
        const auto x = __builtin_bit_cast(Floats, column.data);
        vector = R::combine(vector, Doubles{x[0], x[1], x[2], x[3]});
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
      totals[row] = R::combine(totals[row], in[row * in_stride + i]);
#pragma GCC unroll 4
    for (int row = 0; row < 4; ++row) out[row * out_stride + i] = static_cast<T>(totals[row]);
  }
}

template <class R, class T>
void scan_strip(T* out, const T* in, int64_t length, int64_t width, int64_t stride) {
  Running<T> totals[strip_width];
  for (int64_t j = 0; j < width; ++j) {
    totals[j] = static_cast<Running<T>>(in[j]);
    out[j] = in[j];
  }
  for (int64_t at = stride; at < length * stride; at += stride) {
    for (int64_t j = 0; j < width; ++j) {
      totals[j] = R::combine(totals[j], static_cast<Running<T>>(in[at + j]));
      out[at + j] = static_cast<T>(totals[j]);
    }
  }
}

template <class R, class T>
void scan(const ReduceProblem& whole) {
  ReduceProblem problem = whole;
  auto* out = static_cast<T*>(problem.out);
  const auto* in = static_cast<const T*>(problem.in);
  if constexpr (Float<T>) {
    for (; problem.inner == 1 && problem.in_length_stride == 1 && problem.outer >= 4;
         problem.outer -= 4) {
      scan_four_rows<R>(out, in, problem.length, problem.out_outer_stride, problem.in_outer_stride);
      out += 4 * problem.out_outer_stride;
      in += 4 * problem.in_outer_stride;
    }
  }
  for_each_lane(
      problem, [&](int64_t to, int64_t from) { scan_row<R>(out + to, in + from, problem.length); },
      [&](int64_t to, int64_t from, int64_t width) {
        scan_strip<R>(out + to, in + from, problem.length, width, problem.in_length_stride);
      });
}

}  // namespace

void install_scan(Table& table) {
  for_each_dtype([&]<class T>() {
    if constexpr (is_built<T> && (Inexact<T> || sizeof(T) == 8)) {
      // Integers are scanned unsigned: the bits are the same, and overflow is defined.
      using Element = std::conditional_t<Inexact<T>, T, uint64_t>;
      table.reduce[static_cast<int>(ReductionKind::cumulative_sum)][slot<T>] = scan<Sum, Element>;
      table.reduce[static_cast<int>(ReductionKind::cumulative_product)][slot<T>] =
          scan<Product, Element>;
    }
  });
}

}  // namespace jiffy::kernels::JIFFY_ISA
