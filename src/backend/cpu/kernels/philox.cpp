// The blocks of Philox4x32-10.
#include "backend/cpu/kernels/philox.h"

#include "backend/cpu/kernels/install.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

uint32_t low(uint64_t word) { return static_cast<uint32_t>(word); }
uint32_t high(uint64_t word) { return static_cast<uint32_t>(word >> 32); }

void philox(uint32_t* out, int64_t blocks, uint64_t key, uint64_t position, uint64_t stream) {
  for (int64_t i = 0; i < blocks; ++i) {
    uint32_t a = low(position + i);
    uint32_t b = high(position + i);
    uint32_t c = low(stream);
    uint32_t d = high(stream);
#pragma GCC unroll 10
    for (uint32_t round = 0; round < philox_rounds; ++round) {
      const uint64_t first = philox_multipliers[0] * a;
      const uint64_t second = philox_multipliers[1] * c;
      a = high(second) ^ b ^ (low(key) + round * philox_key_steps[0]);
      b = low(second);
      c = high(first) ^ d ^ (high(key) + round * philox_key_steps[1]);
      d = low(first);
    }
    out[4 * i] = a;
    out[4 * i + 1] = b;
    out[4 * i + 2] = c;
    out[4 * i + 3] = d;
  }
}

}  // namespace

void install_philox(Table& table) { table.philox = philox; }

}  // namespace jiffy::kernels::JIFFY_ISA
