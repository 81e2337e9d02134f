// Building a function's graph from the calls that it makes.
#pragma once

#include <unordered_map>

#include "compiler/region_call.h"
#include "core/control.h"

namespace jiffy::compiler {

inline constexpr auto caught_error = "it catches an error that an op raises";
inline constexpr auto new_optimizer_state = "its optimiser is new, or keeps meeting new parameters";

/// Observes this thread while it lives.
class Recording final : public Observer {
 public:
  explicit Recording(std::span<const Array> arguments);

  /// For a dry run of a body, whose arguments have the types of `carry`.
  Recording(DryRun& attempt, std::span<const Array> carry);

  ~Recording() { stop(); }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  /// What the function must be given. They share the arguments' memory but not their storage, so
  /// that an argument is told apart from a captured array that happens to be the same.
  const std::vector<Array>& stand_ins() const { return stand_ins_; }

  /// Takes the function's results, to which the caller must have kept no other reference, and
  /// returns equal ones.
  std::vector<Array> finish(std::vector<Array> results);

  /// The same for a body. Its graph yields each as a new array.
  void finish_region(const std::vector<Array>& results);

  /// A function of no arguments that makes the call, and returns its outputs.
  static Graph graph_of(const RegionCall& call, Outputs outputs);

  void starting_regions(const RegionCall& call, Outputs outputs) override;
  bool stages() const override { return refusal.empty(); }
  void starting(const Call& call, Outputs outputs, bool in_place) override;
  void finished() override { is_running_op_ = false; }
  void made(const Array& storage) override;
  void refuse(std::string reason) override;
  uint64_t level() const override { return start; }

  /// How often the function has written to a 0-d array of its own making.
  int64_t scalar_writes() const { return scalar_writes_; }

  /// Why the graph cannot stand for the function, or nothing if it can.
  std::string refusal;
  Graph graph;

  /// Whether an array outlived the call, though it was not returned.
  bool has_leaked = false;

 private:
  // A storage that the function has used. It is held so that no address is used twice.
  struct Variable {
    Array array;
    Value* value;  // its version so far
  };

  Recording() = default;

  void stop();
  bool may_go_on();
  Variable& add_variable(Storage::Kind kind, const Array& storage);
  Variable& variable_of(const Array& x);
  View view_of(const Array& x, Value* value);
  void make_mutable(Variable& variable);
  Value* write(Variable& variable);
  bool is_backward() const { return thread_state.backward_depth > backward_depth_; }
  void check_leaks();
  void check_leak(const Array& storage, uint32_t our_references);

  Observer* const outer_ = thread_state.observer;
  DryRun* const attempt_ = nullptr;
  const int backward_depth_ = thread_state.backward_depth;
  std::span<const Array> arguments_;
  std::vector<Array> stand_ins_;
  std::deque<Variable> variables_;  // oldest first
  std::unordered_map<const Block*, Variable*> by_storage_;
  std::unordered_map<const Block*, Array> unused_;  // made without an op, and not yet a variable
  size_t op_count_ = 0;
  int64_t bytes_held_ = 0;
  int64_t scalar_writes_ = 0;
  bool is_running_op_ = false;
};

}  // namespace jiffy::compiler
