// Runs scalar IR as compiler/scalar/program.h describes it, and throws if a program breaks a rule
// that is stated there. Of the kernels' code it shares only `convert`.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <span>
#include <stdexcept>

#include "compiler/scalar/program.h"
#include "core/element_types.h"

namespace jiffy::compiler::scalar {

/// A value at run time.
struct Cell {
  uint64_t bits = 0;
  bool is_unspecified = false;  // It is, or has the bits of, a NaN that may be any NaN.
  double imaginary = 0;         // of a complex call

  template <class T>
  static Cell of(T number) {
    Cell cell;
    std::memcpy(&cell.bits, &number, sizeof number);
    return cell;
  }

  template <class T>
  T as() const {
    T number;
    std::memcpy(&number, &bits, sizeof number);
    return number;
  }
};

class Interpreter {
 public:
  explicit Interpreter(const Program& program)
      : program_(program), code_(program.instructions), cells_(code_.size()) {
    verify();
  }

  /// Gives the fault that ended the program, if one did.
  std::optional<Fault> run(std::span<const uint64_t> inputs) {
    for (Value at = 0; at < code_.size(); ++at) {
      const Instruction& instruction = code_[at];
      if (instruction.opcode == Opcode::input) {
        cells_[at] = {inputs[instruction.immediate]};
      } else if (instruction.opcode == Opcode::fail_if) {
        if (operand<bool>(instruction, 0)) return static_cast<Fault>(instruction.immediate);
      } else if (instruction.opcode == Opcode::exit_unless) {
        if (!operand<bool>(instruction, 0)) at = partner_[at];
      } else if (instruction.opcode == Opcode::loop) {
        at = set_phis(at, 0);
      } else if (instruction.opcode == Opcode::repeat) {
        at = set_phis(partner_[at], 1);
      } else {
        cells_[at] = compute(instruction);
      }
    }
    return std::nullopt;
  }

  const Cell& result(size_t i) const { return cells_[program_.results[i]]; }

 private:
  static void require(bool holds, const char* rule) {
    if (!holds) throw std::logic_error(rule);
  }

  // Checks scopes and types, and finds where each jump goes.
  void verify() {
    std::vector<bool> in_scope(code_.size());
    std::vector<Value> loops, exits;
    partner_.resize(code_.size());
    for (Value at = 0; at < code_.size(); ++at) {
      const Instruction& instruction = code_[at];
      const size_t earlier = instruction.opcode == Opcode::phi ? 1 : instruction.operands.size();
      for (size_t i = 0; i < earlier; ++i) {
        require(in_scope.at(instruction.operands[i]), "an operand is out of scope");
      }
      verify_types(instruction);
      in_scope[at] = !is_control(instruction.opcode);
      if (instruction.opcode == Opcode::loop) loops.push_back(at);
      if (instruction.opcode == Opcode::exit_unless) exits.push_back(at);
      if (instruction.opcode != Opcode::repeat) continue;
      require(!loops.empty() && exits.size() == loops.size(), "a loop has one exit");
      partner_[at] = loops.back();
      partner_[exits.back()] = at;
      Value inner = loops.back() + 1;
      for (; code_[inner].opcode == Opcode::phi; ++inner) {
        require(in_scope.at(code_[inner].operands.at(1)), "a phi's next value is out of scope");
      }
      std::fill(in_scope.begin() + inner, in_scope.begin() + at, false);
      loops.pop_back();
      exits.pop_back();
    }
    require(loops.empty(), "a loop does not end");
    for (const Value value : program_.results) require(in_scope.at(value), "a result is unknown");
  }

  void verify_types(const Instruction& instruction) const {
    using enum Opcode;
    const Opcode opcode = instruction.opcode;
    const bool compares = opcode >= equal && opcode <= less_equal;
    require(!compares || instruction.type == bool_, "a comparison gives a bool");
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const DType type = code_.at(instruction.operands[i]).type;
      if (i == 0 && (opcode == select || opcode == call || is_control(opcode))) {
        require(type == bool_, "a condition is a bool");
      } else if (opcode == reinterpret) {
        require(itemsize_of(type) == itemsize_of(instruction.type), "the widths differ");
      } else if (opcode != convert) {
        require(type == (compares ? code_[instruction.operands[0]].type : instruction.type),
                "an operand has the wrong type");
      }
    }
  }

  // Sets them all at once, and gives the position of the last.
  Value set_phis(Value loop, int which) {
    std::vector<Cell> next;
    for (Value at = loop + 1; code_[at].opcode == Opcode::phi; ++at) {
      next.push_back(cells_[code_[at].operands[which]]);
    }
    std::copy(next.begin(), next.end(), cells_.begin() + loop + 1);
    return loop + static_cast<Value>(next.size());
  }

  template <class T>
  T operand(const Instruction& instruction, size_t i) const {
    return cells_[instruction.operands[i]].as<T>();
  }

  template <class T>
  static Cell computed(T number) {
    Cell cell = Cell::of(number);
    cell.is_unspecified = std::isnan(jiffy::convert<double>(number));
    return cell;
  }

  // For a result that is made of its operands' bits.
  Cell moved(const Instruction& instruction, Cell cell) const {
    for (const Value value : instruction.operands) {
      cell.is_unspecified = cell.is_unspecified || cells_[value].is_unspecified;
    }
    return cell;
  }

