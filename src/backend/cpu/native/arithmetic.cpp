// The scalar IR's instructions as LLVM's, on any number of lanes. None has a flag that would let
// LLVM change a value.
#include <cmath>

#include "backend/cpu/native/emitter.h"

namespace jiffy::cpu::native {
namespace {

bool is_signed(DType dtype) { return detail::kind_of(dtype) == detail::Kind::signed_integer; }

struct Spelling {
  const char* of_floats;
  const char* of_signed;
  const char* of_unsigned;
};

Spelling spelling_of(Opcode opcode) {
  using enum Opcode;
  // clang-format off
  switch (opcode) {
    case add: return {"fadd", "add", "add"};
    case subtract: return {"fsub", "sub", "sub"};
    case multiply: return {"fmul", "mul", "mul"};
    case divide: return {"fdiv", "sdiv", "udiv"};
    case remainder: return {nullptr, "srem", "urem"};
    case bit_and: return {nullptr, "and", "and"};
    case bit_or: return {nullptr, "or", "or"};
    case bit_xor: return {nullptr, "xor", "xor"};
    case shift_left: return {nullptr, "shl", "shl"};
    case shift_right: return {nullptr, "ashr", "lshr"};
    case equal: return {"fcmp oeq", "icmp eq", "icmp eq"};
    case not_equal: return {"fcmp une", "icmp ne", "icmp ne"};
    case less: return {"fcmp olt", "icmp slt", "icmp ult"};
    case less_equal: return {"fcmp ole", "icmp sle", "icmp ule"};
    case fused_multiply_add: return {"fma", nullptr, nullptr};
    case square_root: return {"sqrt", nullptr, nullptr};
    case round_down: return {"floor", nullptr, nullptr};
    case round_up: return {"ceil", nullptr, nullptr};
    case round_to_zero: return {"trunc", nullptr, nullptr};
    case round_to_even: return {"nearbyint", nullptr, nullptr};
    case absolute: return {"fabs", nullptr, nullptr};
    case copy_sign: return {"copysign", nullptr, nullptr};
    default: throw std::logic_error("the opcode is no operator");
  }
  // clang-format on
}

}  // namespace

Reg Emitter::intrinsic(const char* name, std::initializer_list<Reg> operands) {
  const Type type = type_of(*operands.begin());
  const std::string function =
      join({text_of(type), " @llvm.", name, ".", type.lanes > 1 ? join({"v", type.lanes}) : "",
            type.dtype == float32 ? "f32(" : "f64("});
  std::string types;
  std::string values;
  for (const Reg x : operands) {
    if (!x) continue;
    types += (types.empty() ? "" : ", ") + text_of(type);
    values += (values.empty() ? "" : ", ") + typed(x);
  }
  module_.declarations.insert("declare " + function + types + ")");
  return pure(type, "call " + function + values + ")", operands);
}

// What addresses and conditions often allow. LLVM would find these, but only within a block.
Reg Emitter::simplified(Opcode opcode, Reg a, Reg b, Reg c) {
  using enum Opcode;
  if (opcode == select) return b == c ? b : !bits_of(a) ? Reg() : bits_of(a) != 0 ? b : c;
  if (is_floating(type_of(a).dtype) || !b) return {};
  if (bits_of(b) == 0 && (opcode == add || opcode == bit_or || opcode == bit_xor)) return a;
  if (bits_of(a) == 0 && (opcode == add || opcode == bit_or)) return b;
  if (bits_of(b) == 1 && opcode == multiply) return a;
  if (type_of(a).dtype != bool_) return {};
  if (opcode == bit_xor && bits_of(a) && bits_of(b)) {
    return this->constant(bool_, *bits_of(a) ^ *bits_of(b), type_of(a).lanes);
  }
  if (opcode == bit_and && bits_of(a)) return bits_of(a) != 0 ? b : a;
  if (opcode == bit_and && bits_of(b)) return bits_of(b) != 0 ? a : b;
  return {};
}

Reg Emitter::compute(Opcode opcode, Reg a, Reg b, Reg c) {
  using enum Opcode;
  if (const Reg same = simplified(opcode, a, b, c)) return same;
  const Type type = type_of(a);
  if (opcode == select) {
    return pure(type_of(b), "select " + typed(a) + ", " + typed(b) + ", " + typed(c), {a, b, c});
  }
  if (opcode == negate) return pure(type, "fneg " + typed(a), {a});
  const Spelling spelling = spelling_of(opcode);
  if (spelling.of_signed == nullptr) return intrinsic(spelling.of_floats, {a, b, c});
  const std::string name = is_floating(type.dtype) ? spelling.of_floats
                           : is_signed(type.dtype) ? spelling.of_signed
                                                   : spelling.of_unsigned;
  const bool compares = opcode >= equal && opcode <= less_equal;
  return pure(compares ? Type{bool_, std::max(type.lanes, 1)} : type,
              name + " " + typed(a) + ", " + name_of(b), {a, b});
}

// As `truncate` in core/element_types.h.
Reg Emitter::truncate(Reg x, DType dtype) {
  const Type from = type_of(x);
  const Type wide{itemsize_of(dtype) < 4 || dtype == int32 ? int32 : int64, from.lanes};
  const double bound = wide.dtype == int32 ? 0x1p31 : 0x1p63;
  const auto is_within = [&](double lowest, double end) {
    return compute(Opcode::bit_and, compute(Opcode::less_equal, number(lowest, from), x),
                   compute(Opcode::less, x, end));
  };
  const Reg safe = select(is_within(-bound, bound), x, number(-bound, from));
  const Reg result =
      convert(pure(wide, "fptosi " + typed(safe) + " to " + text_of(wide), {safe}), dtype);
  if (dtype != uint64) return result;
  const Type type = type_of(result);
  return select(is_within(bound, 2 * bound),
                pure(type, "fptoui " + typed(x) + " to " + text_of(type), {x}), result);
}

Reg Emitter::convert(Reg x, DType dtype) {
  const Type from = type_of(x);
  const Type to{strong_dtype_of(dtype), from.lanes};
  if (from == to) return x;
  if (to.dtype == bool_) return compute(Opcode::not_equal, x, 0);
  if (is_floating(from.dtype) && !is_floating(to.dtype)) return truncate(x, to.dtype);
  const int64_t growth = from.dtype == bool_ ? 1 : itemsize_of(to.dtype) - itemsize_of(from.dtype);
  const char* name = growth == 0             ? "bitcast"
                     : growth < 0            ? "trunc"
                     : is_signed(from.dtype) ? "sext"
                                             : "zext";
  if (is_floating(to.dtype)) {
    name = is_floating(from.dtype) ? (growth > 0 ? "fpext" : "fptrunc")
           : is_signed(from.dtype) ? "sitofp"
                                   : "uitofp";
  }
  return pure(to, join({name, " ", typed(x), " to ", text_of(to)}), {x});
}

Reg Emitter::reinterpret(Reg x, DType dtype) {
  const Type to{dtype, type_of(x).lanes};
  if (const auto bits = bits_of(x)) return constant(dtype, *bits, to.lanes);
  return to == type_of(x) ? x : pure(to, "bitcast " + typed(x) + " to " + text_of(to), {x});
}

Reg Emitter::call_by_lane(const std::string& name, std::span<const Reg> arguments) {
  const Type type = type_of(arguments[0]);
  // Under its own name LLVM would compute a call on constants itself, with another C library.
  const std::string function = text_of({type.dtype}) + " @c." + name + "(";
  Reg result;
  for (int lane = 0; lane < type.lanes; ++lane) {
    std::string types;
    std::string values;
    for (const Reg x : arguments) {
      types += (types.empty() ? "" : ", ") + text_of({type.dtype});
      values += (values.empty() ? "" : ", ") + typed(extract(x, lane));
    }
    module_.declarations.insert(join({"declare ", function, types, ") nounwind"}));
    const Reg one = effect({type.dtype}, join({"call ", function, values, ")"}));
    result = type.lanes == 1 ? one : insert(result, type.lanes, one, lane);
  }
  return result;
}

Reg Emitter::run(const compiler::scalar::Program& program, std::span<const Reg> inputs) {
  const int lanes = type_of(inputs[0]).lanes;
  Regs values;
  for (const auto& [opcode, type, operands, immediate] : program.instructions) {
    Regs given;
    for (const compiler::scalar::Value operand : operands) given.push_back(values[operand]);
    if (opcode == Opcode::input) {
      values.push_back(inputs[immediate]);
    } else if (opcode == Opcode::constant) {
      values.push_back(constant(type, immediate, lanes));
    } else if (opcode == Opcode::convert) {
      values.push_back(convert(given[0], type));
    } else if (opcode == Opcode::reinterpret) {
      values.push_back(reinterpret(given[0], type));
    } else if (opcode == Opcode::call) {
      const Reg zero = constant(type, 0, lanes);
      const std::string name =
          compiler::scalar::c_name_of(static_cast<functions::Routine>(immediate), type);
      const Arm arms[] = {
          [&] { return Regs{zero}; },
          [&] {
            return Regs{select(given[0], call_by_lane(name, std::span(given).subspan(1)), zero)};
          }};
      const auto always = bits_of(given[0]);
      values.push_back(
          (always ? arms[*always]() : choose(in_any_lane(given[0]), arms, Odds::rare))[0]);
    } else {
      given.resize(3);
      values.push_back(compute(opcode, given[0], given[1], given[2]));
    }
  }
  return values[program.results[0]];
}

}  // namespace jiffy::cpu::native
