// Approximations of the elementary functions, in float32 and float64.
//
// Every function here
//   - is within 4 ULP over the whole range, subnormals included (`logaddexp` states an exception);
//   - gives C99's special values;
//   - gives a lane bits that depend on that lane's input alone. A test of the whole vector may skip
//     work, but never chooses between two ways to compute one lane;
//   - stays in vector code for a lane of zero, which is how loops pad their tails. The exception is
//     the double `pow`, which is libm's.
//
// Write `math::exp(x)` in full, since for a vector argument-dependent lookup finds xsimd's too.
#pragma once

#include "primitives/functions/math/erf.h"
#include "primitives/functions/math/exponential.h"
#include "primitives/functions/math/inverse_hyperbolic.h"
#include "primitives/functions/math/inverse_trigonometric.h"
#include "primitives/functions/math/logarithm.h"
#include "primitives/functions/math/power.h"
#include "primitives/functions/math/trigonometric.h"
