#include "backend/cpu/kernels/install.h"
#include "backend/cpu/kernels/simd.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

using Words = Vector<uint64_t>;
constexpr int64_t width = lanes<uint64_t>;

// Reads four vectors, `apart` words from each other, at each of `steps` places.
uint64_t read_words(const uint64_t* from, int64_t steps, int64_t step, int64_t apart) {
  Words seen[4] = {0, 0, 0, 0};
  for (int64_t i = 0; i < steps; ++i, from += step) {
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) seen[k] |= Words::load_aligned(from + k * apart);
  }
  uint64_t words[width];
  (seen[0] | seen[1] | seen[2] | seen[3]).store_unaligned(words);
  uint64_t all = 0;
  for (const uint64_t word : words) all |= word;
  return all;
}

template <class Source>
void write_words(uint64_t* to, int64_t count, const Source& source) {
  for (int64_t i = 0; i < count; i += 4 * width) {
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) source(i + k * width).store_aligned(to + i + k * width);
    asm volatile("");  // or the compiler makes the loop a call of the C library
  }
}

uint64_t memory(void* to, int64_t written, const void* from, int64_t read, ProbeStyle style) {
  auto* out = static_cast<uint64_t*>(to);
  const auto* in = static_cast<const uint64_t*>(from);
  const int64_t copied = smaller(written, read) / 8;
  const int64_t zeroed = written / 8 - copied;
  const int64_t steps = (read / 8 - copied) / (4 * width);
  if (style == ProbeStyle::streams) {
    std::memcpy(out, in, copied * 8);
    std::memset(out + copied, 0, zeroed * 8);
    return read_words(in + copied, steps, width, steps * width);
  }
  write_words(out, copied, [in](int64_t i) { return Words::load_aligned(in + i); });
  write_words(out + copied, zeroed, [](int64_t /*i*/) { return Words(0); });
  return read_words(in + copied, steps, 4 * width, width);
}

// Independent sums: more than the units times their latency, and few enough for the registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int chains = 24;
#else
constexpr int chains = 12;
#endif

template <class T>
int64_t multiply_adds(int64_t count) {
  // The factor is too small to move a sum, so all stay normal. The compiler can neither know that
  // nor drop them. NEON's instruction adds in place, so a sum must be its own addend.
  volatile T opaque = 1e-17;
  const Vector<T> factor(opaque);
  Vector<T> sums[chains];
#pragma GCC unroll 24
  for (int k = 0; k < chains; ++k) sums[k] = Vector<T>(opaque);
  int64_t done = 0;
  for (; done < count; done += chains * lanes<T>) {
#pragma GCC unroll 24
    for (int k = 0; k < chains; ++k) sums[k] = xsimd::fma(sums[k], factor, sums[k]);
  }
  Vector<T> total = factor;
#pragma GCC unroll 24
  for (int k = 0; k < chains; ++k) total += sums[k];
  opaque = xsimd::reduce_add(total);
  return done;
}

}  // namespace

void install_probes(Table& table) {
  table.probes = {memory, multiply_adds<float>, multiply_adds<double>};
}

}  // namespace jiffy::kernels::JIFFY_ISA
