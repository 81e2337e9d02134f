// LAPACK's routines for each element type, with their workspaces. Matrices are dense and
// column-major unless stated, and never empty: LAPACK may end the process over a bad size.
#pragma once

#include <climits>

#include "backend/cpu/kernels/linalg/elements.h"
#include "backend/cpu/lapack/library.h"

namespace jiffy::kernels::lapack {

using linalg::Buffer;
using linalg::Real;

template <class T>
const void* by_reference(const T& argument) {
  if constexpr (std::is_pointer_v<T>) {
    return argument;
  } else {
    static_assert(!std::is_same_v<T, int64_t>, "LAPACK's integers have 32 bits");
    return &argument;
  }
}

/// Fortran takes everything by reference, and then the length of each string: here at most four.
template <class T, class... Arguments>
void call(Routine routine, const Arguments&... arguments) {
  using Function = void (*)(decltype(by_reference(arguments))..., size_t, size_t, size_t, size_t);
  constexpr int type = (ComplexNumber<T> ? 2 : 0) + (linalg::DoublePrecision<T> ? 1 : 0);
  const Turn turn;
  reinterpret_cast<Function>(turn.address(routine, type))(by_reference(arguments)..., 1, 1, 1, 1);
}

/// A workspace's length, which LAPACK reports as an element, and so may have rounded down.
template <class T>
int reported_length(T element) {
  return static_cast<int>(
      std::clamp<double>(linalg::real_part(element) * (1 + 0x1p-22), 1, INT_MAX));
}

/// Calls `run(work, length, info)` with a workspace for a matrix whose longer side is `side`.
/// Returns whether it succeeded.
template <class T, class Run>
bool with_workspace(int64_t side, const Run& run) {
  int info = 0;
  // Asking for the length takes a sixth of the time of a 3 x 3 SVD. Up to this side no routine
  // works in blocks, and the greediest needs 5 n^2 + 7 n.
  int length = 8192;
  if (side > 32) {
    T wanted = {};
    run(&wanted, -1, &info);
    // For QR of a very wide matrix the report overflows, but one row's length is enough.
    length = std::max(reported_length(wanted), static_cast<int>(side));
  }
  run(Buffer<T>(length).data(), length, &info);
  return info == 0;
}

/// Overwrites `a` with L and U. Step j exchanged rows j and `pivots[j]`. Returns false, having
/// finished all the same, if U has a zero on its diagonal.
template <class T>
bool factor_lu(int n, T* a, int* pivots) {
  int info = 0;
  call<T>(Routine::getrf, n, n, a, n, pivots, &info);
  // The choice among NaNs is unspecified, so the bounds are not taken on trust.
  for (int j = 0; j < n; ++j) pivots[j] = std::clamp(pivots[j] - 1, j, n - 1);
  return info == 0;
}

/// Divides the row-major `b` on the left by one triangle of `a`.
template <class T>
void substitute(int n, const T* a, bool lower, bool unit, T* b, int width) {
  const char triangle = lower ? 'L' : 'U';
  const char diagonal = unit ? 'U' : 'N';
  const T one = linalg::from_parts<T>(1);
  if (width == 1)
    return call<T>(Routine::trsm, 'L', triangle, 'N', diagonal, n, 1, one, a, n, b, n);
  call<T>(Routine::trsm, 'R', triangle, 'T', diagonal, width, n, one, a, n, b, width);
}

/// Overwrites the lower triangle of the row-major `a`. Returns whether it was positive definite.
template <class T>
bool factor_cholesky(int n, T* a) {
  int info = 0;
  call<T>(Routine::potrf, 'U', n, a, n, &info);
  return info == 0;
}

/// Overwrites `a` with R, and below that with Householder's reflectors.
template <class T>
void factor_qr(int rows, int columns, T* a, T* scales) {
  with_workspace<T>(std::max(rows, columns), [&](T* work, int length, int* info) {
    call<T>(Routine::geqrf, rows, columns, a, rows, scales, work, length, info);
  });
}

/// Overwrites the reflectors with the first `columns` columns of their product.
template <class T>
void form_q(int rows, int columns, int reflectors, T* a, const T* scales) {
  with_workspace<T>(rows, [&](T* work, int length, int* info) {
    call<T>(Routine::orgqr, rows, columns, reflectors, a, rows, scales, work, length, info);
  });
}

// The rest iterate. They take only finite matrices, and return whether they converged.

/// Reads the lower triangle, and overwrites `a` with the eigenvectors. The values ascend.
template <class T>
bool eigh(int n, T* a, Real<T>* values, bool with_vectors) {
  const char job = with_vectors ? 'V' : 'N';
  const int integer_count = with_vectors ? 3 + 5 * n : 1;
  const Buffer<int> integers(integer_count);
  if constexpr (ComplexNumber<T>) {
    const int real_count = with_vectors ? 1 + 5 * n + 2 * n * n : n;
    const Buffer<Real<T>> reals(real_count);
    return with_workspace<T>(n, [&](T* work, int length, int* info) {
      call<T>(Routine::syevd, job, 'L', n, a, n, values, work, length, reals.data(), real_count,
              integers.data(), integer_count, info);
    });
  } else {
    return with_workspace<T>(n, [&](T* work, int length, int* info) {
      call<T>(Routine::syevd, job, 'L', n, a, n, values, work, length, integers.data(),
              integer_count, info);
    });
  }
}

/// `job` is 'N' for no vectors, 'S' for the reduced ones and 'A' for all. It destroys `a`.
template <class T>
bool svd(char job, int rows, int columns, T* a, Real<T>* values, T* u, T* vh) {
  const int64_t shorter = std::min(rows, columns);
  const int64_t longer = std::max(rows, columns);
  const int vh_rows = job == 'A' ? columns : static_cast<int>(shorter);
  const Buffer<int> integers(8 * shorter);
  if constexpr (ComplexNumber<T>) {
    const Buffer<Real<T>> reals(
        shorter * (job == 'N' ? 7 : std::max(5 * shorter + 7, 2 * longer + 2 * shorter + 1)));
    return with_workspace<T>(longer, [&](T* work, int length, int* info) {
      call<T>(Routine::gesdd, job, rows, columns, a, rows, values, u, rows, vh, vh_rows, work,
              length, reals.data(), integers.data(), info);
    });
  } else {
    return with_workspace<T>(longer, [&](T* work, int length, int* info) {
      call<T>(Routine::gesdd, job, rows, columns, a, rows, values, u, rows, vh, vh_rows, work,
              length, integers.data(), info);
    });
  }
}

/// The right eigenvectors, of length 1. It destroys `a`.
template <class T>
bool eig(int n, T* a, Complex<Real<T>>* values, Complex<Real<T>>* vectors, bool with_vectors) {
  const char job = with_vectors ? 'V' : 'N';
  T unused = {};
  const Buffer<Real<T>> reals(2 * n);
  if constexpr (ComplexNumber<T>) {
    return with_workspace<T>(n, [&](T* work, int length, int* info) {
      call<T>(Routine::geev, 'N', job, n, a, n, values, &unused, 1, vectors, n, work, length,
              reals.data(), info);
    });
  } else {
    const Buffer<T> parts(with_vectors ? n * n : 1);
    const bool converged = with_workspace<T>(n, [&](T* work, int length, int* info) {
      call<T>(Routine::geev, 'N', job, n, a, n, &reals[0], &reals[n], &unused, 1, parts.data(), n,
              work, length, info);
    });
    if (!converged) return false;
    for (int j = 0; j < n; ++j) values[j] = {reals[j], reals[n + j]};
    // A conjugate pair of vectors comes as one column of real parts and one of imaginary parts.
    for (int j = 0; with_vectors && j < n; ++j) {
      const bool is_pair = values[j].im != 0 && j + 1 < n;
      for (int i = j * n; i < (j + 1) * n; ++i) {
        vectors[i] = {parts[i], is_pair ? parts[i + n] : 0};
        if (is_pair) vectors[i + n] = linalg::conjugate(vectors[i]);
      }
      if (is_pair) ++j;
    }
    return true;
  }
}

}  // namespace jiffy::kernels::lapack
