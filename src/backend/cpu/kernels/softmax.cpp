// softmax, log_softmax and logsumexp: a lane's maximum, its exponentials and their total, and then
// the results, all while the lane is in the cache.
#include "backend/cpu/kernels/install.h"
#include "backend/cpu/kernels/reduce_rows.h"
#include "backend/cpu/kernels/vector_vocabulary.h"
#include "primitives/functions/math/exponential.h"
#include "primitives/functions/math/logarithm.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

namespace math = functions::math;

using Stage = SoftmaxProblem::Stage;

// Calls `body(read, write)` for each vector of a row. A last, partial one is padded with zeros.
template <class T, class Body>
[[gnu::always_inline]] inline void for_each_vector(int64_t length, const Body& body) {
  int64_t i = 0;
  for (; i + lanes<T> <= length; i += lanes<T>) {
    body([&](const T* row) { return Vector<T>::load_unaligned(row + i); },
         [&](T* row, Vector<T> value) { value.store_unaligned(row + i); });
  }
  if (const int64_t rest = length - i; rest > 0) {
    body([&](const T* row) { return load_partial(row + i, rest); },
         [&](T* row, Vector<T> value) { store_partial(row + i, value, rest); });
  }
}

template <class T>
[[gnu::always_inline]] inline Vector<T> log_of_total(Vector<T> largest, Vector<T> total) {
  const auto is_finite = xsimd::abs(largest) < functions::infinity<T>;
  return xsimd::select(is_finite, math::log(total) + largest, largest);
}

// The total of exp(x - largest). Unless `out` is null it gets the terms, all but those of a
// partial last vector, which go to `tail`.
template <class T>
[[gnu::always_inline]] inline T exponentiate_row(T* out, Vector<T>& tail, const T* in,
                                                 int64_t length, T largest) {
  constexpr int64_t run = 64 * lanes<T>;  // It bounds the additions that follow each other.
  const int64_t whole = length / lanes<T> * lanes<T>;
  Vector<T> total(T{0});
  for (int64_t start = 0; start < whole; start += run) {
    Vector<T> part(T{0});
    for (int64_t i = start, end = smaller(whole, start + run); i < end; i += lanes<T>) {
      const Vector<T> term = math::exp(Vector<T>::load_unaligned(in + i) - largest);
      if (out != nullptr) term.store_unaligned(out + i);
      part += term;
    }
    total += part;
  }
  if (const int64_t rest = length - whole; rest > 0) {
    const auto is_padding = lanes_from<T>(rest);
    const Vector<T> zero(T{0});
    tail = math::exp(xsimd::select(is_padding, zero, load_partial(in + whole, rest) - largest));
    total += xsimd::select(is_padding, zero, tail);
  }
  return sum_of_lanes<T>(total);
}

template <class T>
void run_rows(const SoftmaxProblem& problem) {
  const SoftmaxKind kind = problem.kind;
  const Stage stage = problem.stage;
  const int64_t length = problem.lanes.length;
  const int64_t rest = length % lanes<T>;
  const int64_t whole = length - rest;
  for (int64_t row = 0; row < problem.lanes.outer; ++row) {
    T* out = static_cast<T*>(problem.lanes.out) + row * problem.lanes.out_outer_stride;
    const T* in = static_cast<const T*>(problem.lanes.in) + row * problem.lanes.in_outer_stride;
    const T largest = stage == Stage::whole ? extreme_of_row<true>(in, length)
                                            : *static_cast<const T*>(problem.maxima);
    Vector<T> tail(T{0});
    T total;
    if (stage == Stage::results) {
      total = *static_cast<T*>(problem.totals);
      if (kind == SoftmaxKind::softmax) tail = load_partial(out + whole, rest);
    } else {
      total = exponentiate_row<T>(kind == SoftmaxKind::softmax ? out : nullptr, tail, in, length,
                                  largest);
    }
    if (stage == Stage::exponentials) {
      *static_cast<T*>(problem.totals) = total;
      if (kind == SoftmaxKind::softmax) store_partial(out + whole, tail, rest);
    } else if (kind == SoftmaxKind::softmax) {
      const T scale = 1 / total;
#pragma GCC unroll 4
      for (int64_t i = 0; i < whole; i += lanes<T>) {
        (Vector<T>::load_unaligned(out + i) * scale).store_unaligned(out + i);
      }
      if (rest > 0) store_partial(out + whole, tail * scale, rest);
    } else if (kind == SoftmaxKind::log_softmax) {
      const Vector<T> offset = math::log(Vector<T>(total));
      for_each_vector<T>(length,
                         [&](auto read, auto write) { write(out, (read(in) - largest) - offset); });
    } else {
      *out = log_of_total(Vector<T>(largest), Vector<T>(total)).first();
    }
  }
}

