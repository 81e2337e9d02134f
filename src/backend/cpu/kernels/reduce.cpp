// Turns each reduction's definition into loops along one axis. `R` is always a `Steps`.
#include "backend/cpu/kernels/install.h"
#include "backend/cpu/kernels/reduce_steps.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

using functions::either, functions::Float;

template <class Result, class T>
Result load(const Stored<T>* in, int64_t i) {
  return static_cast<Result>(static_cast<T>(in[i]));
}

// The compiler may not reorder float sums, so we do. The row is at least a vector long.
template <class R, class T>
[[gnu::always_inline]] inline T accumulate_row(const T* in, int64_t length) {
  const auto at = [&](int64_t i) { return R::term(Vector<T>::load_unaligned(in + i)); };
  constexpr int64_t step = lanes<T>;
  Vector<T> total = at(0);
  int64_t i = step;
  if (length >= 4 * step) {  // Four chains hide the latency of each step.
    Vector<T> chains[4] = {total, at(step), at(2 * step), at(3 * step)};
    for (i = 4 * step; i + 4 * step <= length; i += 4 * step) {
      for (int c = 0; c < 4; ++c) chains[c] = R::combine(chains[c], at(i + c * step));
    }
    total = R::combine(R::combine(chains[0], chains[1]), R::combine(chains[2], chains[3]));
  }
  for (; i + step <= length; i += step) total = R::combine(total, at(i));
  if (i < length) {
    total = xsimd::select(lanes_from<T>(i + step - length), R::combine(total, at(length - step)),
                          total);
  }
  return across_lanes<T>(total, [](auto a, auto b) { return R::combine(a, b); });
}

template <class R, class T>
[[gnu::always_inline]] inline auto reduce_row(const Stored<T>* in, int64_t length) {
  using Result = typename R::Result;
  if constexpr (Float<T> && R::is_extreme) {
    return extreme_of_row<R::is_largest>(in, length);
  } else if constexpr (Float<T>) {
    if (length >= lanes<T>) return accumulate_row<R>(in, length);
  }
  Result total = R::term(load<Result, T>(in, 0));
  for (int64_t i = 1; i < length; ++i) total = R::combine(total, R::term(load<Result, T>(in, i)));
  return total;
}

// Complex numbers have no vector lanes to spread a long sum over.
template <class R, class T>
auto reduce_by_halves(const Stored<T>* in, int64_t length) -> typename R::Result {
  if constexpr (ComplexNumber<T>) {
    if (const int64_t half = length / 2; half >= 32) {
      return R::combine(reduce_by_halves<R, T>(in, half),
                        reduce_by_halves<R, T>(in + half, length - half));
    }
  }
  return reduce_row<R, T>(in, length);
}

// Combines `Rows` rows of floats into `out`, whose old contents count if it `Continues`.
template <class R, int Rows, bool Continues, class T>
[[gnu::always_inline]] inline void combine_rows(T* out, const T* in, int64_t width,
                                                int64_t stride) {
  const auto column = [&](const auto& read, int64_t j) {
    const auto at = [&](int row) { return R::term(read(in + row * stride + j)); };
    auto result = at(0);
    if constexpr (Rows == 4)
      result = R::combine(R::combine(result, at(1)), R::combine(at(2), at(3)));
    return Continues ? R::combine(read(out + j), result) : result;
  };
  int64_t j = 0;
  for (; j + lanes<T> <= width; j += lanes<T>) {
    column([](const T* x) { return Vector<T>::load_unaligned(x); }, j).store_unaligned(out + j);
  }
  for (; j < width; ++j) {
    out[j] = column([](const T* x) { return *x; }, j);
    asm("");  // It is too short to vectorise.
  }
}

