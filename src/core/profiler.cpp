#include "core/profiler.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <unordered_map>

#include "jiffy/profile.h"

namespace jiffy::profiler {

int64_t (*read_clock)() = []() -> int64_t {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
};

namespace {

constexpr size_t most_rows = 10'000;
constexpr double nanosecond = 1e-9;

// Whose an interval is.
enum Owner : uint8_t { outside, dispatch, kernel };
using ByOwner = std::array<double, 3>;

// A thread's running totals, in seconds.
struct Totals {
  ByOwner spent = {};
  double own = 0;      // the profiler's
  double elapsed = 0;  // The trace's clock. Unlike the sum of `spent`, it never runs backwards.
};

}  // namespace

// What one profile has gathered.
class Tally {
 public:
  explicit Tally(int64_t max_events) : max_events_(max_events) {}

  void start(const Totals& now) { start_ = now; }

  void add_op(const Work& work, double start, double seconds, double overhead) {
    ProfileRow& row = row_for(work, true);
    ++row.calls;
    row.bytes += work.bytes;
    row.kernel_seconds += seconds;
    row.overhead_seconds += overhead;
    add_event(start, seconds);
  }

  void add_to_last_op(double overhead) { report_.rows[last_row_].overhead_seconds += overhead; }

  void add_other(const Visit& visit, double start, double seconds) {
    ProfileRow& row = row_for({visit.name, float32, {}}, false);
    row.calls += visit.is_counted ? 0 : 1;
    row.overhead_seconds += seconds;
    add_event(start, seconds);
  }

  // An interval less the clock's mean cost can be negative. Only sums are clamped, or the errors
  // would not cancel.
  ProfileReport finish(const Totals& now) {
    for (ProfileRow& row : report_.rows) {
      row.kernel_seconds = std::max(row.kernel_seconds, 0.0);
      row.overhead_seconds = std::max(row.overhead_seconds, 0.0);
    }
    report_.outside_seconds = std::max(now.spent[outside] - start_.spent[outside], 0.0);
    report_.profiler_seconds = now.own - start_.own;
    return std::move(report_);
  }

  std::atomic<bool> is_abandoned = false;  // set by any thread

 private:
  void add_event(double start, double seconds) {
    if (std::ssize(report_.events) == max_events_) {
      ++report_.dropped_events;
    } else {
      report_.events.push_back({last_row_, start - start_.elapsed, std::max(seconds, 0.0)});
    }
  }

  void add_to_key(Dims shape) {
    key_ += static_cast<char>(shape.size());
    for (const int64_t extent : shape)
      key_.append(reinterpret_cast<const char*>(&extent), sizeof extent);
  }

  ProfileRow& row_for(const Work& work, bool is_op, bool has_shapes = true) {
    // There is no end to the chains that can be fused, either.
    const std::string_view op = has_shapes ? work.op : work.op.substr(0, work.op.find('('));
    key_ = op;
    key_ += {'\0', static_cast<char>(work.dtype), work.is_backward ? 'b' : 'f', is_op ? 'o' : '-'};
    if (has_shapes) {
      add_to_key(work.shape);
      for (const Dims input : work.inputs) add_to_key(input);
    }
    auto found = numbers_.find(key_);
    if (found == numbers_.end()) {
      if (has_shapes && is_op && report_.rows.size() >= most_rows)
        return row_for(work, true, false);
      ProfileRow row{std::string(op), {}, {}, work.dtype, work.is_backward, has_shapes, is_op};
      if (has_shapes) {
        row.shapes.assign(work.inputs.begin(), work.inputs.end());
        row.result_shape = work.shape;
      }
      report_.rows.push_back(std::move(row));
      found = numbers_.emplace(key_, std::ssize(report_.rows) - 1).first;
    }
    return report_.rows[last_row_ = found->second];
  }

  const int64_t max_events_;
  Totals start_;
  ProfileReport report_;
  std::unordered_map<std::string, int64_t> numbers_;  // of the rows
  std::string key_;                                   // kept for its memory
  int64_t last_row_ = 0;
};

// Cuts a thread's time into intervals, and hands them to the profiles that are running there.
//
// Within a visit, the time before a kernel is that op's overhead, and the time after the last
// kernel is the last op's. Each interval includes one reading of the clock, whose cost is measured
// beforehand and subtracted. The bookkeeping has intervals of its own.
class Timeline {
 public:
  explicit Timeline(const ByOwner& costs) : costs_(costs) {
    thread_state.timeline = this;
    update_hooks();
  }
  ~Timeline() {
    thread_state.timeline = nullptr;
    update_hooks();
  }
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;

  void add(std::shared_ptr<Tally> tally) {
    end_own_visit();
    tallies_.push_back(std::move(tally));
    skip();
    tallies_.back()->start(totals_);
  }

  bool has(const std::shared_ptr<Tally>& tally) const {
    return std::ranges::count(tallies_, tally) != 0;
  }

  ProfileReport remove(const std::shared_ptr<Tally>& tally) {
    end_own_visit();
    std::erase(tallies_, tally);
    ProfileReport report = tally->finish(totals_);
    skip();
    return report;
  }

  bool is_unused() const { return tallies_.empty(); }
  const Totals& totals() const { return totals_; }

  void kernel_starting() {
    cut_between_kernels();
    start_ = totals_.elapsed;
  }

  void kernel_finished() { kernel_seconds_ = cut(kernel); }

  void record(const Work& work) {
    std::erase_if(tallies_, [](const auto& tally) { return tally->is_abandoned.load(); });
    const double overhead = std::exchange(overhead_, 0);
    has_run_op_ = false;  // in case a row cannot be made
    for (const auto& tally : tallies_) tally->add_op(work, start_, kernel_seconds_, overhead);
    has_run_op_ = true;
    skip();
  }

