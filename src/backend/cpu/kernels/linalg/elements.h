// Real and complex elements alike, and moving matrices in and out of the kernels' working memory.
#pragma once

#include <cmath>
#include <optional>
#include <type_traits>

#include "backend/cpu/kernels/linalg/kernels.h"
#include "core/complex.h"
#include "core/scratch.h"

namespace jiffy::kernels::linalg {

template <class T>
struct Precisions {
  using Real = T;
  using Single = float;
  using Double = double;
};

template <class T>
struct Precisions<Complex<T>> {
  using Real = T;
  using Single = Complex<float>;
  using Double = Complex<double>;
};

template <class T>
using Real = typename Precisions<T>::Real;

template <class T>
concept DoublePrecision = (sizeof(Real<T>) == sizeof(double));

template <class T>
Real<T> real_part(T x) {
  if constexpr (ComplexNumber<T>) {
    return x.re;
  } else {
    return x;
  }
}

template <class T>
Real<T> imaginary_part(T x) {
  if constexpr (ComplexNumber<T>) {
    return x.im;
  } else {
    return 0;
  }
}

/// A real `T` drops the second part.
template <class T>
T from_parts(double real, double imaginary = 0) {
  if constexpr (ComplexNumber<T>) {
    return T{static_cast<Real<T>>(real), static_cast<Real<T>>(imaginary)};
  } else {
    return static_cast<T>(real);
  }
}

template <class To, class From>
To as(From x) {
  return from_parts<To>(real_part(x), imaginary_part(x));
}

template <class T>
T conjugate(T x) {
  return from_parts<T>(real_part(x), -imaginary_part(x));
}

template <class T>
T times(T x, double factor) {
  return from_parts<T>(real_part(x) * factor, imaginary_part(x) * factor);
}

template <class T>
T over(T x, double divisor) {
  return from_parts<T>(real_part(x) / divisor, imaginary_part(x) / divisor);
}

template <class T>
T times_power_of_two(T x, int exponent) {
  if (exponent == 0) [[likely]] {
    return x;
  }
  return from_parts<T>(std::ldexp(real_part(x), exponent), std::ldexp(imaginary_part(x), exponent));
}

/// Within a factor of two of the absolute value, and cheaper.
template <class T>
double rough_size(T x) {
  if constexpr (ComplexNumber<T>) {
    return std::abs(x.re) + std::abs(x.im);
  } else {
    return std::abs(x);
  }
}

template <class T>
double squared_size(T x) {
  return real_part(x * conjugate(x));
}

template <class T>
bool is_zero(T x) {
  return real_part(x) == 0 && imaginary_part(x) == 0;
}

template <class T>
bool all_finite(const T* x, int64_t count) {
  return std::all_of(x, x + count, [](T item) {
    return std::isfinite(real_part(item)) && std::isfinite(imaginary_part(item));
  });
}

/// The power of two to divide numbers of this size by, so that their products neither overflow
/// nor underflow. It is 0 for all but extreme sizes.
inline int excess_exponent(double size) {
  if ((size > 0x1p-300 && size < 0x1p300) || size == 0 || !std::isfinite(size)) return 0;
  return std::ilogb(size);
}

/// Uninitialised elements. They are always aligned alike, since OpenBLAS's bits can depend on that.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t count) : data_(nearby_) {
    if (count > nearby_count) data_ = pooled_.emplace(count * sizeof(T)).template as<T>();
  }
  T* data() const { return data_; }
  T& operator[](int64_t i) const { return data_[i]; }

 private:
  static constexpr int nearby_count = 16;

  // The pools cost as much as the arithmetic of a 3 x 3 matrix.
  alignas(64) T nearby_[nearby_count];
  T* data_;
  std::optional<Scratch> pooled_;
};

inline bool is_single(DType dtype) { return dtype == float32 || dtype == complex64; }

inline MatrixOperand transposed(const MatrixOperand& x) {
  return {x.data, x.column_stride, x.row_stride};
}

/// Calls `visitor.template operator()<T>()` with the type that the problem is computed in.
template <class Visitor>
Outcome visit_working_type(const Problem& problem, const Visitor& visitor) {
  const bool single = is_single(problem.dtype) && problem.longer() > small_side;
  if (is_complex(problem.dtype)) {
    return single ? visitor.template operator()<Complex<float>>()
                  : visitor.template operator()<Complex<double>>();
  }
  return single ? visitor.template operator()<float>() : visitor.template operator()<double>();
}

/// The rows of `to` are contiguous, and `step` apart.
template <class To, class From>
[[gnu::noinline]] void copy_matrix(To* to, int64_t step, int64_t rows, int64_t columns,
                                   const MatrixOperand& from) {
  if (columns <= 4) {  // Preparing to vectorise would take longer than such rows do.
    for (int64_t i = 0; i < rows; ++i) {
      const From* row = static_cast<const From*>(from.data) + i * from.row_stride;
      for (int j = 0; j < 4; ++j) {
        if (j < columns) to[i * step + j] = as<To>(row[j * from.column_stride]);
      }
    }
    return;
  }
  // A transposition goes in strips, so that each cache line is used up before it is evicted.
  const int64_t strip = from.column_stride == 1 ? columns : 16;
  for (int64_t first = 0; first < columns; first += strip) {
    const int64_t last = std::min(first + strip, columns);
    for (int64_t i = 0; i < rows; ++i) {
      const From* row = static_cast<const From*>(from.data) + i * from.row_stride;
      for (int64_t j = first; j < last; ++j) to[i * step + j] = as<To>(row[j * from.column_stride]);
    }
  }
}

/// Reads a matrix of `dtype` into row-major order.
template <class T>
void load_rows(T* to, int64_t rows, int64_t columns, const MatrixOperand& from, DType dtype) {
  if (is_single(dtype)) {
    copy_matrix<T, typename Precisions<T>::Single>(to, columns, rows, columns, from);
  } else {
    copy_matrix<T, T>(to, columns, rows, columns, from);
  }
}

/// The problem's matrix, in column-major order as LAPACK wants it.
template <class T>
void load_columns(T* to, const Problem& problem) {
  load_rows(to, problem.columns, problem.rows, transposed(problem.a), problem.dtype);
}

/// Writes a result, piece after piece, in the precision of a problem's dtype.
class Writer {
 public:
  explicit Writer(const Problem& problem, int result = 0)
      : position_(problem.out[result]), single_(is_single(problem.dtype)) {}

  template <class T>
  void vector(const T* x, int64_t count) {
    matrix<T>(1, count, count, {x, 0, 1});
  }

  /// A column-major matrix, whose columns are `step` apart.
  template <class T>
  void columns(const T* x, int64_t rows, int64_t columns, int64_t step) {
    matrix<T>(rows, columns, columns, {x, 1, step});
  }

  /// Rows of `T`, which are written `step` apart.
  template <class T>
  void matrix(int64_t rows, int64_t columns, int64_t step, const MatrixOperand& x) {
    const auto write = [&]<class To>(To* to) {
      copy_matrix<To, T>(to, step, rows, columns, x);
      position_ = to + rows * columns;
    };
    if (single_) {
      write(static_cast<typename Precisions<T>::Single*>(position_));
    } else {
      write(static_cast<T*>(position_));
    }
  }

 private:
  void* position_;
  bool single_;
};

}  // namespace jiffy::kernels::linalg
