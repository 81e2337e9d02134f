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

}  // namespace jiffy::primitives
