#include "core/read_detector.h"

#include <algorithm>

#include "core/transform.h"

namespace jiffy {
namespace {

constinit thread_local uint64_t last_armed = 0;
constinit thread_local uint64_t last_muted = 0;

}  // namespace

void ReadDetector::add(Entry entry) {
  if (entries_.empty()) entries_.reserve(32);
  entries_.push_back(entry);
  if (entry.argument < uses_.size()) return;
  uses_.pad_to(entry.argument + 1, Uses());
  ++waiting_;
}

void ReadDetector::add_tracer(int argument, const Array& tracer) {
  add({&storage_of(tracer), nullptr, argument});
}

void ReadDetector::add_original(int argument, const Array& original) {
  add({&storage_of(original), &original, argument});
}

void ReadDetector::arm(bool throughout) {
  if (entries_.empty()) return;
  std::ranges::sort(entries_, {}, &Entry::storage);
  is_armed_ = true;
  throughout_ = throughout;
  number_ = ++last_armed;
  outer_ = std::exchange(thread_state.read_detector, this);
  update_hooks();
}

void ReadDetector::disarm() noexcept {
  if (!std::exchange(is_armed_, false)) return;
  unlink_scope(thread_state.read_detector, this, &ReadDetector::outer_);
  update_hooks();
}

void ReadDetector::note_read(const Array& x) {
  for (ReadDetector* wire = thread_state.read_detector;
       wire != nullptr && wire->number_ > last_muted; wire = wire->outer_) {
    wire->note(x);
  }
}

// Through the tracers of transforms further in, to the first array that it knows.
void ReadDetector::note(const Array& x) {
  for (const Array* value = &x;; value = &trace_of(*value)->value) {
    const auto found = std::ranges::equal_range(entries_, &storage_of(*value), {}, &Entry::storage);
    for (const Entry& entry : found) {
      Uses& uses = uses_[entry.argument];
      if (entry.original != nullptr) {
        uses.original = uses.original || may_overlap(*value, *entry.original);
      } else if (!std::exchange(uses.tracer, true) && --waiting_ == 0 && !throughout_) {
        disarm();
      }
    }
    if (!found.empty() || !is_traced(*value)) return;
  }
}

ReadDetector::Mute::Mute() : before_(std::exchange(last_muted, last_armed)) {}
ReadDetector::Mute::~Mute() { last_muted = before_; }

}  // namespace jiffy
