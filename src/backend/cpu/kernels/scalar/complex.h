// Elementary functions of complex numbers, with C99's branch cuts and special values. complex64
// goes through them too, and is rounded once.
#pragma once

#include "core/complex.h"

namespace jiffy::kernels::complex_math {

using Wide = Complex<double>;

Wide acos(Wide z);
Wide acosh(Wide z);
Wide asin(Wide z);
Wide asinh(Wide z);
Wide atan(Wide z);
Wide atanh(Wide z);
Wide cos(Wide z);
Wide cosh(Wide z);
Wide exp(Wide z);
Wide exp2(Wide z);
Wide expm1(Wide z);
Wide log(Wide z);
Wide log10(Wide z);
Wide log1p(Wide z);
Wide log2(Wide z);
Wide sin(Wide z);
Wide sinh(Wide z);
Wide sqrt(Wide z);
Wide tan(Wide z);
Wide tanh(Wide z);
Wide pow(Wide base, Wide exponent);

}  // namespace jiffy::kernels::complex_math
