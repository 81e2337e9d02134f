// Copies with entries added or removed along an axis, and the differences between neighbours.
// Without an axis, the array is flattened first.
#pragma once

#include <optional>

#include "jiffy/array.h"

namespace jiffy {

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

/// Each entry less the one before it, `order` times over. Bools give whether they differ. `before`
/// and `after` are joined to the ends first; a scalar makes one entry.
Array diff(const Array& x, int64_t order = 1, int64_t axis = -1,
           const std::optional<Operand>& before = {}, const std::optional<Operand>& after = {});

}  // namespace jiffy
