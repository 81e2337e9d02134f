// The stack of a loop's residuals.
#include "backend/cpu/copy_bytes.h"
#include "backend/cpu/plan_table.h"
#include "core/byte_stack.h"
#include "primitives/control.h"

namespace jiffy::cpu {
namespace {

using primitives::StackInput;

struct PushPlan {
  using For = primitives::Push;

  static void run(const CallOf<For>& call, const Array& /*out*/) {
    ByteStack& stack = ByteStack::of(call.inputs[StackInput::stack]);
    int64_t& position = *elements_of<int64_t>(call.inputs[StackInput::position]);
    const Array& value = call.inputs[StackInput::value];
    const int64_t bytes = value.size() * value.itemsize();
    if (bytes == 0) return;
    stack.reserve(position + bytes);
    copy_bytes(stack.memory + position, bytes_of(value), bytes);
    position += bytes;
  }
};

struct PopPlan {
  using For = primitives::Pop;

  static void run(const CallOf<For>& call, const Array& out) {
    int64_t& position = *elements_of<int64_t>(call.inputs[StackInput::position]);
    const int64_t bytes = out.size() * out.itemsize();
    position -= bytes;
    copy_bytes(bytes_of(out), ByteStack::of(call.inputs[StackInput::stack]).memory + position,
               bytes);
  }
};

}  // namespace

void add_stack_plans(PlanTable& table) {
  table.add<PushPlan>();
  table.add<PopPlan>();
}

}  // namespace jiffy::cpu
