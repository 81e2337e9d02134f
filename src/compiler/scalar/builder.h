// Builds a scalar program, an instruction at a time.
#pragma once

#include <initializer_list>
#include <unordered_map>

#include "compiler/scalar/program.h"

namespace jiffy::compiler::scalar {

/// While it lives, this thread's symbols write to it.
class Builder {
 public:
  explicit Builder(Target target);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  static Builder& current();

  const Target& target() const { return target_; }

  /// The next input. They are asked for before anything else.
  Value input(DType type);

  /// Adds an instruction that has no effect, or finds its equal.
  Value compute(Opcode opcode, DType type, std::initializer_list<Value> operands,
                uint64_t immediate = 0);

  /// Between these two, calls, failures and loops happen only if `condition` is `wanted`.
  void enter_branch(Value condition, bool wanted);
  void leave_branch();

  Value call(Routine routine, DType type, std::initializer_list<Value> arguments);
  void fail_if(Value condition, Fault fault);

  /// Starts a loop, and replaces each variable by its phi.
  Value enter_loop(std::initializer_list<Value*> variables);
  void exit_unless(Value condition);
  /// Passes the variables on to the next round, and again replaces each by its phi.
  void leave_loop(Value loop, std::initializer_list<Value*> variables);

  /// The program, without what neither the results nor an effect depend on.
  Program finish(std::vector<Value> results) const;

 private:
  struct Hash {
    size_t operator()(const Instruction& instruction) const;
  };

  Value append(Instruction instruction);
  Value find_or_append(const Instruction& instruction);
  Value truth();
  Value within_branch(Value condition);
  void check_in_scope(const std::vector<Value>& values) const;

  Target target_;
  Builder* outer_;
  std::vector<Instruction> instructions_;
  std::vector<bool> in_scope_;
  std::unordered_map<Instruction, Value, Hash> known_;
  std::vector<Value> branches_;  // Each is true when it and all round it are taken.
};

}  // namespace jiffy::compiler::scalar
