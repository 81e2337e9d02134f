// The scalar IR as text.
#include <bit>
#include <charconv>

#include "compiler/scalar/program.h"

namespace jiffy::compiler::scalar {
namespace {

#define JIFFY_NAME(name, ...) #name,
constexpr const char* opcode_names[] = {JIFFY_SCALAR_OPCODES(JIFFY_NAME)};
constexpr const char* routine_names[] = {JIFFY_REAL_ROUTINES(JIFFY_NAME)
                                             JIFFY_COMPLEX_ROUTINES(JIFFY_NAME)};
constexpr const char* fault_names[] = {JIFFY_FAULTS(JIFFY_NAME)};
#undef JIFFY_NAME

// A float has the fewest digits that give it back. Large unsigned numbers are patterns of bits.
std::string constant_text(DType type, uint64_t bits) {
  char buffer[32];
  const auto text = [&](auto... number) {
    return std::string(buffer, std::to_chars(buffer, buffer + sizeof buffer, number...).ptr);
  };
  if (type == bool_) return bits != 0 ? "true" : "false";
  if (type == float32) return text(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  if (type == float64) return text(std::bit_cast<double>(bits));
  if (detail::kind_of(type) == detail::Kind::signed_integer) {
    const int64_t unused = 64 - 8 * itemsize_of(type);
    return text(static_cast<int64_t>(bits << unused) >> unused);
  }
  return bits < 4096 ? text(bits) : "0x" + text(bits, 16);
}

std::string immediate_text(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::input:
      return std::to_string(instruction.immediate);
    case Opcode::constant:
      return constant_text(instruction.type, instruction.immediate);
    case Opcode::call:
      return c_name_of(static_cast<Routine>(instruction.immediate), instruction.type);
    case Opcode::fail_if:
      return fault_names[instruction.immediate];
    default:
      return "";
  }
}

void append_values(std::string& text, const std::vector<Value>& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    text.append(i == 0 ? " %" : ", %").append(std::to_string(values[i]));
  }
  text += '\n';
}

}  // namespace

std::string c_name_of(Routine routine, DType type) {
  return std::string(routine_names[static_cast<int>(routine)]).append(type == float32 ? "f" : "");
}

std::string to_string(const Program& program) {
  std::string text;
  size_t indent = 0;
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    const Instruction& instruction = program.instructions[i];
    if (instruction.opcode == Opcode::repeat) indent -= 2;
    text.append(indent, ' ');
    if (instruction.opcode == Opcode::loop) indent += 2;
    if (!is_control(instruction.opcode)) {
      text.append("%").append(std::to_string(i)).append(": ");
      text.append(name_of(instruction.type)).append(" = ");
    }
    text += opcode_names[static_cast<int>(instruction.opcode)];
    if (const std::string immediate = immediate_text(instruction); !immediate.empty()) {
      text.append(" ").append(immediate);
    }
    append_values(text, instruction.operands);
  }
  text += "return";
  append_values(text, program.results);
  return text;
}

}  // namespace jiffy::compiler::scalar
