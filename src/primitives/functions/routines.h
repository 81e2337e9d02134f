// All that an elementwise function needs from outside: routines of the C library, and errors.
#pragma once

#include <cstdint>

// X(C's name, number of arguments). `fmod` and `nextafter` are exact, and also serve in float32.
// The others are called in float64 only, and their last bits depend on the C library.
#define JIFFY_REAL_ROUTINES(X) \
  X(atan2, 2)                  \
  X(cbrt, 1)                   \
  X(cos, 1)                    \
  X(exp2, 1)                   \
  X(expm1, 1)                  \
  X(fmod, 2)                   \
  X(log1p, 1)                  \
  X(nextafter, 2)              \
  X(pow, 2)                    \
  X(sin, 1)                    \
  X(tan, 1)

// These take and give complex128.
#define JIFFY_COMPLEX_ROUTINES(X) \
  X(cacos, 1)                     \
  X(cacosh, 1)                    \
  X(casin, 1)                     \
  X(casinh, 1)                    \
  X(catan, 1)                     \
  X(catanh, 1)                    \
  X(ccos, 1)                      \
  X(ccosh, 1)                     \
  X(cexp, 1)                      \
  X(clog, 1)                      \
  X(cpow, 2)                      \
  X(csin, 1)                      \
  X(csinh, 1)                     \
  X(csqrt, 1)                     \
  X(ctan, 1)                      \
  X(ctanh, 1)

// Why an element may have no result: X(name, message of the ValueError).
#define JIFFY_FAULTS(X) \
  X(negative_power, "pow: integers cannot be raised to negative integer powers; use a float")

namespace jiffy::functions {

#define JIFFY_ENUMERATE(name, ...) name,
enum class Routine : uint8_t {
  JIFFY_REAL_ROUTINES(JIFFY_ENUMERATE) JIFFY_COMPLEX_ROUTINES(JIFFY_ENUMERATE)
};
enum class Fault : uint8_t { JIFFY_FAULTS(JIFFY_ENUMERATE) };
#undef JIFFY_ENUMERATE

/// Throws the error that users see.
[[noreturn]] void throw_fault(Fault fault);

}  // namespace jiffy::functions
