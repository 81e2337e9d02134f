#include "compiler/step.h"

#include "compiler/tiers.h"
#include "ops/transfers.h"
#include "primitives/catalogue.h"

namespace jiffy::compiler {

bool Step::run_some(Pacer& pacer) const {
  while (download_choice(call.outputs()[0]) != 0) {
    for (const Step& step : control->bodies[0]) step.run(pacer);
    if (pacer.count(control->work)) return false;
  }
  return true;
}

void Step::run_control(Pacer& pacer) const {
  if (node->primitive->kind == PrimitiveKind::branch) {
    for (const Step& step : control->bodies[download_choice(call.arrays()[0])]) step.run(pacer);
    return;
  }
  for (const Step& step : control->entry) step.run(pacer);
  control->tiers->resume(*this, pacer);
}

}  // namespace jiffy::compiler
