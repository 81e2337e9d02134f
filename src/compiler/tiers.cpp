#include "compiler/tiers.h"

#include "compiler/passes/liveness.h"
#include "core/generator_state.h"
#include "ops/transfers.h"
#include "primitives/catalogue.h"

namespace jiffy::compiler {
namespace {

// In ops. LLVM's time grows faster than a function's length, and is about a second for the last.
constexpr int64_t longest_part = 400;
constexpr int64_t longest_loop = 4000;
constexpr int64_t most_in_parts = 8000;

int64_t ops_in(const Node& node) {
  int64_t count = 0;
  any_within(node, [&](const Node&) { return ++count > most_in_parts; });
  return count;
}

bool is_loop(const Step& step) { return step.node->primitive->kind == PrimitiveKind::loop; }

}  // namespace

Tiers::Tiers(const Graph& graph, std::span<const Step> steps, CodeCache& cache, int64_t work)
    : graph_(graph), steps_(steps), cache_(cache), work_(work) {
  if (!cache.is_on()) obstacle_ = "JIFFY_NATIVE is 0";
  for (const Storage& storage : graph.storages) {
    if (storage.device != Device::host) obstacle_ = "it uses another device";
  }
}

UnitSource Tiers::source_of(const Step& loop) const {
  return {graph_, {loop.node, 1}, true, [](const Storage&) { return true; }};
}

UnitSource Tiers::source_of(std::span<const Step> steps) const {
  const auto end = static_cast<int>(steps.data() + steps.size() - steps_.data());
  return {graph_, {steps[0].node, steps.size()}, false, [&](const Storage& storage) {
            return last_uses_[storage.id] >= end;
          }};
}

const Link* Tiers::link_of(const Step& loop) {
  const auto [at, is_new] = loops_.try_emplace(&loop);
  if (is_new && obstacle_ == nullptr && ops_in(*loop.node) <= longest_loop) {
    at->second.emplace(source_of(loop), std::span(&loop, 1), cache_);
  }
  return at->second ? &*at->second : nullptr;
}

// The others that have run for a while will soon be due, and starting LLVM is much of the time.
void Tiers::order_loops(const Step& hot) {
  std::vector<CodeCache::Order> orders;
  for (const auto& [loop, link] : loops_) {
    if (link && link->code->is_wanted() &&
        (loop == &hot || link->code->work > cache_.patience() / 8)) {
      orders.push_back({link->code, std::make_unique<Unit>(source_of(*loop))});
    }
  }
  cache_.order(std::move(orders));
}

void Tiers::resume(const Step& loop, Pacer& pacer) {
  if (download_choice(loop.call.outputs()[0]) == 0) return;
  const Link* link = link_of(loop);
  for (bool has_ended = false; !has_ended;) {
    if (link != nullptr && link->code->work >= cache_.patience() && link->code->is_wanted())
      order_loops(loop);
    if (const MachineCode* code = link != nullptr ? link->code->get() : nullptr) {
      int64_t node = -1;
      return code->run(link->linkage, pacer, node);
    }
    const int64_t before = pacer.total();
    has_ended = loop.run_some(pacer);
    if (link != nullptr) link->code->work += pacer.total() - before;
  }
}

void Tiers::order_parts() {
  ordered_at_fork_depth_ = fork_depth;
  if (obstacle_ != nullptr) return;
  if (last_uses_.empty()) {
    const Liveness liveness(graph_);
    for (const Storage& storage : graph_.storages) last_uses_.push_back(liveness.last_use(storage));
    int64_t total = 0;
    for (size_t first = 0, end = 0; first < steps_.size() && total < most_in_parts; first = end) {
      int64_t ops = 0;
      while (end < steps_.size() && ops < longest_part) ops += ops_in(*steps_[end++].node);
      total += ops;
      const std::span<const Step> steps = steps_.subspan(first, end - first);
      if (ops <= longest_loop) parts_.push_back({steps, Link(source_of(steps), steps, cache_)});
    }
  }
  std::vector<CodeCache::Order> orders;
  for (const Part& part : parts_) {
    if (part.link.code->is_wanted()) {
      orders.push_back({part.link.code, std::make_unique<Unit>(source_of(part.steps))});
    }
  }
  cache_.order(std::move(orders));
}

void Tiers::run_part(const Part& part, const Step*& step, Pacer& pacer) const {
  int64_t node = -1;
  try {
    part.link.code->get()->run(part.link.linkage, pacer, node);
  } catch (...) {
    const auto is_its = [&](const Node& x) { return &x == part.link.linkage.steps[node]->node; };
    if (node < 0) step = &part.steps.back();  // Any of them may have run.
    while (node >= 0 && !any_within(*step->node, is_its)) ++step;
    throw;
  }
  step += part.steps.size();
}

void Tiers::run(const Step*& step, Pacer& pacer) {
  if (ordered_at_fork_depth_ != fork_depth && (work_done_ += work_) >= cache_.patience())
    order_parts();
  const auto replay_to = [&](const Step* end) {
    for (; step != end; ++step) step->run(pacer);
  };
  for (const Part& part : parts_) {
    if (part.link.code->get() == nullptr) continue;
    replay_to(part.steps.data());
    run_part(part, step, pacer);
  }
  replay_to(steps_.data() + steps_.size());
}

std::string Tiers::describe() const {
  if (obstacle_ != nullptr) return join({"replay, because ", obstacle_});
  std::string excuse = "it has not yet run long enough to be worth compiling";
  if (!last_uses_.empty()) excuse = "it is too large to compile";
  size_t native_steps = 0;
  for (const Part& part : parts_) {
    if (part.link.code->get() == nullptr) excuse = part.link.code->excuse();
    if (part.link.code->get() != nullptr) native_steps += part.steps.size();
  }
  if (native_steps == steps_.size() && !last_uses_.empty()) return "machine code";
  if (native_steps > 0) {
    return join(
        {"machine code for ", native_steps, " steps, and replay for the rest, because ", excuse});
  }
  size_t native_loops = 0;
  std::string loops_excuse;
  for (const auto& [loop, link] : loops_) {
    if (link && link->code->get() != nullptr) {
      ++native_loops;
    } else {
      loops_excuse = link ? link->code->excuse() : "it is too large to compile";
    }
  }
  if (native_loops == 0) return "replay, because " + (loops_.empty() ? excuse : loops_excuse);
  return join({"machine code for ", native_loops, " of its ", loops_.size(),
               " loops, and replay for the rest, because ",
               native_loops < loops_.size() ? loops_excuse : excuse});
}

std::string Tiers::llvm_text() const {
  std::string text;
  if (obstacle_ != nullptr) return text;
  for (const Part& part : parts_) text += llvm_text_of(Unit(source_of(part.steps)));
  for_each_step(steps_, [&](const Step& step) {
    if (is_loop(step) && ops_in(*step.node) <= longest_loop)
      text += llvm_text_of(Unit(source_of(step)));
  });
  return text;
}

}  // namespace jiffy::compiler
