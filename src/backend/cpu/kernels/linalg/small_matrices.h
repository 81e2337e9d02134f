// Factorisations of small matrices, in double precision. Each has the contract of its namesake in
// backend/cpu/lapack/routines.h.
#pragma once

#include <utility>

#include "backend/cpu/kernels/linalg/elements.h"

namespace jiffy::kernels::linalg::small {

/// Calls `body(n)`, with a constant for the commonest real sizes, so that its loops unroll.
template <class T, class Body>
auto with_side(int n, const Body& body) {
  if constexpr (!ComplexNumber<T>) {
    if (n == 2) return body(std::integral_constant<int, 2>());
    if (n == 3) return body(std::integral_constant<int, 3>());
    if (n == 4) return body(std::integral_constant<int, 4>());
  }
  return body(n);
}

template <class T>
bool factor_lu(auto n, T* a, int* pivots) {
  bool is_regular = true;
  for (int j = 0; j < n; ++j) {
    T* column = a + j * n;
    int pivot = j;
    for (int i = j + 1; i < n; ++i) {
      const double size = rough_size(column[i]);
      if (size > rough_size(column[pivot]) || std::isnan(size)) pivot = i;
    }
    pivots[j] = pivot;
    if (is_zero(column[pivot])) {
      is_regular = false;
      continue;
    }
    if (pivot != j) {
      for (int k = 0; k < n; ++k) std::swap(a[k * n + j], a[k * n + pivot]);
    }
    // Dividing, unlike multiplying by a reciprocal, cancels a repeated row exactly.
    for (int i = j + 1; i < n; ++i) column[i] = column[i] / column[j];
    for (int k = j + 1; k < n; ++k) {
      T* later = a + k * n;
      const T factor = later[j];
      for (int i = j + 1; i < n; ++i) later[i] = later[i] - column[i] * factor;
    }
  }
  return is_regular;
}

/// Solves for `Width` adjacent columns of `b`, which stay in registers.
template <int Width, class T>
void substitute_columns(auto n, const T* a, bool lower, bool unit, T* b, int step) {
  for (int solved = 0; solved < n; ++solved) {
    const int i = lower ? solved : n - 1 - solved;
    T row[Width];
    for (int c = 0; c < Width; ++c) row[c] = b[i * step + c];
    for (int k = 0; k < solved; ++k) {
      const int j = lower ? k : n - 1 - k;
      for (int c = 0; c < Width; ++c) row[c] = row[c] - a[j * n + i] * b[j * step + c];
    }
    for (int c = 0; c < Width; ++c) b[i * step + c] = unit ? row[c] : row[c] / a[i * n + i];
  }
}

template <class T>
void substitute(auto n, const T* a, bool lower, bool unit, T* b, int width) {
  int done = 0;
  if constexpr (!ComplexNumber<T>) {
    for (; done + 4 <= width; done += 4) substitute_columns<4>(n, a, lower, unit, b + done, width);
    for (; done + 2 <= width; done += 2) substitute_columns<2>(n, a, lower, unit, b + done, width);
  }
  for (; done < width; ++done) substitute_columns<1>(n, a, lower, unit, b + done, width);
}

template <class T>
bool factor_cholesky(auto n, T* a) {
  for (int j = 0; j < n; ++j) {
    T* top = a + j * n;
    double remainder = real_part(top[j]);
    for (int k = 0; k < j; ++k) remainder -= squared_size(top[k]);
    if (remainder <= 0) return false;
    const double root = std::sqrt(remainder);
    top[j] = from_parts<T>(root);
    for (int i = j + 1; i < n; ++i) {
      T* row = a + i * n;
      T element = row[j];
      for (int k = 0; k < j; ++k) element = element - row[k] * conjugate(top[k]);
      row[j] = over(element, root);
    }
  }
  return true;
}

/// Finds the reflection I - scale v v* whose adjoint leaves only a real first element of `x`.
/// That goes into `x[0]`, and the rest of v, which starts with 1, after it. Returns the scale.
template <class T>
T make_reflector(int length, T* x) {
  double largest = 0;
  bool is_reduced = imaginary_part(x[0]) == 0;
  for (int i = 0; i < length; ++i) {
    largest = std::max(largest, rough_size(times(x[i], 0.5)));
    is_reduced = is_reduced && (i == 0 || is_zero(x[i]));
  }
  if (is_reduced) return from_parts<T>(0);
  const int exponent = excess_exponent(std::max(largest, 0x1p-1074));
  double squares = 0;
  for (int i = 0; i < length; ++i) {
    x[i] = times_power_of_two(x[i], -exponent);
    squares += squared_size(x[i]);
  }
  const double head = -std::copysign(std::sqrt(squares), real_part(x[0]));
  const T gap = x[0] - from_parts<T>(head);
  for (int i = 1; i < length; ++i) x[i] = x[i] / gap;
  x[0] = from_parts<T>(times_power_of_two(head, exponent));
  return over(gap, -head);
}

/// Multiplies `x` by I - scale v v*, taking `v[0]` to be 1.
template <class T>
void reflect(int length, const T* v, T scale, T* x) {
  if (is_zero(scale)) return;
  T along = x[0];
  for (int i = 1; i < length; ++i) along = along + conjugate(v[i]) * x[i];
  along = along * scale;
  x[0] = x[0] - along;
  for (int i = 1; i < length; ++i) x[i] = x[i] - along * v[i];
}

template <class T>
void factor_qr(int rows, int columns, T* a, T* scales) {
  for (int j = 0; j < std::min(rows, columns); ++j) {
    T* v = a + j * rows + j;
    scales[j] = make_reflector(rows - j, v);
    for (int k = j + 1; k < columns; ++k) {
      reflect(rows - j, v, conjugate(scales[j]), a + k * rows + j);
    }
  }
}

template <class T>
void form_q(int rows, int columns, int reflectors, T* a, const T* scales) {
  // Column k needs only the reflectors up to its own, so going leftwards overwrites none too soon.
  for (int k = columns - 1; k >= 0; --k) {
    T column[small_side] = {};
    column[k] = from_parts<T>(1);
    for (int j = std::min(k, reflectors - 1); j >= 0; --j) {
      reflect(rows - j, a + j * rows + j, scales[j], column + j);
    }
    std::copy_n(column, rows, a + k * rows);
  }
}

/// Jacobi's method: each rotation clears one element below the diagonal, until none matters.
inline bool eigh(int n, double* a, double* values, bool with_vectors) {
  constexpr int most_sweeps = 50;  // Convergence is quadratic, and takes about five.
  double largest = 0;
  for (int i = 0; i < n * n; ++i) largest = std::max(largest, std::abs(a[i]));
  const int exponent = excess_exponent(largest);
  double rest[small_symmetric_side][small_symmetric_side];
  for (int j = 0; j < n; ++j) {
    for (int i = j; i < n; ++i) {
      rest[i][j] = rest[j][i] = times_power_of_two(a[j * n + i], -exponent);
      a[j * n + i] = a[i * n + j] = i == j ? 1 : 0;
    }
  }
  const double negligible = times_power_of_two(largest, -exponent) * 0x1p-150;
  bool rotated = true;
  for (int sweep = 0; rotated; ++sweep) {
    if (sweep == most_sweeps) return false;
    rotated = false;
    for (int p = 0; p < n; ++p) {
      for (int q = p + 1; q < n; ++q) {
        const double off = rest[p][q];
        if (off * off <= 0x1p-106 * std::abs(rest[p][p] * rest[q][q])) continue;
        if (std::abs(off) <= negligible) continue;
        rotated = true;
        const double half_gap = (rest[q][q] - rest[p][p]) / 2;
        const double radius = std::sqrt(half_gap * half_gap + off * off);
        const double tangent = off / (half_gap + std::copysign(radius, half_gap));
        const double cosine = 1 / std::sqrt(1 + tangent * tangent);
        const double sine = tangent * cosine;
        const auto rotate = [&](double& x, double& y) {
          const double old_x = x;
          x = cosine * old_x - sine * y;
          y = sine * old_x + cosine * y;
        };
        rest[p][p] -= tangent * off;
        rest[q][q] += tangent * off;
        rest[p][q] = rest[q][p] = 0;
        for (int i = 0; i < n; ++i) {
          if (with_vectors) rotate(a[p * n + i], a[q * n + i]);
          if (i == p || i == q) continue;
          rotate(rest[p][i], rest[q][i]);
          rest[i][p] = rest[p][i];
          rest[i][q] = rest[q][i];
        }
      }
    }
  }
  for (int j = 0; j < n; ++j) {
    values[j] = times_power_of_two(rest[j][j], exponent);
    for (int i = j; i > 0 && values[i] < values[i - 1]; --i) {
      std::swap(values[i], values[i - 1]);
      std::swap_ranges(a + i * n, a + (i + 1) * n, a + (i - 1) * n);
    }
  }
  return true;
}

}  // namespace jiffy::kernels::linalg::small
