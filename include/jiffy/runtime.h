// Threads, memory and the kernels in use.
#pragma once

#include <cstdint>

namespace jiffy {

/// The most threads that one operation uses: what `set_num_threads`, `JIFFY_NUM_THREADS` or
/// `OMP_NUM_THREADS` says, or else the CPUs that this process's affinity and quota allow. Results
/// do not depend on it.
int get_num_threads();
void set_num_threads(int64_t count);

struct MemoryStats {
  int64_t reserved_bytes;      ///< Taken from the system: in use, or cached for reuse.
  int64_t system_allocations;  ///< How many requests the caches could not serve, so far.
};
MemoryStats memory_stats();

/// The kernels in use: "baseline", "avx2", "avx512" or "neon". `JIFFY_ISA` forces a set.
const char* instruction_set();

}  // namespace jiffy
