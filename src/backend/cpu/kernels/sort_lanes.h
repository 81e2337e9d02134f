// Vectors of words for sorting. The AVX-512 build keeps to 256 bits, and gains only its registers
// and its 64-bit comparisons.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "core/isa.h"

namespace jiffy::kernels::JIFFY_ISA::sorting {

#ifdef __AVX2__
inline constexpr int vector_bytes = 32;
#else
inline constexpr int vector_bytes = 16;
#endif

/// Lanes are signed, since x86 compares only those. Loads and stores shift the range to suit.
template <class Word>
struct Lanes {
  using Lane = std::make_signed_t<Word>;
  using Vector [[gnu::vector_size(vector_bytes)]] = Lane;

  static constexpr int size = vector_bytes / sizeof(Word);
  static constexpr Lane highest = ~Word{0} >> 1;
  static constexpr Lane lowest = ~highest;

#if defined(__AVX512VL__)
  static constexpr bool has_minimum = true;
#elif defined(__AVX2__) || defined(__aarch64__)
  static constexpr bool has_minimum = sizeof(Word) == 4;
#else
  static constexpr bool has_minimum = false;
#endif

  static Lane to_lane(Word word) { return static_cast<Lane>(word) ^ lowest; }
  static Word to_word(Lane lane) { return static_cast<Word>(lane ^ lowest); }

  [[gnu::always_inline]] static Vector load_bits(const Word* from) {
    Vector x;
    __builtin_memcpy(&x, from, sizeof x);
    return x;
  }
  [[gnu::always_inline]] static void store_bits(Word* to, Vector x) {
    __builtin_memcpy(to, &x, sizeof x);
  }
  [[gnu::always_inline]] static Vector load(const Word* from) { return load_bits(from) ^ lowest; }
  [[gnu::always_inline]] static void store(Word* to, Vector x) { store_bits(to, x ^ lowest); }

  [[gnu::always_inline]] static Vector greater(Vector a, Vector b) {
#if defined(__x86_64__) && !defined(__SSE4_2__)
    if constexpr (sizeof(Word) == 8) {  // The sign of b - a, corrected for overflow.
      using Unsigned [[gnu::vector_size(vector_bytes)]] = Word;
      const auto difference = Vector(Unsigned(b) - Unsigned(a));
      return (difference ^ ((a ^ b) & (difference ^ b))) >> 63;
    }
#endif
    return a > b;
  }

  /// Lane `i` of the result is lane `Source(i)` of `a` followed by `b`.
  template <auto Source>
  [[gnu::always_inline]] static Vector shuffle(Vector a, Vector b) {
    return shuffle<Source>(a, b, std::make_integer_sequence<int, size>());
  }

  /// Exchanges each lane `i` with lane `i ^ Bits`.
  template <int Bits>
  [[gnu::always_inline]] static Vector exchange(Vector x) {
    return shuffle<[](int i) { return i ^ Bits; }>(x, x);
  }

  /// The lanes of `b` whose number has `Bit`, and the others of `a`.
  template <int Bit>
  [[gnu::always_inline]] static Vector blend(Vector a, Vector b) {
    return shuffle<[](int i) { return i & Bit ? i + size : i; }>(a, b);
  }

  /// Leaves the lesser in `a`, except in the lanes whose number has `Bit`.
  template <int Bit = 0>
  [[gnu::always_inline]] static void order(Vector& a, Vector& b) {
    if constexpr (has_minimum) {
      const Vector low = a < b ? a : b;
      const Vector high = a < b ? b : a;
      a = Bit == 0 ? low : blend<Bit>(low, high);
      b = Bit == 0 ? high : blend<Bit>(high, low);
    } else {
      Vector swaps = greater(a, b) ^ blend<Bit>(Vector{}, ~Vector{});
#ifdef __x86_64__
      asm("" : "+x"(swaps));  // Otherwise GCC makes two variable blends of this, which are slower.
#endif
      const Vector change = (a ^ b) & swaps;
      a ^= change;
      b ^= change;
    }
  }

  /// Transposes a square of `size` vectors.
  [[gnu::always_inline]] static void transpose(Vector* rows) {
    // x86 interleaves cheaply only within 128 bits, so squares of that size go first.
    constexpr int side = 16 / sizeof(Word);
    constexpr auto low = [](int i) { return i / side * side + i % side / 2 + i % 2 * size; };
    constexpr auto high = [](int i) {
      return i / side * side + (i % side + side) / 2 + i % 2 * size;
    };
#pragma GCC unroll 2
    for (int round = 1; round < side; round *= 2) {
      Vector old[size];
#pragma GCC unroll 8
      for (int i = 0; i < size; ++i) old[i] = rows[i];
#pragma GCC unroll 4
      for (int i = 0; i < size; i += 2) {
        const int first = i / side * side + i % side / 2;
        rows[i] = shuffle<low>(old[first], old[first + side / 2]);
        rows[i + 1] = shuffle<high>(old[first], old[first + side / 2]);
      }
    }
    if constexpr (size > side) {
#pragma GCC unroll 4
      for (int row = 0; row < side; ++row) {
        const Vector a = rows[row];
        const Vector b = rows[row + side];
        rows[row] = shuffle<[](int i) { return i < side ? i : i + side; }>(a, b);
        rows[row + side] = shuffle<[](int i) { return i < side ? i + side : i + size; }>(a, b);
      }
    }
  }

 private:
  template <auto Source, int... I>
  [[gnu::always_inline]] static Vector shuffle(Vector a, Vector b,
                                               std::integer_sequence<int, I...> /*lanes*/) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Source(I)...);
#else
    return __builtin_shuffle(a, b, Vector{std::integral_constant<int, Source(I)>::value...});
#endif
  }
};

}  // namespace jiffy::kernels::JIFFY_ISA::sorting
