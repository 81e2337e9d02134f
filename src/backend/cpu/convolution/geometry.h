// Which input pixels meet which output pixels in a convolution, and how the latter form tiles.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "backend/cpu/strided.h"
#include "primitives/convolution.h"

namespace jiffy::convolution {

/// Bounds on the partial sums of the weights' cotangent.
inline constexpr int64_t most_slices = 16;
inline constexpr int64_t most_slice_bytes = 16 << 20;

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

  /// The taps through which an output reads no padding.
  Range taps_inside(int64_t position) const {
    const auto first_to_reach = [&](int64_t place) {
      const int64_t distance = std::max<int64_t>(place - source(position, 0), 0);
      return std::min(dilation == 1 ? distance : divide_up(distance, dilation), taps);
    };
    return {first_to_reach(0), first_to_reach(inputs)};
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

/// A run through the same taps of several rows, and through no others. It has no rows if its pixels
/// read only padding.
struct Stretch : Run {
  int64_t rows;
};

struct Geometry {
  int64_t images;
  Axis down;
  Axis across;

  int64_t taps() const { return down.taps * across.taps; }
  int64_t image_pixels() const { return down.outputs * across.outputs; }
  int64_t pixels() const { return images * image_pixels(); }
  bool is_padded() const { return down.padding > 0 || across.padding > 0; }

  /// Calls `visit(stretch)` for all the pixels of a tile, in order.
  template <class Visit>
  void for_each_stretch(Range tile, const Visit& visit) const {
    for_each_line(tile, [&](int64_t start, Range part, int64_t image, int64_t height) {
      const Range rows = down.taps_inside(height);
      const int64_t row = image * down.inputs + down.source(height, rows.begin);
      const Range whole = {across.inside(part, 0).begin, across.inside(part, across.taps - 1).end};
      for (int64_t pixel = part.begin; pixel < part.end;) {
        const int64_t end = pixel == whole.begin && whole.size() > 0 ? whole.end : pixel + 1;
        const Range taps = across.taps_inside(pixel);
        const bool is_blank = rows.size() <= 0 || taps.size() <= 0;
        visit(is_blank
                  ? Stretch{{start + pixel, end - pixel, 0, 0, 0}, 0}
                  : Stretch{{start + pixel, end - pixel, rows.begin * across.taps + taps.begin,
                             taps.size(), row * across.inputs + across.source(pixel, taps.begin)},
                            rows.size()});
        pixel = end;
      }
    });
  }

  /// From one row of taps to the next, in pixels of the input. With a single row it is never used.
  int64_t source_row_step() const { return down.taps > 1 ? down.dilation * across.inputs : 0; }

  /// Calls `visit(run)` for everything but padding that a tile of pixels reads. A run has all the
  /// taps that read one piece of memory.
  template <class Visit>
  void for_each_run(Range tile, const Visit& visit) const {
    if (across.dilation == 1) {
      return for_each_stretch(tile, [&](Stretch stretch) {
        for (int64_t row = 0; row < stretch.rows; ++row) {
          visit(stretch);
          stretch.tap += across.taps;
          stretch.source += source_row_step();
        }
      });
    }
    for_each_line(tile, [&](int64_t start, Range part, int64_t image, int64_t height) {
      const Range rows = down.taps_inside(height);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t source = (image * down.inputs + down.source(height, row)) * across.inputs;
        for (int64_t tap = 0; tap < across.taps; ++tap) {
          const Range pixels = across.inside(part, tap);
          if (pixels.size() <= 0) continue;
          visit(Run{start + pixels.begin, pixels.size(), row * across.taps + tap, 1,
                    source + across.source(pixels.begin, tap)});
        }
      }
    });
  }

  /// Calls `visit(first pixel, part in the tile, image, height)` for each line that a tile touches.
  template <class Visit>
  void for_each_line(Range tile, const Visit& visit) const {
    for (int64_t line = tile.begin / across.outputs; line * across.outputs < tile.end; ++line) {
      const int64_t start = line * across.outputs;
      const Range part = {std::max<int64_t>(tile.begin - start, 0),
                          std::min(tile.end - start, across.outputs)};
      visit(start, part, line / down.outputs, line % down.outputs);
    }
  }
};

/// A convolution's three arrays, none of them empty, contiguous with their axes as `Role` lists
/// them. When the groups are interleaved, they are the last axis of the input and of the output
/// instead.
struct Problem {
  Role result;
  DType dtype;
  Geometry geometry;
  int64_t groups;
  int64_t channels;  // in a group
  int64_t outputs;   // in a group
  bool is_interleaved;
};

/// The arrays' first elements, by role.
using Addresses = std::array<std::byte*, 3>;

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
