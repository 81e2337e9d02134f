// Lets the elementwise definitions and their approximations run on `Vector<T>`.
// primitives/functions/vocabulary.h says what each operation means.
//
// xsimd supplies only arithmetic: its own functions overflow early, flush subnormal results, or
// choose an algorithm by looking at all lanes.
#pragma once

#include "backend/cpu/kernels/simd.h"
#include "primitives/functions/vocabulary.h"

namespace jiffy::kernels::JIFFY_ISA {

struct Vectors {
  template <class T>
  using Value = Vector<T>;
  static constexpr bool has_lanes = true;

  JIFFY_INLINE static constexpr bool fuses_multiply_add() {
    return functions::Scalars::fuses_multiply_add();
  }

  template <class V>
  JIFFY_INLINE static V fused_multiply_add(V a, V b, V c) {
    return xsimd::fma(a, b, c);
  }

  // On NEON, xsimd's float division and square root are refined estimates: inexact, and wrong at
  // the ends of the range.
  template <class V>
  JIFFY_INLINE static V divide(V a, V b) {
    return a.data / b.data;
  }

  template <class T>
  JIFFY_INLINE static Vector<T> square_root(Vector<T> x) {
#if defined(__aarch64__)
    if constexpr (sizeof(T) == 4) return vsqrtq_f32(x);
#endif
    return xsimd::sqrt(x);
  }

  // On AVX-512, xsimd subtracts from zero.
  template <class V>
  JIFFY_INLINE static V negate(V x) {
    return -x.data;
  }

  // xsimd's `min` and `max` return a NaN first operand on every set.
  JIFFY_INLINE static auto at_most(auto a, auto b) { return xsimd::min(a, b); }
  JIFFY_INLINE static auto at_least(auto a, auto b) { return xsimd::max(a, b); }

  JIFFY_INLINE static auto absolute(auto x) { return xsimd::abs(x); }
  JIFFY_INLINE static auto copy_sign(auto x, auto sign) { return xsimd::copysign(x, sign); }
  JIFFY_INLINE static auto and_bits(auto a, auto b) { return a & b; }
  JIFFY_INLINE static auto or_bits(auto a, auto b) { return a | b; }
  JIFFY_INLINE static auto xor_bits(auto a, auto b) { return a ^ b; }
  JIFFY_INLINE static auto where(auto mask, auto a, auto b) { return xsimd::select(mask, a, b); }
  JIFFY_INLINE static bool in_any_lane(auto mask) { return xsimd::any(mask); }
  JIFFY_INLINE static bool in_every_lane(auto mask) { return xsimd::all(mask); }

  template <class To>
  JIFFY_INLINE static Vector<To> reinterpret(auto x) {
    return xsimd::bitwise_cast<To>(x);
  }

  // Half of the lanes at a time.
  template <class Function>
  JIFFY_INLINE static Vector<float> in_double(Vector<float> x, Vector<float> y, Function function) {
    // The compilers turn these loops into vector conversions.
    float narrow_x[lanes<float>], narrow_y[lanes<float>];
    double wide_x[lanes<float>], wide_y[lanes<float>];
    x.store_unaligned(narrow_x);
    y.store_unaligned(narrow_y);
    for (int64_t i = 0; i < lanes<float>; ++i) {
      wide_x[i] = narrow_x[i];
      wide_y[i] = narrow_y[i];
    }
#pragma GCC unroll 2
    for (int64_t i = 0; i < lanes<float>; i += lanes<double>) {
      function(Vector<double>::load_unaligned(wide_x + i),
               Vector<double>::load_unaligned(wide_y + i))
          .store_unaligned(wide_x + i);
    }
    for (int64_t i = 0; i < lanes<float>; ++i) narrow_x[i] = static_cast<float>(wide_x[i]);
    return Vector<float>::load_unaligned(narrow_x);
  }

  template <class T, class Function>
  static Vector<T> lane_by_lane(Vector<T> x, Vector<T> y, Function function) {
    T xs[lanes<T>], ys[lanes<T>];
    x.store_unaligned(xs);
    y.store_unaligned(ys);
    for (int64_t i = 0; i < lanes<T>; ++i) xs[i] = function(xs[i], ys[i]);
    return Vector<T>::load_unaligned(xs);
  }

  template <class T, class Function>
  [[gnu::noinline, gnu::cold]] static Vector<T> patch_lanes(Vector<T> result,
                                                            xsimd::batch_bool<T> good, Vector<T> x,
                                                            Function function) {
    T inputs[lanes<T>], outputs[lanes<T>];
    x.store_unaligned(inputs);
    result.store_unaligned(outputs);
    bool is_good[lanes<T>];
    good.store_unaligned(is_good);
    for (int64_t i = 0; i < lanes<T>; ++i) {
      if (!is_good[i]) outputs[i] = function(inputs[i]);
    }
    return Vector<T>::load_unaligned(outputs);
  }
};

}  // namespace jiffy::kernels::JIFFY_ISA

namespace jiffy::functions::inline JIFFY_ISA {

template <class T>
struct ValueTraits<xsimd::batch<T>> {
  using Kind = kernels::JIFFY_ISA::Vectors;
  using Element = T;
};

template <class T>
struct ValueTraits<xsimd::batch_bool<T>> {
  using Kind = kernels::JIFFY_ISA::Vectors;
  using Element = bool;
};

}  // namespace jiffy::functions::inline JIFFY_ISA