template <class T>
void run_strip(const SoftmaxProblem& problem, T* out, const T* in) {
  const SoftmaxKind kind = problem.kind;
  const int64_t length = problem.lanes.length;
  const int64_t width = problem.lanes.inner;
  const int64_t stride = problem.lanes.in_length_stride;
  const bool is_whole = problem.stage == Stage::whole;
  alignas(64) T own_maxima[strip_width];
  alignas(64) T own_totals[strip_width];
  const T* maxima = is_whole ? own_maxima : static_cast<const T*>(problem.maxima);
  T* totals = problem.stage == Stage::results ? static_cast<T*>(problem.totals) : own_totals;
  if (is_whole) {
    table.reduce[static_cast<int>(ReductionKind::max)][slot<T>](
        {own_maxima, in, 1, length, width, 0, stride, 0});
  }
  if (problem.stage != Stage::results) {
    for (int64_t j = 0; j < width; ++j) totals[j] = 0;
    for (int64_t at = 0; at < length * stride; at += stride) {
      for_each_vector<T>(width, [&](auto read, auto write) {
        const Vector<T> term = math::exp(read(in + at) - read(maxima));
        if (kind == SoftmaxKind::softmax) write(out + at, term);
        write(totals, read(totals) + term);
      });
    }
  }
  if (problem.stage == Stage::exponentials) {
    std::memcpy(problem.totals, totals, width * sizeof(T));
    return;
  }
  for_each_vector<T>(width, [&](auto read, auto write) {
    if (kind == SoftmaxKind::softmax) {
      write(own_totals, functions::divide(Vector<T>(1), read(totals)));
    } else if (kind == SoftmaxKind::log_softmax) {
      write(own_totals, math::log(read(totals)));
    } else {
      write(out, log_of_total<T>(read(maxima), read(totals)));
    }
  });
  for (int64_t at = 0; at < length * stride && kind != SoftmaxKind::logsumexp; at += stride) {
    T* __restrict to = out + at;
    if (kind == SoftmaxKind::softmax) {
      for (int64_t j = 0; j < width; ++j) to[j] *= own_totals[j];
    } else {
      for (int64_t j = 0; j < width; ++j) to[j] = (in[at + j] - maxima[j]) - own_totals[j];
    }
  }
}

template <class T>
[[gnu::flatten]] void softmax(const SoftmaxProblem& problem) {
  const ReduceProblem& lanes = problem.lanes;
  if (lanes.inner == 1 && lanes.in_length_stride == 1) return run_rows<T>(problem);
  for (int64_t o = 0; o < lanes.outer; ++o) {
    run_strip(problem, static_cast<T*>(lanes.out) + o * lanes.out_outer_stride,
              static_cast<const T*>(lanes.in) + o * lanes.in_outer_stride);
  }
}

}  // namespace

void install_softmax(Table& table) {
  table.softmax[slot<float>] = softmax<float>;
  table.softmax[slot<double>] = softmax<double>;
}

}  // namespace jiffy::kernels::JIFFY_ISA
