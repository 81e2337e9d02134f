// Checks on values that work under every transform.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

/// Throws unless every element of a bool array is true, and otherwise gives true. So `vmap` checks
/// each row and a compiled function each call, where reading the answer would fail or keep the
/// function eager.
class Require : public Family<PrimitiveKind::require> {
 public:
  using Family::Family;

  void operator()(const Array& holds) const { bind({&holds}, bool_, {}); }

  /// What a back end calls when the check fails.
  [[noreturn]] virtual void refuse() const = 0;

  ArrayType infer(const Call& call, int /*j*/) const override { return {bool_, call.shape}; }
  bool may_fail(DType /*result*/) const override { return true; }
  Array batch(const Batch& batch) const override { return batch.apply({&batch.inputs[0], 1}, {}); }

 protected:
  ~Require() = default;
};

template <class Exception = ValueError>
class Requirement final : public Require {
 public:
  constexpr Requirement(const char* operation, const char* complaint)
      : Require(operation), complaint_(complaint) {}

  [[noreturn]] void refuse() const override { fail<Exception>(name, ": ", complaint_); }

 private:
  const char* complaint_;
};

/// The values that something may have: a closed interval, and perhaps NaN.
struct Domain {
  bool contains(double x) const { return (x >= lowest && x <= highest) || (has_nan && x != x); }

  /// To follow the name of the thing in a message, which then gives the value. If it is null, that
  /// name is the whole complaint.
  const char* requirement;
  double lowest;
  double highest;
  bool has_nan = false;
  bool overflows = false;  // whether the error is OverflowError, and not ValueError
};

/// What is checked. All three are constants, so that a replay can use them.
struct Constraint {
  [[noreturn]] void refuse(double value) const {
    if (domain->overflows) fail<OverflowError>(operation, ": ", what);
    if (domain->requirement == nullptr) fail<ValueError>(operation, ": ", what);
    fail<ValueError>(operation, ": ", what, " ", domain->requirement, ", got ", value);
  }

  friend std::string name_of(const Constraint& constraint) {
    return join({"'", constraint.operation, ": ", constraint.what, "'"});
  }

  const char* operation;
  const char* what;
  const Domain* domain;
};

struct RequireRangeParams {
  Constraint constraint;
  static constexpr std::array names = {"constraint"};
};

/// Refuses the first element of a real array that, as a float64, is outside the domain. Otherwise
/// it gives true. It is one pass, where comparisons and a `Require` could not name the value.
class RequireRange final : public Family<PrimitiveKind::require_range, RequireRangeParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int /*j*/) const override { return {bool_, call.shape}; }
  bool may_fail(DType /*result*/) const override { return true; }
  Array batch(const Batch& batch) const override {
    return batch.apply({&batch.inputs[0], 1}, batch.row.params);
  }
};

inline constexpr RequireRange require_range_p("check_parameter");

}  // namespace jiffy::primitives
