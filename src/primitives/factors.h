// How decompositions are differentiated, and how a formula uses their results.
#pragma once

#include "primitives/known_value.h"
#include "primitives/linalg.h"
#include "primitives/require.h"

namespace jiffy::linalg {

/// Bool arrays with an element for each eigenvalue or singular value.
struct TiedValues {
  Array near;   // Rounding would spoil the derivative of its vector.
  Array exact;  // It equals another, but for its last bits. Such a value is also in `near`.
};

using Zero = primitives::TiesParams::Zero;

/// For the sorted values of a stack of matrices `x`, and square matrices with their vectors for
/// columns. The program sees both rounded to `shown`.
TiedValues find_ties(const Array& x, const Array& values, const Array& vectors, DType shown,
                     Zero zero = Zero::ordinary);

class DecompositionRules;

/// A decomposed stack of matrices, for a rule or a composite that the phases of complex vectors
/// cannot affect. What it takes from here is not counted among what the program reads.
class Factors {
 public:
  /// Decomposes `x`, which has a working dtype.
  Factors(const DecompositionRules& rules, const Array& x, DecompositionParams params);

  Factors(const DecompositionRules& rules, Array x, DecompositionParams params, Results results)
      : x(std::move(x)), params(params), rules_(rules), results_(std::move(results)) {}

  int count() const { return results_.size(); }
  Array operator[](int j) const;

  /// The same values, without derivatives.
  Factors constant() const;

  /// With the reduced vectors, which may take decomposing again.
  Factors reduced() const;

  /// The same, knowing the array through which the program reads the eigenvalues or singular
  /// values.
  Factors beside(const Array& values) const;

  const Array x;
  const DecompositionParams params;

 private:
  const DecompositionRules& rules_;
  Results results_;
  Array values_;
  bool is_constant_ = false;
};

/// The singular values, U and the adjoint of V, for a working dtype.
Factors singular_factors(const Array& x, Vectors vectors);

/// A subclass gives the rules for each result apart. So a result that goes unused adds nothing to a
/// gradient, where zero times its derivative could be NaN, as at a repeated eigenvalue.
///
/// A derivative that uses a vector which the matrix does not determine is refused. A cotangent of 0
/// does not prove a vector unused: in `v * f(value)` it is 0 where `f` is. So where values are
/// exactly equal, it is also refused if the loss reads both such a vector and such a value.
class DecompositionRules : public primitives::Decomposition {
 public:
  /// `undetermined` is the complaint about a derivative that uses such a vector.
  constexpr DecompositionRules(const char* name, Method method, const char* undetermined = "")
      : Decomposition(name, method), require_determined_(name, undetermined), factor_p_(*this) {}

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int /*i*/) const override { return reads_x | reads_output; }
  void pull_back_all(Backward& call, std::span<const Array> cotangents) const override;
  Results push_forward_all(const Primals& at, int i, const Array& tangent) const override;

 protected:
  ~DecompositionRules() = default;

  /// Throws if a result has no rule. One that `is_shown` to the program may be used in any way.
  virtual void check_rule(const Factors& /*factors*/, int /*part*/, bool /*is_shown*/) const {}

  /// Which columns or rows of a result have no derivative, as masks that broadcast to it.
  virtual TiedValues undetermined(const Factors& /*factors*/, int /*part*/) const { return {}; }

  /// A result's tangent, and the adjoint of that map. They may give anything finite for what is
  /// undetermined. `is_read` says which elements of the result the loss reads, if a transform
  /// further out may differentiate the gradient.
  virtual Array tangent(const Factors& factors, int part, const Array& change) const = 0;
  virtual Array gradient(const Factors& factors, int part, const Array& weights,
                         const Array& is_read) const = 0;

 private:
  friend Factors;

  // A result as `Factors` gives it. The inputs are that result, the matrices, the program's values
  // or else a 0, and all the results.
  class Factor final : public primitives::KnownValue {
   public:
    struct Which {
      int result;
      Vectors vectors;
      DType precision;
      static constexpr std::array names = {"result", "vectors", "precision"};
    };

    constexpr explicit Factor(const DecompositionRules& whole)
        : KnownValue(whole.name), whole_(whole) {}

    std::string describe(const Params& params) const override {
      return describe_fields(params.as<Which>());
    }
    bool differentiable(int i) const override { return i == 1 || i == 2; }
    Reads reads(int /*i*/) const override { return reads_y | reads_rest | reads_output; }
    void pull_back(Backward& call, const Array& cotangent) const override;
    Array push_forward(const Primals& at, int i, const Array& tangent) const override;

   private:
    Factors factors_of(const Primals& at) const;

    const DecompositionRules& whole_;
  };

  Factors checked(const Factors& factors, int part, const Array& result, bool is_shown) const;
  Factors shown_factors(const Primals& at, int part) const;

  Array checked_tangent(const Primals& at, const Factors& factors, int part,
                        const Array& change) const;

  /// Refuses a cotangent for a vector that has no derivative. Returns which are exactly tied.
  Array require_unused(const Factors& factors, int part, const Array& cotangent) const;
  void require_not_both_read(const Array& exact, const Array& reads_vectors,
                             const Array& reads_values) const;

  /// `result` says which of the call's results the cotangent is for.
  Array cotangent_of_x(Backward& call, int result, const Factors& factors, int part,
                       const Array& cotangent) const;

  primitives::Requirement<LinAlgError> require_determined_;
  Factor factor_p_;
};

}  // namespace jiffy::linalg
