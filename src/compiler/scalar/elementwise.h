// The scalar IR of the elementwise functions.
#pragma once

#include "compiler/scalar/program.h"
#include "primitives/elementwise_functions.h"

namespace jiffy::compiler::scalar {

/// What `function` does to one element of `computed`, a dtype that its primitive `computes_in`.
/// The inputs and results have the primitive's `operand_dtype`s, with a complex one's real part
/// before its imaginary part.
Program elementwise_program(ElementwiseFunction function, DType computed, Target target);

}  // namespace jiffy::compiler::scalar
