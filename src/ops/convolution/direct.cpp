// Computes a real convolution or a transpose of it with no copy of its patches.
//
// All three are products of a *source*, which is read in place through lists of offsets, with a
// packed operand. For the output, the rows are pixels and the terms are taps and channels. For the
// input they are the same, with the output as the source. For the weights they change places.
// Vectors run across a group's outputs or channels, or across the groups if those are thin.
//
// The constants were measured in float32 on Zen 3 with AVX2 (32 KiB of L1, 512 KiB of L2).
#include <cstring>
#include <span>

#include "backend/cpu/kernels/convolution.h"
#include "backend/cpu/kernels/scalar/convolution.h"
#include "backend/cpu/kernels/table.h"
#include "backend/cpu/strided.h"
#include "core/element.h"
#include "core/scratch.h"
#include "ops/convolution/zones.h"

namespace jiffy::convolution {
namespace {

// Terms summed in one pass, whose part of a panel stays in L1. A separate kernel's terms are pixels
// that it reads in place, so it takes fewer: 16 to 64 were alike.
constexpr int64_t block_terms = 288;
constexpr int64_t separate_block_terms = 48;

// A panel is wider than a tile if it still fits in L1, so that memory is gone through in order.
constexpr int64_t panel_bytes = 16 << 10;
constexpr int64_t separate_panel_row_bytes = 1 << 10;

// A box's part of the source stays in L2. Larger boxes have fewer small zones: 1000 pixels were 25%
// faster than 256 for depthwise 7 x 7 on images of 14 x 14.
constexpr int64_t box_bytes = 256 << 10;
constexpr int64_t least_box_pixels = 256;
constexpr int64_t enough_boxes = 8;

// A task is from about 20 us, which repays a thread, to 80, which leaves none waiting long.
constexpr int64_t least_task_work = 1 << 20;
constexpr int64_t task_work = 1 << 22;

// The sliding kernel sums whole lines of taps in one pass, so long ones would lose accuracy.
constexpr int64_t most_sliding_taps = 32;

// Some columns of one plane, which are packed together.
struct Panel {
  int64_t columns;
  int64_t in_source;
  int64_t in_target;
  int64_t in_weights;
  int64_t in_packed;
};

// The *target* is the array of pixels that is not the source. A *plane* is a group, or one output
// or channel of all the groups if they are interleaved.
class Solver {
 public:
  Solver(Role result, const Problem& problem)
      : problem_(problem),
        geometry_(problem.geometry),
        kernels_(*kernels::table.convolution[detail::ordinal(problem.dtype)]),
        item_(itemsize_of(problem.dtype)),
        is_transposed_(result == input),
        source_(problem.data[is_transposed_ ? output : input]),
        target_(problem.data[is_transposed_ ? input : output]),
        depth_(is_transposed_ ? problem.outputs : problem.channels),
        breadth_(is_transposed_ ? problem.channels : problem.outputs),
        terms_(geometry_.taps() * depth_),
        width_(problem.is_interleaved ? problem.groups : breadth_) {
    const int64_t tile = kernels_.tile_columns;
    int64_t widest = result == weights ? tile : panel_bytes / item_ / terms_;
    if (problem.is_interleaved) widest = separate_panel_row_bytes / item_;
    const int64_t tiles = divide_up(width_, tile);
    panel_width_ = tile * divide_up(tiles, divide_up(tiles, std::max<int64_t>(widest / tile, 1)));
    panel_width_ = std::min(panel_width_, kernels_.lanes * divide_up(width_, kernels_.lanes));
    plane_panels_ = divide_up(width_, panel_width_);
    panels_ = plane_panels_ * (problem.is_interleaved ? breadth_ : problem.groups);
  }

  void find_output() const {
    const Sweep down = {geometry_.down};
    const Sweep across = {geometry_.across};
    find_target({&down, 1}, {&across, 1});
  }

