// Reductions, scans, copies and products in segments. The offsets are elements, so a call's work is
// divided as it runs.
#include "primitives/segments.h"

#include <cstring>

#include "backend/cpu/along_axis.h"
#include "backend/cpu/copy_bytes.h"
#include "backend/cpu/kernels/table.h"
#include "backend/cpu/plan_table.h"
#include "core/promotion.h"

namespace jiffy::cpu {
namespace {

// Calls `body(row, start, length)` for each segment. Threads get about equal numbers of elements.
template <class Body>
void for_each_segment(const Array& offsets, int64_t width, const Body& body) {
  constexpr int64_t cost_of_a_row = 64;  // in elements
  const auto* bounds = elements_of<const int64_t>(offsets);
  const auto cost_before = [&](int64_t row) { return bounds[row] * width + row * cost_of_a_row; };
  const int64_t rows = offsets.size() - 1;
  parallel_ranges(cost_before(rows), cheap_grain, [&](int64_t from, int64_t to) {
    int64_t row = 0;
    for (int64_t last = rows; row < last;) {
      const int64_t middle = (row + last) / 2;
      cost_before(middle) < from ? row = middle + 1 : last = middle;
    }
    for (; row < rows && cost_before(row) < to; ++row)
      body(row, bounds[row], bounds[row + 1] - bounds[row]);
  });
}

int64_t width_of(const Array& out) { return out.size() / out.shape()[0]; }

struct SegmentReductionPlan {
  using For = primitives::SegmentReduction;

  static void run(const CallOf<For>& call, const Array& out) {
    is_scan(call.primitive.dense.is.kind) ? scan(call, out) : reduce(call, out);
  }

 private:
  static void reduce(const CallOf<For>& call, const Array& out) {
    const auto& reduction = call.primitive.dense.is;
    Array spare;
    const Array& x = dense(call.inputs[0], call.inputs[0].dtype(), spare);
    const int64_t width = width_of(out);
    alignas(8) std::byte identity[max_itemsize] = {};
    if (reduction.identity.value_or(0) != 0) {
      store_scalar("", call.primitive.dense.identity_in(out.dtype()), out.dtype(), identity);
    }
    const kernels::CopyKernel fill = kernels::copy_kernel(out.dtype(), out.dtype());
    for_each_segment(call.inputs[1], width, [&](int64_t row, int64_t start, int64_t length) {
      std::byte* to = bytes_of(out) + row * width * out.itemsize();
      if (length == 0) return fill({to, identity, 1, width, width, 1, 0, 0});
      const std::byte* from = bytes_of(x) + start * width * x.itemsize();
      reduce_lanes(reduction.kind, call.params.computed,
                   Lanes::contiguous(from, x.dtype(), 1, length, width), to);
    });
  }

  static void scan(const CallOf<For>& call, const Array& out) {
    const Array& x = call.inputs[0];
    const bool is_ready = x.is_contiguous() && x.dtype() == out.dtype();
    if (!is_ready) copy_elements(out, x);
    const int64_t width = width_of(out);
    for_each_segment(call.inputs[1], width, [&](int64_t, int64_t start, int64_t length) {
      if (length == 0) return;
      const int64_t skipped = start * width * out.itemsize();
      scan_lanes(
          call.primitive.dense.is.kind,
          Lanes::contiguous(bytes_of(is_ready ? x : out) + skipped, out.dtype(), 1, length, width),
          bytes_of(out) + skipped);
    });
  }
};

struct SegmentCopyPlan {
  using For = primitives::SegmentCopy;

  static void run(const CallOf<For>& call, const Array& out) {
    const For::Pattern pattern = call.primitive.pattern;
    Array spare;
    const std::byte* from = bytes_of(dense(call.inputs[0], out.dtype(), spare));
    std::byte* to = bytes_of(out);
    const int64_t width = width_of(out);
    const int64_t bytes = width * out.itemsize();
    if (pattern == For::Pattern::permute || pattern == For::Pattern::unpermute) {
      const auto* order = elements_of<const int64_t>(call.inputs[1]);
      const int64_t grain = std::max<int64_t>(1, cheap_grain / width);
      return parallel_ranges(out.shape()[0], grain, [&](int64_t i, int64_t end) {
        if (pattern == For::Pattern::permute) {
          for (; i < end; ++i) copy_bytes(to + i * bytes, from + order[i] * bytes, bytes);
        } else {
          for (; i < end; ++i) copy_bytes(to + order[i] * bytes, from + i * bytes, bytes);
        }
      });
    }
    const kernels::CopyKernel kernel = kernels::copy_kernel(out.dtype(), out.dtype());
    const bool flips = pattern == For::Pattern::flip;
    for_each_segment(call.inputs[1], width, [&](int64_t row, int64_t start, int64_t length) {
      if (length == 0) return;
      const std::byte* first = from + (flips ? start + length - 1 : row) * bytes;
      kernel({to + start * bytes, first, length, width, width, 1, flips ? -width : 0, 1});
    });
  }
};

struct SegmentProductPlan {
  using For = primitives::SegmentProduct;

  static void run(const CallOf<For>& call, const Array& out) {
    const For::Part result = call.primitive.result;
    Array spares[2];
    const std::byte* x = bytes_of(dense(call.inputs[0], out.dtype(), spares[0]));
    const std::byte* y = bytes_of(dense(call.inputs[1], out.dtype(), spares[1]));
    const kernels::MatmulKernel kernel = kernels::table.matmul[detail::ordinal(out.dtype())];
    const int64_t width = call.inputs[1].shape()[1];
    if (width == 0) return void(std::memset(bytes_of(out), 0, out.size() * out.itemsize()));
    const int64_t size = out.itemsize();
    const int64_t bytes = width * size;
    std::byte* to = bytes_of(out);
    for_each_segment(call.inputs[2], width, [&](int64_t row, int64_t start, int64_t length) {
      if (length == 0) {
        if (result == For::Part::per_row) std::memset(to + row * bytes, 0, bytes);
      } else if (result == For::Part::per_row) {
        kernel({1,
                width,
                length,
                {x + start * size, 0, 1},
                {y + start * bytes, width, 1},
                to + row * bytes});
      } else if (result == For::Part::values) {
        kernel({length,
                width,
                1,
                {x + start * size, 1, 1},
                {y + row * bytes, width, 1},
                to + start * bytes});
      } else {
        kernel({length,
                1,
                width,
                {x + start * bytes, width, 1},
                {y + row * bytes, 1, 0},
                to + start * size});
      }
    });
  }
};

}  // namespace

void add_segment_plans(PlanTable& table) {
  table.add<SegmentReductionPlan>();
  table.add<SegmentCopyPlan>();
  table.add<SegmentProductPlan>();
}

}  // namespace jiffy::cpu