  Cell compute(const Instruction& instruction) const {
    const std::vector<Value>& operands = instruction.operands;
    switch (instruction.opcode) {
      case Opcode::constant:
        return {instruction.immediate};
      case Opcode::select:
        return cells_[operands[operand<bool>(instruction, 0) ? 1 : 2]];
      case Opcode::reinterpret:
        return cells_[operands[0]];
      case Opcode::call:
        return operand<bool>(instruction, 0) ? call(instruction) : Cell{};
      case Opcode::imaginary_part:
        return computed(cells_[operands[0]].imaginary);
      default:
        return visit_real_dtype(code_[operands[0]].type,
                                [&]<class T>() { return compute_on<T>(instruction); });
    }
  }

  template <class T>
  Cell compute_on(const Instruction& instruction) const {
    const T a = operand<T>(instruction, 0);
    if (instruction.opcode == Opcode::convert) {
      return visit_real_dtype(instruction.type,
                              [&]<class To>() { return computed(jiffy::convert<To>(a)); });
    }
    if constexpr (Half<T>) {
      throw std::logic_error("half precision is only converted");
    } else {
      const T b = instruction.operands.size() > 1 ? operand<T>(instruction, 1) : T{};
      if (instruction.opcode == Opcode::equal) return Cell::of(a == b);
      if (instruction.opcode == Opcode::not_equal) return Cell::of(a != b);
      if (instruction.opcode == Opcode::less) return Cell::of(a < b);
      if (instruction.opcode == Opcode::less_equal) return Cell::of(a <= b);
      if constexpr (std::is_floating_point_v<T>) {
        return on_floats(instruction, a, b);
      } else {
        return moved(instruction, Cell::of(static_cast<T>(on_integers(instruction.opcode, a, b))));
      }
    }
  }

  // clang-format off
  template <class T>
  Cell on_floats(const Instruction& instruction, T a, T b) const {
    switch (instruction.opcode) {
      case Opcode::add: return computed(a + b);
      case Opcode::subtract: return computed(a - b);
      case Opcode::multiply: return computed(a * b);
      case Opcode::divide: return computed(a / b);
      case Opcode::fused_multiply_add: return computed(std::fma(a, b, operand<T>(instruction, 2)));
      case Opcode::square_root: return computed(std::sqrt(a));
      case Opcode::round_down: return computed(std::floor(a));
      case Opcode::round_up: return computed(std::ceil(a));
      case Opcode::round_to_zero: return computed(std::trunc(a));
      case Opcode::round_to_even: return computed(std::nearbyint(a));
      case Opcode::negate: return moved(instruction, Cell::of(-a));
      case Opcode::absolute: return moved(instruction, Cell::of(std::fabs(a)));
      case Opcode::copy_sign: return moved(instruction, Cell::of(std::copysign(a, b)));
      default: throw std::logic_error("not an operation on floats");
    }
  }

  template <class T>
  static uint64_t on_integers(Opcode opcode, T narrow_a, T narrow_b) {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    const Wide a = narrow_a, b = narrow_b;
    const auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
    if (opcode == Opcode::divide || opcode == Opcode::remainder) {
      require(y != 0 && !(std::is_signed_v<T> && y + 1 == 0), "a division could trap");
    }
    if (opcode == Opcode::shift_left || opcode == Opcode::shift_right) {
      if (y >= 8 * sizeof(T)) return 0xa5a5a5a5a5a5a5a5;  // which must not reach a result
    }
    switch (opcode) {
      case Opcode::add: return x + y;
      case Opcode::subtract: return x - y;
      case Opcode::multiply: return x * y;
      case Opcode::divide: return a / b;
      case Opcode::remainder: return a % b;
      case Opcode::bit_and: return x & y;
      case Opcode::bit_or: return x | y;
      case Opcode::bit_xor: return x ^ y;
      case Opcode::shift_left: return x << y;
      case Opcode::shift_right: return a >> y;
      default: throw std::logic_error("not an operation on integers");
    }
  }
  // clang-format on

  Cell call(const Instruction& instruction) const {
    const auto real = [&](size_t i) { return operand<double>(instruction, 1 + i); };
    const auto single = [&](size_t i) { return operand<float>(instruction, 1 + i); };
    const auto complex = [&](size_t i) {
      return std::bit_cast<__complex__ double>(Complex<double>{real(2 * i), real(2 * i + 1)});
    };
    const auto parts = [](__complex__ double z) {
      Cell cell = computed(__real__ z);
      cell.imaginary = __imag__ z;
      return cell;
    };
    switch (static_cast<Routine>(instruction.immediate)) {
#define JIFFY_ARGUMENTS_1(read) read(0)
#define JIFFY_ARGUMENTS_2(read) read(0), read(1)
#define JIFFY_REAL(name, arity)                                                               \
  case Routine::name:                                                                         \
    return instruction.type == float32 ? computed(::name##f(JIFFY_ARGUMENTS_##arity(single))) \
                                       : computed(::name(JIFFY_ARGUMENTS_##arity(real)));
#define JIFFY_COMPLEX(name, arity) \
  case Routine::name:              \
    return parts(__builtin_##name(JIFFY_ARGUMENTS_##arity(complex)));
      JIFFY_REAL_ROUTINES(JIFFY_REAL)
      JIFFY_COMPLEX_ROUTINES(JIFFY_COMPLEX)
#undef JIFFY_COMPLEX
#undef JIFFY_REAL
#undef JIFFY_ARGUMENTS_2
#undef JIFFY_ARGUMENTS_1
    }
    throw std::logic_error("not a routine");
  }

  const Program& program_;
  const std::vector<Instruction>& code_;
  std::vector<Cell> cells_;
  std::vector<Value> partner_;  // of an exit its `repeat`, and of that its `loop`
};

}  // namespace jiffy::compiler::scalar
