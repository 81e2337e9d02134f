// Matrix products, short dot products and sliding ones.
#include "primitives/products.h"

#include <cstring>

#include "backend/cpu/kernels/table.h"
#include "backend/cpu/matmul_problem.h"
#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"
#include "core/gil.h"

namespace jiffy::cpu {
namespace {

// About as long as `cheap_grain` elements take to add.
constexpr int64_t multiplications_per_task = 8 * cheap_grain;

// Calling the kernel takes as long as this many.
constexpr double multiplications_per_call = 256;

// About 200 us, which threads share well.
constexpr double long_product = 1 << 23;

class MatmulPlan {
 public:
  using For = primitives::Matmul;

  MatmulPlan(const CallOf<For>& call, const Array& out)
      : kernel_(kernels::table.matmul[detail::ordinal(out.dtype())]) {
    const Array& x = call.inputs[0];
    const Array& y = call.inputs[1];
    const auto [problem, is_batch] =
        matmul_problem(x.shape(), x.strides(), x.is_contiguous(), y.shape(), y.strides());
    problem_ = problem;
    is_batch_ = is_batch;
  }

  static int64_t work(const CallOf<For>& call, const Array& out) {
    int64_t multiplications = 0;
    if (__builtin_mul_overflow(out.size(), call.inputs[0].shape().back(), &multiplications)) {
      return INT64_MAX;
    }
    return multiplications / 16;
  }

  void run(const CallOf<For>& call, const Array& out) const {
    if (problem_.k == 0) return void(std::memset(bytes_of(out), 0, out.size() * out.itemsize()));
    if (is_batch_) return run_batch(call.inputs[0], call.inputs[1], out);
    multiply(bytes_of(call.inputs[0]), bytes_of(call.inputs[1]), bytes_of(out));
  }

 private:
  // Copying the problem whole would wait for the stores that have just made it.
  void multiply(const std::byte* a, const std::byte* b, std::byte* out) const {
    const auto& [m, n, k, left, right, no_address] = problem_;
    kernel_({m,
             n,
             k,
             {a, left.row_stride, left.column_stride},
             {b, right.row_stride, right.column_stride},
             out});
  }

  [[gnu::noinline]] void run_batch(const Array& x, const Array& y, const Array& out) const {
    const int batch_ndim = std::max(x.ndim(), y.ndim()) - 2;
    const Dims batch = out.shape().slice(0, batch_ndim);
    const Region operands[] = {
        {bytes_of(out), out.dtype(), batch, out.strides().slice(0, batch_ndim)},
        {bytes_of(x), x.dtype(), stack_of(x.shape()), stack_of(x.strides())},
        {bytes_of(y), y.dtype(), stack_of(y.shape()), stack_of(y.strides())}};
    const double each =
        static_cast<double>(problem_.m * problem_.n) * static_cast<double>(problem_.k);
    auto grain = static_cast<int64_t>(
        std::max(1.0, multiplications_per_task / (each + multiplications_per_call)));
    // A few long products would leave threads idle at the end, so each in turn takes them all.
    const int64_t count = element_count(batch);
    if (each >= long_product && count < 8 * thread_count() && count % thread_count() != 0)
      grain = count;
    const StridedLoop loop(batch, operands);
    const int64_t width = std::min(loop.columns(), grain);
    const int64_t item = out.itemsize();
    loop.for_each_tile(
        grain / width, width, grain, [&](auto offsets, int64_t rows, int64_t columns) {
          for (int64_t row = 0; row < rows; ++row) {
            for (int64_t column = 0; column < columns; ++column) {
              const auto start_of = [&](int i) {
                return operands[i].data +
                       (offsets[i] + row * loop.row_stride(i) + column * loop.column_stride(i)) *
                           item;
              };
              multiply(start_of(1), start_of(2), start_of(0));
            }
          }
        });
  }