template <class R, class T, class Result>
[[gnu::noinline]] void reduce_strip(Result* __restrict out, const Stored<T>* __restrict in,
                                    int64_t length, int64_t width, int64_t stride) {
  if constexpr (Float<T>) {
    int64_t i = length >= 4 ? 4 : 1;
    if (i == 4) combine_rows<R, 4, false>(out, in, width, stride);
    if (i == 1) combine_rows<R, 1, false>(out, in, width, stride);
    for (; i + 4 <= length; i += 4) combine_rows<R, 4, true>(out, in + i * stride, width, stride);
    for (; i < length; ++i) combine_rows<R, 1, true>(out, in + i * stride, width, stride);
    if constexpr (R::chooses) {  // The vectors' NaN is negative, unlike the tail's and a row's.
      for (int64_t j = 0; j < width; ++j) {
        out[j] = out[j] == out[j] ? out[j] : static_cast<T>(__builtin_nan(""));
      }
    }
  } else {
    for (int64_t j = 0; j < width; ++j) out[j] = R::term(load<Result, T>(in, j));
    for (int64_t i = 1; i < length; ++i) {
      for (int64_t j = 0; j < width; ++j) {
        out[j] = R::combine(out[j], R::term(load<Result, T>(in, i * stride + j)));
      }
    }
  }
}

// Narrow rows that follow each other fill vectors only when several are taken as one.
template <class R, class T, class Result>
void reduce_folded(Result* out, const Stored<T>* in, int64_t length, int64_t width) {
  Result partial[(fold + 1) * foldable_width];
  const int64_t rest = length % fold;
  reduce_strip<R, T>(partial, in, length / fold, fold * width, fold * width);
  if (rest > 0) {
    reduce_strip<R, T>(partial + fold * width, in + (length - rest) * width, rest, width, width);
  }
  reduce_strip<typename R::Rest, Result>(out, partial, fold + (rest > 0 ? 1 : 0), width, width);
}

