#include "transforms/control_flow.h"

#include <algorithm>

#include "core/interrupt.h"
#include "core/transform.h"
#include "ops/all.h"
#include "ops/training/unused_gradients.h"
#include "ops/transfers.h"

namespace jiffy {
namespace {

// A loop that is being recorded is unrolled if it has fewer steps left.
constexpr int64_t fewest_recorded_steps = 4;

// Where no recording waits, staging must repay its own cost, which is that of about 20 plain steps.
constexpr int64_t fewest_unrecorded_steps = 48;

// Each array of a delay line may take a step to reach its final type.
constexpr int most_attempts = 8;

// Each makes ready one array that a body writes.
constexpr int most_remedies = 256;

struct Staged {
  std::optional<Arrays> results;
  std::string obstacle = {};
  bool is_postponed = false;
};

Arrays stage_from(Transform* transform, const Control& control) {
  if (transform == nullptr) return thread_state.stager->stage(control);
  return transform->stage(
      control, [&](const Control& lowered) { return stage_from(transform->enclosing(), lowered); });
}

Staged try_stage(const Array& selector, const Arrays& carry,
                 const std::vector<Control::Body>& bodies) {
  for (int remedies = 0; remedies < most_remedies; ++remedies) {
    DryRun attempt;
    try {
      return {stage_from(thread_state.innermost, {attempt, selector, carry, bodies})};
    } catch (const FrontError&) {
      throw;
    } catch (const std::exception& error) {
      if (attempt.is_committed) throw;
      if (is_dry()) thread_state.dry_run->check();
      if (!attempt.has_ended()) return {{}, join({"it can raise an error (", error.what(), ")"})};
      if (!attempt.remedy) return {{}, attempt.obstacle, attempt.is_postponed};
    }
    attempt.remedy();
  }
  return {{}, "it writes to too many arrays that a transform has saved"};
}

Arrays without_marks(Arrays arrays) {
  if (std::ranges::any_of(arrays, is_marked)) {
    thread_state.dry_run->abandon("it passes on the gradient of an unused parameter");
  }
  return arrays;
}

void refuse(const char* name, const std::string& obstacle) {
  if (is_dry()) thread_state.dry_run->abandon(obstacle);
  thread_state.observer->refuse(join({"its ", name, " cannot be recorded, as ", obstacle}));
}

// Whether what is being recorded has no need to stage a choice, since it is the same every time.
bool is_fixed(const Array& selector) { return is_observed() && is_known(selector); }

int64_t read(const char* name, const Array& selector) {
  if (!is_fixed(selector)) note_read(name);
  return download_choice(selector);
}

// Tells the running transforms, while it lives, that they are in a loop.
class LoopScope {
 public:
  LoopScope() {
    for (Transform* at = thread_state.innermost; at != nullptr; at = at->enclosing()) {
      at->enter_loop();
      entered_.push_back(at);
    }
  }
  ~LoopScope() { std::ranges::for_each(entered_, &Transform::leave_loop); }
  LoopScope(const LoopScope&) = delete;
  LoopScope& operator=(const LoopScope&) = delete;

 private:
  detail::SmallVector<Transform*, 4> entered_;
};

// Takes a loop's first steps, and then tries to stage the rest.
class Stepper {
 public:
  Stepper(const char* name, bool is_steady) : name_(name), is_steady_(is_steady) {}

  Carry take(const Carry& carry, const Step& step) {
    const uint64_t start = ++current_epoch;
    Carry next = step(carry);
    if (!is_steady_) next.arrays = settled(std::move(next.arrays), start, carry.arrays);
    is_kept_.assign(next.arrays.size(), false);
    for (size_t i = 0; i < std::min(is_kept_.size(), carry.arrays.size()) && !is_steady_; ++i) {
      is_kept_[i] = is_same_array(next.arrays[i], carry.arrays[i]);
    }
    ++taken_;
    return next;
  }

  int64_t taken() const { return taken_; }
  bool has_given_up() const { return attempts_ == most_attempts; }
  const std::string& obstacle() const { return obstacle_; }

