// Reductions, arg-reductions and prefix scans along one axis.
#include "kernels/functions/logic.h"
#include "kernels/install.h"
#include "kernels/simd.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

// Signed totals are kept unsigned too: the bits are the same, and overflow is defined.
template <class T>
using Total = std::conditional_t<Inexact<T>, T, uint64_t>;

struct Sum {
  template <class T>
  using Result = Total<T>;
  static auto combine(auto a, auto b) { return a + b; }
};

struct Product {
  template <class T>
  using Result = Total<T>;
  static auto combine(auto a, auto b) { return a * b; }
};

template <bool Largest>
struct Extreme {
  template <class T>
  using Result = Stored<T>;
  static auto beats(auto a, auto b) { return Largest ? a > b : a < b; }
  static auto combine(auto a, auto b) {
    return Largest ? Maximum::compute(a, b) : Minimum::compute(a, b);
  }
  template <class T>
  static Vector<T> combine(Vector<T> a, Vector<T> b) {
    return xsimd::select(beats(a, b) | (a != a), a, b);
  }
};

// Columns are taken this many at a time, so that their running results stay in L1.
constexpr int64_t strip_width = 512;

template <class Result, class T>
Result load(const Stored<T>* in, int64_t i) {
  return static_cast<Result>(static_cast<T>(in[i]));
}

template <class R, class T>
T reduce_vectors(const T* in, int64_t vectors) {
  const auto at = [&](int64_t i) { return Vector<T>::load_unaligned(in + i * lanes<T>); };
  Vector<T> total = at(0);
  int64_t i = 1;
  if (vectors >= 4) {  // Four chains hide the latency of each step.
    Vector<T> chains[4] = {total, at(1), at(2), at(3)};
    for (i = 4; i + 4 <= vectors; i += 4) {
      for (int c = 0; c < 4; ++c) chains[c] = R::combine(chains[c], at(i + c));
    }
    total = R::combine(R::combine(chains[0], chains[1]), R::combine(chains[2], chains[3]));
  }
  for (; i < vectors; ++i) total = R::combine(total, at(i));
  T parts[lanes<T>];
  total.store_unaligned(parts);
  for (int64_t half = lanes<T> / 2; half > 0; half /= 2) {
    for (int64_t j = 0; j < half; ++j) parts[j] = R::combine(parts[j], parts[j + half]);
  }
  return parts[0];
}

template <class R, class T>
[[gnu::always_inline]] inline auto reduce_row(const Stored<T>* in, int64_t length) {
  using Result = typename R::template Result<T>;
  auto total = load<Result, T>(in, 0);
  int64_t i = 1;
  if constexpr (Float<T>) {  // The compiler may not reorder float sums, so we do.
    if (length >= lanes<T>) {
      total = reduce_vectors<R>(in, length / lanes<T>);
      i = length / lanes<T> * lanes<T>;
    }
  }
  for (; i < length; ++i) total = R::combine(total, load<Result, T>(in, i));
  return total;
}

// Complex numbers have no vector lanes to spread a long sum over.
template <class R, class T>
auto reduce_by_halves(const Stored<T>* in, int64_t length) -> typename R::template Result<T> {
  if constexpr (ComplexNumber<T>) {
    if (const int64_t half = length / 2; half >= 32) {
      return R::combine(reduce_by_halves<R, T>(in, half),
                        reduce_by_halves<R, T>(in + half, length - half));
    }
  }
  return reduce_row<R, T>(in, length);
}

template <class R, class T, class Result>
void reduce_strip(Result* __restrict out, const Stored<T>* __restrict in, int64_t length,
                  int64_t width, int64_t stride) {
  const auto at = [&](int64_t row, int64_t j) { return load<Result, T>(in, row * stride + j); };
  for (int64_t j = 0; j < width; ++j) out[j] = at(0, j);
  int64_t i = 1;
  if constexpr (Float<T>) {
    for (; i + 4 <= length; i += 4) {
      for (int64_t j = 0; j < width; ++j) {
        const T four =
            R::combine(R::combine(at(i, j), at(i + 1, j)), R::combine(at(i + 2, j), at(i + 3, j)));
        out[j] = R::combine(out[j], four);
      }
    }
  }
  for (; i < length; ++i) {
    for (int64_t j = 0; j < width; ++j) out[j] = R::combine(out[j], at(i, j));
  }
}

// Calls `row(out, in)` for each contiguous row, or else `strip(out, in, width)` for each strip.
template <class Result, class T, class Row, class Strip>
[[gnu::always_inline]] inline void for_each_lane(const ReduceProblem problem, const Row& row,
                                                 const Strip& strip) {
  auto* out = static_cast<Result*>(problem.out);
  const auto* in = static_cast<const Stored<T>*>(problem.in);
  for (int64_t o = 0; o < problem.outer; ++o) {
    Result* to = out + o * problem.out_outer_stride;
    const Stored<T>* from = in + o * problem.in_outer_stride;
    if (problem.inner == 1 && problem.in_length_stride == 1) {
      row(to, from);
      continue;
    }
    for (int64_t j = 0; j < problem.inner; j += strip_width) {
      strip(to + j, from + j, smaller(strip_width, problem.inner - j));
    }
  }
}

