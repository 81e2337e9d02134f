// Writes functions as LLVM's text, an instruction at a time.
//
// It computes nothing twice, and moves out of a loop what does not change in it. So LLVM need only
// choose instructions and registers, which takes a fraction of the time of its optimiser.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/scalar/program.h"
#include "core/fail.h"

namespace jiffy::cpu::native {

using compiler::scalar::Opcode;

/// A number, a vector of them, or an address.
struct Reg {
  explicit operator bool() const { return id >= 0; }
  auto operator<=>(const Reg& other) const = default;

  int id = -1;
};

using Regs = std::vector<Reg>;

struct Type {
  static constexpr Type address() { return {uint64, 0}; }
  bool operator==(const Type& other) const = default;

  DType dtype;  // real, and not half precision
  int lanes = 1;
};

/// The contents of some memory. Two loads from one address with one stamp are one load.
struct Stamp {
  int version;
  int depth;  // of the scope since whose start it has not changed
};

/// Thrown for a function that would take LLVM too long.
struct TooLarge : std::exception {
  const char* what() const noexcept override { return "it is too large to compile"; }
};

struct Module {
  void add(const Module& other);
  std::string text() const;

  std::string functions;
  std::set<std::string> declarations;
};

class Emitter {
 public:
  /// `name` takes addresses, and returns an int32. Its parameters are then in `parameters`.
  void begin_function(const std::string& name, int parameter_count, const std::string& attributes);
  void end_function();

  /// All the functions so far.
  const Module& module() const { return module_; }

  Type type_of(Reg x) const { return regs_[x.id].type; }

  /// If all its lanes are one constant.
  std::optional<uint64_t> bits_of(Reg x) const { return regs_[x.id].bits; }

  Reg constant(DType dtype, uint64_t bits, int lanes = 1);
  Reg constants(DType dtype, std::span<const uint64_t> bits);
  Reg number(double value, Type type);
  Reg integer(int64_t value) { return constant(int64, static_cast<uint64_t>(value)); }
  Reg truth(bool value) { return constant(bool_, value ? 1 : 0); }

  // These are in arithmetic.cpp.

  /// An opcode of the scalar IR, from `add` to `select`, in each lane.
  Reg compute(Opcode opcode, Reg a, Reg b = {}, Reg c = {});
  Reg compute(Opcode opcode, Reg a, double b) { return compute(opcode, a, number(b, type_of(a))); }
  Reg select(Reg condition, Reg a, Reg b) { return compute(Opcode::select, condition, a, b); }
  Reg negation(Reg condition) { return compute(Opcode::bit_xor, condition, 1); }
  Reg convert(Reg x, DType dtype);
  Reg reinterpret(Reg x, DType dtype);

  /// A function of the C library, on each lane.
  Reg call_by_lane(const std::string& name, std::span<const Reg> arguments);

  /// The result of a program that has no loop and cannot fail.
  Reg run(const compiler::scalar::Program& program, std::span<const Reg> inputs);

  // Lanes.

  Reg extract(Reg x, int lane);

  /// With no `vector`, the other lanes are unspecified.
  Reg insert(Reg vector, int lanes, Reg x, int lane);

  /// The lanes count through `a` and then `b`, which may be absent. One of -1 is unspecified.
  Reg shuffle(Reg a, Reg b, std::span<const int> lanes);
  Reg splat(Reg x, int lanes);
  Reg in_any_lane(Reg condition);

  /// Whether either holds in any lane. An absent one does not.
  Reg either(Reg a, Reg b);

  // Memory. A bool lies in a byte.

  Stamp stamp() { return {++versions_, depth()}; }
  Reg advance(Reg address, Reg bytes);
  Reg advance(Reg address, int64_t bytes) { return advance(address, integer(bytes)); }

  /// It may be made as early as `stamp` allows.
  Reg load(Type type, Reg address, Stamp stamp);
  void store(Reg x, Reg address);
  Reg fetch_and_add(Reg address, Reg amount);
  Reg reserve_stack(int64_t bytes);
  Reg function_address(const std::string& name);

  /// Of a function that returns an int32.
  Reg call(Reg function, std::span<const Reg> arguments);

  // Control.

  enum class Odds : uint8_t { even, rare };
  using Arm = std::function<Regs()>;

  /// Runs the arm that a bool or an int64 names, and gives its results. With `rare` odds, that is
  /// nearly always the first.
  Regs choose(Reg selector, std::span<const Arm> arms, Odds odds = Odds::even);

  /// If the condition holds, which is rare, returns what `status` gives from the function.
  void leave_if(Reg condition, const std::function<Reg()>& status);

  /// Replaces the values by `step` of them while `goes_on`, and gives the last.
  Regs repeat(const Regs& first, const std::function<Reg(const Regs&)>& goes_on,
              const std::function<Regs(const Regs&)>& step);

  int depth() const { return static_cast<int>(function().scopes.size()) - 1; }
  Reg parameter(int i) const { return function().parameters[i]; }

 private:
  struct Info {
    std::string name;
    Type type;
    int depth;
    std::optional<uint64_t> bits = {};
  };

  struct Scope {
    enum class Kind : uint8_t { plain, loop, rare };

    Kind kind;
    std::string block;  // the label of the one that its text ends in
    std::string text = {};
    std::unordered_map<std::string, Reg> known = {};
  };

  struct Function {
    std::string heading;
    std::string stack = {};
    Regs parameters = {};
    std::vector<Scope> scopes = {};
  };

  Function& function() { return functions_.back(); }
  const Function& function() const { return functions_.back(); }

  static std::string text_of(Type type);
  const std::string& name_of(Reg x) const { return regs_[x.id].name; }
  std::string typed(Reg x) const { return text_of(type_of(x)) + " " + name_of(x); }

  Reg fresh(Type type, int depth);
  Reg literal(Type type, std::string text, std::optional<uint64_t> bits);
  Reg pure(Type type, const std::string& text, std::initializer_list<Reg> operands,
           Stamp stamp = {0, 0});
  Reg effect(Type type, const std::string& text);
  void line(const std::string& text);
  std::string label() { return join({"b", ++labels_}); }
  void start_block(const std::string& name);
  Scope within(Scope::Kind kind, const std::string& block, const std::function<void()>& code);

  Reg intrinsic(const char* name, std::initializer_list<Reg> operands);
  Reg truncate(Reg x, DType dtype);
  Reg simplified(Opcode opcode, Reg a, Reg b, Reg c);

  std::vector<Info> regs_;
  std::unordered_map<std::string, Reg> literals_;
  std::vector<Function> functions_;  // those begun and not ended
  Module module_;
  int versions_ = 0;
  int labels_ = 0;
};

}  // namespace jiffy::cpu::native
