#include "ops/training/in_place_updates.h"

#include <algorithm>

#include "core/backend.h"
#include "core/transform.h"
#include "core/write_watcher.h"
#include "jiffy/creation.h"

namespace jiffy::optim {
namespace {

// Two parameters over one memory would each be updated, with their own state.
void check_disjoint(const char* operation, std::span<const Array> targets) {
  for (size_t i = 0; i < targets.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (!may_overlap(targets[i], targets[j])) continue;
      fail<ValueError>(
          operation, ": parameters ", j, " and ", i, " of shapes ", targets[j].shape(), " and ",
          targets[i].shape(),
          " share memory. To tie weights, keep one array and take views of it in forward");
    }
  }
}

}  // namespace

void check_plain(const char* operation, const Array& x) {
  if (!is_traced(x)) return;
  check_usable(operation, x);
  fail<TransformError>(operation, ": an update in place cannot be traced by ",
                       trace_of(x)->transform->name,
                       ". Call it outside the function, or write the update with ordinary ops");
}

void check_update(const char* operation, std::span<const Array> targets,
                  std::span<const Array> others, const char* others_name) {
  if (targets.size() != others.size()) {
    fail<ValueError>(operation, ": there are ", targets.size(), " parameters, but ", others.size(),
                     " ", others_name, "s");
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].shape() != others[i].shape()) {
      fail<ValueError>(operation, ": parameter ", i, " has shape ", targets[i].shape(),
                       ", but its ", others_name, " has shape ", others[i].shape());
    }
    if (!is_floating(targets[i].dtype()) || !is_floating(others[i].dtype())) {
      fail<TypeError>(operation, ": parameter ", i, " and its ", others_name,
                      " must be floats, got ", targets[i].dtype(), " and ", others[i].dtype());
    }
    if (!is_on_host(targets[i]) || !is_on_host(others[i])) {
      check_readable_on(operation, others[i], device_of(targets[i]));
    }
    check_plain(operation, targets[i]);
    check_plain(operation, others[i]);
    before_write(operation, targets[i]);
  }
}

Sources::Sources(const char* operation, std::span<const Array> targets,
                 std::span<const Array> sources)
    : sources_(sources) {
  detail::SmallVector<const Block*, 32> written;
  bool writes_foreign = false;
  for (const Array& target : targets) {
    written.push_back(&storage_of(target));
    writes_foreign |= storage_of(target).foreign != nullptr;
  }
  std::sort(written.begin(), written.end());
  if (writes_foreign || std::adjacent_find(written.begin(), written.end()) != written.end()) {
    check_disjoint(operation, targets);
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    const Block* storage = &storage_of(sources[i]);
    const bool is_suspect = writes_foreign || storage->foreign != nullptr ||
                            std::binary_search(written.begin(), written.end(), storage);
    const auto overlaps = [&](const Array& target) { return may_overlap(target, sources[i]); };
    if (!is_suspect || std::ranges::none_of(targets.first(i + 1), overlaps)) continue;
    copies_.resize(sources.size());
    copies_[i] = copy(sources[i]);
  }
}

}  // namespace jiffy::optim
