#include "core/control.h"

namespace jiffy {
namespace {

[[noreturn]] void unwind() { fail<TransformError>("compile: a dry run was dropped"); }

}  // namespace

DryRun::Scope::Scope(DryRun& attempt) : attempt_(attempt) {
  thread_state.dry_run = &attempt;
  attempt.body_start_ = ++current_epoch;
}

void DryRun::abandon(std::string reason) {
  if (!has_ended()) obstacle = std::move(reason);
  unwind();
}

void DryRun::postpone() {
  is_postponed |= !has_ended();
  abandon("the types of its carry keep changing");
}

void DryRun::before_change(uint64_t epoch, const std::function<void()>& change) {
  DryRun* outermost = nullptr;
  for (DryRun* run = thread_state.dry_run; run != nullptr && run->start > epoch;
       run = run->outer_) {
    outermost = run;
  }
  if (outermost == nullptr) return;
  if (!thread_state.dry_run->has_ended()) outermost->remedy = change;
  unwind();
}

bool DryRun::is_of_other_branch(uint64_t epoch) {
  const DryRun* run = thread_state.dry_run;
  while (run != nullptr && run->start > epoch) run = run->outer_;
  return run != nullptr && epoch < run->body_start_;
}

void DryRun::note_write(const Array& target) {
  const Block& storage = storage_of(target);
  for (DryRun* run = thread_state.dry_run; run != nullptr && run->start > storage.epoch;
       run = run->outer_) {
    run->written_.insert(&storage);
  }
}

bool DryRun::has_ended() const {
  return !obstacle.empty() || remedy || (outer_ != nullptr && outer_->has_ended());
}

void DryRun::check() const {
  if (has_ended()) unwind();
}

}  // namespace jiffy
