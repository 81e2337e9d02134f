// Several calls as one, which the compiler makes and no op applies.
#pragma once

#include "core/primitive.h"
#include "primitives/catalogue.h"

namespace jiffy::compiler {
struct Region;
}

namespace jiffy::primitives {

struct FusedParams {
  const compiler::Region* body;  // It outlives the call's plan.
  static constexpr std::array names = {"body"};
};

/// Runs a region of the IR (`compiler/ir.h`), with the bits that its nodes would give one by one.
/// They are elementwise calls and row reductions in one `IterationSpace`, so each row can go
/// through all of them before the next starts, and a value that is not yielded need not reach
/// memory.
///
/// The inputs are the region's arguments, and the outputs what it yields. An input that it writes
/// is an output too. A back end that does not implement a group is given its nodes instead.
class Fused final : public Primitive {
 public:
  static constexpr PrimitiveKind family_kind = PrimitiveKind::fused;
  using FamilyParams = FusedParams;

  constexpr explicit Fused(const char* name) : Primitive(family_kind, name) {}

  static FusedParams params_of(const Call& call) { return call.params.as<FusedParams>(); }

  // These two read the region, so src/compiler/ defines them.
  ArrayType infer(const Call& call, int j) const override;
  int result_count(const Call& call) const override;

  std::string describe(const Params& /*params*/) const override { return {}; }
};

inline constexpr Fused fused_p("fused");

}  // namespace jiffy::primitives
