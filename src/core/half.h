// The 16-bit float formats. They are for storage: arithmetic on them is done in float32.
#pragma once

#include <cstdint>

namespace jiffy {

// Always inlined, because every instruction set's kernels use them.

[[gnu::always_inline]] inline uint32_t bits_of(float value) {
  return __builtin_bit_cast(uint32_t, value);
}

[[gnu::always_inline]] inline float float_of(uint32_t bits) {
  return __builtin_bit_cast(float, bits);
}

/// Narrows by rounding to odd, so that a second rounding to 16 bits acts like a single one.
[[gnu::always_inline]] inline float narrow_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const auto widened = static_cast<double>(nearest);
  const uint32_t overshot = __builtin_fabs(widened) > __builtin_fabs(value) ? 1 : 0;
  const uint32_t fell_short = __builtin_fabs(widened) < __builtin_fabs(value) ? 1 : 0;
  return float_of((bits_of(nearest) - overshot) | overshot | fell_short);
}

/// IEEE 754 binary16.
struct Float16 {
  uint16_t bits;

  [[gnu::always_inline]] static Float16 from(float value) {
    const uint32_t magnitude = bits_of(value) & 0x7fffffff;
    // Adding 0.5 leaves a float whose last place is 2^-24, the spacing of subnormal halves.
    const uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
    const uint32_t rebiased = magnitude - (uint32_t{127 - 15} << 23);
    const uint32_t normal = (rebiased + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    uint32_t result = magnitude < bits_of(0x1p-14F) ? subnormal : normal;
    result = magnitude >= bits_of(0x1p16F) ? 0x7c00 : result;
    result = magnitude > 0x7f800000 ? 0x7e00 : result;
    return {static_cast<uint16_t>(result | ((bits_of(value) >> 16) & 0x8000))};
  }

  [[gnu::always_inline]] float widen() const {
    const uint32_t magnitude = bits & 0x7fffU;
    const float subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F;
    const uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    const uint32_t normal = (magnitude << 13) + (rebias << 23);
    return float_of((magnitude < 0x400 ? bits_of(subnormal) : normal) | ((bits & 0x8000U) << 16));
  }
};

/// The upper half of a float32.
struct BFloat16 {
  uint16_t bits;

  [[gnu::always_inline]] static BFloat16 from(float value) {
    const uint32_t wide = bits_of(value);
    const uint32_t rounded = wide + 0x7fff + ((wide >> 16) & 1);
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    return {static_cast<uint16_t>((is_nan ? wide | 0x400000 : rounded) >> 16)};
  }

  [[gnu::always_inline]] float widen() const { return float_of(uint32_t{bits} << 16); }
};

}  // namespace jiffy