template <class R, class T>
void reduce(const ReduceProblem& problem) {
  if constexpr (!std::same_as<R, typename R::Rest>) {
    if (problem.are_partial) return reduce<typename R::Rest, T>(problem);
  }
  using Result = typename R::Result;
  auto* out = static_cast<Result*>(problem.out);
  const auto* in = static_cast<const Stored<T>*>(problem.in);
  const int64_t length = problem.length;
  const int64_t stride = problem.in_length_stride;
  for_each_lane(
      problem,
      [&](int64_t to, int64_t from) {
        if constexpr (ComplexNumber<T>) {
          out[to] = reduce_by_halves<R, T>(in + from, length);
        } else {
          out[to] = reduce_row<R, T>(in + from, length);
        }
      },
      [&](int64_t to, int64_t from, int64_t width) {
        if (width == stride && width < foldable_width && length >= 4 * fold) {
          return reduce_folded<R, T>(out + to, in + from, length, width);
        }
        reduce_strip<R, T>(out + to, in + from, length, width, stride);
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

// The first place of `value`. A NaN stands for any NaN. Another thread may have overwritten it
// since it was seen, and then the last place serves.
template <class T>
int64_t find(const Stored<T>* in, int64_t length, Stored<T> value) {
  int64_t i = 0;
  if constexpr (Float<T>) {
    for (; i + lanes<T> <= length; i += lanes<T>) {
      const auto x = Vector<T>::load_unaligned(in + i);
      if (const uint64_t hits = ((x == value) | (x != x)).mask()) return i + __builtin_ctzll(hits);
    }
  }
  while (i < length && load<Stored<T>, T>(in, i) != value && in[i] == in[i]) ++i;
  return smaller(i, length - 1);
}

constexpr int64_t short_row = 16;

template <class R, class T>
int64_t locate_in_row(const Stored<T>* in, int64_t length) {
  if (length < short_row || ComplexNumber<T>) {
    int64_t winner = 0;
    for (int64_t i = 1; i < length; ++i) {
      winner = displaces<R>(load<T, T>(in, i), load<T, T>(in, winner)) ? i : winner;
    }
    return winner;
  }
  // Find the piece with the extreme value at the speed of a plain reduction, and then search it.
  constexpr int64_t piece = 256;
  int64_t start = 0;
  Stored<T> best{};
  for (int64_t i = 0; i < length; i += piece) {
    const Stored<T> candidate = reduce_row<R, T>(in + i, smaller(piece, length - i));
    const bool wins = either(i == 0, displaces<R>(candidate, best));
    best = wins ? candidate : best;
    start ^= (start ^ i) & -int64_t{wins};  // A branch here could not be predicted.
  }
  return start + find<T>(in + start, smaller(piece, length - start), best);
}

template <class R, class T>
[[gnu::noinline]] void locate_in_strip(int64_t* __restrict out, Stored<T>* __restrict best,
                                       const Stored<T>* __restrict in, int64_t length,
                                       int64_t width, int64_t stride) {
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
      // Narrow values beside 64-bit positions make long vector code that gains little.
      if constexpr (sizeof(T) < 4) asm("");
    }
  }
}

// Many short rows, such as the values of a few actions, are turned into the columns of a strip.
template <class R, class T>
void locate_in_short_rows(const ReduceProblem& problem) {
  constexpr int64_t band = 128;
  Stored<T> columns[short_row * band];
  Stored<T> best[band];
  for (int64_t row = 0; row < problem.outer; row += band) {
    const int64_t count = smaller(band, problem.outer - row);
    const auto* in = static_cast<const Stored<T>*>(problem.in) + row * problem.in_outer_stride;
    table.copy[slot<T>][slot<T>](
        {columns, in, problem.length, count, band, 1, 1, problem.in_outer_stride});
    locate_in_strip<R, T>(static_cast<int64_t*>(problem.out) + row, best, columns, problem.length,
                          count, band);
  }
}

template <class R, class T>
void locate(const ReduceProblem& problem) {
  if (problem.outer >= 16 && problem.length < short_row && problem.inner == 1 &&
      problem.in_length_stride == 1 && problem.out_outer_stride == 1 &&
      problem.extremes == nullptr) {
    return locate_in_short_rows<R, T>(problem);
  }
  auto* out = static_cast<int64_t*>(problem.out);
  auto* extremes = static_cast<Stored<T>*>(problem.extremes);
  const auto* in = static_cast<const Stored<T>*>(problem.in);
  for_each_lane(
      problem,
      [&](int64_t to, int64_t from) {
        out[to] = locate_in_row<R, T>(in + from, problem.length);
        if (extremes != nullptr) extremes[to] = load<Stored<T>, T>(in, from + out[to]);
      },
      [&](int64_t to, int64_t from, int64_t width) {
        Stored<T> best[strip_width];
        locate_in_strip<R, T>(out + to, extremes != nullptr ? extremes + to : best, in + from,
                              problem.length, width, problem.in_length_stride);
      });
}

template <class D, ReductionKind Kind>
void install_reduction(Table& table) {
  for_each_dtype([&]<class T>() {
    if constexpr (is_built<T> && !Half<T> && !is_scan(Kind)) {
      if constexpr (functions::folds<D, T>) {
        using R = Steps<typename D::Combine, typename D::Term, functions::Accumulated<D, T>>;
        ReduceKernel& entry = table.reduce[static_cast<int>(Kind)][slot<T>];
        if constexpr (locates(Kind)) {
          entry = locate<R, T>;
        } else {
          entry = reduce<R, T>;
        }
      }
    }
  });
}

}  // namespace

void install_reduce(Table& table) {
#define JIFFY_INSTALL(name, Definition) \
  install_reduction<functions::Definition, ReductionKind::name>(table);
  JIFFY_REDUCTIONS_AND_SCANS(JIFFY_INSTALL)
#undef JIFFY_INSTALL
}

}  // namespace jiffy::kernels::JIFFY_ISA
