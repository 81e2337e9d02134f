// Reductions and prefix scans.
#include "primitives/reduction.h"

#include "backend/cpu/along_axis.h"
#include "backend/cpu/plan_table.h"
#include "core/promotion.h"

namespace jiffy::cpu {
namespace {

class ReductionPlan {
 public:
  using For = primitives::Reduction;

  ReductionPlan(const CallOf<For>& call, const Array& out) {
    const Array& x = call.inputs[0];
    const bool scans = is_scan(call.primitive.is.kind);
    is_ready_ = x.is_contiguous() && (!scans || x.dtype() == call.params.computed);
    if (is_ready_ || scans) lanes_ = adjacent_lanes(is_ready_ ? x : out, call.params.axes);
  }

  void run(const CallOf<For>& call, const Array& out) const {
    const Array& x = call.inputs[0];
    const ReductionKind kind = call.primitive.is.kind;
    if (x.size() == 0) {
      alignas(8) std::byte identity[max_itemsize];
      store_scalar("", call.primitive.identity_in(out.dtype()), out.dtype(), identity);
      return fill_elements(out, identity);
    }
    if (is_scan(kind)) {
      if (!is_ready_) copy_elements(out, x);
      if (lanes_) scan_lanes(kind, lanes_at(is_ready_ ? x : out), bytes_of(out));
    } else if (lanes_) {
      reduce_lanes(kind, call.params.computed, lanes_at(x), bytes_of(out));
    } else {
      reduce_any_layout(kind, call.params.computed, x, call.params.axes, out);
    }
  }

 private:
  Lanes lanes_at(const Array& x) const {
    Lanes lanes = *lanes_;
    lanes.data = bytes_of(x);
    return lanes;
  }

  bool is_ready_;  // whether the kernel can read the input where it lies
  std::optional<Lanes> lanes_;
};

}  // namespace

void add_reduction_plans(PlanTable& table) { table.add<ReductionPlan>(); }

}  // namespace jiffy::cpu
