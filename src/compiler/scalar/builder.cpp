#include "compiler/scalar/builder.h"

#include <stdexcept>
#include <utility>

namespace jiffy::compiler::scalar {
namespace {

thread_local Builder* current_builder = nullptr;

std::vector<bool> find_live(const std::vector<Instruction>& instructions,
                            std::vector<Value> waiting) {
  for (Value i = 0; i < instructions.size(); ++i) {
    const Opcode opcode = instructions[i].opcode;
    if (opcode == Opcode::input || is_control(opcode)) waiting.push_back(i);
  }
  std::vector<bool> is_live(instructions.size());
  while (!waiting.empty()) {
    const Value value = waiting.back();
    waiting.pop_back();
    if (is_live[value]) continue;
    is_live[value] = true;
    for (const Value operand : instructions[value].operands) waiting.push_back(operand);
  }
  return is_live;
}

}  // namespace

Builder::Builder(Target target) : target_(target), outer_(std::exchange(current_builder, this)) {}

Builder::~Builder() { current_builder = outer_; }

Builder& Builder::current() {
  if (current_builder == nullptr) throw std::logic_error("a symbol is used without a Builder");
  return *current_builder;
}

Value Builder::input(DType type) {
  if (!instructions_.empty() && instructions_.back().opcode != Opcode::input) {
    throw std::logic_error("a scalar program's inputs must come first");
  }
  return append({Opcode::input, type, {}, instructions_.size()});
}

Value Builder::compute(Opcode opcode, DType type, std::initializer_list<Value> operands,
                       uint64_t immediate) {
  return find_or_append({opcode, type, operands, immediate});
}

void Builder::enter_branch(Value condition, bool wanted) {
  if (!wanted) condition = compute(Opcode::bit_xor, bool_, {condition, truth()});
  branches_.push_back(within_branch(condition));
}

void Builder::leave_branch() { branches_.pop_back(); }

Value Builder::call(Routine routine, DType type, std::initializer_list<Value> arguments) {
  std::vector<Value> operands = {branches_.empty() ? truth() : branches_.back()};
  for (const Value argument : arguments) operands.push_back(argument);
  return find_or_append({Opcode::call, type, std::move(operands), static_cast<uint64_t>(routine)});
}

void Builder::fail_if(Value condition, Fault fault) {
  append({Opcode::fail_if, bool_, {within_branch(condition)}, static_cast<uint64_t>(fault)});
}

Value Builder::enter_loop(std::initializer_list<Value*> variables) {
  const Value loop = append({Opcode::loop, bool_, {}});
  for (Value* variable : variables) {
    *variable = append({Opcode::phi, instructions_[*variable].type, {*variable}});
  }
  return loop;
}

void Builder::exit_unless(Value condition) {
  append({Opcode::exit_unless, bool_, {within_branch(condition)}});
}

void Builder::leave_loop(Value loop, std::initializer_list<Value*> variables) {
  Value next = loop + 1;
  for (Value* variable : variables) {
    instructions_[next].operands.push_back(*variable);
    check_in_scope(instructions_[next].operands);
    *variable = next++;
  }
  for (; next < instructions_.size(); ++next) {
    in_scope_[next] = false;
    known_.erase(instructions_[next]);
  }
  append({Opcode::repeat, bool_, {}});
}

Program Builder::finish(std::vector<Value> results) const {
  check_in_scope(results);
  const std::vector<bool> is_live = find_live(instructions_, results);
  Program program{{}, std::move(results)};
  std::vector<Value> renamed(instructions_.size());
  for (Value i = 0; i < instructions_.size(); ++i) {
    renamed[i] = static_cast<Value>(program.instructions.size());
    if (is_live[i]) program.instructions.push_back(instructions_[i]);
  }
  for (Instruction& instruction : program.instructions) {
    for (Value& operand : instruction.operands) operand = renamed[operand];
  }
  for (Value& result : program.results) result = renamed[result];
  return program;
}

size_t Builder::Hash::operator()(const Instruction& instruction) const {
  size_t hash = instruction.immediate * 64 + static_cast<size_t>(instruction.opcode);
  for (const Value operand : instruction.operands) hash = hash * 1000003 + operand;
  return hash;
}

Value Builder::append(Instruction instruction) {
  check_in_scope(instruction.operands);
  instructions_.push_back(std::move(instruction));
  in_scope_.push_back(true);
  return static_cast<Value>(instructions_.size() - 1);
}

Value Builder::find_or_append(const Instruction& instruction) {
  if (const auto found = known_.find(instruction); found != known_.end()) return found->second;
  return known_.emplace(instruction, append(instruction)).first->second;
}

Value Builder::truth() { return compute(Opcode::constant, bool_, {}, 1); }

Value Builder::within_branch(Value condition) {
  if (branches_.empty()) return condition;
  return compute(Opcode::bit_and, bool_, {branches_.back(), condition});
}

void Builder::check_in_scope(const std::vector<Value>& values) const {
  for (const Value value : values) {
    if (!in_scope_.at(value)) {
      throw std::logic_error("a loop assigns to a variable that repeat_while was not given");
    }
  }
}

}  // namespace jiffy::compiler::scalar
