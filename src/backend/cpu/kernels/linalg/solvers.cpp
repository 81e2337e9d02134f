// What comes of triangular factors: solutions, inverses, determinants and Cholesky's factor.
#include <numbers>

#include "backend/cpu/kernels/linalg/small_matrices.h"
#include "backend/cpu/lapack/routines.h"
#include "core/parallel.h"

namespace jiffy::kernels::linalg {
namespace {

// A task solves for this many right sides. OpenBLAS packs the triangle anew for each task.
constexpr int64_t right_sides_per_task = 256;

template <class T>
void substitute(int n, const T* a, bool lower, bool unit, T* b, int width) {
  if constexpr (DoublePrecision<T>) {
    if (n <= small_side) {
      return small::with_side<T>(
          n, [&](auto side) { small::substitute(side, a, lower, unit, b, width); });
    }
  }
  lapack::substitute(n, a, lower, unit, b, width);
}

// A product whose partial results cannot overflow or underflow.
template <class T>
struct Product {
  void multiply(T factor) { value = moderated(value * moderated(factor)); }
  T result() const { return times_power_of_two(value, exponent); }

  T moderated(T x) {
    const int excess =
        excess_exponent(std::max(std::abs(real_part(x)), std::abs(imaginary_part(x))));
    exponent += excess;
    return times_power_of_two(x, -excess);
  }

  T value;
  int exponent = 0;
};

// A square matrix as triangles: its own, if the problem names one, or else those of P A = L U.
template <class T>
class Triangles {
 public:
  using Wide = typename Precisions<T>::Double;

  explicit Triangles(const Problem& problem)
      : n_(static_cast<int>(problem.rows)), solving_(problem.solving), a_(n_ * n_), pivots_(n_) {
    load_columns(a_.data(), problem);
    if (!is_triangular()) {
      is_regular_ = factor();
    } else if (!solving_.unit_diagonal) {
      for (int i = 0; i < n_; ++i) is_regular_ = is_regular_ && !is_zero(at(i, i));
    }
  }

  bool is_regular() const { return is_regular_; }

  // Overwrites the row-major `b` with the solution.
  void solve(T* b, int width) const {
    if (is_triangular()) {
      return substitute(n_, a_.data(), solving_.part == Part::lower, solving_.unit_diagonal, b,
                        width);
    }
    for (int i = 0; i < n_; ++i) exchange_rows(i, b, width);
    substitute(n_, a_.data(), true, true, b, width);
    substitute(n_, a_.data(), false, false, b, width);
  }

  Product<Wide> determinant() const {
    Product<Wide> product{from_parts<Wide>(permutation_sign())};
    for (int i = 0; i < n_; ++i) product.multiply(as<Wide>(at(i, i)));
    // Adding zero turns -0 into 0.
    if (!is_regular_) product.value = product.value + from_parts<Wide>(0);
    return product;
  }

  // The determinant times the inverse, in row-major order. However near singular the matrix is,
  // the errors of the two cancel. Returns false if there is no finite inverse.
  bool adjugate_by_inverse(T* out) const {
    if (!is_regular_) return false;
    for (int i = 0; i < n_ * n_; ++i) out[i] = from_parts<T>(i % (n_ + 1) == 0 ? 1 : 0);
    solve(out, n_);
    if (!all_finite(out, n_ * n_)) return false;
    const Product<T> whole = determinant();
    for (int i = 0; i < n_ * n_; ++i) {
      Product<T> element = whole;
      element.multiply(out[i]);
      out[i] = element.result();
    }
    return true;
  }

  // The cofactors in row-major order, as sign(P) P' L'^-1 adj(U)'. It destroys the factors.
  void cofactors_without_dividing(T* out) {
    std::fill_n(out, n_ * n_, from_parts<T>(0));
    for (int j = 0; j < n_; ++j) adjugate_column(j, out + j * n_);
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; i < j; ++i) at(i, j) = at(j, i);
    }
    substitute(n_, a_.data(), false, true, out, n_);
    for (int i = n_ - 1; i >= 0; --i) exchange_rows(i, out, n_);
  }

 private:
  bool is_triangular() const { return solving_.part != Part::whole; }
  T& at(int row, int column) const { return a_[column * n_ + row]; }

  bool factor() {
    if constexpr (DoublePrecision<T>) {
      if (n_ <= small_side) {
        return small::with_side<T>(
            n_, [&](auto side) { return small::factor_lu(side, a_.data(), pivots_.data()); });
      }
    }
    return lapack::factor_lu(n_, a_.data(), pivots_.data());
  }

  void exchange_rows(int i, T* b, int64_t width) const {
    if (pivots_[i] != i)
      std::swap_ranges(b + i * width, b + (i + 1) * width, b + pivots_[i] * width);
  }

  double permutation_sign() const {
    double sign = 1;
    for (int i = 0; i < n_; ++i) sign = pivots_[i] == i ? sign : -sign;
    return sign;
  }

