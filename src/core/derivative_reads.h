// Which values a derivative needs, so that `grad` keeps no others.
#pragma once

#include <cstdint>

namespace jiffy {

using Reads = uint8_t;

inline constexpr Reads reads_nothing = 0;
inline constexpr Reads reads_output = 1;
inline constexpr Reads reads_x = 2;     // the first input
inline constexpr Reads reads_y = 4;     // the second
inline constexpr Reads reads_rest = 8;  // all later ones
inline constexpr Reads reads_xy = reads_x | reads_y;

constexpr bool reads_input(Reads reads, int input) {
  return (reads & (input == 0 ? reads_x : input == 1 ? reads_y : reads_rest)) != 0;
}

}  // namespace jiffy
