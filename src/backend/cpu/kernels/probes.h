// Loops that do nothing but load the machine, from which the benchmarks learn its limits.
#pragma once

#include <cstdint>

namespace jiffy::kernels {

/// A memory probe's sizes are multiples of this, and its pointers are aligned to 64 bytes.
inline constexpr int64_t probe_unit = 1024;

/// Which way through memory is faster depends on the processor, and on where the data lies.
enum class ProbeStyle : uint8_t {
  plain,    // vector loads and stores, in one stream
  streams,  // reads four streams at once, and writes by the C library
};

struct ProbeKernels {
  /// Copies as many bytes as both have, then reads the rest of `from` or zeroes the rest of `to`.
  /// Returns the bitwise or of the words that it only read.
  uint64_t (*memory)(void* to, int64_t written, const void* from, int64_t read, ProbeStyle style);

  /// Makes at least `count` multiply-adds in registers, and returns how many.
  int64_t (*float32_multiply_adds)(int64_t count);
  int64_t (*float64_multiply_adds)(int64_t count);
};

}  // namespace jiffy::kernels
