// Each of the three arrays is a product of a source, which is read in place through lists of
// offsets, with a packed operand. For the output, the rows are pixels and the terms are taps and
// channels. For the input they are the same, with the output as the source. For the weights they
// change places. Vectors run across a group's outputs or channels, or across the groups if those
// are thin.
//
// The constants were measured in float32 on Zen 3 with AVX2 (32 KiB of L1, 512 KiB of L2).
#include "backend/cpu/convolution/direct.h"

#include <cstring>

#include "backend/cpu/kernels/packing/row_moves.h"
#include "core/scratch.h"

namespace jiffy::convolution {
namespace {

// A task is from about 20 us, which repays a thread, to 80, which leaves none waiting long.
constexpr int64_t least_task_work = 1 << 20;
constexpr int64_t task_work = 1 << 22;

class Solver {
 public:
  Solver(const kernels::ConvolutionKernels& kernels, const Packing& packing, const Steps& steps,
         const Addresses& data)
      : kernels_(kernels),
        packing_(packing),
        steps_(steps),
        item_(packing.item),
        source_(data[packing.is_transposed ? output : input]),
        target_(data[packing.is_transposed ? input : output]),
        weights_(data[weights]) {}

  void find_target() const {
    if (!steps_.covers_target()) {
      const Geometry& geometry = packing_.problem.geometry;
      const int64_t pixels = geometry.images * geometry.down.inputs * geometry.across.inputs;
      parallel_ranges(pixels * packing_.target_pixel(), cheap_grain,
                      [&](int64_t begin, int64_t end) {
                        std::memset(target_ + begin * item_, 0, (end - begin) * item_);
                      });
    }
    if (steps_.is_empty()) return;
    const Scratch packed(packing_.panels * packing_.panel_size() * item_);
    for_each_panel(1, [&](const Panel& panel) { pack_weights(panel, packed.as<std::byte>()); });
    const Boxes& boxes = steps_.boxes();
    const int64_t box_work = packing_.work_of_panel(boxes.pixels());
    const int64_t per_task = panels_per_task(box_work);
    const int64_t parts = divide_up(packing_.panels, per_task);
    const int64_t grain = divide_up(least_task_work, per_task * box_work);
    parallel_ranges(boxes.count() * parts, grain, [&](int64_t task, int64_t end) {
      for (; task < end; ++task) {
        const Range panels = part_of(packing_.panels, per_task, task % parts);
        steps_.for_each(task / parts,
                        [&](const Step& step) { fill(step, panels, packed.as<std::byte>()); });
      }
    });
  }

  // Every pixel adds to all the weights, so a task sums a slice of the boxes apart from the others.
  void find_weights() const {
    const Boxes& boxes = steps_.boxes();
    const int64_t box_work = packing_.work_of_panel(boxes.pixels());
    const int64_t per_task = panels_per_task(box_work);
    const int64_t parts = divide_up(packing_.panels, per_task);
    const int64_t bytes = packing_.panels * packing_.panel_size() * item_;
    const int64_t wanted = std::min(divide_up(most_slices, parts), most_slice_bytes / bytes);
    const int64_t per_slice = std::max(divide_up(boxes.count(), std::max<int64_t>(wanted, 1)),
                                       least_task_work / per_task / box_work);
    const int64_t slices = divide_up(boxes.count(), per_slice);
    const Scratch scratch(slices * bytes);
    auto* const sums = scratch.as<std::byte>();
    parallel_for(slices * parts, [&](int64_t task) {
      const int64_t slice = task / parts;
      const Range panels = part_of(packing_.panels, per_task, task % parts);
      std::memset(sums + slice * bytes + panels.begin * packing_.panel_size() * item_, 0,
                  panels.size() * packing_.panel_size() * item_);
      const Range own = part_of(boxes.count(), per_slice, slice);
      for (int64_t i = own.begin; i < own.end; ++i) {
        add_to_weights(i, panels, sums + slice * bytes);
      }
    });
    const auto add =
        packing_.problem.dtype == float32 ? kernels::add_rows<float> : kernels::add_rows<double>;
    for_each_panel(slices, [&](const Panel& panel) {
      std::byte* const sum = sums + panel.in_packed * item_;
      add({sum, 0}, {sum + bytes, bytes}, slices - 1, packing_.panel_size() * item_);
      kernels_.unpack({sum, 1, packing_.panel_width}, panel.columns, packing_.terms,
                      weights_ + panel.in_weights * item_, packing_.weights_column_step());
    });
  }

 private:
  static Range part_of(int64_t count, int64_t size, int64_t i) {
    return {i * size, std::min((i + 1) * size, count)};
  }

