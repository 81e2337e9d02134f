#include "compiler/checkpoint.h"

#include "compiler/rerun.h"
#include "core/byte_stack.h"
#include "core/generator_state.h"
#include "ops/all.h"
#include "primitives/random.h"
#include "transforms/recorder.h"

namespace jiffy {
namespace compiler {
namespace {

using Kind = Rerun::Variable::Kind;

// An optimiser's step depends on the marks of unused gradients, which a copy lacks.
bool is_repeatable(const Primitive& primitive) {
  return !primitive.has_hidden_effects() && primitive.kind != PrimitiveKind::update;
}

// Observes this thread while it lives, and passes all on to the observer before it.
//
// An array is *followed* while the noted calls account for all its elements. Any other is saved
// where a call reads it, and writes to it are not made again.
class Follower final : public Observer {
 public:
  explicit Follower(Tape& tape) : tape_(tape) { set_observer(this); }
  ~Follower() { set_observer(outer_); }
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;

  void starting(const Call& call, Outputs outputs, bool in_place) override {
    Arrays written;
    bool reads_others = false;
    for (int i = 0; i < call.inputs.size(); ++i) {
      if (call.primitive.updates_input(i)) written.push_back(call.inputs[i]);
      reads_others |= !is_followed(call.inputs[i]);
    }
    const bool can_repeat =
        is_repeatable(call.primitive) && (!in_place || is_followed(outputs[0])) &&
        !(reads_others && Snapshot::is_copying()) && std::ranges::all_of(written, can_copy);
    if (in_place) written.push_back(outputs[0]);
    if (begin(call.primitive, written, can_repeat)) {
      const Unobserved unobserved(outer_);
      for (int i = 0; i < call.inputs.size(); ++i)
        entry_->inputs.push_back(operand_for(call.inputs[i]));
      if (in_place) entry_->target = operand_for(outputs[0]);
      if (!in_place) outputs_.assign(outputs.begin(), outputs.end());
      entry_->params = call.params;
      entry_->dtype = in_place ? call.dtype : outputs[0].dtype();
      entry_->shape = in_place ? call.shape : outputs[0].shape();
      entry_->device = call.device;
    }
    if (outer_ != nullptr) outer_->starting(call, outputs, in_place);
  }

  void starting_regions(const RegionCall& call, Outputs outputs) override {
    const bool can_repeat = can_repeat_regions(call, outputs);
    // The next step of a loop further out would overwrite its stack.
    if (!can_repeat && is_dry())
      thread_state.dry_run->abandon("a checkpoint in it cannot repeat a loop or a branch");
    if (begin(call.primitive, call.written, can_repeat)) {
      const Unobserved unobserved(outer_);
      for (const Array& x : call.inputs) entry_->inputs.push_back(operand_for(x));
      for (const Graph& body : call.bodies) {
        entry_->bodies.push_back(Rerun::with_captured(body, [&](const Array& x) {
          entry_->captured.push_back(operand_for(x).variable);
          return Array();
        }));
      }
      outputs_.assign(outputs.begin(), outputs.end());
    }
    if (outer_ != nullptr) outer_->starting_regions(call, outputs);
  }

  void finished() override {
    if (outer_ != nullptr) outer_->finished();
    is_running_ = false;
    if (!entry_) return;
    const Unobserved unobserved(outer_);
    for (const Array& x : outputs_) {
      entry_->results.push_back({follow(x, {Kind::result}), x.dtype(), x.shape()});
    }
    for (const Array& x : borrowed_) {
      if (is_generator_state(x)) rerun_.variables[variable_of(x)].outcome = tape_.save(copy(x));
      followed_.erase(x.block());
    }
    rerun_.entries.push_back(*std::exchange(entry_, std::nullopt));
  }

  bool stages() const override { return outer_ != nullptr && outer_->stages(); }
  uint64_t level() const override { return outer_ != nullptr ? outer_->level() : 0; }

  void made(const Array& storage) override {
    if (outer_ != nullptr) outer_->made(storage);
  }

  void lending(const Array& x) override {
    followed_.erase(&storage_of(x));
    if (outer_ != nullptr) outer_->lending(x);
  }

  void refuse(std::string reason) override {
    if (outer_ != nullptr) outer_->refuse(std::move(reason));
  }

  /// Drops what the tape has saved since `before`, and its stacks from `first_stack` on.
  Rerun finish(const Snapshot* before, size_t first_stack) {
    recover();
    std::vector<Snapshot*> dropped;
    for (Snapshot* at = tape_.last_snapshot(); at != before; at = at->previous) {
      const auto is_ours = [&](const Array& x) { return is_followed(x); };
      if (!at->is_retired() &&
          std::ranges::all_of(Assembly::plain_parts_of(at->value()), is_ours)) {
        dropped.push_back(at);
      }
    }
    for (const Array& x : rerun_.assembly.take_apart(dropped))
      rerun_.wanted.push_back(operand_for(x));
    for (size_t i = tape_.stacks.size(); i-- > first_stack;) {
      const Array& handle = tape_.stacks[i];
      if (!is_followed(handle)) continue;
      rerun_.stacks.emplace_back(handle, variable_of(handle));
      ByteStack::of(handle).clear();
      tape_.stacks.erase(tape_.stacks.begin() + static_cast<ptrdiff_t>(i));
    }
    rerun_.prune();
    return std::move(rerun_);
  }

