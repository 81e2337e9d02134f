// The CPU back end. Its memory is the host's, and a call has finished when it returns.
#include "core/backend.h"

#include <cstring>

#include "backend/cpu/plan_table.h"

namespace jiffy {
namespace cpu {

// Each file in plans/ has one of these.
void add_copy_plans(PlanTable& table);
void add_effect_plans(PlanTable& table);
void add_elementwise_plans(PlanTable& table);
void add_reduction_plans(PlanTable& table);
void add_softmax_plans(PlanTable& table);
void add_ordering_plans(PlanTable& table);
void add_arranging_plans(PlanTable& table);
void add_indexing_plans(PlanTable& table);
void add_nonzero_plans(PlanTable& table);
void add_product_plans(PlanTable& table);
void add_convolution_plans(PlanTable& table);
void add_linalg_plans(PlanTable& table);
void add_norm_repair_plans(PlanTable& table);
void add_random_plans(PlanTable& table);
void add_update_plans(PlanTable& table);
void add_segment_plans(PlanTable& table);
void add_recurrence_plans(PlanTable& table);
void add_fused_plans(PlanTable& table);
void add_stack_plans(PlanTable& table);

namespace {

constinit PlanTable plans;

// Runs before ordinary static constructors, which may already want arrays.
[[gnu::constructor(101)]] void add_plans() {
  add_copy_plans(plans);
  add_effect_plans(plans);
  add_elementwise_plans(plans);
  add_reduction_plans(plans);
  add_softmax_plans(plans);
  add_ordering_plans(plans);
  add_arranging_plans(plans);
  add_indexing_plans(plans);
  add_nonzero_plans(plans);
  add_product_plans(plans);
  add_convolution_plans(plans);
  add_linalg_plans(plans);
  add_norm_repair_plans(plans);
  add_random_plans(plans);
  add_update_plans(plans);
  add_segment_plans(plans);
  add_recurrence_plans(plans);
  add_fused_plans(plans);
  add_stack_plans(plans);
}

class CpuBackend final : public Backend {
 public:
  const char* name() const override { return "cpu"; }

  std::byte* allocate(size_t bytes) override {
    return static_cast<std::byte*>(pool::allocate(pool::class_of(bytes)));
  }
  void release(std::byte* memory, size_t bytes) noexcept override {
    pool::release(memory, pool::class_of(bytes));
  }

  void upload(std::byte* to, const std::byte* host, size_t bytes) override {
    std::memcpy(to, host, bytes);
  }
  void download(std::byte* host, const std::byte* from, size_t bytes) override {
    std::memcpy(host, from, bytes);
  }

  bool implements(const Call& call, Outputs /*outputs*/) override {
    return plans[call.primitive.kind].run != nullptr;
  }
  std::unique_ptr<Plan> prepare(const Call& call, Outputs outputs) override {
    return plans[call.primitive.kind].prepare(call, outputs);
  }
  void run(const Call& call, Outputs outputs) override {
    plans[call.primitive.kind].run(call, outputs);
  }
  int64_t work(const Call& call, Outputs outputs) override {
    return plans[call.primitive.kind].work(call, outputs);
  }
};

constinit CpuBackend backend;

}  // namespace

int64_t largest_size(Inputs inputs, Outputs outputs) {
  int64_t largest = 0;
  for (const Array& out : outputs) largest = std::max(largest, out.size());
  for (int i = 0; i < inputs.size(); ++i) largest = std::max(largest, inputs[i].size());
  return largest;
}

}  // namespace cpu

constinit Backend& host_backend = cpu::backend;

}  // namespace jiffy
