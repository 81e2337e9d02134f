// The QR, singular value and eigenvalue decompositions.
#include "backend/cpu/kernels/linalg/small_matrices.h"
#include "backend/cpu/lapack/routines.h"

namespace jiffy::kernels::linalg {
namespace {

// Any basis will do for a matrix without elements.
template <class T>
void write_identity(Writer writer, int64_t n) {
  const Buffer<T> row(n);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) row[j] = from_parts<T>(i == j ? 1 : 0);
    writer.vector(row.data(), n);
  }
}

template <class T>
void factor_qr(bool is_small, int rows, int columns, T* a, T* scales) {
  if constexpr (DoublePrecision<T>) {
    if (is_small) return small::factor_qr(rows, columns, a, scales);
  }
  lapack::factor_qr(rows, columns, a, scales);
}

template <class T>
void form_q(bool is_small, int rows, int columns, int reflectors, T* a, const T* scales) {
  if constexpr (DoublePrecision<T>) {
    if (is_small) return small::form_q(rows, columns, reflectors, a, scales);
  }
  lapack::form_q(rows, columns, reflectors, a, scales);
}

template <class T>
Outcome qr_as(const Problem& problem) {
  const auto m = static_cast<int>(problem.rows);
  const auto n = static_cast<int>(problem.columns);
  const int shorter = std::min(m, n);
  const int inner = problem.vectors == Vectors::full ? m : shorter;
  const bool is_small = problem.longer() <= small_side;
  if (shorter == 0) {
    write_identity<T>(Writer(problem), inner);
    return Outcome::done;
  }
  const Buffer<T> a(m * std::max(n, inner));
  const Buffer<T> scales(shorter);
  load_columns(a.data(), problem);
  factor_qr(is_small, m, n, a.data(), scales.data());
  const Buffer<T> r(inner * n);
  for (int j = 0; j < n; ++j) {
    for (int i = 0; i < inner; ++i) r[j * inner + i] = i <= j ? a[j * m + i] : from_parts<T>(0);
  }
  Writer(problem, problem.vectors == Vectors::none ? 0 : 1).columns(r.data(), inner, n, inner);
  if (problem.vectors == Vectors::none) return Outcome::done;
  form_q(is_small, m, inner, shorter, a.data(), scales.data());
  Writer(problem).columns(a.data(), m, inner, m);
  return Outcome::done;
}

template <class T>
Outcome svd_as(const Problem& problem) {
  const int64_t m = problem.rows;
  const int64_t n = problem.columns;
  const bool is_full = problem.vectors == Vectors::full;
  const int64_t reduced = problem.vectors == Vectors::none ? 0 : problem.shorter();
  const int64_t u_columns = is_full ? m : reduced;
  const int64_t vh_rows = is_full ? n : reduced;
  if (problem.shorter() == 0) {
    write_identity<T>(Writer(problem, 1), u_columns);
    write_identity<T>(Writer(problem, 2), vh_rows);
    return Outcome::done;
  }
  const Buffer<T> a(m * n);
  load_columns(a.data(), problem);
  if (!all_finite(a.data(), m * n)) return Outcome::not_finite;
  const Buffer<Real<T>> values(problem.shorter());
  const Buffer<T> u(m * u_columns);
  const Buffer<T> vh(vh_rows * n);
  const char job = is_full ? 'A' : problem.vectors == Vectors::none ? 'N' : 'S';
  if (!lapack::svd(job, static_cast<int>(m), static_cast<int>(n), a.data(), values.data(), u.data(),
                   vh.data())) {
    return Outcome::no_convergence;
  }
  Writer(problem).vector(values.data(), problem.shorter());
  if (problem.vectors == Vectors::none) return Outcome::done;
  Writer(problem, 1).columns(u.data(), m, u_columns, m);
  Writer(problem, 2).columns(vh.data(), vh_rows, n, vh_rows);
  return Outcome::done;
}

template <class T>
bool diagonalize(int n, T* a, Real<T>* values, bool with_vectors) {
  if constexpr (std::is_same_v<T, double>) {
    if (n <= small_symmetric_side) return small::eigh(n, a, values, with_vectors);
  }
  return lapack::eigh(n, a, values, with_vectors);
}

template <class T>
Outcome eigh_as(const Problem& problem) {
  const auto n = static_cast<int>(problem.rows);
  const bool with_vectors = problem.vectors != Vectors::none;
  const Buffer<T> a(n * n);
  load_columns(a.data(), problem);
  for (int j = 0; j < n; ++j) {  // What is not read may be anything.
    std::fill_n(&a[j * n], j, from_parts<T>(0));
    a[j * n + j] = from_parts<T>(real_part(a[j * n + j]));
  }
  if (!all_finite(a.data(), n * n)) return Outcome::not_finite;
  const Buffer<Real<T>> values(n);
  if (!diagonalize(n, a.data(), values.data(), with_vectors)) return Outcome::no_convergence;
  Writer(problem).vector(values.data(), n);
  if (with_vectors) Writer(problem, 1).columns(a.data(), n, n, n);
  return Outcome::done;
}

template <class T>
Outcome eig_as(const Problem& problem) {
  const auto n = static_cast<int>(problem.rows);
  const bool with_vectors = problem.vectors != Vectors::none;
  const Buffer<T> a(n * n);
  load_columns(a.data(), problem);
  if (!all_finite(a.data(), n * n)) return Outcome::not_finite;
  const Buffer<Complex<Real<T>>> values(n);
  const Buffer<Complex<Real<T>>> vectors(with_vectors ? n * n : 1);
  if (!lapack::eig(n, a.data(), values.data(), vectors.data(), with_vectors)) {
    return Outcome::no_convergence;
  }
  Writer(problem).vector(values.data(), n);
  if (with_vectors) Writer(problem, 1).columns(vectors.data(), n, n, n);
  return Outcome::done;
}

}  // namespace

Outcome qr(const Problem& problem) {
  return visit_working_type(problem, [&]<class T>() { return qr_as<T>(problem); });
}

Outcome svd(const Problem& problem) {
  return visit_working_type(problem, [&]<class T>() { return svd_as<T>(problem); });
}

Outcome eigh(const Problem& problem) {
  return visit_working_type(problem, [&]<class T>() { return eigh_as<T>(problem); });
}

Outcome eig(const Problem& problem) {
  return visit_working_type(problem, [&]<class T>() { return eig_as<T>(problem); });
}

}  // namespace jiffy::kernels::linalg
