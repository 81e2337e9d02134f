// Which input pixels meet which output pixels in a convolution, and how the latter form tiles.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/convolution.h"

namespace jiffy::convolution {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

struct Axis : Sliding {
  int64_t inputs;
  int64_t taps;
  int64_t outputs;

  /// What an output reads through a tap. Outside [0, inputs) that is padding.
  int64_t source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - padding;
  }

  /// Those of some outputs that read no padding through a tap.
  Range inside(Range among, int64_t tap) const {
    const auto first_to_reach = [&](int64_t place) {
      const int64_t distance = std::max<int64_t>(place - source(0, tap), 0);
      return std::clamp(stride == 1 ? distance : divide_up(distance, stride), among.begin,
                        among.end);
    };
    return {first_to_reach(0), first_to_reach(inputs)};
  }
};

/// Some neighbouring output pixels, which read the input through some neighbouring taps. Pixels and
/// taps are numbered in row-major order, through all the images.
struct Run {
  int64_t pixel;
  int64_t pixels;
  int64_t tap;
  int64_t taps;
  int64_t source;  // what the first pixel reads through the first tap
};

struct Geometry {
  int64_t images;
  Axis down;
  Axis across;

  int64_t taps() const { return down.taps * across.taps; }
  int64_t image_pixels() const { return down.outputs * across.outputs; }
  int64_t pixels() const { return images * image_pixels(); }
  bool is_padded() const { return down.padding > 0 || across.padding > 0; }

  /// Calls `visit(run)` for everything but padding that a tile of pixels reads. With `join_taps`, a
  /// run has all the taps that read one stretch of memory, and otherwise it has one.
  template <class Visit>
  void for_each_run(Range tile, bool join_taps, const Visit& visit) const {
    for (int64_t line = tile.begin / across.outputs; line * across.outputs < tile.end; ++line) {
      const int64_t start = line * across.outputs;
      const Range part = {std::max<int64_t>(tile.begin - start, 0),
                          std::min(tile.end - start, across.outputs)};
      const int64_t image = line / down.outputs;
      for (int64_t tap_row = 0; tap_row < down.taps; ++tap_row) {
        const int64_t row = down.source(line - image * down.outputs, tap_row);
        if (row < 0 || row >= down.inputs) continue;
        const auto emit = [&](Range pixels, Range taps) {
          if (pixels.size() <= 0 || taps.size() <= 0) return;
          visit(Run{start + pixels.begin, pixels.size(), tap_row * across.taps + taps.begin,
                    taps.size(),
                    (image * down.inputs + row) * across.inputs +
                        across.source(pixels.begin, taps.begin)});
        };
        if (!join_taps || across.dilation != 1) {
          for (int64_t tap = 0; tap < across.taps; ++tap) {
            emit(across.inside(part, tap), {tap, tap + 1});
          }
          continue;
        }
        const Range whole = {across.inside(part, 0).begin,
                             across.inside(part, across.taps - 1).end};
        for (int64_t pixel = part.begin; pixel < part.end;) {
          const int64_t end = pixel == whole.begin && whole.size() > 0 ? whole.end : pixel + 1;
          const int64_t first = across.source(pixel, 0);
          emit({pixel, end},
               {std::max<int64_t>(-first, 0), std::min(across.taps, across.inputs - first)});
          pixel = end;
        }
      }
    }
  }
};

/// Cuts pixels into sections, and each section into even tiles. The last section may be short only
/// if a section is one tile.
struct Tiling {
  Tiling(int64_t pixels, int64_t section, int64_t largest_tile)
      : pixels(pixels),
        section(section),
        tile_size(divide_up(section, divide_up(section, largest_tile))),
        per_section(divide_up(section, tile_size)),
        count(divide_up(pixels, section) * per_section) {}

  Range operator[](int64_t i) const {
    const int64_t start = i / per_section * section;
    const int64_t begin = start + i % per_section * tile_size;
    return {begin, std::min({begin + tile_size, start + section, pixels})};
  }

  int64_t pixels;
  int64_t section;
  int64_t tile_size;
  int64_t per_section;
  int64_t count;
};

}  // namespace jiffy::convolution
