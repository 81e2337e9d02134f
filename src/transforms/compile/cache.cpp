#include "transforms/compile/cache.h"

#include <strings.h>

#include <algorithm>
#include <cstdlib>

#include "core/transform.h"
#include "jiffy/transforms.h"
#include "transforms/compile/program.h"
#include "transforms/compile/recording.h"

namespace jiffy::compiler {
namespace {

constexpr size_t max_entries = 64;
constexpr size_t max_variants = 8;

// Recording costs several eager calls. So a full cache admits one newcomer in this many, and a
// signature that fails waits longer each time, up to this many calls.
constexpr uint32_t admission_odds = 64;
constexpr int64_t longest_wait = 4096;

// A program that was replayed this often has paid for itself.
constexpr int64_t replays_to_pay_off = 16;

std::string describe_arguments(std::span<const Array> arguments) {
  std::string text;
  for (const Array& x : arguments) text += join({text.empty() ? "" : ", ", x.dtype(), x.shape()});
  return join({"(", text, ")"});
}

// The recordings of one signature under one condition.
class Variant {
 public:
  using Record = Cache::Record;

  bool applies() const { return !condition_ || condition_(); }

  std::optional<Outcome> call(std::span<const Array> arguments, const Record& record, bool checks) {
    if (wait_ > 0) {
      --wait_;
      return {};
    }
    if (const auto change = context ? context->change() : std::nullopt) {
      forget();
      if (std::exchange(replays_, 0) >= replays_to_pay_off) failures_ = 0;
      fall_back(*change + " changes between calls");
    }
    if (program_ && !program_->accepts(arguments)) {
      ++overlaps_;
      return {};
    }
    if (!program_ || checks) return record_call(arguments, record);
    ++replays_;
    return Outcome{program_->run(arguments), context};
  }

  std::string explain() const {
    if (!program_) {
      return (reason_.empty() ? ": recorded once; it is replayed when a second recording agrees"
                              : ": stays eager, because " + reason_);
    }
    const std::string note = overlaps_ == 0
                                 ? ""
                                 : join({" (and ran eagerly ", overlaps_,
                                         " times, when it would write to arrays that overlap)"});
    return join({": replayed ", replays_, " times", note, ", as ", program_->describe()});
  }

  std::shared_ptr<const Context> context;

 private:
  void forget() {
    program_.reset();
    listing_.reset();
    context.reset();
  }

  void fall_back(std::string reason) {
    reason_ = std::move(reason);
    wait_ = ++failures_ <= 2
                ? 0
                : std::min(int64_t{1} << std::min(2 * failures_ - 2, 30), longest_wait);
  }

  // How a recording differs from the one before, or nothing.
  std::string difference_from_last(const Listing& listing, const Context* now) const {
    if (context) {
      if (const auto change = context->change()) return *change;
      if (!context->returns_alike(*now)) return "what is returned around the arrays";
    }
    return listing_->difference_from(listing);
  }

  Outcome record_call(std::span<const Array> arguments, const Record& record) {
    Recording recording(arguments);
    Outcome outcome = record(recording.stand_ins());
    if (!outcome.refusal.empty()) recording.refuse(outcome.refusal);
    outcome.results = recording.finish(std::move(outcome.results));
    const bool is_refused = !recording.refusal.empty();
    std::string problem = recording.refusal;
    if (!is_refused && listing_)
      problem = difference_from_last(recording.listing, outcome.context.get());

    if (program_) {  // This call was only a check.
      if (problem.empty()) return outcome;
      forget();
      fail<TransformError>(
          "compile: this call differs from what would have been replayed: ", problem,
          ". Pass the state that changed as an argument, or keep it in an array");
    }
    condition_ = std::move(outcome.condition);
    if (is_refused) {
      forget();
      fall_back(problem);
      return outcome;
    }
    if (!problem.empty()) fall_back("its recordings differ in " + problem);
    // It varies for no reason that we can see. Trying on would only find two that agree by luck.
    if (!problem.empty() && !(context && context->change()) && ++disagreements_ == 2)
      wait_ = INT64_MAX;
    if (listing_ && problem.empty()) program_.emplace(recording.listing);
    for (Buffer& buffer : recording.listing.buffers) {
      if (buffer.kind == Buffer::Kind::temporary) buffer.array = Array();
    }
    listing_ = std::move(recording.listing);
    context = outcome.context;
    return outcome;
  }

  std::function<bool()> condition_;  // of the last recording, even a refused one
  std::optional<Listing> listing_;   // the last recording, as it was made
  std::optional<Program> program_;
  std::string reason_;
  int failures_ = 0;
  int disagreements_ = 0;
  int64_t wait_ = 0;
  int64_t replays_ = 0;
  int64_t overlaps_ = 0;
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

// A signature that has recurred. Its state belongs to the call that holds `busy`; any other call
// meanwhile, from another thread or from inside the function, runs eagerly.
class Cache::Entry {
 public:
  Entry(Signature signature, std::string title)
      : signature(std::move(signature)), title_(std::move(title)) {}

