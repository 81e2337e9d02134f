#include "compiler/cache.h"

#include <strings.h>

#include <algorithm>
#include <cstdlib>

#include "compiler/passes/passes.h"
#include "compiler/program.h"
#include "compiler/recording.h"
#include "core/transform.h"

namespace jiffy::compiler {
namespace {

constexpr size_t max_entries = 64;
constexpr size_t max_variants = 8;

// After a recording whose loop could not be staged, since the arguments of that call overlapped.
constexpr int most_fresh_starts = 3;

// Recording costs several eager calls. So a cache that is full, or whose entries keep being
// abandoned, admits one newcomer in this many. A signature whose state keeps changing waits longer
// each time, up to this many calls.
constexpr uint32_t admission_odds = 64;
constexpr int64_t longest_wait = 4096;

// A program that was replayed this often has paid for itself: auditing and recording a small
// training step cost what 17 replays save. Waiting starts once as much as this
// many programs' cost has gone unpaid.
constexpr int64_t replays_to_pay_off = 16;
constexpr int64_t programs_on_credit = 4;

// A function that has been called this often without a replay is said to stay eager.
constexpr int64_t patience = 1000;

std::string describe_arguments(std::span<const Array> arguments) {
  std::string text;
  for (const Array& x : arguments) {
    text += join({text.empty() ? "" : ", ", x.dtype(), x.shape()});
    if (!is_on_host(x)) text += join({" on ", name_of(device_of(x))});
  }
  return join({"(", text, ")"});
}

// What is known of one signature in one context.
struct Variant {
  void record(std::span<const Array> arguments, Caller& caller, CodeCache& codes) {
    Recording recording(arguments);
    caller.record(*context, recording);
    if (!recording.refusal.empty()) {
      context->refusal = {recording.refusal};
    } else if (context->holds()) {  // Another thread may have changed something meanwhile.
      optimize(recording.graph);
      program = std::make_unique<Program>(std::move(recording.graph), codes);
    }
  }

  std::string explain(bool with_llvm) const {
    if (context->refusal) return ": stays eager, because " + context->refusal.describe();
    if (!program) return ": its next call is recorded";
    const std::string note = overlaps == 0
                                 ? ""
                                 : join({" (and ran eagerly ", overlaps,
                                         " times, when it would write to arrays that overlap)"});
    return join({": replayed ", replays, " times", note, ", as ", program->describe(with_llvm)});
  }

  std::unique_ptr<Context> context;
  std::unique_ptr<Program> program = {};
  int64_t replays = 0;
  int64_t overlaps = 0;
  bool has_recurred = false;
};

// Holds an entry's `busy` flag, if it was free.
class Claim {
 public:
  explicit Claim(std::atomic<bool>& busy)
      : busy_(busy), is_held_(!busy.exchange(true, std::memory_order_acquire)) {}
  ~Claim() {
    if (is_held_) busy_.store(false, std::memory_order_release);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  explicit operator bool() const { return is_held_; }

 private:
  std::atomic<bool>& busy_;
  bool is_held_;
};

}  // namespace

// Under another transform the signature goes unused, and the elements may not be read.
bool Signature::counts_as_unused(const Array& marked) {
  return !is_traced(marked) && !is_observed() && is_unused(marked);
}

std::string Reason::describe() const {
  return file.empty() ? text : join({text, " (", file, ":", line, ")"});
}

// A signature that has recurred. Its state belongs to the call that holds `busy`; any other call
// meanwhile, from another thread or from inside the function, runs eagerly.
class Cache::Entry {
 public:
  enum class Outcome { replayed, audited, recorded, declined, overlaps };

  Entry(Signature signature, std::string title)
      : signature(std::move(signature)), title_(std::move(title)) {}

