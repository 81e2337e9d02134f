// The choices in sorting and searching, which kernels share with the primitives.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace jiffy {

/// In each of them, equal elements keep their order.
enum class Arrangement : uint8_t {
  ascending,
  descending,
  partition,  // Those below the element of rank k, its equals, and those above, each in their
              // order.
  largest,    // Only the k largest, in descending order. NaN is the largest of all.
};

enum class SearchSide : uint8_t {
  left,         // How many elements are below the needle.
  right,        // How many are not above it.
  right_inner,  // The same, but one fewer for a needle that equals the last element.
};

constexpr const char* name_of(Arrangement arrangement) {
  return std::array{"ascending", "descending", "partition",
                    "largest"}[static_cast<size_t>(arrangement)];
}

constexpr const char* name_of(SearchSide side) {
  return std::array{"left", "right", "right_inner"}[static_cast<size_t>(side)];
}

}  // namespace jiffy
