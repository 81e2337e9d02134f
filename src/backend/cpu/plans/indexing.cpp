// Gathers and scatters, bounds on indices, and single elements.
#include "primitives/indexing.h"

#include "backend/cpu/copy_bytes.h"
#include "backend/cpu/indexing/picked_runs.h"
#include "backend/cpu/indexing/take_elements.h"
#include "backend/cpu/indexing/take_rows.h"
#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"
#include "core/element_types.h"
#include "core/profiler.h"
#include "core/promotion.h"
#include "core/write_watcher.h"

namespace jiffy {
namespace cpu {
namespace {

struct GatherPlan {
  using For = primitives::Gather;

  static int64_t work(const CallOf<For>& /*call*/, const Array& out) { return out.size(); }

  static void run(const CallOf<For>& call, const Array& out) {
    const Inputs inputs = call.inputs;
    const Array& x = inputs[0];
    if (inputs.size() == 2 && try_take_rows(x, inputs[1], call.params.first_axis, out)) return;
    if (out.size() >= many_picks && try_take_elements(x, inputs, out)) return;
    read_picked({inputs, call.params}, x, out);  // It also reports an index that is out of range.
  }
};

struct ScatterPlan {
  using For = primitives::Scatter;

  static int64_t work(const CallOf<For>& call, const Array& /*target*/) {
    return call.inputs[0].size();
  }

  static void run(const CallOf<For>& call, const Array& target) {
    const Array& values = call.inputs[0];
    Array spare;
    const Array& packed = values.is_contiguous() ? apart_from(target, values, spare)
                                                 : dense(values, values.dtype(), spare);
    const auto write = call.primitive.combine == For::Combine::add ? add_picked : write_picked;
    write({call.inputs, call.params}, target, packed);
  }
};

class BoundIndexPlan {
 public:
  using For = primitives::BoundIndex;

  static void run(const CallOf<For>& call, const Array& out) {
    Array spare;
    const auto* given = elements_of<const int64_t>(dense(call.inputs[0], int64, spare));
    auto* positions = elements_of<int64_t>(out);
    const auto size = static_cast<uint64_t>(call.params.size);
    for (int64_t i = 0, count = out.size(); i < count; ++i) {
      const int64_t index = given[i];
      positions[i] = static_cast<uint64_t>(index) < size ? index : brought_in(call, index);
    }
  }

 private:
  static int64_t brought_in(const CallOf<For>& call, int64_t index) {
    using primitives::OutOfRange;
    const auto [size, mode] = call.params;
    const bool is_negative = index < 0 && call.inputs[0].dtype() != uint64;
    const auto magnitude = static_cast<uint64_t>(index);
    if (size > 0 && mode == OutOfRange::clip) return is_negative ? 0 : size - 1;
    if (size > 0 && mode == OutOfRange::wrap) {
      return is_negative ? size - 1 + (index + 1) % size : static_cast<int64_t>(magnitude % size);
    }
    if (call.primitive.takes_subscripts && is_negative && index >= -size) return index + size;
    call.primitive.refuse(is_negative ? MessagePart(index) : magnitude, size);
  }
};

[[gnu::always_inline]] inline Array read_element(const Array& x, int64_t offset) {
  const int64_t bytes = x.itemsize();
  Array result(new_storage(x.dtype(), {}, max_itemsize));  // Its size class is then a constant.
  copy_bytes(bytes_of(result), bytes_of(x) + offset * bytes, bytes);
  return result;
}

// These two are apart so that the usual case sets up nothing for them.
[[gnu::noinline]] Array read_element_hooked(const Array& x, int64_t offset) {
  Array result;
  profiler::try_fast_kernel([&] { result = read_element(x, offset); },
                            [&] {
                              return profiler::Work{"index", x.dtype(), {}, {x.shape()}};
                            });
  return result;
}

[[gnu::noinline]] bool write_element_hooked(DType dtype, std::byte* element, const Scalar& value) {
  return profiler::try_fast_kernel([&] { store_scalar("assignment", value, dtype, element); },
                                   [&] {
                                     return profiler::Work{"assignment", dtype, {}, {Dims()}};
                                   });
}

}  // namespace

void add_indexing_plans(PlanTable& table) {
  table.add<GatherPlan>();
  table.add<ScatterPlan>();
  table.add<BoundIndexPlan>();
}

}  // namespace cpu

Array fast_path::try_read_element(const Array& x, int64_t offset) {
  if (!is_on_host(x)) return {};
  return is_hooked() ? cpu::read_element_hooked(x, offset) : cpu::read_element(x, offset);
}

bool fast_path::try_write_element(const Array& x, int64_t offset, const Scalar& value) {
  // A watcher or a write barrier would want to know which part is written.
  if (!is_on_host(x) || !x.is_writable() || is_watched(x) ||
      thread_state.write_barrier != nullptr) {
    return false;
  }
  std::byte* element = bytes_of(x) + offset * x.itemsize();
  if (is_hooked()) return cpu::write_element_hooked(x.dtype(), element, value);
  store_scalar("assignment", value, x.dtype(), element);
  return true;
}

}  // namespace jiffy
