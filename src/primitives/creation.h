// Vectors made from a few numbers. Their length and dtype are the call's.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

struct IntegerRangeParams {
  int64_t start;
  int64_t step;
  static constexpr std::array names = {"start", "step"};
};

/// Element i is start + i * step, computed in int64 and then converted.
class IntegerRange final : public Family<PrimitiveKind::integer_range, IntegerRangeParams> {
 public:
  using Family::Family;
  ArrayType infer(const Call& call, int /*j*/) const override { return {call.dtype, call.shape}; }
};

struct FloatRangeParams {
  double start;
  double step;
  double last;
  static constexpr std::array names = {"start", "step", "last"};
};

/// The same in float64, except that the first element is `start` and the last is `last`, even if
/// the step is not finite.
class FloatRange final : public Family<PrimitiveKind::float_range, FloatRangeParams> {
 public:
  using Family::Family;
  ArrayType infer(const Call& call, int /*j*/) const override { return {call.dtype, call.shape}; }
};

inline constexpr IntegerRange integer_range_p("arange");
inline constexpr FloatRange float_range_p("arange");
inline constexpr FloatRange spaced_range_p("linspace");

}  // namespace jiffy::primitives
