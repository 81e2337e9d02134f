// The constants were measured in float32 on Zen 3 with AVX2 (32 KiB of L1, 512 KiB of L2).
#include "backend/cpu/convolution/steps.h"

namespace jiffy::convolution {
namespace {

// Terms summed in one pass, whose part of a panel stays in L1. A separate kernel's terms are pixels
// that it reads in place, so it takes fewer: 16 to 64 were alike.
constexpr int64_t block_terms = 288;
constexpr int64_t separate_block_terms = 48;

// A box's part of the source stays in L2. Larger boxes have fewer small zones: 1000 pixels were 25%
// faster than 256 for depthwise 7 x 7 on images of 14 x 14.
constexpr int64_t box_bytes = 256 << 10;
constexpr int64_t least_box_pixels = 256;
constexpr int64_t enough_boxes = 8;

// The sliding kernel sums whole lines of taps in one pass, so long ones would lose accuracy.
constexpr int64_t most_sliding_taps = 32;

// Kept lists would crowd the arrays out of L2 if they were longer.
constexpr int64_t most_kept_places = (256 << 10) / sizeof(Place);

Sweeps sweeps_of(const Packing& packing, const Axis& axis) {
  return packing.is_transposed ? phases_of(axis) : Sweeps{{axis}};
}

int64_t longest(const Sweeps& sweeps) {
  int64_t outputs = 1;
  for (const Sweep& sweep : sweeps) outputs = std::max(outputs, sweep.outputs);
  return outputs;
}

Boxes boxes_of(const Packing& packing, int64_t height, int64_t width) {
  const int64_t read = packing.problem.is_interleaved ? 1 : packing.source_pixel() * packing.item;
  const int64_t pixels = packing.problem.geometry.images * height * width;
  const int64_t largest = std::min(box_bytes / read, pixels / enough_boxes);
  return {packing.problem.geometry.images, height, width,
          std::clamp(largest, least_box_pixels, longest_list)};
}

// Lists where a zone's pixels read through their first tap, and where they lie in a target whose
// pixels are `step` apart and start at number `origin`.
template <class Visit>
void list_pixels(const Packing& packing, const Zone& zone, int64_t origin, int64_t step,
                 int64_t largest, const Visit& visit) {
  const Sweep& down = zone.down_sweep;
  const Sweep& across = zone.across_sweep;
  const int64_t count = zone.across.size();
  const int64_t pixel = zone.taps() == 0 ? 0 : packing.source_pixel();
  const int64_t column = across.source(zone.across.begin, zone.across_taps.begin);
  const Place apart =
      count == 1 ? Place{} : Place{across.stride * pixel, across.place_of.step * step};
  Lister lister(zone.images.size() * zone.down.size() * count, largest, visit);
  for (int64_t image = zone.images.begin; image < zone.images.end; ++image) {
    for (int64_t i = zone.down.begin; i < zone.down.end; ++i) {
      const int64_t line = image * down.inputs + down.source(i, zone.down_taps.begin);
      const int64_t place =
          packing.target_index(image, down.place_of[i], across.place_of[zone.across.begin]);
      lister.add({line * pixel * across.inputs + column * pixel, (place - origin) * step}, apart,
                 count);
    }
  }
}

// Lists how far a zone's terms are from its first in the source, and their rows in a panel. It
// takes all the taps of `chunk` elements of the depth at a time.
template <class Visit>
void list_terms(const Packing& packing, const Zone& zone, int64_t chunk, int64_t largest,
                const Visit& visit) {
  const Sweep& down = zone.down_sweep;
  const Sweep& across = zone.across_sweep;
  const Place apart = {packing.problem.is_interleaved ? packing.problem.groups : 1,
                       packing.panel_width};
  Lister lister(zone.taps() * packing.depth, largest, visit);
  for (int64_t first = 0; first < packing.depth; first += chunk) {
    for (int64_t i = zone.down_taps.begin; i < zone.down_taps.end; ++i) {
      const int64_t line = (i - zone.down_taps.begin) * down.dilation * across.inputs;
      for (int64_t j = zone.across_taps.begin; j < zone.across_taps.end; ++j) {
        const int64_t pixel = line + (j - zone.across_taps.begin) * across.dilation;
        const int64_t tap =
            down.tap_of[i] * packing.problem.geometry.across.taps + across.tap_of[j];
        lister.add({pixel * packing.source_pixel() + first * apart.in_a,
                    (tap * packing.depth + first) * packing.panel_width},
                   apart, std::min(chunk, packing.depth - first));
      }
    }
  }
}

// A line's last tile overlaps the one before, which lost when it wasted over a fifth.
bool suits_sliding(const Packing& packing, const Zone& zone) {
  constexpr int64_t tile = kernels::Lines::tile_pixels;
  const int64_t pixels = zone.across.size();
  const int64_t taps = zone.across_taps.size();
  const bool has_kernel = packing.problem.is_interleaved ? packing.width % packing.lanes == 0
                                                         : packing.width <= packing.lanes;
  return has_kernel && zone.taps() > 0 && taps >= 2 && taps <= most_sliding_taps &&
         zone.across_sweep.stride == zone.across_sweep.dilation && pixels >= 2 * tile &&
         5 * tile * divide_up(pixels, tile) <= 6 * pixels;
}

template <class Visit>
void list_sliding(const Packing& packing, Zone zone, const Visit& visit) {
  const Sweep& across = zone.across_sweep;
  const kernels::Lines lines = {zone.across.size(), zone.across_taps.size(),
                                across.stride * packing.source_pixel(),
                                across.tap_of.step * packing.depth * packing.panel_width,
                                across.place_of.step * packing.target_pixel()};
  zone.across.end = zone.across.begin + 1;
  zone.across_taps.end = zone.across_taps.begin + 1;
  list_pixels(packing, zone, 0, packing.target_pixel(), longest_list,
              [&](Places pixels, bool /*is_first*/) {
                list_terms(packing, zone, packing.depth, 2 * block_terms / lines.taps,
                           [&](Places terms, bool is_first) {
                             visit({pixels, terms, !is_first, lines});
                           });
              });
}

template <class Visit>
void list_for_target(const Packing& packing, const Zone& zone, const Visit& visit) {
  if (suits_sliding(packing, zone)) return list_sliding(packing, zone, visit);
  list_pixels(packing, zone, 0, packing.target_pixel(), longest_list,
              [&](Places pixels, bool /*is_first*/) {
                if (zone.taps() == 0) return visit({pixels, {}, false});
                list_terms(packing, zone, packing.depth, block_terms,
                           [&](Places terms, bool is_first) {
                             visit({pixels, terms, !is_first});
                           });
              });
}

// Pixels and taps change places. The target's pixels count from the box's first.
template <class Visit>
void list_for_weights(const Packing& packing, const Box& box, const Zone& zone,
                      const Visit& visit) {
  if (zone.taps() == 0) return;
  const int64_t origin = packing.target_index(box.images.begin, box.down.begin, box.across.begin);
  const int64_t step = packing.packs_target() ? packing.panel_width : packing.target_pixel();
  const int64_t largest = packing.problem.is_interleaved ? separate_block_terms : block_terms;
  // Rows that share a cache line of the source come together.
  list_terms(packing, zone, 64 / packing.item, longest_list, [&](Places terms, bool /*is_first*/) {
    list_pixels(packing, zone, origin, step, largest, [&](Places pixels, bool /*is_first*/) {
      visit({terms, pixels, true});
    });
  });
}

}  // namespace

Steps::Steps(const Packing& packing)
    : packing_(packing),
      down_(sweeps_of(packing, packing.problem.geometry.down)),
      across_(sweeps_of(packing, packing.problem.geometry.across)),
      boxes_(boxes_of(packing, longest(down_), longest(across_))) {}

bool Steps::covers_target() const {
  const auto covers = [](const Sweeps& phases, const Axis& axis) {
    return phases.size() == std::min(axis.stride, axis.inputs);
  };
  const Geometry& geometry = packing_.problem.geometry;
  return !packing_.is_transposed ||
         (covers(down_, geometry.down) && covers(across_, geometry.across));
}

void Steps::keep() {
  std::vector<std::vector<KeptStep>> boxes;
  int64_t places = 0;
  for (int64_t box = 0; box < boxes_.count() && !is_empty(); ++box) {
    std::vector<KeptStep>& steps = boxes.emplace_back();
    for_each(box, [&](const Step& step) {
      places += std::ssize(step.rows) + std::ssize(step.terms);
      if (places > most_kept_places) return;
      steps.push_back({{step.rows.begin(), step.rows.end()},
                       {step.terms.begin(), step.terms.end()},
                       step.accumulates,
                       step.lines});
    });
    if (places > most_kept_places) return;
  }
  kept_ = std::move(boxes);
}

void Steps::list(const Box& box, Visitor visit) const {
  const auto list_zone = [&](const Zone& zone) {
    if (packing_.problem.result == weights) return list_for_weights(packing_, box, zone, visit);
    list_for_target(packing_, zone, visit);
  };
  for (const Sweep& lines : down_) {
    for (const Sweep& columns : across_) for_each_zone(box, lines, columns, list_zone);
  }
}

}  // namespace jiffy::convolution
