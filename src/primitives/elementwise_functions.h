// The members of the elementwise family, and how their dtypes are found.
#pragma once

#include <cstdint>

#include "jiffy/detail/elementwise_list.h"

// Functions that only the library's own ops call.
#define JIFFY_PRIVATE_OPS(X)                     \
  X(huber, Huber)                                \
  X(interpolate, Interpolate)                    \
  X(nextafter, NextAfter)                        \
  X(nextafter_bfloat16, NextHalfAfter<BFloat16>) \
  X(nextafter_float16, NextHalfAfter<Float16>)   \
  X(pow, Power)                                  \
  X(sign, Sign)                                  \
  X(through_tanh, ThroughTanh)                   \
  X(where, Where)                                \
  X(where_positive, WherePositive)

#define JIFFY_ELEMENTWISE_OPS(X) JIFFY_UNARY_OPS(X) JIFFY_BINARY_OPS(X) JIFFY_PRIVATE_OPS(X)

namespace jiffy {

enum class ElementwiseFunction : uint8_t {
#define JIFFY_ENUMERATE(name, Definition) name,
  JIFFY_ELEMENTWISE_OPS(JIFFY_ENUMERATE)
#undef JIFFY_ENUMERATE
      count
};

inline constexpr int max_arity = 3;

/// How an op's dtypes follow from its operands' promoted dtype.
enum class DTypeRule : uint8_t {
  same,        // It computes in that dtype and returns it.
  numeric,     // The same, but bool becomes int8.
  floating,    // The same, but bool and the integers become weak float64.
  comparison,  // It returns bool, and is exact for mixed dtypes.
  logical,     // It computes in bool.
  selection,   // The first operand is a condition, and the others promote.
};

/// Whether the result is real or complex.
enum class Field : uint8_t { as_operands, real, complex };

}  // namespace jiffy