  Outcome call(std::span<const Array> arguments, Caller& caller, Staging& staging) {
    const int64_t overlaps = staging.overlaps.load(std::memory_order_relaxed);
    const auto found = std::ranges::find_if(
        variants, [&](const auto& variant) { return caller.fits(*variant->context); });
    if (found == variants.end())
      return caller.can_audit() ? start_variant(caller) : Outcome::declined;
    if (found != variants.begin()) std::rotate(variants.begin(), found, found + 1);
    Variant& variant = *variants.front();
    variant.has_recurred = true;
    if (variant.context->refusal) {
      caller.stays_eager(variant.context->refusal);
      return Outcome::declined;
    }
    if (!variant.program) {
      variant.record(arguments, caller, staging.codes);
      if (staging.overlaps != overlaps && fresh_starts_++ < most_fresh_starts) discard(0, {});
      return Outcome::recorded;
    }
    if (!variant.program->accepts(arguments)) {
      ++variant.overlaps;
      return Outcome::overlaps;
    }
    Results results;
    if (!variant.program->try_run(arguments, results)) return Outcome::declined;
    if (++variant.replays == replays_to_pay_off) debt_ = wait_ = 0;
    if (restless_ && wait_ == 0) restless_ = {};
    was_refused_ = false;
    caller.take(*variant.context, results);
    return Outcome::replayed;
  }

  std::string explain(bool with_llvm) const {
    std::string text;
    const auto add = [&](const std::string& line) {
      text += join({text.empty() ? "" : "\n", title_, text.empty() ? "" : " in other modes", line});
    };
    for (const auto& variant : variants) {
      // A call that is refused once, as it sets something up, has a context that never returns.
      if (variant->has_recurred || (variant == variants.front() && !restless_))
        add(variant->explain(with_llvm));
    }
    if (restless_) add(": stays eager, because " + restless_.describe());
    if (text.empty()) add(": its last call raised an error");
    return text;
  }

  const Signature signature;
  std::atomic<bool> busy{false};
  std::vector<std::unique_ptr<Variant>> variants;  // the most recently used first

 private:
  // No context holds.
  Outcome start_variant(Caller& caller) {
    for (size_t i = variants.size(); i-- > 0 && wait_ == 0;) {
      const Context::Change change = variants[i]->context->change();
      if (!change.is_mode || variants.size() == max_variants) discard(i, change.reason);
    }
    if (wait_ > 0) {
      --wait_;
      caller.stays_eager(restless_);
      return Outcome::declined;
    }
    auto variant = std::make_unique<Variant>(Variant{caller.audit()});
    variants.insert(variants.begin(), std::move(variant));
    return Outcome::audited;
  }

  void discard(size_t position, const Reason& change) {
    // Its end can run a collector, which walks the others.
    const std::unique_ptr<Variant> variant = std::move(variants[position]);
    variants.erase(variants.begin() + static_cast<ptrdiff_t>(position));
    const Reason& refusal = variant->context->refusal;
    // A call that sets something up is refused once. Two in a row mean a counter or the like.
    // An optimiser, though, sets up each choice of frozen parts in turn.
    const bool is_suspect = refusal && refusal.text != new_optimizer_state;
    const bool is_restless = std::exchange(was_refused_, is_suspect) && is_suspect;
    const int64_t cost = refusal ? replays_to_pay_off / 2 : replays_to_pay_off;
    const int64_t unpaid = std::max<int64_t>(cost - variant->replays, 0);
    debt_ += unpaid;
    if (is_restless) debt_ = std::max(debt_ + unpaid, programs_on_credit * replays_to_pay_off);
    const int64_t excess = debt_ / replays_to_pay_off - programs_on_credit;
    if (unpaid == 0 || excess < 0) return;
    wait_ = std::min(int64_t{2} << std::min<int64_t>(excess, 30), longest_wait);
    restless_ = refusal ? refusal : change;
  }

