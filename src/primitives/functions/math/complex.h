// The elementary functions of complex128 that C99 lacks, or where Jiffy departs from it.
#pragma once

#include <numbers>

#include "primitives/functions/vocabulary.h"

namespace jiffy::functions::inline JIFFY_ISA::complex_math {
namespace detail {

template <class V>
Complex<V> scaled(Complex<V> z, OrNumber<V> factor) {
  return {z.re * factor, z.im * factor};
}

/// For a count from 1 to 127. Products keep 1j ** 2 exact, which exp(y log x) does not.
template <class V>
Complex<V> whole_power(Complex<V> base, Like<V, uint32_t> count) {
  Like<V, uint32_t> bit = 64U;
  repeat_while([&] { return bit > count; }, [&] { bit = bit >> 1; }, bit);
  Complex<V> power = base;
  const auto take_next_bit = [&] {
    bit = bit >> 1;
    const Complex<V> square = power * power;
    power = where((count & bit) == 0U, square, square * base);
  };
  repeat_while([&] { return bit > 1U; }, take_next_bit, bit, power.re, power.im);
  return power;
}

}  // namespace detail

template <class V, class Z = Complex<V>>
Z tanh(Complex<V> z) {
  // C gives this zero the sign of sin(2 y), and the Array API standard that of y.
  return branch(
      both(absolute(z.re) == infinity<double>, absolute(z.im) < infinity<double>),
      [&] {
        return Z{copy_sign(V(1), z.re), copy_sign(V(0), z.im)};
      },
      [&] { return call<Routine::ctanh>(z); });
}

template <class Z>
Z log2(Z z) {
  return detail::scaled(call<Routine::clog>(z), std::numbers::log2e);
}

template <class Z>
Z log10(Z z) {
  return detail::scaled(call<Routine::clog>(z), std::numbers::log10e);
}

template <class Z>
Z exp2(Z z) {
  const Z natural = detail::scaled(z, std::numbers::ln2);
  return branch(
      absolute(z.re) < 1000,
      [&] {
        return detail::scaled(call<Routine::cexp>(Z{0, natural.im}), call<Routine::exp2>(z.re));
      },
      [&] { return call<Routine::cexp>(natural); });
}

template <class Z>
Z expm1(Z z) {
  const Z whole = call<Routine::cexp>(z);
  const auto near_zero = [&] {
    const auto half_sine = call<Routine::sin>(z.im / 2);  // 1 - cos(y) is twice its square
    return call<Routine::expm1>(z.re) * call<Routine::cos>(z.im) - 2 * half_sine * half_sine + 0.0;
  };
  const auto is_near = both(absolute(z.re) < 1, absolute(z.im) < infinity<double>);
  return {branch(is_near, near_zero, [&] { return whole.re - 1; }), whole.im};
}

template <class Z>
Z log1p(Z z) {
  const auto near_zero = [&] {
    return Z{call<Routine::log1p>(z.re * (2 + z.re) + z.im * z.im) / 2,
             call<Routine::atan2>(z.im, 1 + z.re)};
  };
  return branch(both(absolute(z.re) < 0.5, absolute(z.im) < 0.5), near_zero, [&] {
    return call<Routine::clog>(Z{1 + z.re, z.im});
  });
}

template <class Z>
[[gnu::noinline]] Z pow(Z base, Z exponent) {
  const Z zero{0, 0};
  const Z one{1, 0};
  const auto count = absolute(exponent.re);
  const auto of_zeros = [&] {
    const Z undefined{not_a_number<double>, not_a_number<double>};
    return where(exponent == zero, one, where(exponent.re > 0, zero, undefined));
  };
  const auto by_products = [&] {
    const Z power = detail::whole_power(base, cast<uint32_t>(count));
    return where(exponent.re < 0, one / power, power);
  };
  return branch(exponent == zero || base == zero, of_zeros, [&] {
    return branch(exponent.im == 0 && count < 100 && count == round_down(count), by_products,
                  [&] { return call<Routine::cpow>(base, exponent); });
  });
}

}  // namespace jiffy::functions::inline JIFFY_ISA::complex_math
