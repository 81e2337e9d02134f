#include "transforms/snapshot.h"

#include <algorithm>

#include "core/transform.h"
#include "ops/all.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/transfers.h"
#include "transforms/tracers.h"

namespace jiffy {
namespace {

constinit thread_local bool copying = false;

// A copy that ops treat as they do `x`, to the last bit: its axes lie in the same order, repeat
// where those do, and follow each other without a gap only where those do.
Array copy_alike(const Array& x) {
  if (x.is_contiguous()) return copy(x);
  Shape axes;
  Shape distinct = x.shape();
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (x.strides()[axis] == 0) distinct[axis] = 1;
    if (distinct[axis] > 1) axes.push_back(axis);
  }
  std::ranges::sort(axes, {}, [&](int64_t axis) { return std::abs(x.strides()[axis]); });
  Shape strides;
  strides.pad_to(x.ndim(), 0);
  int64_t offset = 0;
  int64_t size = 1;
  int64_t original_size = 1;
  for (const int64_t axis : axes) {
    const int64_t original = x.strides()[axis];
    const int64_t step = size + (std::abs(original) == original_size ? 0 : 1);
    strides[axis] = original < 0 ? -step : step;
    if (original < 0) offset += step * (distinct[axis] - 1);
    size = step * distinct[axis];
    original_size = std::abs(original) * distinct[axis];
  }
  const Array room = empty({size}, x.dtype(), device_of(x));
  overwrite("grad", make_view(room, offset, distinct, strides),
            make_view(x, 0, distinct, x.strides()));
  return make_view(room, offset, x.shape(), strides);
}

}  // namespace

Snapshot::Snapshot(const Array& x, Snapshot* previous, const Snapshot* earlier, bool waits)
    : Watcher(x), previous(previous) {
  if (!can_change_unseen(x) || waits) {
    start_watching();
    return;
  }
  before_change(nullptr);
  // Shared weights that are used at every step of a loop should not be kept once for each.
  if (earlier != nullptr && !is_observed() && !is_traced(copy_) && !is_traced(earlier->copy_) &&
      is_on_host(copy_) && storage_of(copy_).size == copy_.size() &&
      have_same_bits(storage_array(copy_), storage_array(earlier->copy_))) {
    copy_ = earlier->copy_;
  }
}

// It copies even if the write misses its elements. Watching on would have every write of a loop
// visit the snapshots of all the steps before.
bool Snapshot::before_change(const Array* /*target*/) {
  if (is_dry()) {
    if (DryRun::is_of_other_branch(epoch_)) return true;
    DryRun::before_change(epoch_, [x = watched()] { notify(storage_of(x), nullptr); });
  }
  const Override<bool> inside(copying, true);
  copy_ = copy_alike(watched());
  copied_.store(true, std::memory_order_release);
  return false;
}

bool Snapshot::is_copying() { return copying; }

void Snapshot::copy_now() {
  stop_watching();
  if (!is_copied()) before_change(nullptr);
}

void Snapshot::stop_waiting() {
  if (!is_retired_ && can_change_unseen(watched())) copy_now();
}

void Snapshot::retire() {
  let_go();
  copy_ = Array();
  is_retired_ = true;
}

}  // namespace jiffy
