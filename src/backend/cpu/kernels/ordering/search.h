// Looking values up among sorted ones. The dtypes may differ, and are compared exactly.
#pragma once

#include "backend/cpu/kernels/ordering/sort_keys.h"
#include "primitives/ordering_kinds.h"

namespace jiffy::kernels::order {

/// Elements in ascending order. If they are not, results are arbitrary but in range.
struct Haystack {
  Elements elements;
  int64_t stride = 1;
  const int64_t* sorter = nullptr;  // If given, the positions of the elements in ascending order.
};

/// With so few needles, `search` reads only the elements that it comes to. With more, it is several
/// times faster on a contiguous haystack of the needles' dtype. A probe costs about as much as
/// encoding ten elements, and a needle takes ten or twenty.
constexpr bool is_worth_probing(int64_t elements, int64_t needles) {
  return needles <= 1 + elements / 128;
}

/// Returns false if it met a position of the sorter's that is out of range.
bool search(const Haystack& haystack, Elements needles, SearchSide side, int64_t* out);

/// Writes whether each needle equals an element, or with `invert` whether it equals none. NaN
/// equals nothing.
void find_members(Elements sorted, Elements needles, bool invert, uint8_t* out);

/// Whether no element is below the one before it. It ignores the sorter.
bool is_ascending(const Haystack& haystack);

}  // namespace jiffy::kernels::order
