// Computes a convolution or a transpose of it, a tile of output pixels at a time.
//
// A tile is a matrix product of the weights with its pixels' patches of the input, one group at a
// time. Tiles follow from the shapes alone, and are summed in a fixed order.
#include "backend/cpu/convolution/tiles.h"

#include <cstring>

#include "backend/cpu/kernels/packing/row_moves.h"
#include "backend/cpu/kernels/table.h"
#include "backend/cpu/strided.h"
#include "core/scratch.h"

namespace jiffy::convolution {
namespace {

using kernels::MatrixOperand;
using kernels::Rows;

// A tile's patches stay in L2 if they can. But the product packs the weights anew for each tile,
// which takes about as long as 4 pixels, so a tile has many unless they need too much memory.
constexpr int64_t cached_tile_bytes = 64 << 10;
constexpr int64_t enough_pixels = 256;
constexpr int64_t largest_tile_bytes = 8 << 20;

// A task takes about 20 us. Moving an element counts as 8 multiplications.
constexpr int64_t multiplications_per_task = 1 << 20;

// Lines shorter than this are better packed together than multiplied in place one by one.
constexpr int64_t long_line = 64;

// The three arrays' elements in one group.
using Plane = Addresses;

class Solver {
 public:
  explicit Solver(const Problem& problem)
      : dtype_(problem.dtype),
        item_(itemsize_of(dtype_)),
        geometry_(problem.geometry),
        channels_(problem.channels),
        outputs_(problem.outputs),
        terms_(geometry_.taps() * channels_),
        planes_(problem.groups) {
    const int64_t input_pixels = geometry_.images * geometry_.down.inputs * geometry_.across.inputs;
    plane_bytes_[input] = input_pixels * channels_ * item_;
    plane_bytes_[weights] = outputs_ * terms_ * item_;
    plane_bytes_[output] = geometry_.pixels() * outputs_ * item_;
    const Axis& line = geometry_.across;
    has_windows_ = geometry_.down.taps == 1 && geometry_.down.padding == 0 && line.dilation == 1 &&
                   line.stride <= line.taps &&
                   (line.outputs >= long_line || line.outputs == geometry_.pixels());
    tile_pixels_ = std::max(cached_tile_bytes / (terms_ * item_), enough_pixels);
    tile_pixels_ = std::clamp<int64_t>(largest_tile_bytes / (terms_ * item_), 1, tile_pixels_);
  }

  void find_output(const Plane& all) const {
    const Tiling tiles = free_tiling();
    parallel_ranges(planes_ * tiles.count, grain(tiles.tile_size), [&](int64_t i, int64_t end) {
      const Scratch patches(patch_bytes(tiles));
      for (; i < end; ++i) {
        const Plane at = plane(all, i / tiles.count);
        const Range tile = tiles[i % tiles.count];
        multiply({tile.size(),
                  outputs_,
                  terms_,
                  patches_of(at, tile, patches),
                  {at[weights], 1, terms_},
                  at[output] + tile.begin * outputs_ * item_});
      }
    });
  }

  // Neighbouring tiles add to the same pixels, so a task takes whole images.
  void find_input(const Plane& all) const {
    const int64_t image = geometry_.image_pixels();
    const int64_t images = std::clamp<int64_t>(tile_pixels_ / image, 1, geometry_.images);
    const Tiling tiles(geometry_.pixels(), images * image, tile_pixels_);
    const int64_t sections = tiles.count / tiles.per_section;
    const int64_t image_bytes = plane_bytes_[input] / geometry_.images;
    parallel_ranges(planes_ * sections, grain(tiles.section), [&](int64_t i, int64_t end) {
      const Scratch patches(patch_bytes(tiles));
      for (; i < end; ++i) {
        const Plane at = plane(all, i / sections);
        const int64_t section = i % sections;
        std::memset(at[input] + section * images * image_bytes, 0,
                    std::min(images, geometry_.images - section * images) * image_bytes);
        for (int64_t j = 0; j < tiles.per_section; ++j) {
          add_to_input(at, tiles[section * tiles.per_section + j], patches);
        }
      }
    });
  }

  // Every tile adds to all the weights, so a task sums a slice of the tiles apart from the others.
  void find_weights(const Plane& all) const {
    const Tiling tiles = free_tiling();
    const int64_t bytes = plane_bytes_[weights];
    const int64_t wanted = std::clamp<int64_t>(
        std::min(most_slices / planes_, most_slice_bytes / bytes), 1, tiles.count);
    const int64_t per_slice = std::max(divide_up(tiles.count, wanted), grain(tiles.tile_size));
    const int64_t slices = divide_up(tiles.count, per_slice);
    const Scratch sums(planes_ * (slices - 1) * bytes);
    const auto sum_of = [&](int64_t index, int64_t slice) {
      return slice == 0 ? all[weights] + index * bytes
                        : sums.as<std::byte>() + (index * (slices - 1) + slice - 1) * bytes;
    };
    const int64_t task_grain = slices > 1 ? 1 : grain(geometry_.pixels());
    parallel_ranges(planes_ * slices, task_grain, [&](int64_t i, int64_t end) {
      const Scratch patches(patch_bytes(tiles));
      const Scratch term(tiles.count > slices ? bytes : 0);
      for (; i < end; ++i) {
        Plane at = plane(all, i / slices);
        std::byte* sum = sum_of(i / slices, i % slices);
        const int64_t first = i % slices * per_slice;
        for (int64_t j = first; j < std::min(first + per_slice, tiles.count); ++j) {
          at[weights] = j == first ? sum : term.as<std::byte>();
          weights_of_tile(at, tiles[j], patches);
          if (j > first) add({sum, 0}, {at[weights], 0}, 1, bytes);
        }
      }
    });
    for (int64_t index = 0; index < planes_ && slices > 1; ++index) {
      add({sum_of(index, 0), 0}, {sum_of(index, 1), bytes}, slices - 1, bytes);
    }
  }

