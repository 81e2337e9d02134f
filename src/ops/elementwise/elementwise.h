// Elementwise ops that are not public. src/primitives/functions/training.h defines them.
#pragma once

#include "jiffy/array.h"

namespace jiffy {

Array huber(const Operand& error, const Operand& delta);
Array through_tanh(const Operand& x, const Operand& y);
Array where_positive(const Operand& x, const Operand& y);
void interpolate(const Operand& from, const Operand& to, const Operand& fraction, const Array& out);

}  // namespace jiffy