  /// The first step shows which arrays are carried, and brings them to their lasting layouts.
  bool may_try(int64_t steps_expected) const {
    if (thread_state.stager == nullptr || has_given_up() || (taken_ == 0 && !is_steady_)) {
      return false;
    }
    return must_stage() || steps_expected >= fewest_unrecorded_steps;
  }

  /// `own` are arrays to carry before the others, of which the first says whether to go on.
  bool try_rest(Carry& carry, Arrays own, const Step& step) {
    if (!must_stage() && !is_steady_ && !thread_state.stager->is_worth_trying()) {
      attempts_ = most_attempts;
      return false;
    }
    const auto own_count = std::ssize(own);
    Carry all = carry;
    all.arrays.insert(all.arrays.begin(), own.begin(), own.end());
    std::vector<bool> is_kept = is_kept_;
    is_kept.resize(carry.arrays.size());
    is_kept.insert(is_kept.begin(), own_count, false);
    const auto carried = [&](const Arrays& arrays) {
      Arrays some;
      for (size_t i = 0; i < arrays.size(); ++i) {
        if (!is_kept[i]) some.push_back(arrays[i]);
      }
      return some;
    };
    const auto with_kept = [&](const Arrays& some) {
      Carry whole = all;
      const Array* next = some.data();
      for (size_t i = 0; i < is_kept.size(); ++i) {
        if (!is_kept[i]) whole.arrays[i] = *next++;
      }
      return whole;
    };
    const auto body = [&](const Arrays& some) {
      Stepper trial(name_, is_steady_);
      const Carry next = trial.take(with_kept(some), step);
      if (next.form != all.form || trial.is_kept_ != is_kept) thread_state.dry_run->postpone();
      // Only another thread could end such a loop, by changing what the condition reads.
      if (is_known(next.arrays[0]) && download_choice(next.arrays[0]) != 0) {
        thread_state.dry_run->abandon("its condition depends on no array");
      }
      return without_marks(carried(next.arrays));
    };
    Staged staged = try_stage({}, carried(all.arrays), {body});
    attempts_ = staged.is_postponed ? attempts_ + 1 : most_attempts;
    obstacle_ = std::move(staged.obstacle);
    if (has_given_up()) thread_state.stager->note_loop(obstacle_);
    if (!staged.results) return false;
    carry = with_kept(*staged.results);
    carry.arrays.erase(carry.arrays.begin(), carry.arrays.begin() + own_count);
    return true;
  }

