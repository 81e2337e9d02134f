// Moving targets towards their sources.
#include "core/control.h"
#include "core/element_types.h"
#include "core/master_copies.h"
#include "core/thread_state.h"
#include "jiffy/training.h"
#include "ops/creation.h"
#include "ops/elementwise/elementwise.h"
#include "ops/training/in_place_updates.h"
#include "ops/transfers.h"
#include "primitives/update.h"

namespace jiffy::optim {
namespace {

// No array if the target needs none. A copy, with a `tau` of 1, is a write like any other.
Array master_for(const Array& target, double tau) {
  if (computed_as(target.dtype()) == target.dtype() || tau == 1) return {};
  // A replay would use one master for every argument. Only a recording has a level.
  const uint64_t level = is_observed() ? thread_state.observer->level() : 0;
  if (level != 0 && storage_of(target).epoch >= level) {
    thread_state.observer->refuse(
        "polyak keeps a float32 copy of a half-precision target, which must then be captured or in "
        "a Module, and not an array argument");
  }
  return master_of(target);
}

}  // namespace

Array master_of(const Array& target) {
  if (computed_as(target.dtype()) == target.dtype()) {
    fail<TypeError>("polyak: only half precision has a float32 copy, got ", target.dtype());
  }
  Array master = find_master(target);
  if (!master.defined()) {
    DryRun::before_change(0, [=] { master_of(target); });
    master = zeros(target.shape(), float32, device_of(target));
    attach_master(target, master);
  }
  return master;
}

void polyak(std::span<const Array> targets, std::span<const Array> sources, double tau) {
  if (!(tau >= 0 && tau <= 1)) fail<ValueError>("polyak: tau must be in [0, 1], got ", tau);
  check_update("polyak", targets, sources, "source");
  const Sources goals("polyak", targets, sources);
  for (size_t i = 0; i < targets.size(); ++i) {
    const Array& target = targets[i];
    if (const Array master = master_for(target, tau); master.defined()) {
      const Array fraction = scalar_array("polyak", tau, float64);
      primitives::UpdateParams params = {};
      params.parts[primitives::Part::master] = true;
      primitives::polyak_p.bind_in_place({&goals[i], &fraction, &fraction, &master}, target,
                                         params);
    } else {
      interpolate(target, goals[i], tau, target);
    }
  }
}

}  // namespace jiffy::optim
