// The two families of ops that run a kernel on each matrix of a stack.
//
// Derivatives of functions that are not complex-differentiable are written as adjoints, with
// conjugate transposes, as textbooks have them. Conjugating before and after makes a pullback.
#pragma once

#include "backend/cpu/kernels/scalar/linalg.h"
#include "core/op.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/ties.h"
#include "primitives/require.h"

namespace jiffy::linalg {

/// The family supplies stacks, broadcasting, threads, errors and batching. The inputs are matrices
/// of one working dtype, and the parameter is the kernel's options.
class MatrixOp : public Op {
 public:
  struct Method {
    kernels::linalg::Kernel kernel;
    int result_ndim;  // for one matrix
    bool may_fail;
    int64_t small_side = kernels::linalg::small_side;  // Longer ones need LAPACK.
  };

  constexpr MatrixOp(const char* name, Method method) : Op(name), method_(method) {}

  void run(const Call& call, const Array& out) const override;
  int64_t work(const Call& call, const Array& out) const override;
  Array batch(const Batch& batch) const override;
  bool may_fail(DType /*result*/) const override { return method_.may_fail; }

 protected:
  ~MatrixOp() = default;

  /// `apply`, once it is sure that LAPACK can take the matrices.
  Array checked_apply(Inputs inputs, DType dtype, Dims shape, int64_t options = 0) const;

  /// Throws if an array of so many elements is beyond LAPACK's integers.
  void check_countable(const Array& x, double elements) const;

 private:
  Method method_;
};

class Decomposition;

/// A decomposed stack of matrices.
class Factors {
 public:
  Factors(const Decomposition& op, Array x, Array packed, int64_t options, DType precision)
      : x(std::move(x)),
        options(options),
        precision(precision),
        op_(op),
        packed_(std::move(packed)) {}

  /// One of the results, for a formula that the phases of complex vectors cannot affect.
  Array operator[](int part) const { return take(part, false); }

  /// The same for the program, which may do anything with it.
  Array shown(int part) const { return take(part, true); }

  /// The same values, without derivatives.
  Factors constant() const;

  /// With the reduced vectors, which may take decomposing again.
  Factors reduced() const;

  /// The same, knowing the array through which the program reads the eigenvalues or singular
  /// values.
  Factors beside(const Array& values) const;

  const Array x;
  const int64_t options;
  const DType precision;  // what the program's results are rounded to

 private:
  Array take(int part, bool is_shown) const;

  const Decomposition& op_;
  Array packed_;
  Array values_;
};

/// An op with several results. Its kernel packs them into an array that has no derivative, and
/// each is then copied out by an op that has. So a result that goes unused adds nothing to a
/// gradient, where zero times its derivative could be NaN, as at a repeated eigenvalue.
///
/// The family refuses a derivative that uses a vector which the matrix does not determine. A
/// cotangent of 0 does not prove a vector unused: in `v * f(value)` it is 0 where `f` is. So where
/// values are exactly equal, it also refuses if the loss reads both such a vector and such a value.
class Decomposition : public MatrixOp {
 public:
  /// `undetermined` is the complaint about a derivative that uses such a vector.
  constexpr Decomposition(const char* name, Method method, const char* undetermined = "")
      : MatrixOp(name, method),
        require_determined_(name, undetermined),
        inner_part_(*this, false),
        shown_part_(*this, true) {}

  /// It computes in the working dtype of `x`.
  Factors operator()(const Array& x, int64_t options) const;

 protected:
  ~Decomposition() = default;

  struct Part {
    DType dtype;
    int ndim;
    int64_t extents[2];
  };

  struct Layout {
    int count;
    Part parts[3];
  };

  /// The results for one matrix of `x`, in the kernel's order.
  virtual Layout layout(const Array& x, int64_t options) const = 0;

  /// A bound on the longest of LAPACK's workspaces, if that can exceed the matrix.
  virtual double workspace(double /*shorter*/, double /*longer*/) const { return 0; }

  /// Throws if a result has no rule.
  virtual void check_rule(const Factors& /*factors*/, int /*part*/, bool /*is_shown*/) const {}

  /// Which columns or rows of a result have no derivative, as masks that broadcast to it.
  virtual Ties undetermined(const Factors& /*factors*/, int /*part*/) const { return {}; }

  /// A result's tangent, and the adjoint of that map. They may give anything finite for what is
  /// undetermined. `is_read` says which elements of the result the loss reads, if a transform
  /// further out may differentiate the gradient.
  virtual Array tangent(const Factors& factors, int part, const Array& change) const = 0;
  virtual Array gradient(const Factors& factors, int part, const Array& weights,
                         const Array& is_read) const = 0;

 private:
  friend Factors;

  // The inputs are the matrices, their packed results, and maybe the values that `beside` was
  // given. The parameters are the options, the part, and the precision.
  class PartOp final : public Op {
   public:
    constexpr PartOp(const Decomposition& whole, bool is_shown)
        : Op(whole.name), whole_(whole), is_shown_(is_shown) {}

    void run(const Call& call, const Array& out) const override;
    bool differentiable(int i) const override { return i != 1; }
    Reads reads(int /*i*/) const override { return reads_xy | reads_output; }
    void pull_back(Backward& call, const Array& cotangent) const override;
    Array push_forward(const Primals& at, int i, const Array& tangent) const override;
    Array batch(const Batch& batch) const override;

   private:
    Factors checked_factors(const Primals& at) const;
    void require_unused(Backward& call, const Ties& ties, const Array& cotangent) const;

    const Decomposition& whole_;
    bool is_shown_;
  };

  /// How many real numbers come before a part.
  static int64_t offset_of(const Layout& layout, int part);

  Factors decompose(const Array& x, int64_t options, DType precision) const;

  primitives::Requirement<LinAlgError> require_determined_;
  PartOp inner_part_;
  PartOp shown_part_;
};

/// `solve_triangular` for one working dtype, with the kernel's options. A singular `a` gives NaN.
Array divide_by_triangle(const Array& a, const Array& b, int64_t options);

/// `inv` for a working dtype. A singular matrix gives NaN.
Array inverse_or_nan(const Array& x);

/// The singular values, U and the adjoint of V.
Factors singular_factors(const Array& x, int64_t options);

}  // namespace jiffy::linalg
