// Checks, and calls of code outside the library.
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

struct HostCallbackPlan {
  using For = primitives::HostCallback;

  static void run(const CallOf<For>& call, const Array& out) {
    call.primitive.call_back({call.primitive, call.inputs, out.dtype(), out.shape(), call.params},
                             out);
  }
};

}  // namespace

void add_effect_plans(PlanTable& table) {
  table.add<RequirePlan>();
  table.add<HostCallbackPlan>();
}

}  // namespace jiffy::cpu
