// What is computed for each matrix of a stack.
//
// The inputs have one dtype: float32, float64, complex64 or complex128. A matrix that a method
// cannot take makes the call throw, through `refuse_matrix`. Each family is called as a function,
// which first checks that a matrix has no more elements than 32 bits can count.
#pragma once

#include "primitives/linalg_options.h"
#include "primitives/products.h"

namespace jiffy::linalg {

inline int64_t rows_of(const Array& x) { return x.shape()[x.ndim() - 2]; }
inline int64_t columns_of(const Array& x) { return x.shape().back(); }

/// Throws LinAlgError, which says of a matrix in `x` that it `fault`, as in "is singular".
[[noreturn]] void refuse_matrix(const char* operation, const Array& x, const char* fault);

}  // namespace jiffy::linalg

namespace jiffy::primitives {

/// The x with `a @ x == b`, for matrices `a` and `b` whose stacks broadcast.
class Solve final : public Family<PrimitiveKind::solve, linalg::SolveParams> {
 public:
  using Family::Family;

  Array operator()(const Array& a, const Array& b, linalg::SolveParams params) const;

  ArrayType infer(const Call& call, int j) const override;
  bool may_fail(DType /*result*/) const override { return true; }
  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int i) const override { return i == 0 ? reads_x | reads_output : reads_x; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;
};

inline constexpr Solve solve_p("solve");
inline constexpr Solve solve_triangular_p("solve_triangular");

/// A matrix or a number from each square matrix.
class MatrixFunction final : public Family<PrimitiveKind::matrix_function> {
 public:
  enum class Method : uint8_t {
    inverse,
    inverse_or_nan,  // all NaN for a singular matrix
    cholesky,        // the lower factor, from the lower triangle
    determinant,
    cofactors,  // the determinant's derivative by each element, at singular matrices too
  };

  /// From a cotangent or a tangent.
  using Derivative = Array (*)(const Array& change, const Primals& at);

  struct Description {
    const char* name;
    Method method;
    Reads reads;
    Derivative reverse;
    Derivative forward;
  };

  constexpr explicit MatrixFunction(const Description& description)
      : Family(description.name), is(description) {}

  Array operator()(const Array& x) const;

  ArrayType infer(const Call& call, int j) const override;
  bool may_fail(DType result) const override;
  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int /*i*/) const override { return is.reads; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override { return bind({&batch.inputs[0]}); }

  const Description is;
};

extern constinit const MatrixFunction inverse_p, inverse_or_nan_p, cholesky_p, determinant_p,
    cofactors_p;

/// Several results from each matrix. Without vectors, only the values, or R, are there. A vector's
/// sign or phase is the back end's choice. factors.h adds the derivatives.
class Decomposition : public Family<PrimitiveKind::decomposition, linalg::DecompositionParams> {
 public:
  enum class Method : uint8_t {
    qr,       // Q and R
    svd,      // the descending singular values, U, and the adjoint of V
    eigh,     // the ascending eigenvalues, and the eigenvectors as columns, from the lower triangle
    eig,      // the same, in no order, for any square matrix. Both are complex.
    slogdet,  // the determinant's sign, and the logarithm of its magnitude. It ignores `vectors`.
  };

  constexpr Decomposition(const char* name, Method method) : Family(name), method(method) {}

  Results operator()(const Array& x, linalg::DecompositionParams params) const;

  int result_count(const Call& call) const override { return count_of(params_of(call).vectors); }
  ArrayType infer(const Call& call, int j) const override;
  bool may_fail(DType /*result*/) const override {
    return method != Method::qr && method != Method::slogdet;
  }
  Results batch_all(const Batch& batch) const override {
    return bind_all({&batch.inputs[0]}, params_of(batch));
  }

  const Method method;

 protected:
  ~Decomposition() = default;

  int count_of(linalg::Vectors vectors) const;
};

extern constinit const Decomposition &qr_p, &svd_p, &eigh_p, &eigvalsh_p, &eig_p, &eigvals_p,
    &slogdet_p;

struct TiesParams {
  /// What a value of 0 is tied with, besides other zeros.
  enum class Zero : uint8_t {
    ordinary,
    kink,          // its own negative, but only if it is exactly 0
    undetermined,  // the longer side's zeros, if it is below `of_reach` of the largest
  };

  double of_pair;
  double of_reach;
  double of_largest;
  Zero zero;
  static constexpr std::array names = {"of_pair", "of_reach", "of_largest", "zero"};
};

/// Which values are tied, as bools. The inputs are rows of sorted real values, and real square
/// matrices with a column for each. Neighbours are tied if their gap is below the least normal
/// number plus the parameters' fractions of the later one, of their larger reach, and of the
/// largest value.
///
/// A value's *reach* is the size of the part of the matrix that its vector lies in: with W the
/// squared vectors, `W.T @ W @ abs(values)`. That is about the value itself if the rows differ
/// widely in scale, and the mean value if the vectors are spread evenly.
class Ties final : public Family<PrimitiveKind::ties, TiesParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int /*j*/) const override {
    return {bool_, call.inputs[0].shape()};
  }
  Array batch(const Batch& batch) const override;
};

inline constexpr Ties ties_p("find_ties");

}  // namespace jiffy::primitives
