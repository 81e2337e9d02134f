// Loops and branches, which the compiler makes and no op applies, and the stack on which they keep
// what their gradients need.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

/// A node of one of these owns regions (`compiler/ir.h`), which give its results' types. Any input
/// that a region writes is a further result. The program runs them, so no back end is asked.
template <PrimitiveKind Kind>
class WithRegions final : public Family<Kind> {
 public:
  using Family<Kind>::Family;

  ArrayType infer(const Call& call, int /*j*/) const override { return {call.dtype, call.shape}; }
};

/// Its first inputs, one for each output, are the carry, of which the first is a 0-d bool. While
/// that is true, the region is given the carry and the other inputs, and yields the next carry.
using Loop = WithRegions<PrimitiveKind::loop>;

/// Its first input is a 0-d bool or int64, the number of a region. That one is given the other
/// inputs, and yields the outputs.
using Branch = WithRegions<PrimitiveKind::branch>;

constexpr bool is_control(const Primitive& primitive) {
  return primitive.kind == PrimitiveKind::loop || primitive.kind == PrimitiveKind::branch;
}

/// The inputs of `Push` and `Pop`, which are all on the host.
struct StackInput {
  enum : uint8_t {
    stack,     // the handle of a `ByteStack` (core/byte_stack.h)
    position,  // a 0-d int64, in bytes
    value,
  };
};

/// Writes a contiguous value at the position, and moves that past it. The result is empty.
class Push final : public Family<PrimitiveKind::push> {
 public:
  using Family::Family;

  ArrayType infer(const Call& /*call*/, int /*j*/) const override { return {bool_, {0}}; }
  bool updates_input(int i) const override { return i != StackInput::value; }
  bool runs_when_empty() const override { return true; }
};

/// Moves the position back by an array of the call's type, and gives that.
class Pop final : public Family<PrimitiveKind::pop> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int /*j*/) const override { return {call.dtype, call.shape}; }
  bool updates_input(int i) const override { return i == StackInput::position; }
};

inline constexpr Loop loop_p("loop");
inline constexpr Branch branch_p("branch");
inline constexpr Push push_p("push");
inline constexpr Pop pop_p("pop");

}  // namespace jiffy::primitives
