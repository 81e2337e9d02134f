#include "backend/cpu/kernels/ordering/sort_keys.h"

#include <atomic>
#include <cstring>

#include "backend/cpu/kernels/ordering/sort_words.h"
#include "backend/cpu/kernels/sort_codes.h"
#include "core/element_types.h"
#include "core/parallel.h"

namespace jiffy::kernels::order {
namespace {

Coding coding_of(DType dtype, Direction direction) {
  const int fraction_bits = dtype == float64    ? 52
                            : dtype == float32  ? 23
                            : dtype == float16  ? 10
                            : dtype == bfloat16 ? 7
                                                : 0;
  return {static_cast<int>(itemsize_of(dtype)), detail::kind_of(dtype), fraction_bits, direction};
}

constexpr baseline::sorting::FloatCode<uint64_t> double_code(52, Direction::ascending);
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

template <class Key>
bool encode(Elements elements, Direction direction, Key* keys) {
  const auto kernel = word_kernels<Key>().encode;
  const Coding coding = coding_of(elements.dtype, direction);
  std::atomic<bool> is_exact = true;
  parallel_ranges(elements.count, piece_size, [&](int64_t begin, int64_t end) {
    if (!kernel(elements.at(begin), end - begin, coding, keys + begin)) is_exact = false;
  });
  return is_exact;
}

template <class Key>
void decode(const Key* keys, int64_t count, Direction direction, DType dtype, std::byte* out) {
  parallel_ranges(count, piece_size, [&](int64_t begin, int64_t end) {
    word_kernels<Key>().decode(keys + begin, end - begin, coding_of(dtype, direction),
                               out + begin * itemsize_of(dtype));
  });
}

template bool encode(Elements, Direction, uint32_t*);
template bool encode(Elements, Direction, uint64_t*);
template void decode(const uint32_t*, int64_t, Direction, DType, std::byte*);
template void decode(const uint64_t*, int64_t, Direction, DType, std::byte*);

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
