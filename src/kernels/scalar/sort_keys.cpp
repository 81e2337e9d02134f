#include "kernels/scalar/sort_keys.h"

#include <cstring>

#include "core/element.h"

namespace jiffy::kernels::order {
namespace {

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

// Calls `visitor` with the code of a real dtype whose size is in [Least, Most].
template <size_t Least, size_t Most, class Visitor>
void visit_code(DType dtype, Direction direction, const Visitor& visitor) {
  const auto of_width = [&]<class Bits>(Bits /*tag*/, int fraction_bits) {
    if constexpr (sizeof(Bits) >= Least && sizeof(Bits) <= Most) {
      if constexpr (sizeof(Bits) > 1) {
        if (is_floating(dtype)) return visitor(FloatCode<Bits>(fraction_bits, direction));
      }
      const bool is_signed = detail::kind_of(dtype) == detail::Kind::signed_integer;
      const auto flipped = static_cast<Bits>((is_signed ? sign_bit<Bits> : 0) ^
                                             (direction == Direction::ascending ? 0 : ~Bits{0}));
      if constexpr (sizeof(Bits) == 1) {
        if (dtype == bool_) return visitor(BoolCode{{flipped}});
      }
      visitor(IntegerCode<Bits>{flipped});
    }
  };
  switch (itemsize_of(dtype)) {
    case 1:
      return of_width(uint8_t{}, 0);
    case 2:
      return of_width(uint16_t{}, dtype == float16 ? 10 : 7);
    case 4:
      return of_width(uint32_t{}, 23);
    default:
      return of_width(uint64_t{}, 52);
  }
}

template <class Key>
bool encode_as(Elements elements, Direction direction, Key* keys) {
  bool is_exact = true;
  visit_code<1, sizeof(Key)>(elements.dtype, direction, [&]<class Code>(const Code code) {
    const auto* from = reinterpret_cast<const typename Code::Bits*>(elements.data);
    const int64_t count = elements.count;
    typename Code::Bits lost = 0;
#pragma omp simd reduction(| : lost)
    for (int64_t i = 0; i < count; ++i) {
      lost |= code.lost(from[i]);
      keys[i] = code.key(from[i]);
    }
    is_exact = lost == 0;
  });
  return is_exact;
}

template <size_t Least, class Key>
void decode_from(const Key* keys, int64_t count, Direction direction, DType dtype, std::byte* out) {
  visit_code<Least, sizeof(Key)>(dtype, direction, [&]<class Code>(const Code code) {
    auto* to = reinterpret_cast<typename Code::Bits*>(out);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = code.bits(keys[i]);
  });
}

constexpr FloatCode<uint64_t> double_code(52, Direction::ascending);
constexpr uint64_t zero_key = double_code.key(0);
constexpr uint64_t nan_key = double_code.key(double_code.nan);

uint64_t key_of(double value) { return double_code.key(__builtin_bit_cast(uint64_t, value)); }

WideKey joined(uint64_t major, uint64_t minor) { return WideKey{major} << 64 | minor; }

// NumPy's order: numbers, then a NaN imaginary part, then a NaN real part, then both.
WideKey complex_key(double real, double imaginary) {
  const uint64_t first = key_of(real);
  const uint64_t second = key_of(imaginary);
  if (first == nan_key) return joined(nan_key + 1, second);
  return second == nan_key ? joined(nan_key, first) : joined(first, second);
}

template <class T>
WideKey read_wide_key(const std::byte* element) {
  Stored<T> value;
  std::memcpy(&value, element, sizeof value);
  if constexpr (ComplexNumber<T>) {
    return complex_key(value.re, value.im);
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    // The nearest double, and how far the integer is from that. Both halves convert exactly.
    const double high = static_cast<double>(value >> 32) * 0x1p32;
    const auto low = static_cast<double>(value & 0xffffffff);
    const double nearest = high + low;
    return joined(key_of(nearest), zero_key + static_cast<int64_t>((high - nearest) + low));
  } else {
    return complex_key(convert<double>(static_cast<T>(value)), 0);
  }
}

}  // namespace

bool encode(Elements elements, Direction direction, uint32_t* keys) {
  return encode_as(elements, direction, keys);
}

bool encode(Elements elements, Direction direction, uint64_t* keys) {
  return encode_as(elements, direction, keys);
}

void decode(const uint32_t* keys, int64_t count, Direction direction, DType dtype, std::byte* out) {
  decode_from<1>(keys, count, direction, dtype, out);
}

void decode(const uint64_t* keys, int64_t count, Direction direction, DType dtype, std::byte* out) {
  decode_from<8>(keys, count, direction, dtype, out);
}

void encode_complex(Elements elements, Direction direction, uint64_t* major, uint64_t* minor) {
  const double sign = direction == Direction::descending ? -1 : 1;
  const auto part = [&](int64_t i) {
    return sign * (elements.dtype == complex64 ? reinterpret_cast<const float*>(elements.data)[i]
                                               : reinterpret_cast<const double*>(elements.data)[i]);
  };
  for (int64_t i = 0; i < elements.count; ++i) {
    WideKey key = complex_key(part(2 * i), part(2 * i + 1));
    if (direction == Direction::reversed) key = ~key;
    major[i] = static_cast<uint64_t>(key >> 64);
    minor[i] = static_cast<uint64_t>(key);
  }
}

WideKeyReader wide_key_reader(DType dtype) {
  return visit_dtype(dtype, []<class T>() { return &read_wide_key<T>; });
}

bool is_nan(WideKey key) { return key >> 64 >= nan_key; }

}  // namespace jiffy::kernels::order
