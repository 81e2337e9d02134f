// The public elementwise ops: X(function name, definition in src/kernels/functions/).
// These lists declare the C++ functions and drive the kernel table, the binding and the stubs.
#pragma once

#define JIFFY_UNARY_OPS(X)   \
  X(abs, Abs)                \
  X(acos, Acos)              \
  X(asin, Asin)              \
  X(atan, Atan)              \
  X(bitwise_invert, Invert)  \
  X(ceil, Ceil)              \
  X(cos, Cos)                \
  X(cosh, Cosh)              \
  X(erf, Erf)                \
  X(exp, Exp)                \
  X(expm1, Expm1)            \
  X(floor, Floor)            \
  X(isfinite, IsFinite)      \
  X(isinf, IsInf)            \
  X(isnan, IsNan)            \
  X(log, Log)                \
  X(log10, Log10)            \
  X(log1p, Log1p)            \
  X(log2, Log2)              \
  X(logical_not, LogicalNot) \
  X(negative, Negative)      \
  X(positive, Positive)      \
  X(reciprocal, Reciprocal)  \
  X(relu, Relu)              \
  X(rint, Rint)              \
  X(sigmoid, Sigmoid)        \
  X(sign, Sign)              \
  X(sin, Sin)                \
  X(sinh, Sinh)              \
  X(sqrt, Sqrt)              \
  X(square, Square)          \
  X(tan, Tan)                \
  X(tanh, Tanh)              \
  X(trunc, Trunc)

#define JIFFY_BINARY_OPS(X)          \
  X(add, Add)                        \
  X(atan2, Atan2)                    \
  X(bitwise_and, BitwiseAnd)         \
  X(bitwise_left_shift, LeftShift)   \
  X(bitwise_or, BitwiseOr)           \
  X(bitwise_right_shift, RightShift) \
  X(bitwise_xor, BitwiseXor)         \
  X(divide, Divide)                  \
  X(equal, Equal)                    \
  X(floor_divide, FloorDivide)       \
  X(greater, Greater)                \
  X(greater_equal, GreaterEqual)     \
  X(less, Less)                      \
  X(less_equal, LessEqual)           \
  X(logaddexp, LogAddExp)            \
  X(logical_and, LogicalAnd)         \
  X(logical_or, LogicalOr)           \
  X(logical_xor, LogicalXor)         \
  X(maximum, Maximum)                \
  X(minimum, Minimum)                \
  X(multiply, Multiply)              \
  X(not_equal, NotEqual)             \
  X(remainder, Remainder)            \
  X(subtract, Subtract)
