#include "io/float8.h"

#include <algorithm>
#include <cmath>

#include "core/element_access.h"
#include "core/parallel.h"

namespace jiffy::io {

struct Float8 {
  enum class Kind : uint8_t {
    ieee,           // The greatest exponent is for infinities and NaNs.
    finite,         // Only the greatest magnitude is NaN.
    unsigned_zero,  // Only what would be -0 is NaN.
    exponent,       // It has no sign, no fraction and no zero. The greatest code is NaN.
  };

  float value_of(int code) const {
    if (kind == Kind::exponent) return code == 0xFF ? NAN : std::ldexp(1.0F, code - bias);
    const int magnitude = code & 0x7F;
    const int one = 1 << fraction_bits;
    const int exponent = magnitude / one;
    const int fraction = magnitude % one;
    const float sign = code == magnitude ? 1 : -1;
    if (kind == Kind::unsigned_zero ? code == 0x80 : magnitude == 0x7F) return NAN;
    if (kind == Kind::ieee && exponent == 0x7F / one) return fraction == 0 ? sign * INFINITY : NAN;
    return sign * std::ldexp(static_cast<float>(exponent == 0 ? fraction : one + fraction),
                             std::max(exponent, 1) - bias - fraction_bits);
  }

  std::string_view name;
  int fraction_bits;
  int bias;
  Kind kind;
};

const Float8* float8_named(std::string_view name) {
  using enum Float8::Kind;
  static constexpr Float8 formats[] = {{"F8_E4M3", 3, 7, finite},
                                       {"F8_E5M2", 2, 15, ieee},
                                       {"F8_E4M3FNUZ", 3, 8, unsigned_zero},
                                       {"F8_E5M2FNUZ", 2, 16, unsigned_zero},
                                       {"F8_E8M0", 0, 127, exponent}};
  const Float8* found = std::ranges::find(formats, name, &Float8::name);
  return found == std::end(formats) ? nullptr : found;
}

Array widen(const Float8& format, const Array& codes) {
  float values[256];
  for (int code = 0; code < 256; ++code) values[code] = format.value_of(code);
  Array result = allocate("load", float32, codes.shape());
  const auto* from = reinterpret_cast<const uint8_t*>(bytes_of(codes));
  auto* to = reinterpret_cast<float*>(bytes_of(result));
  parallel_ranges(codes.size(), cheap_grain, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) to[i] = values[from[i]];
  });
  return result;
}

}  // namespace jiffy::io