 private:
  // For our own ops.
  class Unobserved {
   public:
    explicit Unobserved(Observer* outer) : ours_(set_observer(outer)) {}
    ~Unobserved() { set_observer(ours_); }
    Unobserved(const Unobserved&) = delete;
    Unobserved& operator=(const Unobserved&) = delete;

   private:
    Observer* ours_;
  };

  // It is held so that no address is used twice.
  struct Followed {
    Array storage;
    size_t variable;
  };

  // Whether a copy of its storage would have the same strides.
  static bool can_copy(const Array& x) { return storage_array(x).is_contiguous(); }

  bool is_followed(const Array& x) const { return followed_.contains(&storage_of(x)); }
  size_t variable_of(const Array& x) const { return followed_.at(&storage_of(x)).variable; }

  size_t add(Rerun::Variable variable) {
    rerun_.variables.push_back(variable);
    return rerun_.variables.size() - 1;
  }

  size_t follow(const Array& x, Rerun::Variable variable) {
    followed_[&storage_of(x)] = {storage_array(x), rerun_.variables.size()};
    return add(variable);
  }

  bool can_repeat_regions(const RegionCall& call, Outputs outputs) const {
    for (const Graph& body : call.bodies) {
      for (const Value* value : body.captured) {
        const Array& x = value->storage->array;
        const auto is_it = [&](const Array& y) { return y.block() == x.block(); };
        const bool is_new =
            storage_of(x).epoch >= start && std::ranges::any_of(call.written, is_it);
        if (!can_copy(x) || (ByteStack::is_handle(x) && !is_followed(x) && !is_new)) return false;
      }
    }
    return std::ranges::all_of(outputs, [](const Array& x) { return is_on_host(x); }) &&
           !call.any_node([](const Node& node) { return !is_repeatable(*node.primitive); });
  }

  // After a call that failed, and may have written a part of something.
  void recover() {
    if (std::exchange(is_running_, false)) followed_.clear();
  }

  // Says whether the call is to be noted. What it writes is then followed, at least until it ends.
  bool begin(const Primitive& primitive, const Arrays& written, bool can_repeat) {
    can_repeat &= !is_running_;
    recover();
    is_running_ = true;
    entry_.reset();
    outputs_.clear();
    borrowed_.clear();
    for (const Array& x : written) {
      if (!can_repeat || is_generator_state(x)) followed_.erase(&storage_of(x));
    }
    if (!can_repeat) return false;
    entry_.emplace(Rerun::Entry{&primitive});
    const Unobserved unobserved(outer_);
    for (const Array& x : written) {
      if (!is_followed(x) && ByteStack::is_handle(x)) follow(x, {Kind::stack});
      if (!is_followed(x)) borrow(storage_array(x));
      entry_->written.push_back(variable_of(x));
    }
    return true;
  }

  void borrow(const Array& storage) {
    if (is_generator_state(storage)) {  // A forked child takes a key of its own now, and not twice.
      primitives::advance_p.bind({&storage}, uint64, {primitives::Ticket::words}, {0});
    }
    follow(storage, {Kind::updated, tape_.save(copy(storage))});
    borrowed_.push_back(storage);
  }

  Rerun::Operand operand_for(const Array& x) {
    // No watcher is told when a generator is seeded.
    if (!is_followed(x))
      return {add({Kind::saved, tape_.save(is_generator_state(x) ? copy(x) : x)})};
    if (x.block() == &storage_of(x)) return {variable_of(x)};
    return {variable_of(x), false, storage_offset(x), x.shape(), x.strides()};
  }

  Tape& tape_;
  Observer* const outer_ = thread_state.observer;
  Rerun rerun_;
  std::unordered_map<const Block*, Followed> followed_;

  // Of the call that is running.
  bool is_running_ = false;
  std::optional<Rerun::Entry> entry_;
  Arrays outputs_;
  Arrays borrowed_;
};

// A second tape would need the values that the first has dropped.
Tape* only_tape() {
  Tape* tape = nullptr;
  for (Transform* at = thread_state.innermost; at != nullptr; at = at->enclosing()) {
    if (!at->keeps_tape()) continue;
    if (tape != nullptr) return nullptr;
    tape = &static_cast<Recorder*>(at)->tape();
  }
  return tape;
}

}  // namespace

void run_checkpointed(const std::function<void()>& code, Staging& staging) {
  Tape* const tape = only_tape();
  if (tape == nullptr) return code();
  const Override stager(thread_state.stager,
                        thread_state.stager != nullptr ? thread_state.stager : &staging);
  const Override own_stacks(tape->stack, nullptr);
  auto& rerun = static_cast<Rerun&>(*tape->recomputations.emplace_back(std::make_unique<Rerun>()));
  tape->mark(Tape::Form::checkpoint_start, &rerun);
  const Snapshot* const before = tape->last_snapshot();
  const size_t first_stack = tape->stacks.size();
  Follower follower(*tape);
  code();
  rerun = follower.finish(before, first_stack);
  rerun.staging = std::static_pointer_cast<Staging>(thread_state.stager->shared_from_this());
  tape->mark(Tape::Form::checkpoint_end, &rerun);
}

}  // namespace compiler

Function checkpoint(Function function) {
  return [function = std::move(function), staging = std::make_shared<compiler::Staging>(
                                              compiler::Bodies::unseen)](const Arrays& arguments) {
    Arrays results;
    compiler::run_checkpointed([&] { results = function(arguments); }, *staging);
    return results;
  };
}

}  // namespace jiffy
