#include "backend/cpu/kernels/scalar/complex.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace jiffy::kernels::complex_math {
namespace {

using Native = __complex__ double;

Native native(Wide z) { return std::bit_cast<Native>(z); }
Wide ours(Native z) { return std::bit_cast<Wide>(z); }
Wide scaled(Wide z, double factor) { return {z.re * factor, z.im * factor}; }

// Products keep 1j ** 2 exact, which exp(y log x) does not.
Wide whole_power(Wide base, unsigned count) {
  if (count == 1) return base;
  const Wide half = whole_power(base, count / 2);
  return count % 2 == 0 ? half * half : half * half * base;
}

}  // namespace

Wide acos(Wide z) { return ours(__builtin_cacos(native(z))); }
Wide acosh(Wide z) { return ours(__builtin_cacosh(native(z))); }
Wide asin(Wide z) { return ours(__builtin_casin(native(z))); }
Wide asinh(Wide z) { return ours(__builtin_casinh(native(z))); }
Wide atan(Wide z) { return ours(__builtin_catan(native(z))); }
Wide atanh(Wide z) { return ours(__builtin_catanh(native(z))); }
Wide cos(Wide z) { return ours(__builtin_ccos(native(z))); }
Wide cosh(Wide z) { return ours(__builtin_ccosh(native(z))); }
Wide exp(Wide z) { return ours(__builtin_cexp(native(z))); }
Wide log(Wide z) { return ours(__builtin_clog(native(z))); }
Wide sin(Wide z) { return ours(__builtin_csin(native(z))); }
Wide sinh(Wide z) { return ours(__builtin_csinh(native(z))); }
Wide sqrt(Wide z) { return ours(__builtin_csqrt(native(z))); }
Wide tan(Wide z) { return ours(__builtin_ctan(native(z))); }

Wide tanh(Wide z) {
  // C gives this zero the sign of sin(2 y), and the Array API standard that of y.
  if (std::isinf(z.re) && std::isfinite(z.im))
    return {std::copysign(1.0, z.re), std::copysign(0.0, z.im)};
  return ours(__builtin_ctanh(native(z)));
}

Wide log2(Wide z) { return scaled(log(z), std::numbers::log2e); }
Wide log10(Wide z) { return scaled(log(z), std::numbers::log10e); }

Wide exp2(Wide z) {
  if (!(std::abs(z.re) < 1000)) return exp(scaled(z, std::numbers::ln2));
  return scaled(exp({0, z.im * std::numbers::ln2}), std::exp2(z.re));
}

Wide expm1(Wide z) {
  const Wide whole = exp(z);
  if (!(std::abs(z.re) < 1 && std::isfinite(z.im))) return {whole.re - 1, whole.im};
  const double half_sine = std::sin(z.im / 2);  // 1 - cos(y) is twice its square
  const double real = std::expm1(z.re) * std::cos(z.im) - 2 * half_sine * half_sine;
  return {real + 0.0, whole.im};
}

Wide log1p(Wide z) {
  if (!(std::abs(z.re) < 0.5 && std::abs(z.im) < 0.5)) return log({1 + z.re, z.im});
  return {std::log1p(z.re * (2 + z.re) + z.im * z.im) / 2, std::atan2(z.im, 1 + z.re)};
}

Wide pow(Wide base, Wide exponent) {
  constexpr Wide zero{};
  constexpr Wide one{1, 0};
  if (exponent == zero) return one;
  if (base == zero) return exponent.re > 0 ? zero : Wide{NAN, NAN};
  const double count = std::abs(exponent.re);
  if (exponent.im == 0 && count < 100 && count == std::floor(count)) {
    const Wide power = whole_power(base, static_cast<unsigned>(count));
    return exponent.re < 0 ? one / power : power;
  }
  return ours(__builtin_cpow(native(base), native(exponent)));
}

}  // namespace jiffy::kernels::complex_math
