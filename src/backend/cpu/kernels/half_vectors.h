// Converting runs of half-precision numbers to and from float32.
#pragma once

#include "backend/cpu/kernels/simd.h"
#include "core/half.h"

namespace jiffy::kernels::JIFFY_ISA {

// The compiler vectorises these, which are a few integer operations for each element.
template <class H>
void widen(float* __restrict out, const H* __restrict in, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = in[i].widen();
}

template <class H>
void narrow(H* __restrict out, const float* __restrict in, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = H::from(in[i]);
}

// The processor's own conversions keep part of a NaN's payload, so even a tail must use them.
#if defined(__F16C__)
inline void widen(float* out, const Float16* in, int64_t count) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + 8 <= count; i += 8) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + i));
    _mm256_storeu_ps(out + i, _mm256_cvtph_ps(halves));
  }
  for (; i < count; ++i) out[i] = _cvtsh_ss(in[i].bits);
}

inline void narrow(Float16* out, const float* in, int64_t count) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + 8 <= count; i += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(in + i), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i), halves);
  }
  for (; i < count; ++i) out[i].bits = _cvtss_sh(in[i], _MM_FROUND_TO_NEAREST_INT);
}
#elif defined(__aarch64__)
inline void widen(float* out, const Float16* in, int64_t count) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    vst1q_f32(out + i, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&in[i].bits))));
  }
  for (; i < count; ++i) out[i] = __builtin_bit_cast(__fp16, in[i].bits);
}

inline void narrow(Float16* out, const float* in, int64_t count) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    vst1_u16(&out[i].bits, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(in + i))));
  }
  for (; i < count; ++i) out[i].bits = __builtin_bit_cast(uint16_t, static_cast<__fp16>(in[i]));
}
#endif

}  // namespace jiffy::kernels::JIFFY_ISA
