// Hashing a few words at a time.
#pragma once

#include <bit>
#include <cstdint>

namespace jiffy::compiler {

constexpr uint64_t mixed(uint64_t hash, int64_t word) {
  return std::rotl((hash ^ static_cast<uint64_t>(word)) * 0x9E3779B97F4A7C15, 29);
}

}  // namespace jiffy::compiler
