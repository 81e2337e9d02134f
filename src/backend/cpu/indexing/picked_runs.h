// The general way to move elements between an indexed array and a contiguous one of the gathered
// shape.
#pragma once

#include "primitives/indexing.h"

namespace jiffy::cpu {

/// A call of a gather or a scatter.
struct IndexingCall {
  Inputs inputs;
  primitives::IndexingParams params;
};

// Each checks every index before it writes anything, and takes 8 bytes of scratch for each.

void read_picked(const IndexingCall& call, const Array& indexed, const Array& packed);

/// The last write to a place wins.
void write_picked(const IndexingCall& call, const Array& indexed, const Array& packed);

/// Each place gets its terms in the order of the indices. Half precision is added up in float32,
/// with up to 48 more bytes for each index, or float32 copies of arrays no larger than 4 x
/// `packed`.
void add_picked(const IndexingCall& call, const Array& indexed, const Array& packed);

}  // namespace jiffy::cpu