  void find_input() const {
    const std::vector<Sweep> down = phases_of(geometry_.down);
    const std::vector<Sweep> across = phases_of(geometry_.across);
    const auto covers = [](const std::vector<Sweep>& phases, const Axis& axis) {
      return std::ssize(phases) == std::min(axis.stride, axis.inputs);
    };
    if (!covers(down, geometry_.down) || !covers(across, geometry_.across)) {
      const int64_t pixels = geometry_.images * geometry_.down.inputs * geometry_.across.inputs;
      parallel_ranges(pixels * target_pixel(), cheap_grain, [&](int64_t begin, int64_t end) {
        std::memset(target_ + begin * item_, 0, (end - begin) * item_);
      });
    }
    if (!down.empty() && !across.empty()) find_target(down, across);
  }

  // Every pixel adds to all the weights, so a task sums a slice of the boxes apart from the others.
  void find_weights() const {
    const Boxes boxes = boxes_of(geometry_.down.outputs, geometry_.across.outputs);
    const int64_t box_work = work_of_panel(boxes.pixels());
    const int64_t per_task = panels_per_task(box_work);
    const int64_t parts = divide_up(panels_, per_task);
    const int64_t bytes = panels_ * panel_size() * item_;
    const int64_t wanted = std::min(divide_up(most_slices, parts), most_slice_bytes / bytes);
    const int64_t per_slice = std::max(divide_up(boxes.count(), std::max<int64_t>(wanted, 1)),
                                       least_task_work / per_task / box_work);
    const int64_t slices = divide_up(boxes.count(), per_slice);
    const Scratch scratch(slices * bytes);
    auto* const sums = scratch.as<std::byte>();
    parallel_for(slices * parts, [&](int64_t task) {
      const int64_t slice = task / parts;
      const Range panels = part_of(panels_, per_task, task % parts);
      std::memset(sums + slice * bytes + panels.begin * panel_size() * item_, 0,
                  panels.size() * panel_size() * item_);
      const Range own = part_of(boxes.count(), per_slice, slice);
      for (int64_t i = own.begin; i < own.end; ++i) {
        add_to_weights(boxes[i], panels, sums + slice * bytes);
      }
    });
    const auto add =
        problem_.dtype == float32 ? kernels::add_rows<float> : kernels::add_rows<double>;
    for_each_panel(slices, [&](const Panel& panel) {
      std::byte* const sum = sums + panel.in_packed * item_;
      add({sum, 0}, {sum + bytes, bytes}, slices - 1, panel_size() * item_);
      kernels_.unpack({sum, 1, panel_width_}, panel.columns, terms_,
                      problem_.data[weights] + panel.in_weights * item_, weights_column_step());
    });
  }

 private:
  static Range part_of(int64_t count, int64_t size, int64_t i) {
    return {i * size, std::min((i + 1) * size, count)};
  }

  int64_t source_pixel() const { return problem_.groups * depth_; }
  int64_t target_pixel() const { return problem_.groups * breadth_; }
  int64_t panel_size() const { return terms_ * panel_width_; }

  // In float32 multiplications. Moving an element counts as 8, and a separate kernel loads one for
  // each product.
  int64_t work_of_panel(int64_t pixels) const {
    return pixels * panel_width_ * (terms_ * (problem_.is_interleaved ? 2 : 1) + 8) * (item_ / 4);
  }

  int64_t panels_per_task(int64_t box_work) const {
    return even_piece(panels_, std::max<int64_t>(task_work / box_work, 1), 1);
  }

  Boxes boxes_of(int64_t height, int64_t width) const {
    const int64_t read = problem_.is_interleaved ? 1 : source_pixel() * item_;
    const int64_t pixels = geometry_.images * height * width;
    const int64_t largest = std::min(box_bytes / read, pixels / enough_boxes);
    return {geometry_.images, height, width, std::clamp(largest, least_box_pixels, longest_list)};
  }

