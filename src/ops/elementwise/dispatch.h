// From the operands of an elementwise function to a call of its primitive.
#pragma once

#include "primitives/elementwise.h"

namespace jiffy {

/// Broadcasts and promotes. If `out` is given it writes there, and returns no array.
Array apply_elementwise(const primitives::Elementwise& op, std::span<const Operand* const> operands,
                        const Array* out);

/// The same. The CPU back end defines these, and sends small, plain, contiguous arrays of one dtype
/// and shape, and numbers, straight to its kernel. They pass on any other call themselves, since a
/// caller that did so would add 4% to `a + b`.
Array apply_elementwise(const primitives::Elementwise& op, const Operand& x, const Array* out);
Array apply_elementwise(const primitives::Elementwise& op, const Operand& x, const Operand& y,
                        const Array* out);
Array apply_elementwise(const primitives::Elementwise& op, const Operand& x, const Operand& y,
                        const Operand& z, const Array* out);

}  // namespace jiffy
