// Choosing among arrays element by element, and writing at flat positions or along an axis.
#pragma once

#include <optional>
#include <span>

#include "jiffy/array.h"

namespace jiffy {

/// What becomes of an index that is out of range.
enum class IndexMode : uint8_t { raise, wrap, clip };

/// At each place, the choice of the first condition that holds there. All broadcast together.
Array select(std::span<const Array> conditions, std::span<const Operand> choices,
             const Operand& otherwise = 0);

/// At each place, the choice whose number `indices` holds there. All broadcast together.
Array choose(const Array& indices, std::span<const Operand> choices,
             IndexMode mode = IndexMode::raise);

/// Writes `values`, repeated if they are too few, at indices into the elements in row-major order.
void put(const Array& x, const Array& indices, const Operand& values,
         IndexMode mode = IndexMode::raise);

/// Writes `values` where `take_along_axis` reads.
void put_along_axis(const Array& x, const Array& indices, const Operand& values,
                    std::optional<int64_t> axis = -1);

}  // namespace jiffy
