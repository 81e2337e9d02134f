// jiffy.linalg, but for the products and views that the top level has too.
#include "jiffy/linalg.h"

#include "binding/binder.h"
#include "binding/module.h"
#include "core/process_exit.h"
#include "jiffy/jiffy.h"
#include "ops/creation.h"
#include "ops/linalg/matrices.h"

namespace jiffy::python {

using linalg::Order;
using linalg::Triangle;

template <>
struct Caster<Order> {
  static constexpr Annotation annotation{"SupportsFloat | str"};
  explicit Caster(const Argument& argument) : value(read(argument)) {}
  static Order read(const Argument& argument) {
    if (!PyUnicode_Check(argument.object())) return Caster<double>(argument).get();
    const std::string name = Caster<std::string>(argument).get();
    if (name == "fro" || name == "f") return linalg::frobenius;
    if (name == "nuc") return linalg::nuclear;
    fail<ValueError>(argument.function, ": the order must be a number, 'fro' or 'nuc', got '", name,
                     "'");
  }
  Order get() const { return value; }
  Order value;
};

/// NumPy's `UPLO`.
template <>
struct Caster<Triangle> {
  static constexpr Annotation annotation{"str"};
  explicit Caster(const Argument& argument) {
    const std::string name = Caster<std::string>(argument).get();
    if (name == "U" || name == "u") {
      value = Triangle::upper;
    } else if (name != "L" && name != "l") {
      fail<ValueError>(argument.function, ": UPLO must be 'L' or 'U', got '", name, "'");
    }
  }
  Triangle get() const { return value; }
  Triangle value = Triangle::lower;
};

/// An `rtol`: a value, None for the standard's, or 'auto' for Jiffy's own.
struct Cutoff {
  std::optional<Operand> for_matrices(const Array& x) const {
    if (!is_standard || x.ndim() < 2) return given;
    return linalg::standard_rtol(x);
  }

