// How a direct convolution cuts the weights into panels.
//
// The *source* is the array of pixels that is read in place: the output when the input is computed,
// and otherwise the input. The *target* is the other. A *plane* is a group, or one output or
// channel of all the groups if they are interleaved.
#pragma once

#include "backend/cpu/convolution/geometry.h"
#include "backend/cpu/kernels/convolution.h"

namespace jiffy::convolution {

/// Some columns of one plane, which are packed together.
struct Panel {
  int64_t columns;
  int64_t in_source;
  int64_t in_target;
  int64_t in_weights;
  int64_t in_packed;
};

struct Packing {
  // A panel is wider than a tile if it still fits in L1, so that memory is gone through in order.
  static constexpr int64_t panel_bytes = 16 << 10;
  static constexpr int64_t separate_panel_row_bytes = 1 << 10;

  Packing(const Problem& problem, const kernels::ConvolutionKernels& kernels)
      : problem(problem),
        lanes(kernels.lanes),
        item(itemsize_of(problem.dtype)),
        is_transposed(problem.result == input),
        depth(is_transposed ? problem.outputs : problem.channels),
        breadth(is_transposed ? problem.channels : problem.outputs),
        terms(problem.geometry.taps() * depth),
        width(problem.is_interleaved ? problem.groups : breadth) {
    const int64_t tile = kernels.tile_columns;
    int64_t widest = problem.result == weights ? tile : panel_bytes / item / terms;
    if (problem.is_interleaved) widest = separate_panel_row_bytes / item;
    const int64_t tiles = divide_up(width, tile);
    panel_width = tile * divide_up(tiles, divide_up(tiles, std::max<int64_t>(widest / tile, 1)));
    panel_width = std::min(panel_width, lanes * divide_up(width, lanes));
    plane_panels = divide_up(width, panel_width);
    panels = plane_panels * (problem.is_interleaved ? breadth : problem.groups);
  }

  int64_t source_pixel() const { return problem.groups * depth; }
  int64_t target_pixel() const { return problem.groups * breadth; }
  int64_t panel_size() const { return terms * panel_width; }

  /// In float32 multiplications. Moving an element counts as 8, and a separate kernel loads one for
  /// each product.
  int64_t work_of_panel(int64_t pixels) const {
    return pixels * panel_width * (terms * (problem.is_interleaved ? 2 : 1) + 8) * (item / 4);
  }

  /// From one of a group's outputs to the next, or one of its channels for the input.
  int64_t weights_breadth_step() const { return is_transposed ? 1 : terms; }
  int64_t weights_group_step() const { return terms * breadth; }
  int64_t weights_column_step() const {
    return problem.is_interleaved ? weights_group_step() : weights_breadth_step();
  }

  Panel panel_at(int64_t i) const {
    const int64_t plane = i / plane_panels;
    const int64_t column = i % plane_panels * panel_width;
    const bool is_interleaved = problem.is_interleaved;
    const int64_t plane_step = is_interleaved ? weights_breadth_step() : weights_group_step();
    return {std::min(panel_width, width - column), is_interleaved ? column : plane * depth,
            plane * width + column, plane * plane_step + column * weights_column_step(),
            i * panel_size()};
  }

  /// The number of a pixel of the target.
  int64_t target_index(int64_t image, int64_t line, int64_t column) const {
    const auto extent = [&](const Axis& axis) {
      return is_transposed ? axis.inputs : axis.outputs;
    };
    return (image * extent(problem.geometry.down) + line) * extent(problem.geometry.across) +
           column;
  }

  /// Whether the target is copied into panels before it adds to the weights.
  bool packs_target() const {
    return !problem.is_interleaved && (panels > 1 || width < panel_width);
  }

  Problem problem;
  int64_t lanes;
  int64_t item;
  bool is_transposed;
  int64_t depth;    // a group's elements in a pixel of the source
  int64_t breadth;  // and in one of the target
  int64_t terms;    // the rows of a panel
  int64_t width;    // the columns of a plane
  int64_t panel_width;
  int64_t plane_panels;
  int64_t panels;
};

}  // namespace jiffy::convolution
