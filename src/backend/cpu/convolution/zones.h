// Cuts the pixels of a direct convolution into zones, in which they all read through the same taps.
// Padding is then neither stored nor multiplied. Zones reach the kernels as lists of places.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "backend/cpu/convolution/geometry.h"
#include "backend/cpu/kernels/convolution.h"

namespace jiffy::convolution {

struct Progression {
  int64_t first = 0;
  int64_t step = 1;

  int64_t operator[](int64_t i) const { return first + i * step; }
};

/// One axis of a convolution that uses some of the weights' taps to fill some of a target's places.
/// Its padding may be negative.
struct Sweep : Axis {
  Progression tap_of = {};
  Progression place_of = {};

  /// Calls `visit(positions, taps)` for each run of positions that have the same taps inside.
  template <class Visit>
  void for_each_run(Range among, const Visit& visit) const {
    among.end = std::min(among.end, outputs);
    while (among.size() > 0) {
      const Range used = taps_inside(among.begin);
      int64_t end = among.end;
      if (used.begin > 0) end = std::min(end, inside(among, used.begin - 1).begin);
      if (used.end > 0) end = std::min(end, inside(among, used.end - 1).end);
      visit(Range{among.begin, end}, used);
      among.begin = end;
    }
  }
};

using Sweeps = detail::SmallVector<Sweep, 2>;

/// The convolutions of the output that together make the transpose of `axis`. Inputs that lie a
/// stride apart meet the same taps, so each such phase is one, unless it meets none.
inline Sweeps phases_of(const Axis& axis) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t tap_step = axis.stride / common;
  Sweeps phases;
  for (int64_t tap = 0; tap < std::min(axis.taps, tap_step); ++tap) {
    const int64_t first = (axis.source(0, tap) % axis.stride + axis.stride) % axis.stride;
    if (first >= axis.inputs) continue;
    const int64_t taps = divide_up(axis.taps - tap, tap_step);
    const int64_t last_tap = tap + (taps - 1) * tap_step;
    const Sliding sliding = {1, (axis.source(0, last_tap) - first) / axis.stride,
                             axis.dilation / common};
    phases.push_back({{sliding, axis.outputs, taps, divide_up(axis.inputs - first, axis.stride)},
                      {last_tap, -tap_step},
                      {first, axis.stride}});
  }
  return phases;
}

/// Positions that are neighbours in row-major order: whole images, whole lines or part of a line.
struct Box {
  Range images;
  Range down;
  Range across;
};

/// Cuts images into boxes of nearly equal size.
class Boxes {
 public:
  Boxes(int64_t images, int64_t height, int64_t width, int64_t largest)
      : extents_{images, height, width} {
    for (int axis = 2; axis >= 0; largest /= extents_[axis--]) {
      counts_[axis] = divide_up(extents_[axis], std::max<int64_t>(largest, 1));
      sides_[axis] = divide_up(extents_[axis], counts_[axis]);
      counts_[axis] = divide_up(extents_[axis], sides_[axis]);
    }
  }

  int64_t count() const { return counts_[0] * counts_[1] * counts_[2]; }
  int64_t pixels() const { return sides_[0] * sides_[1] * sides_[2]; }

  Box operator[](int64_t i) const {
    const auto part = [&](int axis, int64_t index) {
      return Range{index * sides_[axis], std::min((index + 1) * sides_[axis], extents_[axis])};
    };
    const int64_t line = i / counts_[2];
    return {part(0, line / counts_[1]), part(1, line % counts_[1]), part(2, i % counts_[2])};
  }

 private:
  int64_t extents_[3];
  int64_t sides_[3];
  int64_t counts_[3];
};

/// Positions that read through the same taps. With no taps they read only padding.
struct Zone : Box {
  const Sweep& down_sweep;
  const Sweep& across_sweep;
  Range down_taps;
  Range across_taps;

  int64_t taps() const { return down_taps.size() * across_taps.size(); }
};

template <class Visit>
void for_each_zone(const Box& box, const Sweep& down, const Sweep& across, const Visit& visit) {
  down.for_each_run(box.down, [&](Range lines, Range down_taps) {
    across.for_each_run(box.across, [&](Range columns, Range across_taps) {
      visit(Zone{{box.images, lines, columns}, down, across, down_taps, across_taps});
    });
  });
}

using kernels::Place;
using Places = std::span<const Place>;

inline constexpr int64_t longest_list = 1024;

/// Collects `total` places, and hands them to `visit(places, is_first)` in nearly equal lists of
/// about `largest` at most.
template <class Visit>
class Lister {
 public:
  Lister(int64_t total, int64_t largest, const Visit& visit)
      : remaining_(total),
        size_(total <= largest ? total : unit * divide_up(total, unit * divide_up(total, largest))),
        visit_(visit) {}

  /// Adds `count` places that are `step` apart.
  void add(Place first, Place step, int64_t count) {
    while (count > 0) {
      const int64_t taken = std::min(count, size_ - used_);
      Place* const to = places_ + used_;
#pragma GCC unroll 2
      for (int64_t i = 0; i < taken; ++i) {
        to[i] = first;
        first = {first.in_a + step.in_a, first.in_other + step.in_other};
      }
      count -= taken;
      remaining_ -= taken;
      used_ += taken;
      if (used_ < size_ && remaining_ > 0) return;
      visit_(Places(places_, std::exchange(used_, 0)), std::exchange(is_first_, false));
    }
  }

 private:
  static constexpr int64_t unit = 24;  // It makes whole tiles of any height.

  Place places_[longest_list + unit];
  int64_t used_ = 0;
  int64_t remaining_;
  int64_t size_;
  bool is_first_ = true;
  const Visit& visit_;
};

}  // namespace jiffy::convolution