  std::optional<Operand> given;
  bool is_standard;
};

template <>
struct Caster<Cutoff> {
  static constexpr Annotation annotation{"_ArrayLike | str | None"};
  explicit Caster(const Argument& argument) : is_standard(argument.object() == Py_None) {
    if (!PyUnicode_Check(argument.object())) {
      if (!is_standard) given.emplace(argument);
    } else if (Caster<std::string>(argument).get() != "auto") {
      fail<ValueError>(argument.function, ": rtol must be a number, an array, None or 'auto'");
    }
  }
  Cutoff get() const { return {given ? std::optional(given->get()) : std::nullopt, is_standard}; }
  std::optional<Caster<Operand>> given;
  bool is_standard;
};

namespace {

// An array or a named tuple, as an option decides.
using Varying = Typed<"Any">;

// SciPy's `trans`, as its letter.
char transposition(PyObject* trans) {
  for (const auto& [number, letter] : {std::pair(0, "N"), std::pair(1, "T"), std::pair(2, "C")}) {
    int overflow = 0;
    if (PyUnicode_Check(trans)
            ? PyUnicode_CompareWithASCIIString(trans, letter) == 0
            : PyLong_Check(trans) && PyLong_AsLongAndOverflow(trans, &overflow) == number) {
      return *letter;
    }
  }
  fail<ValueError>("solve_triangular: trans must be 0, 1, 2, 'N', 'T' or 'C'");
}

// The matrix that NumPy sees under `hermitian=True`, where it reads only the lower triangle.
Array as_declared(const char* operation, const Array& x, bool hermitian) {
  if (!hermitian) return x;
  linalg::check_square(operation, x);
  const Array lower = tril(ones({linalg::rows_of(x), linalg::rows_of(x)}, bool_, device_of(x)));
  const Array whole = where(lower, x, linalg::adjoint(x));
  return is_complex(x.dtype()) ? where(lower & matrix_transpose(lower), real(x), whole) : whole;
}

void bind_solving(const Scope& scope) {
  scope.def("solve(a, b)",
            "The x with a @ x == b. b is a vector if it has one axis, and stacks broadcast.",
            [](const Array& a, const Array& b) { return linalg::solve(a, b); });
  scope.def(
      "solve_triangular(a, b, trans=0, lower=False, unit_diagonal=False)",
      "solve, reading one triangle of a. trans 'T' uses its transpose, and 'C' the conjugate of "
      "that.",
      [](const Array& a, const Array& b, const Typed<"int | str">& trans, bool lower, bool unit) {
        const char letter = transposition(trans.get());
        linalg::check_square("solve_triangular", a);
        return linalg::solve_triangular(
            letter == 'N'   ? a
            : letter == 'T' ? matrix_transpose(a)
                            : linalg::adjoint(a),
            b, lower == (letter == 'N') ? Triangle::lower : Triangle::upper, unit);
      });
  scope.def("inv(x, /)", "The inverse of each matrix.",
            [](const Array& x) { return linalg::inv(x); });
  scope.def("det(x, /)", "The determinant. Its derivatives are right at singular matrices too.",
            [](const Array& x) { return linalg::det(x); });
  scope.def("slogdet(x, /)", "The sign of the determinant, and the logarithm of its magnitude.",
            [](const Array& x) {
              auto [sign, logarithm] = linalg::slogdet(x);
              return Named<"SlogdetResult">{{std::move(sign), std::move(logarithm)}};
            });
  scope.def(
      "pinv(x, /, rcond=None, hermitian=False, *, rtol='auto')",
      "The pseudo-inverse. Singular values up to rtol, or rcond, times the largest count as "
      "0. 'auto' drops only rounding, and None is the longer side times the dtype's epsilon.",
      [](const Array& x, const std::optional<Operand>& rcond, bool hermitian, const Cutoff& rtol) {
        if (rcond && rtol.given) fail<ValueError>("pinv: give rcond or rtol, not both");
        return linalg::pinv(as_declared("pinv", x, hermitian),
                            rcond ? rcond : rtol.for_matrices(x));
      });
  scope.def("lstsq(a, b, rcond=None)",
            "The shortest x that minimises the length of a @ x - b; the squared residuals, if a is "
            "taller than wide; the rank of a; and its singular values.",
            [](const Array& a, const Array& b, std::optional<double> rcond) {
              const auto [x, residuals, rank, s] = linalg::lstsq(a, b, rcond);
              return std::vector<Array>{x, residuals, rank, s};
            });
}

void bind_decompositions(const Scope& scope) {
  scope.def(
      "cholesky(x, /, *, upper=False)",
      "The lower or upper factor of a positive definite matrix. It reads that triangle alone.",
      [](const Array& x, bool upper) {
        return linalg::cholesky(x, upper ? Triangle::upper : Triangle::lower);
      });
  scope.def("qr(x, /, mode='reduced')",
            "Q, with orthonormal columns, and the upper triangular R. Mode 'complete' makes Q "
            "square, and 'r' returns R alone.",
            [](const Array& x, const std::string& mode) {
              if (mode == "r") return Varying{wrap(linalg::qr_r(x))};
              if (mode != "reduced" && mode != "complete") {
                fail<ValueError>("qr: the mode must be 'reduced', 'complete' or 'r', got '", mode,
                                 "'");
              }
              const auto [q, r] = linalg::qr(x, mode == "complete");
              return Varying{to_python(Named<"QRResult">{{q, r}})};
            });
  scope.def("eigh(x, /, UPLO='L')",
            "The ascending eigenvalues of a Hermitian matrix, and the eigenvectors as columns. It "
            "reads one triangle.",
            [](const Array& x, Triangle triangle) {
              const auto [values, vectors] = linalg::eigh(x, triangle);
              return Named<"EighResult">{{values, vectors}};
            });
  scope.def("eigvalsh(x, /, UPLO='L')", "The eigenvalues of eigh alone.",
            [](const Array& x, Triangle triangle) { return linalg::eigvalsh(x, triangle); });
  scope.def("eig(x, /)",
            "The eigenvalues of any square matrix, and the eigenvectors as columns. Both are "
            "complex.",
            [](const Array& x) {
              const auto [values, vectors] = linalg::eig(x);
              return Named<"EigResult">{{values, vectors}};
            });
  scope.def("eigvals(x, /)", "The eigenvalues of eig alone.",
            [](const Array& x) { return linalg::eigvals(x); });
  scope.def("svd(x, /, full_matrices=True, compute_uv=True, hermitian=False)",
            "U, the descending singular values S, and Vh. Without compute_uv, S alone.",
            [](const Array& x, bool full_matrices, bool compute_uv, bool hermitian) {
              const Array a = as_declared("svd", x, hermitian);
              if (!compute_uv) return Varying{wrap(linalg::svdvals(a))};
              const auto [u, s, vh] = linalg::svd(a, full_matrices);
              return Varying{to_python(Named<"SVDResult">{{u, s, vh}})};
            });
  scope.def("svdvals(x, /)", "The singular values, in descending order.",
            [](const Array& x) { return linalg::svdvals(x); });
}

void bind_measures(const Scope& scope) {
  scope.def("vector_norm(x, /, *, axis=None, keepdims=False, ord=2)",
            "The norm of order ord over these axes, or all. Its gradient at the origin is 0.",
            [](const Array& x, const Axes& axes, bool keepdims, double order) {
              return linalg::vector_norm(x, axes, keepdims, order);
            });
  scope.def("matrix_norm(x, /, *, keepdims=False, ord='fro')",
            "The norm of each matrix: 'fro', 'nuc', or 1, 2 or inf, which may be negative.",
            [](const Array& x, bool keepdims, std::optional<Order> order) {
              return linalg::matrix_norm(x, order.value_or(linalg::frobenius), keepdims);
            });
  scope.def("norm(x, ord=None, axis=None, keepdims=False)",
            "A vector norm along one axis, or a matrix norm along two. By default, the 2-norm of "
            "all the elements.",
            [](const Array& x, std::optional<Order> order, const Axes& axes, bool keepdims) {
              return linalg::norm(x, order, axes, keepdims);
            });
  scope.def("cond(x, p=None)", "The condition number in the matrix norm of order p, or 2.",
            [](const Array& x, std::optional<Order> order) {
              return linalg::cond(x, order.value_or(2));
            });
  scope.def("matrix_rank(x, /, tol=None, hermitian=False, *, rtol=None)",
            "How many singular values exceed tol, or rtol times the largest. By default rtol is "
            "the longer side times the dtype's epsilon.",
            [](const Array& x, const std::optional<Operand>& tol, bool hermitian,
               const std::optional<Operand>& rtol) {
              return linalg::matrix_rank(as_declared("matrix_rank", x, hermitian && x.ndim() > 1),
                                         rtol, tol);
            });
}

}  // namespace

void bind_linalg(PyObject* module) {
  const Scope scope = Scope::submodule(module, "linalg");
  bind_solving(scope);
  bind_decompositions(scope);
  bind_measures(scope);
  scope.def("matrix_power(x, /, n)", "x multiplied by itself n times. A negative n inverts it.",
            [](const Array& x, int64_t n) { return linalg::matrix_power(x, n); });
  scope.def("multi_dot(arrays, *, out=None)",
            "The product of matrices, in the cheapest order. The first and last may be vectors.",
            [](std::span<const Array> arrays, Out out) {
              return result_in("multi_dot", linalg::multi_dot(arrays), out);
            });
  Py_AtExit(prepare_for_exit);
}

}  // namespace jiffy::python
