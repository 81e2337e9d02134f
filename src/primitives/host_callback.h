// Code outside the library, as a step of a program.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

/// `compile` records it, and calls it again at each replay. The result's type is the call's. A back
/// end passes the parameters on without knowing their type.
class HostCallback : public Primitive {
 public:
  static constexpr PrimitiveKind family_kind = PrimitiveKind::host_callback;
  using FamilyParams = Params;

  constexpr explicit HostCallback(const char* name) : Primitive(family_kind, name) {}

  static Params params_of(const Call& call) { return call.params; }

  /// The arrays are plain and on the host, and the GIL may be released. It calls no op.
  virtual void call_back(Inputs inputs, const Params& params, const Array& out) const = 0;

  ArrayType infer(const Call& call, int /*j*/) const override { return {call.dtype, call.shape}; }
  bool has_hidden_effects() const final { return true; }
  bool may_fail(DType /*result*/) const final { return true; }

 protected:
  ~HostCallback() = default;
};

/// One that changes a contiguous array in place, by `Parameters::update`.
template <ParamStruct Parameters>
class HostUpdate final : public HostCallback {
 public:
  using HostCallback::HostCallback;

  void bind_in_place(const Array& target, const Parameters& params) const {
    apply_in_place({*this, {}, target.dtype(), target.shape(), params}, target);
  }

  void call_back(Inputs /*inputs*/, const Params& params, const Array& target) const override {
    params.as<Parameters>().update(target);
  }

  std::string describe(const Params& params) const override {
    return describe_fields(params.as<Parameters>());
  }
};

}  // namespace jiffy::primitives
