// The distributions that need a fixed number of bits, and so are drawn a tile at a time.
#include <cmath>
#include <numbers>

#include "backend/cpu/random/samplers.h"
#include "core/element_types.h"

namespace jiffy::cpu::random {
namespace {

using primitives::Distribution;
using primitives::DrawParams;

// Turns random words into `count` elements, a tile at most.
using Sampler = void (*)(void* out, const uint32_t* words, int64_t count, const DrawParams& params);

template <class T>
void map(ElementwiseFunction function, T* to, const void* from, int64_t count) {
  kernels::elementwise_loop(function, dtype_of<T>)(to, &from, count, 0);
}

// In [0, 1), from as many bits as the significand holds.
template <class T>
T unit_interval(const uint32_t* words, int64_t i) {
  if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(static_cast<int32_t>(words[i] >> 8)) * 0x1p-24F;
  } else {
    return static_cast<double>(static_cast<int64_t>(wide_word(words, i) >> 11)) * 0x1p-53;
  }
}

// In (0, 1], from all the bits, so that the normal's tails reach 6.7 and 9.4 deviations.
template <class T>
T positive_fraction(const uint32_t* words, int64_t i) {
  if constexpr (std::is_same_v<T, float>) {
    return (static_cast<float>(words[i]) + 0.5F) * 0x1p-32F;
  } else {
    return (static_cast<double>(wide_word(words, i)) + 0.5) * 0x1p-64;
  }
}

template <class T>
void sample_uniform(void* out, const uint32_t* words, int64_t count, const DrawParams& /*params*/) {
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = unit_interval<T>(words, i);
}

// Box and Muller's method: two uniforms give a radius and an angle, and so two normals.
template <class T>
void sample_normal(void* out, const uint32_t* words, int64_t count, const DrawParams& /*params*/) {
  constexpr int64_t most_pairs = tile_blocks * words_per_block * sizeof(uint32_t) / sizeof(T) / 2;
  const int64_t pairs = (count + 1) / 2;
  T radii[most_pairs];
  T sines[most_pairs];
  T cosines[most_pairs];
  for (int64_t i = 0; i < pairs; ++i) {
    radii[i] = positive_fraction<T>(words, 2 * i);
    sines[i] = (unit_interval<T>(words, 2 * i + 1) * 2 - 1) * std::numbers::pi_v<T>;
  }
  map(ElementwiseFunction::log, radii, radii, pairs);
  for (int64_t i = 0; i < pairs; ++i) radii[i] *= -2;
  map(ElementwiseFunction::sqrt, radii, radii, pairs);
  map(ElementwiseFunction::cos, cosines, sines, pairs);
  map(ElementwiseFunction::sin, sines, sines, pairs);
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] = radii[i / 2] * (i % 2 == 0 ? cosines : sines)[i / 2];
  }
}

// Replaces fractions in (0, 1), in place, by the values that have them as quantiles from one end.
using Quantiles = void (*)(double* x, int64_t count);

void exponential_quantiles(double* x, int64_t count) {
  map(ElementwiseFunction::log, x, x, count);
  for (int64_t i = 0; i < count; ++i) x[i] = -x[i];
}

void gumbel_quantiles(double* x, int64_t count) {
  exponential_quantiles(x, count);
  exponential_quantiles(x, count);
}

void logistic_quantiles(double* x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) x[i] /= 1 - x[i];
  map(ElementwiseFunction::log, x, x, count);
}

void laplace_quantiles(double* x, int64_t count) {
  double tails[tile_blocks * words_per_block];
  for (int64_t i = 0; i < count; ++i) tails[i] = 1 - std::abs(2 * x[i] - 1);
  map(ElementwiseFunction::log, tails, tails, count);
  for (int64_t i = 0; i < count; ++i) x[i] = std::copysign(tails[i], x[i] - 0.5);
}

void cauchy_quantiles(double* x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) x[i] = (x[i] - 0.5) * std::numbers::pi;
  map(ElementwiseFunction::tan, x, x, count);
}

