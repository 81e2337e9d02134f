// Every elementwise definition.
#pragma once

#include "primitives/functions/arithmetic.h"
#include "primitives/functions/complex.h"
#include "primitives/functions/floats.h"
#include "primitives/functions/logic.h"
#include "primitives/functions/training.h"
#include "primitives/functions/transcendental.h"
#include "primitives/functions/trigonometry.h"

namespace jiffy::functions::inline JIFFY_ISA {

template <ElementwiseFunction function>
struct Listed;

#define JIFFY_LIST(name, Definition) \
  template <>                        \
  struct Listed<ElementwiseFunction::name> : std::type_identity<Definition> {};
JIFFY_ELEMENTWISE_OPS(JIFFY_LIST)
#undef JIFFY_LIST

template <ElementwiseFunction function>
using DefinitionOf = typename Listed<function>::type;

}  // namespace jiffy::functions::inline JIFFY_ISA