  std::string title_;
  int64_t debt_ = 0;  // in replays
  int64_t wait_ = 0;  // in calls, until the next audit
  Reason restless_;   // why it waits
  int fresh_starts_ = 0;
  bool was_refused_ = false;  // the last variant to be discarded
};

Cache::Cache(Bodies bodies) : staging_(std::make_shared<Staging>(bodies)) {
  const char* setting = std::getenv("JIFFY_COMPILE");
  const auto is = [&](const char* word) { return strcasecmp(setting, word) == 0; };
  is_on_ = setting == nullptr || is("") || is("1") || is("on") || is("true");
  if (!is_on_ && !is("0") && !is("off") && !is("false"))
    fail<ValueError>("compile: JIFFY_COMPILE must be 0 or 1, got '", setting, "'");
}

Cache::~Cache() = default;

std::shared_ptr<Cache::Entry> Cache::find(const Signature& signature,
                                          std::span<const Array> arguments) {
  std::shared_ptr<Entry> evicted;  // It dies after the unlock, since that can run Python code.
  const std::lock_guard lock(mutex_);
  auto found = std::ranges::find_if(
      entries_, [&](const auto& entry) { return entry->signature == signature; });
  if (found == entries_.end()) {
    // Four places for each hash, filled in no fixed order, so that signatures that come in turn
    // cannot keep displacing each other.
    const uint64_t hash = signature.hash();
    const std::span places(&seen_[(hash >> 56) % (seen_.size() / 4) * 4], 4);
    if (std::ranges::find(places, hash) == places.end()) {
      coin_ = coin_ * 1664525 + 1013904223;
      const auto vacant = std::ranges::find(places, 0U);
      (vacant != places.end() ? *vacant : places[coin_ >> 30]) = hash;
      return nullptr;
    }
    const bool is_full = entries_.size() == max_entries;
    const bool is_wary = abandoned_.load(std::memory_order_relaxed) >= programs_on_credit;
    if ((is_full || is_wary) && ++turned_away_ % admission_odds != 0) return nullptr;
    if (is_full) {
      evicted = std::move(entries_.back());
      entries_.pop_back();
    }
    found = entries_.insert(entries_.end(),
                            std::make_shared<Entry>(signature, describe_arguments(arguments)));
  }
  if (found != entries_.begin()) std::rotate(entries_.begin(), found, found + 1);
  return entries_.front();
}

// A new object at each call may reuse an address, and so look like a signature that recurs.
void Cache::drop_abandoned() {
  std::vector<std::shared_ptr<Entry>> dropped;  // They die after the unlock.
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const std::shared_ptr<Entry>& entry) {
    const Claim claim(entry->busy);
    const bool is_abandoned = claim && entry->variants.size() == 1 &&
                              !entry->variants[0]->has_recurred &&
                              entry->variants[0]->context->is_abandoned();
    if (is_abandoned) dropped.push_back(entry);
    return is_abandoned;
  });
  abandoned_.fetch_add(std::ssize(dropped), std::memory_order_relaxed);
}

// For a reason that lies in this call alone.
bool Cache::pass(const char* reason, Caller& caller) {
  if (calls_passed_.fetch_add(1, std::memory_order_relaxed) >= patience)
    caller.stays_eager({reason});
  return false;
}

bool Cache::call(const Signature& signature, std::span<const Array> arguments, Caller& caller) {
  if (!is_on_ || is_observed()) return false;  // It becomes part of the outer recording.
  if (thread_state.innermost != nullptr || std::ranges::any_of(arguments, is_traced))
    return pass("it is called inside another transform; put compile outermost", caller);
  const std::shared_ptr<Entry> entry = find(signature, arguments);
  if (!entry) {
    return pass("its arguments keep changing in shape, in dtype, or in a Python number or object",
                caller);
  }
  const Claim claim(entry->busy);
  if (!claim) return false;
  switch (entry->call(arguments, caller, *staging_)) {
    case Entry::Outcome::replayed:
      calls_passed_.store(0, std::memory_order_relaxed);
      return true;
    case Entry::Outcome::audited:
      drop_abandoned();
      return true;
    case Entry::Outcome::recorded:
      abandoned_.store(0, std::memory_order_relaxed);
      return true;
    case Entry::Outcome::overlaps:
      return pass("it writes to arrays that overlap", caller);
    default:
      return false;
  }
}

std::string Cache::explain(bool with_llvm) const {
  if (!is_on_) return "It runs eagerly, because JIFFY_COMPILE is 0.";
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Entry>> entries = entries_;
  lock.unlock();
  if (entries.empty()) {
    return "It runs eagerly so far, because no signature (shapes, dtypes and Python values) has "
           "recurred outside a transform." +
           staging_->describe();
  }
  std::string text;
  for (const auto& entry : entries) {
    const Claim claim(entry->busy);
    if (!text.empty()) text += '\n';
    text += (claim ? entry->explain(with_llvm) : "(a signature that is running now)");
  }
  return text + staging_->describe();
}

void Cache::for_each_context(const std::function<void(const Context&)>& visit) const {
  for (const auto& entry : entries_) {
    for (const auto& variant : entry->variants) visit(*variant->context);
  }
}

}  // namespace jiffy::compiler