  Visit switch_to(Visit next) noexcept {
    if (visit_.name == nullptr && next.name == nullptr) return {};
    const double start = totals_.elapsed;
    cut_between_kernels();
    if (visit_.name != nullptr && has_run_op_) {
      for (const auto& tally : tallies_) tally->add_to_last_op(overhead_);
    } else if (visit_.name != nullptr) {
      record_other(start);
    }
    overhead_ = 0;
    has_run_op_ = false;
    return std::exchange(visit_, next);
  }

 private:
  double cut(Owner owner) {
    const int64_t now = read_clock();
    const double seconds =
        static_cast<double>(now - std::exchange(last_, now)) * nanosecond - costs_[owner];
    totals_.spent[owner] += seconds;
    totals_.own += costs_[owner];
    totals_.elapsed += std::max(seconds, 0.0);
    return seconds;
  }

  void cut_between_kernels() {
    if (visit_.name == nullptr) {
      cut(outside);
    } else {
      overhead_ += cut(dispatch);
    }
  }

  // The time since the last mark was the profiler's.
  void skip() {
    const int64_t now = read_clock();
    totals_.own += static_cast<double>(now - std::exchange(last_, now)) * nanosecond;
  }

  // Python's call that starts or stops a profile deserves no row.
  void end_own_visit() {
    if (visit_.name == nullptr) cut(outside);
    visit_ = {};
    overhead_ = 0;
  }

  void record_other(double start) noexcept {
    try {
      for (const auto& tally : tallies_) tally->add_other(visit_, start, overhead_);
    } catch (const std::bad_alloc&) {
      // Destructors call this, so the row is lost rather than the process.
      totals_.own += overhead_;
    }
    visit_.is_counted = true;
    skip();
  }

  const ByOwner costs_;
  std::vector<std::shared_ptr<Tally>> tallies_;
  Totals totals_;
  int64_t last_ = read_clock();
  Visit visit_;
  bool has_run_op_ = false;  // since the visit began or resumed
  double overhead_ = 0;      // not yet given to a row
  double start_ = 0;         // of the latest kernel
  double kernel_seconds_ = 0;
};

namespace {

// It owns `thread_state.timeline`, which must be trivial to stay cheap.
thread_local std::unique_ptr<Timeline> own_timeline;

// What the marks add to each kind of interval, found by profiling an op that does nothing. The
// median of the batches ignores the cold first one, and any that was interrupted.
ByOwner measure_costs() {
  constexpr int batch_count = 9;
  constexpr int batch_size = 32;
  constexpr ByOwner intervals_per_op = {1, 2, 1};
  Timeline timeline({});
  timeline.add(std::make_shared<Tally>(0));
  std::array<ByOwner, batch_count> batches = {};
  for (ByOwner& batch : batches) {
    const ByOwner before = timeline.totals().spent;
    for (int i = 0; i < batch_size; ++i) {
      const Turn visit("");
      time_kernel([] {}, [] { return Work{"", float32, {}}; });
    }
    for (const Owner owner : {outside, dispatch, kernel}) {
      batch[owner] = timeline.totals().spent[owner] - before[owner];
    }
  }
  ByOwner costs = {};
  for (const Owner owner : {outside, dispatch, kernel}) {
    std::ranges::sort(batches, {}, [&](const ByOwner& batch) { return batch[owner]; });
    costs[owner] = batches[batch_count / 2][owner] / (batch_size * intervals_per_op[owner]);
  }
  return costs;
}

void end_timeline_if_unused() {
  if (thread_state.timeline->is_unused()) own_timeline.reset();
}

bool runs_here(const std::shared_ptr<Tally>& tally) {
  return is_profiled() && thread_state.timeline->has(tally);
}

}  // namespace

// Not inlined, so that `measure_costs` pays for them what everyone does.
[[gnu::noinline]] void kernel_starting() {
  if (is_profiled()) thread_state.timeline->kernel_starting();
}

[[gnu::noinline]] void kernel_finished() {
  if (is_profiled()) thread_state.timeline->kernel_finished();
}

[[gnu::noinline]] void record(const Work& work) {
  if (!is_profiled()) return;
  thread_state.timeline->record(work);
  end_timeline_if_unused();
}

[[gnu::noinline]] Visit switch_to(Visit next) noexcept {
  return is_profiled() ? thread_state.timeline->switch_to(next) : Visit();
}

}  // namespace jiffy::profiler

namespace jiffy {

struct Profile::State : profiler::Tally {
  using Tally::Tally;
};

Profile::Profile(int64_t max_events) : tally_(std::make_shared<State>(max_events)) {
  if (max_events < 0) fail<ValueError>("profile: max_events must be at least 0, got ", max_events);
  if (!is_profiled()) {
    profiler::own_timeline = std::make_unique<profiler::Timeline>(profiler::measure_costs());
  }
  thread_state.timeline->add(tally_);
}

// Another thread's timeline cannot be touched from here. It lets go at its next op.
Profile::~Profile() {
  if (!tally_) return;
  tally_->is_abandoned = true;
  if (!profiler::runs_here(tally_)) return;
  thread_state.timeline->remove(tally_);
  profiler::end_timeline_if_unused();
}

ProfileReport Profile::stop() {
  if (!tally_) fail<Error>("profile: it has stopped already");
  if (!profiler::runs_here(tally_))
    fail<Error>("profile: only the thread that started it can stop it");
  ProfileReport report = thread_state.timeline->remove(std::exchange(tally_, nullptr));
  profiler::end_timeline_if_unused();
  return report;
}

}  // namespace jiffy