 private:
  const char* name_;
  bool is_steady_;
  int64_t taken_ = 0;
  int attempts_ = 0;
  std::string obstacle_;
  std::vector<bool> is_kept_;  // by the last step: those stay where they are, and are not carried
};

Arrays go_on(const char* name, Carry carry, const Step& step, const Finish& finish, Stepper stepper,
             uint64_t start) {
  for (InterruptPoll poll;; poll.count(64)) {
    const Array& goes_on = carry.arrays[0];
    const bool is_open = must_stage() && !is_fixed(goes_on);
    if (!is_open && read(name, goes_on) == 0) break;
    // One that has come so far is taken to have as far to go.
    if (stepper.may_try(stepper.taken()) && stepper.try_rest(carry, {}, step)) break;
    if (!is_open) {
      carry = stepper.take(carry, step);
      continue;
    }
    // The next step may change the carry's types, and so is staged by itself, as a branch.
    if (stepper.has_given_up()) {
      refuse(name, stepper.obstacle());
      continue;
    }
    const auto stop = [&](const Arrays&) {
      const uint64_t now = ++current_epoch;
      return without_marks(settled(finish(carry.arrays), now));
    };
    const auto proceed = [&](const Arrays&) {
      const uint64_t now = ++current_epoch;
      Stepper further = stepper;
      Carry next = further.take(carry, step);
      return without_marks(go_on(name, std::move(next), step, finish, std::move(further), now));
    };
    Staged staged = try_stage(goes_on, {}, {stop, proceed});
    if (staged.results) return std::move(*staged.results);
    refuse(name, staged.obstacle);
  }
  return settled(finish(std::move(carry.arrays)), start);
}

}  // namespace

bool is_dense(const Array& x) {
  const Block& storage = storage_of(x);
  return x.is_contiguous() && storage.size == x.size() &&
         (storage.trace == nullptr || storage.trace->role != Trace::Role::alias);
}

bool is_same_array(const Array& a, const Array& b) {
  return &storage_of(a) == &storage_of(b) && same_elements(a, b) &&
         a.is_writable() == b.is_writable();
}

Arrays settled(Arrays arrays, uint64_t start, const Arrays& kept) {
  detail::SmallVector<const Block*, 16> taken;
  for (size_t i = 0; i < arrays.size(); ++i) {
    Array& x = arrays[i];
    // A copy would lose the mark.
    if ((i < kept.size() && is_same_array(x, kept[i])) || is_marked(x)) continue;
    const Block* storage = &storage_of(x);
    if (storage->epoch < start || storage->foreign != nullptr || !is_dense(x) || !x.is_writable() ||
        std::ranges::find(taken, storage) != taken.end()) {
      x = copy(x);
    }
    taken.push_back(&storage_of(x));
  }
  return arrays;
}

void note_control_flow() {
  for (Transform* at = thread_state.innermost; at != nullptr; at = at->enclosing()) {
    at->note_control_flow();
  }
}

Array spread(Array x, const std::function<bool(const Transform&)>& wanted) {
  for (Transform* at = thread_state.innermost; at != nullptr; at = at->enclosing()) {
    if (wanted(*at)) x = at->spread(x);
  }
  return x;
}

Arrays spread_over_rows(Arrays arrays) {
  for (Array& x : arrays) x = spread(std::move(x), &Transform::has_rows);
  return arrays;
}

Arrays spread_over_all(Arrays arrays) {
  for (Array& x : arrays) x = spread(std::move(x), [](const Transform&) { return true; });
  return arrays;
}

Arrays choose(const char* name, const Array& selector, const std::vector<Control::Body>& bodies) {
  std::vector<Control::Body> settling;
  for (const Control::Body& body : bodies) {
    const auto run = [&body](const Arrays& none) {
      const uint64_t start = ++current_epoch;
      Arrays results = settled(body(none), start);
      return is_dry() ? without_marks(std::move(results)) : results;
    };
    settling.push_back(body ? Control::Body(run) : nullptr);
  }
  if (must_stage() && !is_fixed(selector)) {
    Staged staged = try_stage(selector, {}, settling);
    if (staged.results) return std::move(*staged.results);
    refuse(name, staged.obstacle);
  }
  const Control::Body& body = settling[read(name, selector)];
  return body ? body({}) : Arrays();
}

Carry count_through(const char* name, Positions positions, Carry carry, const CountedStep& step,
                    bool unroll) {
  const auto [first, count, stride] = positions;
  const LoopScope scope;
  Stepper stepper(name, false);
  int64_t position = first;
  const Step plain_step = [&](const Carry& now) { return step(now, position); };
  for (int64_t left = count; left > 0; --left, position += stride) {
    if (!unroll && left >= fewest_recorded_steps && stepper.may_try(left)) {
      // It is made out here so that the body is the same for any length.
      const Array end = scalar_array(name, position + left * stride, int64);
      const auto staged_step = [&, stride = stride](const Carry& now) {
        const Array& at = now.arrays[1];
        Carry next = step({{now.arrays.begin() + 2, now.arrays.end()}, now.form}, at);
        const Array after = at + stride;
        next.arrays.insert(next.arrays.begin(), {after != end, after});
        return next;
      };
      Arrays own = {scalar_array(name, true, bool_), scalar_array(name, position, int64)};
      if (stepper.try_rest(carry, std::move(own), staged_step)) break;
    }
    carry = stepper.take(carry, plain_step);
  }
  return carry;
}

Arrays repeat(const char* name, Carry carry, const Step& step, const Finish& finish) {
  const LoopScope scope;
  return go_on(name, std::move(carry), step, finish, Stepper(name, false), ++current_epoch);
}

Arrays repeat_steadily(const char* name, Carry carry, const Step& step) {
  Stepper stepper(name, true);
  if (stepper.may_try(fewest_unrecorded_steps) && stepper.try_rest(carry, {}, step)) {
    return std::move(carry.arrays);
  }
  return go_on(name, std::move(carry), step, std::identity(), std::move(stepper), 0);
}

}  // namespace jiffy