  // Column j of sign(P) adj(U). Element (i, j) of U's inverse, times the diagonal from i to j, is a
  // polynomial that back substitution finds by Horner's rule. The rest of the diagonal follows.
  void adjugate_column(int j, T* column) const {
    column[j] = from_parts<T>(1);
    for (int i = j - 1; i >= 0; --i) {
      T total = at(i, j);
      for (int k = j - 1; k > i; --k) total = total * at(k, k) + at(i, k) * column[k];
      column[i] = times(total, -1);
    }
    T outside = from_parts<T>(permutation_sign());
    for (int k = j + 1; k < n_; ++k) outside = outside * at(k, k);
    for (int i = 0; i <= j; ++i) {
      column[i] = column[i] * outside;
      outside = outside * at(i, i);
    }
  }

  int n_;
  SolveParams solving_;
  Buffer<T> a_;
  Buffer<int> pivots_;
  bool is_regular_ = true;
};

// Without a `b`, the right sides are those of the identity.
template <class T>
Outcome solve_as(const Problem& problem, int64_t right_sides) {
  const Triangles<T> triangles(problem);
  if (!triangles.is_regular() && !problem.solving.nan_if_singular) return Outcome::singular;
  const int64_t n = problem.rows;
  const int64_t itemsize = itemsize_of(problem.dtype);
  parallel_ranges(right_sides, right_sides_per_task, [&](int64_t first, int64_t last) {
    const int64_t width = last - first;
    const Buffer<T> x(n * width);
    if (MatrixOperand b = problem.b; b.data != nullptr) {
      b.data = static_cast<const std::byte*>(b.data) + first * b.column_stride * itemsize;
      load_rows(x.data(), n, width, b, problem.dtype);
    } else {
      std::fill_n(x.data(), n * width, from_parts<T>(0));
      for (int64_t j = 0; j < width; ++j) x[(first + j) * width + j] = from_parts<T>(1);
    }
    if (triangles.is_regular()) {
      triangles.solve(x.data(), static_cast<int>(width));
    } else {
      std::fill_n(x.data(), n * width, from_parts<T>(NAN, NAN));
    }
    Problem part = problem;
    part.out[0] = static_cast<std::byte*>(problem.out[0]) + first * itemsize;
    Writer(part).matrix<T>(n, width, right_sides, {x.data(), width, 1});
  });
  return Outcome::done;
}

template <class T>
Outcome cofactors_as(const Problem& problem) {
  const int64_t n = problem.rows;
  Triangles<T> triangles(problem);
  const Buffer<T> result(n * n);
  if (triangles.adjugate_by_inverse(result.data())) {
    Writer(problem).columns(result.data(), n, n, n);
  } else {
    triangles.cofactors_without_dividing(result.data());
    Writer(problem).vector(result.data(), n * n);
  }
  return Outcome::done;
}

template <class T>
bool factor_cholesky(int n, T* a) {
  if constexpr (DoublePrecision<T>) {
    if (n <= small_side) {
      return small::with_side<T>(n, [&](auto side) { return small::factor_cholesky(side, a); });
    }
  }
  return lapack::factor_cholesky(n, a);
}

}  // namespace

Outcome solve(const Problem& problem) {
  return visit_working_type(problem,
                            [&]<class T>() { return solve_as<T>(problem, problem.right_sides); });
}

Outcome invert(const Problem& problem) {
  return visit_working_type(problem, [&]<class T>() { return solve_as<T>(problem, problem.rows); });
}

Outcome determinant(const Problem& problem) {
  return visit_working_type(problem, [&]<class T>() {
    const auto result = Triangles<T>(problem).determinant().result();
    Writer(problem).vector(&result, 1);
    return Outcome::done;
  });
}

Outcome log_determinant(const Problem& problem) {
  return visit_working_type(problem, [&]<class T>() {
    const auto [value, exponent] = Triangles<T>(problem).determinant();
    const double size = ComplexNumber<T> ? std::hypot(real_part(value), imaginary_part(value))
                                         : std::abs(real_part(value));
    auto sign = size == 0 ? value : over(value, size);
    if constexpr (!ComplexNumber<T>) {
      if (std::isinf(size)) sign = std::copysign(1.0, value);
    }
    const double logarithm = std::log(size) + exponent * std::numbers::ln2;
    Writer(problem, 0).vector(&sign, 1);
    Writer(problem, 1).vector(&logarithm, 1);
    return Outcome::done;
  });
}

Outcome cofactors(const Problem& problem) {
  return is_complex(problem.dtype) ? cofactors_as<Complex<double>>(problem)
                                   : cofactors_as<double>(problem);
}

Outcome cholesky(const Problem& problem) {
  return visit_working_type(problem, [&]<class T>() {
    const int64_t n = problem.rows;
    const Buffer<T> a(n * n);
    load_rows(a.data(), n, n, problem.a, problem.dtype);
    if (!factor_cholesky(static_cast<int>(n), a.data())) return Outcome::not_positive_definite;
    for (int64_t i = 0; i < n; ++i) std::fill_n(&a[i * n + i] + 1, n - 1 - i, from_parts<T>(0));
    Writer(problem).vector(a.data(), n * n);
    return Outcome::done;
  });
}

}  // namespace jiffy::kernels::linalg
