// Adding, removing, choosing and replacing entries. Without an axis, the array is flattened first.
#pragma once

#include <optional>
#include <span>

#include "jiffy/array.h"

namespace jiffy {

/// What becomes of an index that is out of range.
enum class IndexMode : uint8_t { raise, wrap, clip };

/// `concat` of the two.
Array append(const Array& x, const Operand& values, std::optional<int64_t> axis = {});

/// A copy with new entries before `position`, in the dtype of `x`. The first axis of `values`, once
/// it has as many as `x`, runs over the new entries.
Array insert(const Array& x, int64_t position, const Operand& values,
             std::optional<int64_t> axis = {});

/// A copy with a new entry before each of `positions`, or any number before a lone one. Here `axis`
/// of `values` runs over the new entries.
Array insert_at(const Array& x, Dims positions, const Operand& values,
                std::optional<int64_t> axis = {});

/// A copy without the entries at `positions`: Python's `delete`.
Array erase(const Array& x, Dims positions, std::optional<int64_t> axis = {});

/// The entries for which a vector is nonzero. It may be shorter than the axis.
Array compress(const Array& condition, const Array& x, std::optional<int64_t> axis = {});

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

/// Each entry less the one before it, `order` times over. Bools give whether they differ. `before`
/// and `after` are joined to the ends first; a scalar makes one entry.
Array diff(const Array& x, int64_t order = 1, int64_t axis = -1,
           const std::optional<Operand>& before = {}, const std::optional<Operand>& after = {});

}  // namespace jiffy
