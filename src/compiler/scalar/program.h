// The scalar IR: typed SSA over single numbers, which an emitter prints for its target.
//
// A program is a list of instructions, each of which defines at most one value. It runs from top
// to bottom and chooses with `select`; only `call`, `fail_if` and loops need a branch. A value's
// type is a real dtype, and a complex number is two values. Half precision occurs only in `convert`
// and `reinterpret`.
//
// Float arithmetic is IEEE 754's, rounded to nearest, with subnormals. An emitter that neither
// fuses nor reorders it, and calls the same C library, gets the kernels' bits. The exception is the
// sign and payload of a NaN that arithmetic, a conversion or a call gives, which are unspecified.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "jiffy/dtype.h"
#include "primitives/functions/routines.h"

// clang-format off
// Operands are called a, b and c. Unless it says otherwise, they have the result's type.
#define JIFFY_SCALAR_OPCODES(X)                                                                   \
  X(input)              /* The one numbered `immediate`. They come first, in order. */            \
  X(constant)           /* Its bits are the low ones of `immediate`. */                           \
  X(add)                /* Integers wrap in these three, signed ones too. */                      \
  X(subtract)                                                                                     \
  X(multiply)                                                                                     \
  X(divide)             /* Integers round towards zero, and b is never 0 or -1. */                \
  X(remainder)          /* Of that integer division. */                                           \
  X(fused_multiply_add) /* a * b + c, rounded once. */                                            \
  X(square_root)                                                                                  \
  X(round_down)                                                                                   \
  X(round_up)                                                                                     \
  X(round_to_zero)                                                                                \
  X(round_to_even)                                                                                \
  X(negate)             /* These three change only a float's sign bit, even in a NaN. */          \
  X(absolute)                                                                                     \
  X(copy_sign)          /* a with the sign of b. */                                               \
  X(bit_and)            /* Of integers or bools. */                                               \
  X(bit_or)                                                                                       \
  X(bit_xor)                                                                                      \
  X(shift_left)         /* If b is not from 0 to below the width, a `select` drops it. */         \
  X(shift_right)        /* It keeps the sign of a signed type. */                                 \
  X(equal)              /* These give a bool. With a NaN, only `not_equal` holds. */              \
  X(not_equal)                                                                                    \
  X(less)               /* False is less than true. */                                            \
  X(less_equal)                                                                                   \
  X(select)             /* b if the bool a, and otherwise c. */                                   \
  X(convert)            /* From another type, as `convert` in core/element_types.h does. */             \
  X(reinterpret)        /* From another type of the same width. */                                \
  X(call)               /* If the bool a, the `Routine` in `immediate` of the other operands, and \
                           otherwise 0. A complex routine takes pairs and gives its real part. */ \
  X(imaginary_part)     /* Of the complex result of the call a. */                                \
  X(fail_if)            /* If the bool a, the program ends with the `Fault` in `immediate`. */    \
  X(loop)               /* Starts a loop. Of the values in it, only the phis outlive it. */       \
  X(phi)                /* These follow `loop`. a on entry, and then b of the round before. */    \
  X(exit_unless)        /* Leaves the loop unless the bool a. A loop has one. */                  \
  X(repeat)             /* Ends the loop's body. */
// clang-format on

namespace jiffy::compiler::scalar {

using functions::Fault;
using functions::Routine;

enum class Opcode : uint8_t {
#define JIFFY_ENUMERATE(name) name,
  JIFFY_SCALAR_OPCODES(JIFFY_ENUMERATE)
#undef JIFFY_ENUMERATE
};

/// Whether an instruction is there for what it does, and has no value.
constexpr bool is_control(Opcode opcode) {
  return opcode == Opcode::fail_if || opcode == Opcode::loop || opcode == Opcode::exit_unless ||
         opcode == Opcode::repeat;
}

/// The position of the instruction that defines it.
using Value = uint32_t;

struct Instruction {
  Opcode opcode;
  DType type;  // of its value
  std::vector<Value> operands;
  uint64_t immediate = 0;

  bool operator==(const Instruction&) const = default;
};

/// It computes nothing twice, and nothing that it does not use.
struct Program {
  std::vector<Instruction> instructions;
  std::vector<Value> results;
};

/// What a program depends on in the machine whose kernels it is to match.
struct Target {
  bool fuses_multiply_add;
};

/// The symbol that a `call` of this type goes to, such as "fmodf".
std::string c_name_of(Routine routine, DType type);

/// A line for each instruction, as in `%2: float32 = add %0, %1`.
std::string to_string(const Program& program);

}  // namespace jiffy::compiler::scalar