 private:
  Tiling free_tiling() const {
    const int64_t pixels = geometry_.pixels();
    return {pixels, has_windows_ ? geometry_.across.outputs : pixels, tile_pixels_};
  }

  // How many pieces of work of this many pixels make a task.
  int64_t grain(int64_t pixels) const {
    const int64_t per_pixel = terms_ * (outputs_ + 8);
    return std::max<int64_t>(multiplications_per_task / per_pixel / pixels, 1);
  }

  int64_t patch_bytes(const Tiling& tiles) const { return tiles.tile_size * terms_ * item_; }

  Plane plane(Plane all, int64_t index) const {
    for (const Role role : {input, weights, output}) all[role] += index * plane_bytes_[role];
    return all;
  }

  void multiply(const kernels::MatmulProblem& problem) const {
    kernels::table.matmul[detail::ordinal(dtype_)](problem);
  }

  // Complex numbers add as pairs of reals.
  void add(Rows to, Rows from, int64_t count, int64_t bytes) const {
    const bool is_single = real_dtype_of(dtype_) == float32;
    (is_single ? kernels::add_rows<float> : kernels::add_rows<double>)(to, from, count, bytes);
  }

  // Calls `move(patch rows, input rows, count, bytes)` for each run of a tile.
  template <class Move>
  void match_patches(const Plane& at, Range tile, const Scratch& patches, const Move& move) const {
    const int64_t pixel = channels_ * item_;
    const int64_t patch = terms_ * item_;
    geometry_.for_each_run(tile, [&](const Run& run) {
      move(
          Rows{patches.as<std::byte>() + (run.pixel - tile.begin) * patch + run.tap * pixel, patch},
          Rows{at[input] + run.source * pixel, geometry_.across.stride * pixel}, run.pixels,
          run.taps * pixel);
    });
  }

  // A matrix with a row of terms for each pixel.
  MatrixOperand patches_of(const Plane& at, Range tile, const Scratch& patches) const {
    if (has_windows_) return windows_of(at, tile, patches);
    if (geometry_.is_padded()) std::memset(patches.as<void>(), 0, tile.size() * terms_ * item_);
    match_patches(at, tile, patches, kernels::copy_rows);
    return {patches.as<void>(), terms_, 1};
  }

  // Here the patches are overlapping windows on a line, which is copied only to be padded.
  MatrixOperand windows_of(const Plane& at, Range tile, const Scratch& spare) const {
    const Axis& down = geometry_.down;
    const Axis& across = geometry_.across;
    const int64_t pixel = channels_ * item_;
    const int64_t line = tile.begin / across.outputs;
    const int64_t row = line / down.outputs * down.inputs + down.source(line % down.outputs, 0);
    const std::byte* start = at[input] + row * across.inputs * pixel;
    const int64_t first = tile.begin - line * across.outputs;
    const Range read = {across.source(first, 0),
                        across.source(first + tile.size() - 1, across.taps)};
    const Range real = {std::max<int64_t>(read.begin, 0), std::min(read.end, across.inputs)};
    const int64_t step = across.stride * channels_;
    if (real.size() == read.size()) return {start + read.begin * pixel, step, 1};
    std::memset(spare.as<void>(), 0, read.size() * pixel);
    if (real.size() > 0) {
      std::memcpy(spare.as<std::byte>() + (real.begin - read.begin) * pixel,
                  start + real.begin * pixel, real.size() * pixel);
    }
    return {spare.as<void>(), step, 1};
  }

  void add_to_input(const Plane& at, Range tile, const Scratch& patches) const {
    multiply({tile.size(),
              terms_,
              outputs_,
              {at[output] + tile.begin * outputs_ * item_, outputs_, 1},
              {at[weights], terms_, 1},
              patches.as<void>()});
    match_patches(at, tile, patches, [&](Rows from, Rows to, int64_t count, int64_t bytes) {
      add(to, from, count, bytes);
    });
  }

  void weights_of_tile(const Plane& at, Range tile, const Scratch& patches) const {
    multiply({outputs_,
              terms_,
              tile.size(),
              {at[output] + tile.begin * outputs_ * item_, 1, outputs_},
              patches_of(at, tile, patches),
              at[weights]});
  }

  DType dtype_;
  int64_t item_;
  Geometry geometry_;
  int64_t channels_;  // in a group
  int64_t outputs_;   // in a group
  int64_t terms_;     // in the sum that makes one output
  int64_t planes_;
  int64_t plane_bytes_[3];
  int64_t tile_pixels_;
  bool has_windows_;
};

}  // namespace

void compute_by_tiles(const Problem& problem, const Addresses& data) {
  const Solver solver(problem);
  if (problem.result == input) solver.find_input(data);
  if (problem.result == weights) solver.find_weights(data);
  if (problem.result == output) solver.find_output(data);
}

}  // namespace jiffy::convolution
