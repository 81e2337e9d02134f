// A node made ready to run.
#pragma once

#include "compiler/node_call.h"
#include "compiler/pacer.h"
#include "core/backend.h"

namespace jiffy::compiler {

struct Step;
class Tiers;

/// The steps of a loop or a branch.
struct ControlSteps {
  std::vector<Step> entry;  // a loop's, which copy its first carry into its outputs

  /// For each region. A loop's last ones copy there whatever of the next carry lies elsewhere.
  std::vector<std::vector<Step>> bodies;
  int64_t work = 0;        // of a loop's step
  Tiers* tiers = nullptr;  // its program's
};

struct Step {
  void run(Pacer& pacer) const {
    if (plan != nullptr) return plan->run(call.call(), call.outputs());
    if (control != nullptr) run_control(pacer);
  }

  void run_control(Pacer& pacer) const;

  /// Takes a loop's steps. Returns true when it has ended, or false when the pacer has paused.
  bool run_some(Pacer& pacer) const;

  const Node* node;
  NodeCall call;
  std::unique_ptr<Plan> plan = {};  // none if there is nothing to compute
  std::unique_ptr<ControlSteps> control = {};
  int64_t work = 0;  // of its plan
};

/// Calls `visit` with each of the steps, and with those inside them.
template <class Visit>
void for_each_step(std::span<const Step> steps, const Visit& visit) {
  for (const Step& step : steps) {
    visit(step);
    if (step.control == nullptr) continue;
    for_each_step(step.control->entry, visit);
    for (const std::vector<Step>& body : step.control->bodies) for_each_step(body, visit);
  }
}

}  // namespace jiffy::compiler
