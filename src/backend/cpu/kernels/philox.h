// Philox4x32-10's constants, from Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy
// as 1, 2, 3".
#pragma once

#include <cstdint>

namespace jiffy::kernels {

inline constexpr uint64_t philox_multipliers[2] = {0xD2511F53, 0xCD9E8D57};
inline constexpr uint32_t philox_key_steps[2] = {0x9E3779B9, 0xBB67AE85};
inline constexpr uint32_t philox_rounds = 10;

}  // namespace jiffy::kernels
