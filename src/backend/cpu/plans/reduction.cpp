// Reductions and prefix scans.
#include "primitives/reduction.h"

#include "backend/cpu/along_axis.h"
#include "backend/cpu/plan_table.h"
#include "core/promotion.h"

namespace jiffy::cpu {
namespace {

struct ReductionPlan {
  using For = primitives::Reduction;

  static void run(const CallOf<For>& call, const Array& out) {
    const Array& x = call.inputs[0];
    const ReductionKind kind = call.primitive.is.kind;
    if (x.size() == 0) {
      alignas(8) std::byte identity[max_itemsize];
      store_scalar("", call.primitive.identity_in(out.dtype()), out.dtype(), identity);
      return fill_elements(out, identity);
    }
    const AxisMask axes = call.params.axes;
    const DType computed = call.params.computed;
    const bool is_ready = x.is_contiguous() && (!is_scan(kind) || x.dtype() == computed);
    if (is_scan(kind)) {
      if (!is_ready) copy_elements(out, x);
      if (const auto lanes = adjacent_lanes(is_ready ? x : out, axes)) {
        scan_lanes(kind, *lanes, bytes_of(out));
      }
    } else if (const auto lanes = is_ready ? adjacent_lanes(x, axes) : std::nullopt) {
      reduce_lanes(kind, computed, *lanes, bytes_of(out));
    } else {
      reduce_any_layout(kind, computed, x, axes, out);
    }
  }
};

}  // namespace

void add_reduction_plans(PlanTable& table) { table.add<ReductionPlan>(); }

}  // namespace jiffy::cpu
