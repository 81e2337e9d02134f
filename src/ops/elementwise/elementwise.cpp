// The elementwise functions that users call.
#include "ops/elementwise/elementwise.h"

#include <algorithm>
#include <cmath>

#include "core/element_types.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/views.h"
#include "ops/copy.h"
#include "ops/elementwise/dispatch.h"

namespace jiffy {
namespace {

using Function = ElementwiseFunction;

template <class... Arguments>
Array call(Function function, const Arguments&... arguments) {
  return apply_elementwise(primitives::elementwise(function), arguments...);
}

// A bound beyond an integer dtype's range limits nothing, and so is no error.
bool binds(const std::optional<Operand>& bound, const Operand& x, double direction) {
  if (!bound) return false;
  if (bound->is_array() || is_inexact(bound->dtype())) return true;
  return fits(bound->scalar(), x.dtype()) || bound->scalar().as<double>() * direction < 0;
}

Function nextafter_for(const Operand& x, const Operand& y) {
  const DType dtype = result_type(x, y);
  return dtype == float16    ? Function::nextafter_float16
         : dtype == bfloat16 ? Function::nextafter_bfloat16
                             : Function::nextafter;
}

// Writes a finished result as the family would have: broadcast to `out`.
void deliver_broadcast(const char* operation, const Array& result, const Array& out) {
  const bool widens = broadcasts_to(result.shape(), out.shape());
  deliver(operation, widens ? broadcast_to(result, out.shape()) : result, out);
}

}  // namespace

#define JIFFY_DEFINE(name, Definition)                                      \
  Array name(const Operand& x) { return call(Function::name, x, nullptr); } \
  void name(const Operand& x, const Array& out) { call(Function::name, x, &out); }
JIFFY_UNARY_OPS(JIFFY_DEFINE)
#undef JIFFY_DEFINE

#define JIFFY_DEFINE(name, Definition)                                                           \
  Array name(const Operand& x, const Operand& y) { return call(Function::name, x, y, nullptr); } \
  void name(const Operand& x, const Operand& y, const Array& out) {                              \
    call(Function::name, x, y, &out);                                                            \
  }
JIFFY_BINARY_OPS(JIFFY_DEFINE)
#undef JIFFY_DEFINE

Array pow(const Operand& x, const Operand& y) {
  if (x.is_array() && !y.is_array() && is_floating(x.dtype()) &&
      !is_complex(y.dtype())) {  // exact, and much cheaper
    const auto exponent = y.scalar().as<double>();
    if (exponent == 2) return square(x);
    if (exponent == 1) return positive(x);
    if (exponent == 0.5) return sqrt(x);
    if (exponent == -1) return reciprocal(x);
  }
  return call(Function::pow, x, y, nullptr);
}

// Not in place, because the integer kernel may throw part of the way through.
void pow(const Operand& x, const Operand& y, const Array& out) {
  deliver_broadcast("pow", pow(x, y), out);
}

Array nextafter(const Operand& x, const Operand& y) {
  return call(nextafter_for(x, y), x, y, nullptr);
}

void nextafter(const Operand& x, const Operand& y, const Array& out) {
  deliver_broadcast("nextafter", nextafter(x, y), out);
}

// The complex one is a composite, since it has a derivative and the real one has none.
Array sign(const Operand& x) {
  if (!is_complex(x.dtype())) return call(Function::sign, x, nullptr);
  // Scaled by the larger part, the size neither overflows nor vanishes.
  const Array largest = stop_gradient(maximum(abs(real(x)), abs(imag(x))));
  const Array is_zero = largest == 0;
  const Array scale = where(is_zero, 1, largest);
  const Array is_infinite_alone = isinf(real(x)) != isinf(imag(x));
  const auto scaled = [&](const Array& part) {
    return where(is_infinite_alone & isinf(part), sign(part), part / scale);
  };
  const Array across = where(is_zero, 1, scaled(real(x)));
  const Array up = scaled(imag(x));
  const Array size = hypot(across, up);
  return where(is_zero, 0, complex(across / size, up / size));
}

void sign(const Operand& x, const Array& out) {
  if (is_complex(x.dtype())) return deliver_broadcast("sign", sign(x), out);
  call(Function::sign, x, &out);
}

Array where(const Operand& condition, const Operand& x, const Operand& y) {
  return call(Function::where, condition, x, y, nullptr);
}

Array clip(const Operand& x, const std::optional<Operand>& min, const std::optional<Operand>& max) {
  if (!binds(max, x, 1)) return binds(min, x, -1) ? maximum(x, *min) : full(x.shape(), x);
  return binds(min, x, -1) ? minimum(maximum(x, *min), *max) : minimum(x, *max);
}

Array round(const Array& x, int64_t decimals) {
  if (is_complex(x.dtype())) return complex(round(real(x), decimals), round(imag(x), decimals));
  if (!is_floating(x.dtype()) && decimals >= 0) return copy(x);
  if (decimals == 0) return rint(x);
  // No float64 is 10^309, so a larger scale is applied in two steps.
  const double digits = std::abs(static_cast<double>(decimals));
  const double scale = std::pow(10.0, std::min(digits, 308.0));
  const double rest = std::pow(10.0, std::clamp(digits - 308, 0.0, 308.0));
  const auto up = [&](const Array& y) { return rest == 1 ? y * scale : y * rest * scale; };
  const auto down = [&](const Array& y) { return rest == 1 ? y / scale : y / rest / scale; };
  const Array wide = astype(x, float64, false);
  if (decimals < 0) return astype(up(rint(down(wide))), x.dtype(), false);
  const Array scaled = up(wide);
  return astype(where(isinf(scaled), stop_gradient(wide), down(rint(scaled))), x.dtype(), false);
}

Array huber(const Operand& error, const Operand& delta) {
  return call(Function::huber, error, delta, nullptr);
}

Array through_tanh(const Operand& x, const Operand& y) {
  return call(Function::through_tanh, x, y, nullptr);
}

Array where_positive(const Operand& x, const Operand& y) {
  return call(Function::where_positive, x, y, nullptr);
}

void interpolate(const Operand& from, const Operand& to, const Operand& fraction,
                 const Array& out) {
  call(Function::interpolate, from, to, fraction, &out);
}

}  // namespace jiffy
