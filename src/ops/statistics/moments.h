// The steps that means, variances and other composite statistics share.
#pragma once

#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "ops/composite_operands.h"

namespace jiffy {

/// A real result in the dtype that it has for input `x`.
inline Array narrowed_to_real(const Array& result, const Array& x) {
  return astype(result, real_dtype_of(floating(x.dtype())), false);
}

inline Array squared_size(const Array& x) {
  return is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x);
}

/// A root's slope at 0 is infinite, and would turn the gradient there to NaN.
inline Array root(const Array& x, double degree) {
  if (degree < 0) return pow(x, 1 / degree);
  const Array is_zero = x == 0;
  return where(is_zero, 0, pow(where(is_zero, 1, x), 1 / degree));
}

}  // namespace jiffy