  int64_t panels_per_task(int64_t box_work) const {
    return even_piece(packing_.panels, std::max<int64_t>(task_work / box_work, 1), 1);
  }

  // For a visit that moves a panel's elements `passes` times.
  template <class Visit>
  void for_each_panel(int64_t passes, const Visit& visit) const {
    const int64_t grain = divide_up(2 * cheap_grain, passes * packing_.panel_size());
    parallel_ranges(packing_.panels, grain, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) visit(packing_.panel_at(i));
    });
  }

  // A packed panel has a row for each tap and element of the source's depth, in that order.
  void pack_weights(const Panel& panel, std::byte* packed) const {
    const std::byte* const from = weights_ + panel.in_weights * item_;
    std::byte* const to = packed + panel.in_packed * item_;
    if (!packing_.is_transposed || packing_.depth == 1) {
      return kernels_.pack(
          {from, packing_.is_transposed ? packing_.breadth : 1, packing_.weights_column_step()},
          packing_.terms, panel.columns, to, packing_.panel_width);
    }
    for (int64_t tap = 0; tap < packing_.problem.geometry.taps(); ++tap) {
      kernels_.pack(
          {from + tap * packing_.breadth * item_,
           packing_.problem.geometry.taps() * packing_.breadth, packing_.weights_column_step()},
          packing_.depth, panel.columns, to + tap * packing_.depth * packing_.panel_width * item_,
          packing_.panel_width);
    }
  }

  void multiply(const Step& step, std::byte* out, const Panel& panel, const std::byte* b) const {
    const kernels::GatheredProduct product = {out,
                                              source_ + panel.in_source * item_,
                                              b,
                                              step.rows.data(),
                                              std::ssize(step.rows),
                                              step.terms.data(),
                                              std::ssize(step.terms),
                                              panel.columns,
                                              step.accumulates};
    const bool is_separate = packing_.problem.is_interleaved;
    if (!step.lines) return (is_separate ? kernels_.separate : kernels_.shared)(product);
    (is_separate ? kernels_.separate_sliding : kernels_.shared_sliding)(product, *step.lines);
  }

  void fill(const Step& step, Range panels, const std::byte* packed) const {
    if (step.terms.empty()) return clear(step.rows, panels);
    for (int64_t i = panels.begin; i < panels.end; ++i) {
      const Panel panel = packing_.panel_at(i);
      multiply(step, target_ + panel.in_target * item_, panel, packed + panel.in_packed * item_);
    }
  }

  void clear(Places pixels, Range panels) const {
    const int64_t begin = packing_.panel_at(panels.begin).in_target;
    const int64_t count = packing_.panel_at(panels.end).in_target - begin;
    for (const Place& pixel : pixels) {
      std::memset(target_ + (pixel.in_other + begin) * item_, 0, count * item_);
    }
  }

  void add_to_weights(int64_t index, Range panels, std::byte* sums) const {
    const Box box = steps_.boxes()[index];
    const int64_t origin =
        packing_.target_index(box.images.begin, box.down.begin, box.across.begin);
    const int64_t count = box.images.size() * box.down.size() * box.across.size();
    const bool packs = packing_.packs_target();
    const Scratch packed(packs ? panels.size() * count * packing_.panel_width * item_ : 0);
    const auto in_place = [&](const Panel& panel) {
      return target_ + (origin * packing_.target_pixel() + panel.in_target) * item_;
    };
    const auto copy_of = [&](int64_t i) {
      return packed.as<std::byte>() + (i - panels.begin) * count * packing_.panel_width * item_;
    };
    for (int64_t i = panels.begin; i < panels.end && packs; ++i) {
      const Panel panel = packing_.panel_at(i);
      kernels_.pack({in_place(panel), packing_.target_pixel(), 1}, count, panel.columns, copy_of(i),
                    packing_.panel_width);
    }
    steps_.for_each(index, [&](const Step& step) {
      for (int64_t i = panels.begin; i < panels.end; ++i) {
        Panel panel = packing_.panel_at(i);
        if (packs) panel.columns = kernels_.lanes * divide_up(panel.columns, kernels_.lanes);
        multiply(step, sums + panel.in_packed * item_, panel, packs ? copy_of(i) : in_place(panel));
      }
    });
  }

  const kernels::ConvolutionKernels& kernels_;
  const Packing& packing_;
  const Steps& steps_;
  int64_t item_;
  const std::byte* source_;
  std::byte* target_;
  std::byte* weights_;
};

}  // namespace

void Direct::compute(const Addresses& data) const {
  const Solver solver(kernels_, packing_, steps_, data);
  packing_.problem.result == weights ? solver.find_weights() : solver.find_target();
}

}  // namespace jiffy::convolution