  // From one of a group's outputs to the next, or one of its channels for the input.
  int64_t weights_breadth_step() const { return is_transposed_ ? 1 : terms_; }
  int64_t weights_group_step() const { return terms_ * breadth_; }
  int64_t weights_column_step() const {
    return problem_.is_interleaved ? weights_group_step() : weights_breadth_step();
  }

  Panel panel_at(int64_t i) const {
    const int64_t plane = i / plane_panels_;
    const int64_t column = i % plane_panels_ * panel_width_;
    const bool is_interleaved = problem_.is_interleaved;
    const int64_t plane_step = is_interleaved ? weights_breadth_step() : weights_group_step();
    return {std::min(panel_width_, width_ - column), is_interleaved ? column : plane * depth_,
            plane * width_ + column, plane * plane_step + column * weights_column_step(),
            i * panel_size()};
  }

  // For a visit that moves a panel's elements `passes` times.
  template <class Visit>
  void for_each_panel(int64_t passes, const Visit& visit) const {
    const int64_t grain = divide_up(2 * cheap_grain, passes * panel_size());
    parallel_ranges(panels_, grain, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) visit(panel_at(i));
    });
  }

  // A packed panel has a row for each tap and element of the source's depth, in that order.
  void pack_weights(const Panel& panel, std::byte* packed) const {
    const std::byte* const from = problem_.data[weights] + panel.in_weights * item_;
    std::byte* const to = packed + panel.in_packed * item_;
    if (!is_transposed_ || depth_ == 1) {
      return kernels_.pack({from, is_transposed_ ? breadth_ : 1, weights_column_step()}, terms_,
                           panel.columns, to, panel_width_);
    }
    for (int64_t tap = 0; tap < geometry_.taps(); ++tap) {
      kernels_.pack(
          {from + tap * breadth_ * item_, geometry_.taps() * breadth_, weights_column_step()},
          depth_, panel.columns, to + tap * depth_ * panel_width_ * item_, panel_width_);
    }
  }

  // The number of a pixel of the target.
  int64_t target_index(int64_t image, int64_t line, int64_t column) const {
    const auto extent = [&](const Axis& axis) {
      return is_transposed_ ? axis.inputs : axis.outputs;
    };
    return (image * extent(geometry_.down) + line) * extent(geometry_.across) + column;
  }

  // Lists where a zone's pixels read through their first tap, and where they lie in a target whose
  // pixels are `step` apart and start at number `origin`.
  template <class Visit>
  void list_pixels(const Zone& zone, int64_t origin, int64_t step, int64_t largest,
                   const Visit& visit) const {
    const Sweep& down = zone.down_sweep;
    const Sweep& across = zone.across_sweep;
    const int64_t count = zone.across.size();
    const int64_t pixel = zone.taps() == 0 ? 0 : source_pixel();
    const int64_t column = across.source(zone.across.begin, zone.across_taps.begin);
    const Place apart =
        count == 1 ? Place{} : Place{across.stride * pixel, across.place_of.step * step};
    Lister lister(zone.images.size() * zone.down.size() * count, largest, visit);
    for (int64_t image = zone.images.begin; image < zone.images.end; ++image) {
      for (int64_t i = zone.down.begin; i < zone.down.end; ++i) {
        const int64_t line = image * down.inputs + down.source(i, zone.down_taps.begin);
        const int64_t place =
            target_index(image, down.place_of[i], across.place_of[zone.across.begin]);
        lister.add({line * pixel * across.inputs + column * pixel, (place - origin) * step}, apart,
                   count);
      }
    }
  }

