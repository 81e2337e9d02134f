// Finding the nonzero elements. The host must learn their number, which is the result's length.
#include <algorithm>

#include "core/transform.h"
#include "jiffy/indexing.h"
#include "jiffy/join.h"
#include "jiffy/reductions.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/creation.h"
#include "primitives/indexing.h"

namespace jiffy {
namespace {

// `coordinates` has a place for each axis, or just one for positions in the flattened array.
void find_nonzero(const Array& x, std::span<Array> coordinates) {
  if (is_traced(x)) return find_nonzero(concrete("nonzero", x), coordinates);
  if (fast_path::try_nonzero(x, coordinates)) return;
  note_read("nonzero");
  Array flags = astype(x, bool_, false);
  if (coordinates.size() == 1) flags = arranging::flattened(flags);
  const auto count = count_nonzero(flags).item<int64_t>();
  std::ranges::copy(primitives::nonzero_p.bind_all({&flags}, {count}), coordinates.begin());
}

}  // namespace

Array flatnonzero(const Array& x) {
  Array positions;
  find_nonzero(x, {&positions, 1});
  return positions;
}

std::vector<Array> nonzero(const Array& x) {
  if (x.ndim() == 0) fail<ValueError>("nonzero: needs at least one dimension");
  std::vector<Array> coordinates(x.ndim());
  find_nonzero(x, coordinates);
  return coordinates;
}

Array argwhere(const Array& x) {
  if (x.ndim() == 0) return zeros({flatnonzero(x).size(), 0}, int64, device_of(x));
  return stack(nonzero(x), 1);
}

}  // namespace jiffy