template <class R, class T>
void reduce(const ReduceProblem& problem) {
  using Result = typename R::template Result<T>;
  const int64_t length = problem.length;
  for_each_lane<Result, T>(
      problem,
      [&](Result* out, const Stored<T>* in) {
        *out = ComplexNumber<T> ? reduce_by_halves<R, T>(in, length) : reduce_row<R, T>(in, length);
      },
      [&](Result* out, const Stored<T>* in, int64_t width) {
        reduce_strip<R, T>(out, in, length, width, problem.in_length_stride);
      });
}

// Whether `candidate` displaces an earlier `best`. The first NaN displaces all and is never
// displaced.
template <class R, class T>
bool displaces(T candidate, T best) {
  const bool is_nan = candidate != candidate;
  const bool is_first = best == best;
  return either(R::beats(candidate, best), is_nan & is_first);
}

template <class R, class T>
int64_t locate_in_row(const Stored<T>* in, int64_t length) {
  // Narrow the search to the piece with the extreme value, at the speed of a plain reduction.
  int64_t start = 0;
  for (const int64_t piece : {int64_t{512}, int64_t{32}}) {
    if (length <= piece) continue;
    int64_t winner = 0;
    auto best = reduce_row<R, T>(in + start, piece);
    for (int64_t i = piece; i < length; i += piece) {
      const auto candidate = reduce_row<R, T>(in + start + i, smaller(piece, length - i));
      if (displaces<R>(candidate, best)) {
        best = candidate;
        winner = i;
      }
    }
    start += winner;
    length = smaller(piece, length - winner);
  }
  int64_t winner = start;
  for (int64_t i = start + 1; i < start + length; ++i) {
    winner = displaces<R>(load<T, T>(in, i), load<T, T>(in, winner)) ? i : winner;
  }
  return winner;
}

template <class R, class T>
void locate(const ReduceProblem& problem) {
  const int64_t length = problem.length;
  const int64_t stride = problem.in_length_stride;
  for_each_lane<int64_t, T>(
      problem, [&](int64_t* out, const Stored<T>* in) { *out = locate_in_row<R, T>(in, length); },
      [&](int64_t* __restrict out, const Stored<T>* __restrict in, int64_t width) {
        Stored<T> best[strip_width];
        for (int64_t j = 0; j < width; ++j) {
          best[j] = load<Stored<T>, T>(in, j);
          out[j] = 0;
        }
        for (int64_t i = 1; i < length; ++i) {
          for (int64_t j = 0; j < width; ++j) {
            const auto candidate = load<Stored<T>, T>(in, i * stride + j);
            const bool wins = displaces<R>(candidate, best[j]);
            best[j] = wins ? candidate : best[j];
            out[j] = wins ? i : out[j];
          }
        }
      });
}

template <class R, class T>
void scan(const ReduceProblem& problem) {
  // A running float32 total would stop growing at 2^24 ones.
  using Running = std::conditional_t<ComplexNumber<T>, Complex<double>,
                                     std::conditional_t<Float<T>, double, uint64_t>>;
  const int64_t length = problem.length;
  const int64_t stride = problem.in_length_stride;
  for_each_lane<Total<T>, T>(
      problem,
      [&](Total<T>* out, const Stored<T>* in) {
        auto total = load<Running, T>(in, 0);
        out[0] = static_cast<Total<T>>(total);
        for (int64_t i = 1; i < length; ++i) {
          total = R::combine(total, load<Running, T>(in, i));
          out[i] = static_cast<Total<T>>(total);
        }
      },
      [&](Total<T>* __restrict out, const Stored<T>* __restrict in, int64_t width) {
        Running totals[strip_width];
        for (int64_t j = 0; j < width; ++j) {
          totals[j] = load<Running, T>(in, j);
          out[j] = static_cast<Total<T>>(totals[j]);
        }
        for (int64_t at = stride; at < length * stride; at += stride) {
          for (int64_t j = 0; j < width; ++j) {
            totals[j] = R::combine(totals[j], load<Running, T>(in, at + j));
            out[at + j] = static_cast<Total<T>>(totals[j]);
          }
        }
      });
}

}  // namespace

void install_reduce(Table& table) {
  for_each_dtype([&]<class T>() {
    if constexpr (is_built<T> && !Half<T>) {
      const auto entry = [&](Reduction reduction) -> ReduceKernel& {
        return table.reduce[static_cast<int>(reduction)][slot<T>];
      };
      entry(Reduction::sum) = reduce<Sum, T>;
      entry(Reduction::prod) = reduce<Product, T>;
      entry(Reduction::max) = reduce<Extreme<true>, T>;
      entry(Reduction::min) = reduce<Extreme<false>, T>;
      entry(Reduction::argmax) = locate<Extreme<true>, T>;
      entry(Reduction::argmin) = locate<Extreme<false>, T>;
      entry(Reduction::cumulative_sum) = scan<Sum, T>;
      entry(Reduction::cumulative_product) = scan<Product, T>;
    }
  });
}

}  // namespace jiffy::kernels::JIFFY_ISA