  // Lists how far a zone's terms are from its first in the source, and their rows in a panel. It
  // takes all the taps of `chunk` elements of the depth at a time.
  template <class Visit>
  void list_terms(const Zone& zone, int64_t chunk, int64_t largest, const Visit& visit) const {
    const Sweep& down = zone.down_sweep;
    const Sweep& across = zone.across_sweep;
    const Place apart = {problem_.is_interleaved ? problem_.groups : 1, panel_width_};
    Lister lister(zone.taps() * depth_, largest, visit);
    for (int64_t first = 0; first < depth_; first += chunk) {
      for (int64_t i = zone.down_taps.begin; i < zone.down_taps.end; ++i) {
        const int64_t line = (i - zone.down_taps.begin) * down.dilation * across.inputs;
        for (int64_t j = zone.across_taps.begin; j < zone.across_taps.end; ++j) {
          const int64_t pixel = line + (j - zone.across_taps.begin) * across.dilation;
          const int64_t tap = down.tap_of[i] * geometry_.across.taps + across.tap_of[j];
          lister.add(
              {pixel * source_pixel() + first * apart.in_a, (tap * depth_ + first) * panel_width_},
              apart, std::min(chunk, depth_ - first));
        }
      }
    }
  }

  kernels::GatheredProduct product_of(std::byte* out, const Panel& panel, const std::byte* b,
                                      Places rows, Places terms, bool accumulate) const {
    return {out,
            source_ + panel.in_source * item_,
            b,
            rows.data(),
            std::ssize(rows),
            terms.data(),
            std::ssize(terms),
            panel.columns,
            accumulate};
  }

  void multiply(const kernels::GatheredProduct& product) const {
    (problem_.is_interleaved ? kernels_.separate : kernels_.shared)(product);
  }

  void find_target(std::span<const Sweep> down, std::span<const Sweep> across) const {
    const Scratch packed(panels_ * panel_size() * item_);
    for_each_panel(1, [&](const Panel& panel) { pack_weights(panel, packed.as<std::byte>()); });
    const auto longest = [](std::span<const Sweep> sweeps) {
      return std::ranges::max(sweeps, {}, &Sweep::outputs).outputs;
    };
    const Boxes boxes = boxes_of(longest(down), longest(across));
    const int64_t box_work = work_of_panel(boxes.pixels());
    const int64_t per_task = panels_per_task(box_work);
    const int64_t parts = divide_up(panels_, per_task);
    const int64_t grain = divide_up(least_task_work, per_task * box_work);
    parallel_ranges(boxes.count() * parts, grain, [&](int64_t task, int64_t end) {
      for (; task < end; ++task) {
        const auto fill = [&](const Zone& zone) {
          fill_zone(zone, part_of(panels_, per_task, task % parts), packed.as<std::byte>());
        };
        for (const Sweep& lines : down) {
          for (const Sweep& columns : across)
            for_each_zone(boxes[task / parts], lines, columns, fill);
        }
      }
    });
  }

  // A line's last tile overlaps the one before, which lost when it wasted over a fifth.
  bool suits_sliding(const Zone& zone) const {
    constexpr int64_t tile = kernels::Lines::tile_pixels;
    const int64_t pixels = zone.across.size();
    const int64_t taps = zone.across_taps.size();
    const bool has_kernel =
        problem_.is_interleaved ? width_ % kernels_.lanes == 0 : width_ <= kernels_.lanes;
    return has_kernel && zone.taps() > 0 && taps >= 2 && taps <= most_sliding_taps &&
           zone.across_sweep.stride == zone.across_sweep.dilation && pixels >= 2 * tile &&
           5 * tile * divide_up(pixels, tile) <= 6 * pixels;
  }

  void slide_along_zone(Zone zone, Range panels, const std::byte* packed) const {
    const Sweep& across = zone.across_sweep;
    const kernels::Lines lines = {
        zone.across.size(), zone.across_taps.size(), across.stride * source_pixel(),
        across.tap_of.step * depth_ * panel_width_, across.place_of.step * target_pixel()};
    const auto slide =
        problem_.is_interleaved ? kernels_.separate_sliding : kernels_.shared_sliding;
    zone.across.end = zone.across.begin + 1;
    zone.across_taps.end = zone.across_taps.begin + 1;
    list_pixels(zone, 0, target_pixel(), longest_list, [&](Places pixels, bool /*is_first*/) {
      list_terms(zone, depth_, 2 * block_terms / lines.taps, [&](Places terms, bool is_first) {
        for (int64_t i = panels.begin; i < panels.end; ++i) {
          const Panel panel = panel_at(i);
          slide(product_of(target_ + panel.in_target * item_, panel,
                           packed + panel.in_packed * item_, pixels, terms, !is_first),
                lines);
        }
      });
    });
  }