// In float64 for either dtype, since a float32 fraction is too coarse near 1 to make a tail.
template <Quantiles Invert, class T>
void sample_by_inversion(void* out, const uint32_t* words, int64_t count,
                         const DrawParams& /*params*/) {
  double x[tile_blocks * words_per_block];
  for (int64_t i = 0; i < count; ++i) {
    x[i] = sizeof(T) == 4 ? (words[i] + 0.5) * 0x1p-32 : open_fraction(wide_word(words, i));
  }
  Invert(x, count);
  kernels::copy_kernel(float64, dtype_of<T>)({out, x, 1, count, 0, 1, 0, 1});
}

template <Sampler Single, Sampler Double>
Sampler float_sampler(DType dtype) {
  return dtype == float32 ? Single : Double;
}

template <Quantiles Invert>
constexpr auto inverting =
    float_sampler<sample_by_inversion<Invert, float>, sample_by_inversion<Invert, double>>;

void sample_words(void* out, const uint32_t* words, int64_t count, const DrawParams& /*params*/) {
  for (int64_t i = 0; i < count; ++i) static_cast<uint64_t*>(out)[i] = wide_word(words, i);
}

template <class T>
void sample_integers(void* out, const uint32_t* words, int64_t count, const DrawParams& params) {
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t step = scaled(wide_word(words, 2 * i), wide_word(words, 2 * i + 1), params.span);
    static_cast<T*>(out)[i] = static_cast<T>(static_cast<uint64_t>(params.lowest) + step);
  }
}

Sampler sampler_of(Distribution distribution, DType dtype) {
  switch (distribution) {
    case Distribution::words:
      return sample_words;
    case Distribution::uniform:
      return float_sampler<sample_uniform<float>, sample_uniform<double>>(dtype);
    case Distribution::normal:
      return float_sampler<sample_normal<float>, sample_normal<double>>(dtype);
    case Distribution::exponential:
      return inverting<exponential_quantiles>(dtype);
    case Distribution::gumbel:
      return inverting<gumbel_quantiles>(dtype);
    case Distribution::logistic:
      return inverting<logistic_quantiles>(dtype);
    case Distribution::laplace:
      return inverting<laplace_quantiles>(dtype);
    case Distribution::cauchy:
      return inverting<cauchy_quantiles>(dtype);
    default:
      return visit_real_dtype(dtype, []<class T>() -> Sampler {
        if constexpr (std::is_integral_v<T>) return sample_integers<T>;
        return nullptr;
      });
  }
}

}  // namespace

void draw_standard(Distribution distribution, const Array& state, const DrawParams& params,
                   const Array& out) {
  const int64_t per_block = distribution == Distribution::integers ? 1
                            : out.dtype() == float32               ? 4
                                                                   : 2;
  const int64_t rows = element_count(out.shape().slice(0, params.row_axes));
  const int64_t size = rows == 1 ? out.size() : out.size() / rows;
  const int64_t blocks = (size + per_block - 1) / per_block;
  const Ticket start = advance(state, blocks);
  const Sampler sample = sampler_of(distribution, out.dtype());
  const int64_t tiles = (blocks + tile_blocks - 1) / tile_blocks;
  parallel_ranges(rows * tiles, 32 * tile_blocks / std::min(blocks, tile_blocks),
                  [&](int64_t tile, int64_t end) {
                    uint32_t words[tile_blocks * words_per_block];
                    for (; tile < end; ++tile) {
                      const int64_t row = tile / tiles;
                      const int64_t block = tile % tiles * tile_blocks;
                      const int64_t count = std::min(tile_blocks, blocks - block);
                      kernels::table.philox(words, count, start.key, start.position + block, row);
                      const int64_t first = block * per_block;
                      sample(bytes_of(out) + (row * size + first) * out.itemsize(), words,
                             std::min(count * per_block, size - first), params);
                    }
                  });
}

}  // namespace jiffy::cpu::random
