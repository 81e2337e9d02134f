// What each family of primitives derives from.
#pragma once

#include "core/batch.h"
#include "core/primitive.h"
#include "primitives/catalogue.h"

namespace jiffy::primitives {

/// Ties a class to its entry in the catalogue and to the type of its parameters.
template <PrimitiveKind Kind, ParamStruct Parameters = NoParams>
class Family : public Primitive {
 public:
  static constexpr PrimitiveKind family_kind = Kind;
  using FamilyParams = Parameters;

  constexpr explicit Family(const char* name) : Primitive(Kind, name) {}

  static Parameters params_of(const Call& call) { return call.params.as<Parameters>(); }
  static Parameters params_of(const Primals& at) { return at.params().as<Parameters>(); }
  static Parameters params_of(const Batch& batch) { return params_of(batch.row); }

  /// Applies it to checked inputs. The shape rule gives the result's type.
  Array bind(Inputs inputs, const Parameters& params = {}) const {
    Call call{*this, inputs, bool_, {}, params};
    const ArrayType type = infer(call, 0);
    call.dtype = type.dtype;
    call.shape = type.shape;
    return apply(call);
  }

  /// The same where the caller chooses the type, or has it at hand.
  Array bind(Inputs inputs, DType dtype, Dims shape, const Parameters& params = {},
             Device device = Device::host) const {
    return apply({*this, inputs, dtype, shape, params, device});
  }

  void bind_in_place(Inputs inputs, const Array& target, const Parameters& params = {}) const {
    apply_in_place({*this, inputs, target.dtype(), target.shape(), params}, target);
  }

  Results bind_all(Inputs inputs, const Parameters& params = {}) const {
    return apply_all({*this, inputs, bool_, {}, params});
  }

  std::string describe(const Params& params) const override {
    return describe_fields(params.as<Parameters>());
  }

 protected:
  ~Family() = default;
};

/// `primitive` as a member of a family, or null if it is of another.
template <class SomeFamily>
const SomeFamily* as(const Primitive& primitive) {
  return primitive.kind == SomeFamily::family_kind ? static_cast<const SomeFamily*>(&primitive)
                                                   : nullptr;
}

}  // namespace jiffy::primitives
