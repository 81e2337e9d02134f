#include "compiler/code_cache.h"

#include <pthread.h>
#include <strings.h>

#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "core/generator_state.h"

namespace jiffy::compiler {

// A thread that lives while there are orders. It uses nothing that the process's exit destroys, and
// a forked child, which lacks it, orders again what it still wants.
class Translator {
 public:
  using Orders = std::vector<CodeCache::Order>;

  static Translator& get() {
    static auto* const only = new Translator;
    return *only;
  }

  void add(Orders orders) {
    const std::lock_guard lock(mutex);
    std::ranges::move(orders, std::back_inserter(waiting_));
    if (is_running_) return;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // Signals are for the program's own threads.
    try {
      std::thread([this] { serve(); }).detach();
      is_running_ = true;
    } catch (const std::system_error&) {
      for (const CodeCache::Order& order : std::exchange(waiting_, {})) {
        settle(*order.code, {nullptr, "no thread could be started to compile it"});
      }
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  static void fill(const Orders& orders) {
    std::vector<const Unit*> units;
    for (const CodeCache::Order& order : orders) units.push_back(order.unit.get());
    std::vector<Translation> translations;
    try {
      translations = translate(units);
    } catch (const std::exception& error) {
      translations.assign(units.size(), {nullptr, error.what()});
    }
    const std::lock_guard lock(get().mutex);  // so that a fork comes before or after
    for (size_t i = 0; i < orders.size(); ++i) settle(*orders[i].code, std::move(translations[i]));
  }

  std::mutex mutex;  // also for the caches' lists

 private:
  Translator() {
    pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                   [] {
                     get().waiting_.clear();
                     get().is_running_ = false;
                     get().mutex.unlock();
                   });
  }

  static void settle(SharedCode& shared, Translation translation) {
    shared.translation_ = std::move(translation);
    shared.code_.store(shared.translation_.code.get(), std::memory_order_release);
    shared.is_settled_.store(true, std::memory_order_release);
  }

  void serve() {
    while (true) {
      std::unique_lock lock(mutex);
      Orders orders = std::exchange(waiting_, {});
      is_running_ = !orders.empty();
      if (!is_running_) return;
      lock.unlock();
      std::erase_if(orders, [](const auto& order) { return order.code.use_count() == 1; });
      if (!orders.empty()) fill(orders);
    }
  }

  Orders waiting_;
  bool is_running_ = false;
};

namespace {

// About 20 ms. Compiling takes five times as long or more, but on another core.
constexpr int64_t usual_patience = int64_t{1} << 27;

// Besides those that programs hold.
constexpr size_t most_spare_entries = 64;

Linkage linkage_of(const UnitSource& source, std::span<const Step> steps) {
  const UnitIndex& index = source.index;
  Linkage linkage{{}, index.extents, std::vector<const Step*>(index.nodes.size())};
  for_each_step(steps, [&](const Step& step) {
    const auto number = index.numbers.find(step.node);
    if (number != index.numbers.end()) linkage.steps[number->second] = &step;
  });
  for (const UnitIndex::Slot& slot : index.storages) {
    linkage.addresses.push_back(address_slot(linkage.steps[slot.node]->call.arrays()[slot.view]));
  }
  return linkage;
}

}  // namespace

bool SharedCode::is_wanted() const {
  return !is_settled_.load(std::memory_order_acquire) && ordered_at_fork_depth_ != fork_depth;
}

std::string SharedCode::excuse() const {
  if (is_settled_.load(std::memory_order_acquire)) return translation_.failure;
  return is_wanted() ? "it has not yet run long enough to be worth compiling"
                     : "it is being compiled";
}

CodeCache::CodeCache() {
  const char* setting = std::getenv("JIFFY_NATIVE");
  const auto is = [&](const char* word) { return strcasecmp(setting, word) == 0; };
  if (setting == nullptr || is("") || is("1") || is("on") || is("true")) return;
  mode_ = is("now") ? Mode::at_once : Mode::off;
  if (mode_ == Mode::off && !is("0") && !is("off") && !is("false")) {
    fail<ValueError>("compile: JIFFY_NATIVE must be 0, 1 or now, got '", setting, "'");
  }
}

int64_t CodeCache::patience() const { return mode_ == Mode::at_once ? 0 : usual_patience; }

std::shared_ptr<SharedCode> CodeCache::find(const std::string& key) {
  const std::lock_guard lock(Translator::get().mutex);
  const auto found = std::ranges::find(entries_, key, &decltype(entries_)::value_type::first);
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->second;
  }
  size_t spare = 0;
  entries_.remove_if([&](const auto& entry) {
    return entry.second.use_count() == 1 && ++spare >= most_spare_entries;
  });
  return entries_.emplace_front(key, std::make_shared<SharedCode>()).second;
}

void CodeCache::order(std::vector<Order> orders) const {
  std::erase_if(orders, [](const Order& order) {
    return order.code->ordered_at_fork_depth_.exchange(fork_depth) == fork_depth;
  });
  if (orders.empty()) return;
  mode_ == Mode::at_once ? Translator::fill(orders) : Translator::get().add(std::move(orders));
}

std::string CodeCache::describe() const {
  if (!is_on()) return "replay, because JIFFY_NATIVE is 0";
  const std::lock_guard lock(Translator::get().mutex);
  if (entries_.empty() ||
      std::ranges::any_of(entries_, [](const auto& x) { return x.second->get() != nullptr; })) {
    return entries_.empty() ? "replay" : "machine code";
  }
  return "replay, because " + entries_.front().second->excuse();
}

Link::Link(const UnitSource& source, std::span<const Step> steps, CodeCache& cache)
    : linkage(linkage_of(source, steps)), code(cache.find(source.key())) {}

}  // namespace jiffy::compiler
