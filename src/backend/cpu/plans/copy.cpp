// Copies, fills and ranges.
#include "primitives/copy.h"

#include <cstring>

#include "backend/cpu/copy_bytes.h"
#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"
#include "core/element_types.h"
#include "core/profiler.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "core/write_watcher.h"
#include "primitives/creation.h"

namespace jiffy {
namespace cpu {
namespace {

// Whether `from` can go into `to` as one small run of bytes.
bool is_small_move(const Array& to, const Array& from) {
  return to.dtype() == from.dtype() && to.is_contiguous() && from.is_contiguous() &&
         to.size() == from.size() && to.size() <= cheap_grain;
}

void move_bytes(const Array& to, const Array& from) {
  const int64_t bytes = to.size() * to.itemsize();
  if (!may_overlap(to, from)) return copy_bytes(bytes_of(to), bytes_of(from), bytes);
  std::memmove(bytes_of(to), bytes_of(from), bytes);
}

[[gnu::noinline]] void move_bytes_profiled(const Array& to, const Array& from) {
  profiler::time_kernel(
      [&] { move_bytes(to, from); },
      [&] {
        return profiler::Work{primitives::assign_p.name, to.dtype(), to.shape(), {from.shape()}};
      });
}

struct CopyPlan {
  using For = primitives::Copy;

  static void run(const CallOf<For>& call, const Array& out) {
    const Array& x = call.inputs[0];
    if (is_small_move(out, x)) return move_bytes(out, x);
    if (x.size() == 1 && x.dtype() == out.dtype() && !may_overlap(x, out)) {
      return fill_elements(out, bytes_of(x));
    }
    Array spare;
    copy_elements(out, apart_from(out, x, spare));
  }
};

struct IntegerRangePlan {
  using For = primitives::IntegerRange;

  static void run(const CallOf<For>& call, const Array& out) {
    const int64_t start = call.params.start;
    const auto step = static_cast<uint64_t>(call.params.step);  // The product alone may overflow.
    visit_dtype(out.dtype(), [&, count = out.size()]<class T>() {
      auto* to = elements_of<Stored<T>>(out);
      for (int64_t i = 0; i < count; ++i)
        to[i] = convert<T>(static_cast<int64_t>(start + i * step));
    });
  }
};

struct FloatRangePlan {
  using For = primitives::FloatRange;

  static void run(const CallOf<For>& call, const Array& out) {
    const double start = call.params.start;
    const double step = call.params.step;
    visit_dtype(out.dtype(), [&, count = out.size()]<class T>() {
      auto* to = elements_of<Stored<T>>(out);
      for (int64_t i = 0; i < count; ++i) to[i] = convert<T>(start + static_cast<double>(i) * step);
      to[count - 1] = convert<T>(call.params.last);
      to[0] = convert<T>(start);
    });
  }
};

}  // namespace

void add_copy_plans(PlanTable& table) {
  table.add<CopyPlan>();
  table.add<IntegerRangePlan>();
  table.add<FloatRangePlan>();
}

}  // namespace cpu

bool fast_path::try_assign(const char* operation, const Array& target, const Array& source) {
  if (!is_plain_and_dense(target) || !is_plain_and_dense(source) || bars_fast_paths() ||
      !cpu::is_small_move(target, source)) {
    return false;
  }
  before_write(operation, target);
  is_profiled() ? cpu::move_bytes_profiled(target, source) : cpu::move_bytes(target, source);
  return true;
}

bool fast_path::try_zeros(Dims shape, DType dtype, Array& result) {
  if (is_observed()) return false;
  bool zeroed = false;
  result = allocate("zeros", dtype, shape, &zeroed);
  if (!zeroed) std::memset(bytes_of(result), 0, result.size() * result.itemsize());
  return true;
}

bool fast_path::try_full(const char* operation, Dims shape, DType dtype, const Scalar& value,
                         Array& result) {
  if (is_observed()) return false;
  alignas(8) std::byte element[max_itemsize];
  store_scalar(operation, value, dtype, element);
  result = allocate(operation, dtype, shape);
  fill_elements(result, element);
  return true;
}

}  // namespace jiffy