  std::optional<Outcome> call(std::span<const Array> arguments, const Record& record, bool checks) {
    for (const auto& variant : variants) {
      if (variant->applies()) return variant->call(arguments, record, checks);
    }
    std::unique_ptr<Variant> evicted;  // Its end can run a collector, which walks the others.
    if (variants.size() == max_variants) {
      if (++turned_away_ % admission_odds != 0) return {};
      evicted = std::move(variants.front());
      variants.erase(variants.begin());
    }
    return variants.emplace_back(std::make_unique<Variant>())->call(arguments, record, checks);
  }

  std::string explain() const {
    std::string text;
    for (size_t i = 0; i < variants.size(); ++i) {
      text +=
          join({i > 0 ? "\n" : "", title_, i > 0 ? " in other modes" : "", variants[i]->explain()});
    }
    return text;
  }

  const Signature signature;
  std::atomic<bool> busy{false};
  std::vector<std::unique_ptr<Variant>> variants;

 private:
  std::string title_;
  uint32_t turned_away_ = 0;
};

Cache::Cache() {
  const char* setting = std::getenv("JIFFY_COMPILE");
  const auto is = [&](const char* word) { return strcasecmp(setting, word) == 0; };
  if (setting == nullptr || is("") || is("1") || is("on") || is("true")) {
    mode_ = Mode::on;
  } else if (is("0") || is("off") || is("false")) {
    mode_ = Mode::off;
  } else if (is("check")) {
    mode_ = Mode::check;
  } else {
    fail<ValueError>("compile: JIFFY_COMPILE must be 0, 1 or check, got '", setting, "'");
  }
}

Cache::~Cache() = default;

std::shared_ptr<Cache::Entry> Cache::find(const Signature& signature,
                                          std::span<const Array> arguments) {
  std::shared_ptr<Entry> evicted;  // It dies after the unlock, since that can run the host's code.
  const std::lock_guard lock(mutex_);
  auto found = std::ranges::find_if(
      entries_, [&](const auto& entry) { return entry->signature == signature; });
  if (found == entries_.end()) {
    // Two places for each hash, filled in no fixed order, so that signatures that come in turn
    // cannot keep displacing each other.
    const uint64_t hash = signature.hash();
    uint64_t* pair = &seen_[(hash >> 56) % (seen_.size() / 2) * 2];
    if (pair[0] != hash && pair[1] != hash) {
      coin_ = coin_ * 1664525 + 1013904223;
      pair[pair[0] == 0 ? 0 : pair[1] == 0 ? 1 : coin_ >> 31] = hash;
      return nullptr;
    }
    if (entries_.size() == max_entries) {
      if (++turned_away_ % admission_odds != 0) return nullptr;
      evicted = std::move(entries_.back());
      entries_.pop_back();
    }
    found = entries_.insert(entries_.end(),
                            std::make_shared<Entry>(signature, describe_arguments(arguments)));
  }
  std::rotate(entries_.begin(), found, found + 1);
  return entries_.front();
}

std::optional<Outcome> Cache::call(const Signature& signature, std::span<const Array> arguments,
                                   const Record& record) {
  // Under another transform, or inside another recording, it is just the function.
  if (mode_ == Mode::off || thread_state.innermost != nullptr || is_observed() ||
      std::ranges::any_of(arguments, is_traced)) {
    return {};
  }
  const std::shared_ptr<Entry> entry = find(signature, arguments);
  if (!entry) return {};
  const Claim claim(entry->busy);
  return claim ? entry->call(arguments, record, mode_ == Mode::check) : std::nullopt;
}

std::string Cache::explain() const {
  if (mode_ == Mode::off) return "It runs eagerly, because JIFFY_COMPILE is 0.";
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Entry>> entries = entries_;
  lock.unlock();
  if (entries.empty()) {
    return "It runs eagerly so far, because no signature (shapes, dtypes and Python values) has "
           "recurred outside a transform.";
  }
  std::string text;
  for (const auto& entry : entries) {
    const Claim claim(entry->busy);
    if (!text.empty()) text += '\n';
    text += (claim ? entry->explain() : "(a signature that is running now)");
  }
  return text;
}

void Cache::for_each_context(const std::function<void(const Context&)>& visit) const {
  for (const auto& entry : entries_) {
    for (const auto& variant : entry->variants) {
      if (variant->context) visit(*variant->context);
    }
  }
}

}  // namespace jiffy::compiler

namespace jiffy {

struct Compiled::State {
  Function function;
  compiler::Cache cache;
};

Compiled::Compiled(Function function) : state_(std::make_shared<State>()) {
  state_->function = std::move(function);
}

Arrays Compiled::operator()(const Arrays& arguments) const {
  compiler::Signature signature;
  for (const Array& x : arguments) signature.add(x);
  std::optional<compiler::Outcome> outcome =
      state_->cache.call(signature, arguments, [&](std::span<const Array> stand_ins) {
        return compiler::Outcome{state_->function({stand_ins.begin(), stand_ins.end()}), nullptr};
      });
  return outcome ? std::move(outcome->results) : state_->function(arguments);
}

std::string Compiled::explain() const { return state_->cache.explain(); }

}  // namespace jiffy
