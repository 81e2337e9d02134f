// Checks, and calls of code outside the library.
#include <algorithm>
#include <cstring>

#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"
#include "primitives/host_callback.h"
#include "primitives/require.h"

namespace jiffy::cpu {
namespace {

struct RequirePlan {
  using For = primitives::Require;

  static void run(const CallOf<For>& call, const Array& out) {
    Array spare;
    const Array& holds = dense(call.inputs[0], bool_, spare);
    if (std::memchr(bytes_of(holds), 0, holds.size()) != nullptr) call.primitive.refuse();
    std::memset(bytes_of(out), 1, out.size());
  }
};

struct RequireRangePlan {
  using For = primitives::RequireRange;

  static void run(const CallOf<For>& call, const Array& out) {
    const Array& x = call.inputs[0];
    x.dtype() == float32 ? scan<float>(x, call.params.constraint)
                         : scan<double>(x, call.params.constraint);
    std::fill_n(elements_of<uint8_t>(out), out.size(), 1);
  }

  template <class T>
  static void scan(const Array& x, const primitives::Constraint& constraint) {
    Array spare;
    const T* values = elements_of<T>(dense(x, dtype_of<T>, spare));
    const T* end = values + x.size();
    const T* stray = std::find_if(
        values, end, [domain = *constraint.domain](T value) { return !domain.contains(value); });
    if (stray != end) constraint.refuse(*stray);
  }
};

struct HostCallbackPlan {
  using For = primitives::HostCallback;

  static void run(const CallOf<For>& call, const Array& out) {
    call.primitive.call_back(call.inputs, call.params, out);
  }
};

}  // namespace

void add_effect_plans(PlanTable& table) {
  table.add<RequirePlan>();
  table.add<RequireRangePlan>();
  table.add<HostCallbackPlan>();
}

}  // namespace jiffy::cpu
