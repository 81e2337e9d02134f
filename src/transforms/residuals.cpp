#include "transforms/residuals.h"

#include "ops/transfers.h"
#include "primitives/control.h"

namespace jiffy {
namespace {

constexpr int64_t largest_constant = 1024;

bool is_written_beneath(const Array& x, const DryRun& run) {
  const Trace* trace = trace_of(x);
  return trace != nullptr &&
         (run.has_written(trace->value) || is_written_beneath(trace->value, run));
}

}  // namespace

void StackPlace::push(const Array& x) const { primitives::push_p.bind({&stack, &position, &x}); }

Array StackPlace::pop(DType dtype, Dims shape) const {
  return primitives::pop_p.bind({&stack, &position}, dtype, shape);
}

void Residuals::push(Snapshot* last, const Snapshot* before, const StackPlace& place) {
  DryRun& run = *thread_state.dry_run;
  std::vector<Snapshot*> changing;
  for (Snapshot* snapshot = last; snapshot != before; snapshot = snapshot->previous) {
    if (snapshot->is_retired()) continue;
    if (const Array& x = snapshot->value(); storage_of(x).epoch < run.start) {
      if (run.has_written(x)) {
        snapshot->copy_now();
      } else if (is_written_beneath(x, run)) {
        run.abandon("it writes to an array that it also reads by another name");
      } else {
        continue;
      }
    }
    changing.push_back(snapshot);
  }
  for (const Array& x : assembly_.take_apart(changing)) {
    if (!is_on_host(x)) run.abandon("its gradient needs arrays on another device");
    Pushed& pushed = pushed_.emplace_back(Pushed{x.dtype(), x.shape()});
    if (is_known(x) && x.size() * x.itemsize() <= largest_constant) {
      pushed.bytes = download_bytes(x);
    } else {
      place.push(x);
    }
  }
}

void Residuals::pop(const StackPlace& place, Assembly::Values& values) const {
  std::vector<Array> plain(pushed_.size());
  for (size_t i = plain.size(); i-- > 0;) {
    const auto& [dtype, shape, bytes] = pushed_[i];
    plain[i] =
        bytes ? upload("grad", bytes->data(), dtype, shape, Device::host) : place.pop(dtype, shape);
  }
  assembly_.assemble(plain, values);
}

}  // namespace jiffy
