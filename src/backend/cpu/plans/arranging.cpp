// Joining, repeating, and triangles.
#include "primitives/arranging.h"

#include <cstring>
#include <vector>

#include "backend/cpu/copy_bytes.h"
#include "backend/cpu/kernels/table.h"
#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"
#include "core/element_types.h"

namespace jiffy::cpu {
namespace {

// Lays contiguous parts of the result's dtype end to end, in one round of the thread pool.
bool try_join_bytes(const Inputs& parts, const Array& out) {
  std::vector<int64_t> starts = {0};
  for (int i = 0; i < parts.size(); ++i) {
    if (!parts[i].is_contiguous() || parts[i].dtype() != out.dtype()) return false;
    starts.push_back(starts.back() + parts[i].size());
  }
  const int64_t itemsize = out.itemsize();
  parallel_ranges(out.size(), cheap_grain, [&](int64_t at, int64_t end) {
    for (auto i = static_cast<int>(std::ranges::upper_bound(starts, at) - starts.begin()) - 1;
         at < end; ++i) {
      const int64_t count = std::min(end, starts[i + 1]) - at;
      copy_bytes(bytes_of(out) + at * itemsize, bytes_of(parts[i]) + (at - starts[i]) * itemsize,
                 count * itemsize);
      at += count;
    }
  });
  return true;
}

// The same for parts that lie side by side in `rows` short rows. A band of the result gets all its
// parts while it is in the cache.
bool try_join_bands(const Inputs& parts, const Array& out, int64_t rows) {
  const int64_t width = out.size() / rows;
  if (width > cheap_grain) return false;
  for (int i = 0; i < parts.size(); ++i) {
    if (!parts[i].is_contiguous()) return false;
  }
  const int64_t band = std::max<int64_t>(8, 4096 / width);
  parallel_ranges(rows, cheap_grain / width, [&](int64_t row, int64_t end) {
    for (; row < end; row += band) {
      std::byte* to = bytes_of(out) + row * width * out.itemsize();
      for (int i = 0; i < parts.size(); ++i) {
        const int64_t columns = parts[i].size() / rows;
        if (columns == 0) continue;
        kernels::copy_kernel(parts[i].dtype(), out.dtype())(
            {to, bytes_of(parts[i]) + row * columns * parts[i].itemsize(),
             std::min(band, end - row), columns, width, 1, columns, 1});
        to += columns * out.itemsize();
      }
    }
  });
  return true;
}

struct ConcatPlan {
  using For = primitives::Concat;

  static void run(const CallOf<For>& call, const Array& out) {
    const int axis = call.params.axis;
    const int64_t rows = element_count(out.shape().slice(0, axis));
    const bool end_to_end = rows == 1;
    if (out.size() > cheap_grain &&
        (end_to_end ? try_join_bytes(call.inputs, out) : try_join_bands(call.inputs, out, rows))) {
      return;
    }
    std::byte* position = bytes_of(out);
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Array& part = call.inputs[i];
      if (end_to_end && part.is_contiguous() && part.dtype() == out.dtype() &&
          part.size() <= cheap_grain) {
        copy_bytes(position, bytes_of(part), part.size() * part.itemsize());
      } else {
        copy_elements({position, out.dtype(), part.shape(), out.strides()}, part);
      }
      position += part.shape()[axis] * out.strides()[axis] * out.itemsize();
    }
  }
};

// One position of the axes before the repeated one.
struct Lane {
  std::byte* to;
  const std::byte* from;
  const void* counts;
  int64_t total;  // of the counts
  int64_t entry_bytes;
};

// `Bytes` is an entry's size, or 0 if that is not known until run time.
template <class Count, int64_t Bytes>
void repeat_lane(const Lane& lane) {
  // A small entry is written this often whatever its count, which spares a mispredicted branch.
  constexpr int64_t ahead = Bytes == 0 ? 0 : std::is_same_v<Count, bool> ? 1 : 4;
  auto [to, from, counts, left, entry_bytes] = lane;
  const int64_t bytes = Bytes == 0 ? entry_bytes : Bytes;
  for (const auto* next = static_cast<const Stored<Count>*>(counts); left > 0; from += bytes) {
    const int64_t count = static_cast<Count>(*next++);
    int64_t done = 0;
    if (left >= ahead) {
      for (; done < ahead; ++done) std::memcpy(to + done * bytes, from, bytes);
    }
    for (; done < count; ++done) std::memcpy(to + done * bytes, from, bytes);
    to += count * bytes;
    left -= count;
  }
}

template <class Count>
auto loop_for(int64_t entry_bytes) {
  return entry_bytes == 1   ? repeat_lane<Count, 1>
         : entry_bytes == 2 ? repeat_lane<Count, 2>
         : entry_bytes == 4 ? repeat_lane<Count, 4>
         : entry_bytes == 8 ? repeat_lane<Count, 8>
                            : repeat_lane<Count, 0>;
}

struct RepeatPlan {
  using For = primitives::Repeat;

  static void run(const CallOf<For>& call, const Array& out) {
    Array spares[2];
    const Array& x = dense(call.inputs[0], out.dtype(), spares[0]);
    const Array& counts = dense(call.inputs[1], call.inputs[1].dtype(), spares[1]);
    const int axis = call.params.axis;
    const int64_t total = call.params.total;
    const int64_t entry_size = element_count(x.shape().slice(axis + 1, x.ndim()));
    const int64_t bytes = entry_size * x.itemsize();
    const auto loop = counts.dtype() == bool_ ? loop_for<bool>(bytes) : loop_for<int64_t>(bytes);
    const int64_t lanes = element_count(x.shape().slice(0, axis));
    const int64_t grain = std::max<int64_t>(1, cheap_grain / (total * entry_size));
    parallel_ranges(lanes, grain, [&](int64_t lane, int64_t end) {
      for (; lane < end; ++lane) {
        loop({bytes_of(out) + lane * total * bytes, bytes_of(x) + lane * counts.size() * bytes,
              bytes_of(counts), total, bytes});
      }
    });
  }
};

struct TrianglePlan {
  using For = primitives::Triangle;

  static void run(const CallOf<For>& call, const Array& out) {
    const bool keeps_left = call.primitive.keeps_left;
    const Array& x = call.inputs[0];
    const bool copies_rows = x.is_contiguous();
    if (!copies_rows) copy_elements(out, x);
    const int64_t height = out.shape()[out.ndim() - 2];
    const int64_t width = out.shape().back();
    const int64_t row_bytes = width * out.itemsize();
    const int64_t grain = std::max<int64_t>(1, cheap_grain / width);
    parallel_ranges(out.size() / width, grain, [&](int64_t row, int64_t end) {
      for (int64_t i = row % height; row < end; ++row, i = i + 1 == height ? 0 : i + 1) {
        const int64_t left =
            std::clamp<int64_t>(i + call.params.boundary, 0, width) * out.itemsize();
        const int64_t kept = keeps_left ? left : row_bytes - left;
        const int64_t first_kept = row * row_bytes + (keeps_left ? 0 : left);
        if (copies_rows) std::memcpy(bytes_of(out) + first_kept, bytes_of(x) + first_kept, kept);
        std::memset(bytes_of(out) + row * row_bytes + (keeps_left ? left : 0), 0, row_bytes - kept);
      }
    });
  }
};

}  // namespace

void add_arranging_plans(PlanTable& table) {
  table.add<ConcatPlan>();
  table.add<RepeatPlan>();
  table.add<TrianglePlan>();
}

}  // namespace jiffy::cpu