  kernels::MatmulKernel kernel_;
  kernels::MatmulProblem problem_;  // without its addresses
  bool is_batch_;
};

Dims leading(Dims dims) { return dims.slice(0, dims.size() - 1); }

Region starts_of(const Array& x) {
  return {bytes_of(x), x.dtype(), leading(x.shape()), leading(x.strides())};
}

// Two sums, so that each addition need not wait for the last.
template <class T>
T strided_dot(const T* a, int64_t a_step, const T* b, int64_t b_step, int64_t terms) {
  T even = 0;
  T odd = terms % 2 == 0 ? 0 : a[0] * b[0];
  for (int64_t k = terms % 2; k < terms; k += 2) {
    even += a[k * a_step] * b[k * b_step];
    odd += a[(k + 1) * a_step] * b[(k + 1) * b_step];
  }
  return even + odd;
}

constexpr int64_t lanes = 8;

template <class T>
T contiguous_dot(const T* a, const T* b, int64_t terms) {
  T sums[lanes] = {};
  int64_t k = 0;
  for (; k + lanes <= terms; k += lanes) {
#pragma omp simd
    for (int64_t lane = 0; lane < lanes; ++lane) sums[lane] += a[k + lane] * b[k + lane];
  }
  return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7])) +
         strided_dot(a + k, 1, b + k, 1, terms - k);
}

template <class T>
void short_dots(const Array& x, const Array& y, const Array& out) {
  const Region operands[] = {out, starts_of(x), starts_of(y)};
  const StridedLoop loop(out.shape(), operands);
  const int64_t terms = x.shape().back();
  const int64_t x_step = x.strides().back();
  const int64_t y_step = y.strides().back();
  const bool uses_lanes = x_step == 1 && y_step == 1 && terms >= lanes;
  const int64_t grain = std::max<int64_t>(1, cheap_grain / terms);
  const int64_t width = std::min(loop.columns(), grain);
  loop.for_each_tile(grain / width, width, grain, [&](auto offsets, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row) {
      T* sums = elements_of<T>(out) + offsets[0] + row * loop.row_stride(0);
      const T* a = elements_of<T>(x) + offsets[1] + row * loop.row_stride(1);
      const T* b = elements_of<T>(y) + offsets[2] + row * loop.row_stride(2);
      for (int64_t i = 0; i < columns; ++i) {
        sums[i * loop.column_stride(0)] =
            uses_lanes ? contiguous_dot(a, b, terms) : strided_dot(a, x_step, b, y_step, terms);
        a += loop.column_stride(1);
        b += loop.column_stride(2);
      }
    }
  });
}

struct ShortDotsPlan {
  using For = primitives::ShortDots;

  static void run(const CallOf<For>& call, const Array& out) {
    (out.dtype() == float32 ? short_dots<float> : short_dots<double>)(call.inputs[0],
                                                                      call.inputs[1], out);
  }
};

struct SlidingDotsPlan {
  using For = primitives::SlidingDots;

  static int64_t work(const CallOf<For>& call, const Array& out) {
    const int64_t terms = std::min(call.inputs[0].size(), call.inputs[1].size());
    return std::min(out.size(), work_worth_unlocking) * std::min(terms, work_worth_unlocking);
  }

  static void run(const CallOf<For>& call, const Array& out) {
    Array spares[2];
    const Array& signal = dense(call.inputs[0], out.dtype(), spares[0]);
    const Array& weights = dense(call.inputs[1], out.dtype(), spares[1]);
    const int64_t shift = call.params.shift;
    const int64_t itemsize = out.itemsize();
    const kernels::MatmulKernel kernel = kernels::table.matmul[detail::ordinal(out.dtype())];
    // To the kernel, windows with the same weights are the overlapping rows of a matrix.
    const auto multiply_windows = [&](int64_t i, int64_t count) {
      const int64_t first = std::max<int64_t>(0, -(i + shift));
      const int64_t last = std::min(weights.size(), signal.size() - (i + shift));
      std::byte* to = bytes_of(out) + i * itemsize;
      if (first >= last) return void(std::memset(to, 0, count * itemsize));
      kernel({count,
              1,
              last - first,
              {bytes_of(signal) + (i + shift + first) * itemsize, 1, 1},
              {bytes_of(weights) + first * itemsize, 1, 1},
              to});
    };
    const int64_t begin = std::clamp<int64_t>(-shift, 0, out.size());
    const int64_t end = std::clamp(signal.size() - weights.size() - shift + 1, begin, out.size());
    if (begin < end) multiply_windows(begin, end - begin);
    const int64_t grain = std::max<int64_t>(1, 8 * cheap_grain / weights.size());
    parallel_ranges(out.size() - (end - begin), grain, [&](int64_t i, int64_t last) {
      for (; i < last; ++i) multiply_windows(i < begin ? i : i + (end - begin), 1);
    });
  }
};

}  // namespace

void add_product_plans(PlanTable& table) {
  table.add<MatmulPlan>();
  table.add<ShortDotsPlan>();
  table.add<SlidingDotsPlan>();
}

}  // namespace jiffy::cpu
