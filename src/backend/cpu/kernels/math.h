// Elementary functions of float and double vectors, in `jiffy::kernels::JIFFY_ISA::math`.
//
// Every function here
//   - is within 4 ULP over the whole range, subnormals included (`logaddexp` states an exception);
//   - gives C99's special values;
//   - gives a lane bits that depend on that lane's input alone. A test of the whole vector may skip
//     work, but never chooses between two ways to compute one lane;
//   - stays in vector code for a lane of zero, which is how loops pad their tails. The exception is
//     the double `pow`, which is libm's.
//
// xsimd supplies only arithmetic: its own functions overflow early, flush subnormal results, or
// choose an algorithm by looking at all lanes. Write `math::exp(x)` in full, since
// argument-dependent lookup finds xsimd's too.
#pragma once

#include "backend/cpu/kernels/math_erf.h"
#include "backend/cpu/kernels/math_exponential.h"
#include "backend/cpu/kernels/math_inverse_hyperbolic.h"
#include "backend/cpu/kernels/math_inverse_trigonometric.h"
#include "backend/cpu/kernels/math_logarithm.h"
#include "backend/cpu/kernels/math_power.h"
#include "backend/cpu/kernels/math_trigonometric.h"
