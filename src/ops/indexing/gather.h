// Reading and writing through integer arrays.
#pragma once

#include "core/shape.h"
#include "jiffy/array.h"
#include "jiffy/choose_and_put.h"

namespace jiffy {

namespace primitives {
class BoundIndex;
class Scatter;
}  // namespace primitives

/// Integer arrays that index consecutive axes of an array, one axis each. They broadcast together,
/// and their shape takes the place of those axes. Any on the host are moved to the array's device.
struct Picks {
  detail::SmallVector<Array, 4> indices;
  int first_axis = 0;
  AxisMask named_axes = 0;  // the axes as the user knows them, for error messages
};

/// Throws IndexError unless they are integers.
void check_indices(const char* operation, const Array& indices);

/// The picks of `take`, checked: `indices` along one axis of `x`.
Picks picks_on_axis(const char* operation, const Array& x, const Array& indices, int64_t axis);

/// The picks of `take_along_axis` from an array of `shape`: `indices` along `axis`, and every
/// position in turn along the others.
Picks picks_along_axis(Dims shape, const Array& indices, int axis);

Array gather(const Array& x, const Picks& picks);

/// Writes `values`, broadcast to the shape that `gather` returns. The last write to a place wins.
void scatter(const Array& target, const Picks& picks, const Operand& values);

/// The same, but adds.
void accumulate(const Array& target, const Picks& picks, const Operand& values);

/// Either, by the primitive.
void write_through(const primitives::Scatter& write, const Array& target, const Picks& picks,
                   const Operand& values);

/// Integers as int64 positions in [0, size).
Array bounded(const primitives::BoundIndex& bound, const Array& indices, int64_t size,
              IndexMode mode);

}  // namespace jiffy