  void fill_zone(const Zone& zone, Range panels, const std::byte* packed) const {
    if (suits_sliding(zone)) return slide_along_zone(zone, panels, packed);
    list_pixels(zone, 0, target_pixel(), longest_list, [&](Places pixels, bool /*is_first*/) {
      if (zone.taps() == 0) return clear(pixels, panels);
      list_terms(zone, depth_, block_terms, [&](Places terms, bool is_first) {
        for (int64_t i = panels.begin; i < panels.end; ++i) {
          const Panel panel = panel_at(i);
          multiply(product_of(target_ + panel.in_target * item_, panel,
                              packed + panel.in_packed * item_, pixels, terms, !is_first));
        }
      });
    });
  }

  void clear(Places pixels, Range panels) const {
    const int64_t begin = panel_at(panels.begin).in_target;
    const int64_t count = panel_at(panels.end).in_target - begin;
    for (const Place& pixel : pixels) {
      std::memset(target_ + (pixel.in_other + begin) * item_, 0, count * item_);
    }
  }

  void add_to_weights(const Box& box, Range panels, std::byte* sums) const {
    const int64_t origin = target_index(box.images.begin, box.down.begin, box.across.begin);
    const int64_t count = box.images.size() * box.down.size() * box.across.size();
    const bool packs = !problem_.is_interleaved && (panels_ > 1 || width_ < panel_width_);
    const Scratch packed(packs ? panels.size() * count * panel_width_ * item_ : 0);
    const auto in_place = [&](const Panel& panel) {
      return target_ + (origin * target_pixel() + panel.in_target) * item_;
    };
    const auto copy_of = [&](int64_t i) {
      return packed.as<std::byte>() + (i - panels.begin) * count * panel_width_ * item_;
    };
    for (int64_t i = panels.begin; i < panels.end && packs; ++i) {
      const Panel panel = panel_at(i);
      kernels_.pack({in_place(panel), target_pixel(), 1}, count, panel.columns, copy_of(i),
                    panel_width_);
    }
    const int64_t step = packs ? panel_width_ : target_pixel();
    const int64_t largest = problem_.is_interleaved ? separate_block_terms : block_terms;
    for_each_zone(box, {geometry_.down}, {geometry_.across}, [&](const Zone& zone) {
      if (zone.taps() == 0) return;
      // Rows that share a cache line of the source come together.
      list_terms(zone, 64 / item_, longest_list, [&](Places terms, bool /*is_first*/) {
        list_pixels(zone, origin, step, largest, [&](Places pixels, bool /*is_first*/) {
          for (int64_t i = panels.begin; i < panels.end; ++i) {
            Panel panel = panel_at(i);
            if (packs) panel.columns = kernels_.lanes * divide_up(panel.columns, kernels_.lanes);
            multiply(product_of(sums + panel.in_packed * item_, panel,
                                packs ? copy_of(i) : in_place(panel), terms, pixels, true));
          }
        });
      });
    });
  }

  const Problem& problem_;
  const Geometry& geometry_;
  const kernels::ConvolutionKernels& kernels_;
  int64_t item_;
  bool is_transposed_;
  const std::byte* source_;
  std::byte* target_;
  int64_t depth_;    // a group's elements in a pixel of the source
  int64_t breadth_;  // and in one of the target
  int64_t terms_;    // the rows of a panel
  int64_t width_;    // the columns of a plane
  int64_t panel_width_;
  int64_t plane_panels_;
  int64_t panels_;
};

}  // namespace

void compute_directly(Role result, const Problem& problem) {
  const Solver solver(result, problem);
  if (result == input) solver.find_input();
  if (result == weights) solver.find_weights();
  if (result == output) solver.find_output();
}

}  // namespace jiffy::convolution
