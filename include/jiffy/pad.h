// Putting borders round an array.
#pragma once

#include "jiffy/array.h"

namespace jiffy {

/// What `pad` puts beside `a b c`.
enum class PadMode : uint8_t {
  constant,
  edge,         // a a | a b c | c c
  reflect,      // c b | a b c | b a
  symmetric,    // b a | a b c | c b
  wrap,         // b c | a b c | a b
  linear_ramp,  // even steps from the edge to a given value
  maximum,
  minimum,
  mean,
  median,
};

struct PadOptions {
  PadMode mode = PadMode::constant;

  /// The constants, or the ends of the ramps: broadcast to (ndim, 2). Zero if there is no array.
  Array values = {};

  /// How many entries at the start and at the end of each axis a statistic is taken of: one length
  /// for all axes, or one for each. All entries by default.
  Shape sampled_before = {};
  Shape sampled_after = {};

  /// Whether a reflection is also turned upside down about the edge's value.
  bool odd = false;
};

/// A copy with borders. Each list holds one width for all axes, or one for each. Axes are padded in
/// order, so a corner comes from the last.
Array pad(const Array& x, Dims before, Dims after, const PadOptions& options = {});

}  // namespace jiffy
