// How the bits of each kind of element become a key, and come back.
#pragma once

#include "backend/cpu/kernels/ordering/sort_keys.h"
#include "core/isa.h"

namespace jiffy::kernels::JIFFY_ISA::sorting {

using order::Direction;

template <class Bits>
constexpr auto sign_bit = static_cast<Bits>(Bits{1} << (8 * sizeof(Bits) - 1));

// All ones if the top bit is set. The codes use such masks in place of comparisons, which the
// baseline instruction set has not for vectors of 64-bit integers.
template <class Bits>
constexpr Bits top_mask(Bits bits) {
  return static_cast<Bits>(Bits{0} - (bits >> (8 * sizeof(Bits) - 1)));
}

template <class Unsigned>
struct IntegerCode {
  using Bits = Unsigned;
  Bits key(Bits bits) const { return bits ^ flipped; }
  Bits bits(Bits key) const { return key ^ flipped; }
  Bits lost(Bits /*bits*/) const { return 0; }
  Bits flipped;
};

struct BoolCode : IntegerCode<uint8_t> {
  Bits key(Bits bits) const { return static_cast<Bits>(bits != 0) ^ flipped; }
};

// A key is the middle of the range, plus or minus the magnitude.
template <class Unsigned>
struct FloatCode {
  using Bits = Unsigned;
  static constexpr Bits middle = sign_bit<Bits>;

  constexpr FloatCode(int fraction_bits, Direction direction)
      : infinity(static_cast<Bits>((middle - 1) >> fraction_bits << fraction_bits)),
        nan(static_cast<Bits>(infinity | Bits{1} << (fraction_bits - 1))),
        negated(direction == Direction::descending ? middle : 0),
        inverted(direction == Direction::reversed ? static_cast<Bits>(~Bits{0}) : 0) {}

  constexpr Bits key(Bits bits) const {
    const Bits magnitude = bits & (middle - 1);
    const Bits negative = top_mask<Bits>(bits ^ negated);
    const Bits is_nan = top_mask<Bits>(infinity - magnitude);
    const Bits offset = (((magnitude ^ negative) - negative) & ~is_nan) | (nan & is_nan);
    return offset ^ middle ^ inverted;
  }

  Bits bits(Bits key) const {
    const Bits offset = key ^ middle ^ inverted;
    const Bits negative = top_mask(offset);
    const Bits magnitude = (offset ^ negative) - negative;
    const Bits is_unsigned = top_mask<Bits>((magnitude - 1) | (infinity - magnitude));
    return magnitude | ((negative ^ negated) & middle & ~is_unsigned);
  }

  // Not zero for -0.0, or for any NaN but the usual one.
  Bits lost(Bits bits) const {
    const Bits magnitude = bits & (middle - 1);
    return ((magnitude - 1) & bits & middle) |
           (top_mask<Bits>(infinity - magnitude) & (bits ^ nan));
  }

  Bits infinity;
  Bits nan;
  Bits negated;
  Bits inverted;
};

}  // namespace jiffy::kernels::JIFFY_ISA::sorting
