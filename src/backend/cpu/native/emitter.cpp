#include "backend/cpu/native/emitter.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdio>

namespace jiffy::cpu::native {
namespace {

// LLVM takes about 40 us for each.
constexpr size_t most_instructions = 100'000;

constexpr auto is_seldom_true = ", !prof !0";

std::string scalar_text(DType dtype, uint64_t bits) {
  if (dtype == bool_) return bits != 0 ? "true" : "false";
  if (!is_floating(dtype)) {
    const int64_t unused = 64 - 8 * itemsize_of(dtype);
    return std::to_string(static_cast<int64_t>(bits << unused) >> unused);
  }
  if (dtype == float32) {  // It is written as the double of the same value, or of the same payload.
    const auto word = static_cast<uint32_t>(bits);
    const uint64_t special =
        uint64_t{word >> 31} << 63 | uint64_t{0x7ff} << 52 | uint64_t{word & 0x7fffff} << 29;
    const auto ordinary = std::bit_cast<uint64_t>(double{std::bit_cast<float>(word)});
    bits = (word >> 23 & 0xff) == 0xff ? special : ordinary;
  }
  char text[19];
  std::snprintf(text, sizeof text, "0x%016" PRIX64, bits);
  return text;
}

}  // namespace

std::string Emitter::text_of(Type type) {
  if (type == Type::address()) return "ptr";
  const std::string element = type.dtype == bool_     ? "i1"
                              : type.dtype == float32 ? "float"
                              : type.dtype == float64
                                  ? "double"
                                  : "i" + std::to_string(8 * itemsize_of(type.dtype));
  return type.lanes == 1 ? element : "<" + std::to_string(type.lanes) + " x " + element + ">";
}

void Emitter::begin_function(const std::string& name, int parameter_count,
                             const std::string& attributes) {
  Function& begun = functions_.emplace_back(Function{"define i32 @" + name + "("});
  begun.scopes.push_back({Scope::Kind::plain, "entry"});
  for (int i = 0; i < parameter_count; ++i) {
    begun.parameters.push_back(fresh(Type::address(), 0));
    begun.heading += (i > 0 ? ", " : "") + typed(begun.parameters.back());
  }
  begun.heading += ") nounwind " + attributes + " {\nentry:\n";
}

void Emitter::end_function() {
  line("ret i32 0");
  module_.functions += function().heading + function().stack + function().scopes[0].text + "}\n\n";
  functions_.pop_back();
}

void Module::add(const Module& other) {
  functions += other.functions;
  declarations.insert(other.declarations.begin(), other.declarations.end());
}

std::string Module::text() const {
  std::string text = functions;
  for (const std::string& declaration : declarations) text += declaration + "\n";
  return text + "!0 = !{!\"branch_weights\", i32 1, i32 100000}\n";
}

Reg Emitter::fresh(Type type, int depth) {
  if (regs_.size() >= most_instructions) throw TooLarge();
  regs_.push_back({"%v" + std::to_string(regs_.size()), type, depth});
  return {static_cast<int>(regs_.size()) - 1};
}

Reg Emitter::literal(Type type, std::string text, std::optional<uint64_t> bits) {
  Reg& known = literals_[static_cast<char>(type.dtype) + text];
  if (!known) {
    known = {static_cast<int>(regs_.size())};
    regs_.push_back({std::move(text), type, 0, bits});
  }
  return known;
}

Reg Emitter::constants(DType dtype, std::span<const uint64_t> bits) {
  dtype = strong_dtype_of(dtype);
  if (bits.size() == 1) return literal({dtype}, scalar_text(dtype, bits[0]), bits[0]);
  const std::string element = text_of({dtype}) + " ";
  std::string text;
  for (const uint64_t lane : bits)
    text += (text.empty() ? "<" : ", ") + element + scalar_text(dtype, lane);
  const bool is_uniform = std::ranges::count(bits, bits[0]) == std::ssize(bits);
  return literal({dtype, static_cast<int>(bits.size())}, text + ">",
                 is_uniform ? std::optional(bits[0]) : std::nullopt);
}

Reg Emitter::constant(DType dtype, uint64_t bits, int lanes) {
  return constants(dtype, std::vector<uint64_t>(lanes, bits));
}

Reg Emitter::number(double value, Type type) {
  const uint64_t bits = type.dtype == float64 ? std::bit_cast<uint64_t>(value)
                        : type.dtype == float32
                            ? std::bit_cast<uint32_t>(static_cast<float>(value))
                            : static_cast<uint64_t>(static_cast<int64_t>(value));
  return constant(type.dtype, bits, type.lanes);
}

void Emitter::line(const std::string& text) {
  function().scopes.back().text.append("  ").append(text) += '\n';
}

Reg Emitter::effect(Type type, const std::string& text) {
  const Reg result = fresh(type, depth());
  line(name_of(result) + " = " + text);
  return result;
}

Reg Emitter::pure(Type type, const std::string& text, std::initializer_list<Reg> operands,
                  Stamp stamp) {
  std::vector<Scope>& scopes = function().scopes;
  // LLVM's integers have no sign, but ours do.
  const std::string key = static_cast<char>(type.dtype) + std::to_string(stamp.version) + text;
  for (const Scope& scope : scopes) {
    if (const auto found = scope.known.find(key); found != scope.known.end()) return found->second;
  }
  int earliest = stamp.depth;
  for (const Reg operand : operands) {
    if (operand) earliest = std::max(earliest, regs_[operand.id].depth);
  }
  int place = depth();
  for (int at = depth(); at > earliest && scopes[at].kind != Scope::Kind::rare; --at) {
    if (scopes[at].kind == Scope::Kind::loop) place = at - 1;
  }
  const Reg result = fresh(type, place);
  scopes[place].text.append("  ").append(name_of(result)).append(" = ").append(text) += '\n';
  return scopes[place].known[key] = result;
}

Reg Emitter::extract(Reg x, int lane) {
  const Type type = type_of(x);
  if (type.lanes == 1) return x;
  if (const auto bits = bits_of(x)) return constant(type.dtype, *bits);
  return pure({type.dtype}, "extractelement " + typed(x) + ", i32 " + std::to_string(lane), {x});
}

Reg Emitter::insert(Reg vector, int lanes, Reg x, int lane) {
  const Type type{type_of(x).dtype, lanes};
  return pure(type,
              "insertelement " + (vector ? typed(vector) : text_of(type) + " poison") + ", " +
                  typed(x) + ", i32 " + std::to_string(lane),
              {vector, x});
}

Reg Emitter::shuffle(Reg a, Reg b, std::span<const int> lanes) {
  const Type from = type_of(a);
  const auto count = static_cast<int>(lanes.size());
  bool is_identity = count == from.lanes;
  std::string mask;
  for (int i = 0; i < count; ++i) {
    is_identity &= lanes[i] == i || lanes[i] < 0;
    mask += (i == 0 ? "<i32 " : ", i32 ") + (lanes[i] < 0 ? "poison" : std::to_string(lanes[i]));
  }
  if (is_identity) return a;
  return pure({from.dtype, count},
              "shufflevector " + typed(a) + ", " + (b ? typed(b) : text_of(from) + " poison") +
                  ", " + text_of({int32, count}) + " " + mask + ">",
              {a, b});
}

Reg Emitter::splat(Reg x, int lanes) {
  if (lanes == 1) return x;
  if (const auto bits = bits_of(x)) return constant(type_of(x).dtype, *bits, lanes);
  return shuffle(insert({}, lanes, x, 0), {}, std::vector<int>(lanes));
}

Reg Emitter::in_any_lane(Reg condition) {
  const int lanes = type_of(condition).lanes;
  if (const auto bits = bits_of(condition)) return truth(*bits != 0);
  if (lanes == 1) return condition;
  const std::string word = "i" + std::to_string(lanes);
  const Reg bits = pure({uint64}, "bitcast " + typed(condition) + " to " + word, {condition});
  return pure({bool_}, "icmp ne " + word + " " + name_of(bits) + ", 0", {bits});
}

Reg Emitter::either(Reg a, Reg b) {
  if (!a || !b) return a ? a : b;
  if (type_of(a) == type_of(b)) return compute(Opcode::bit_or, a, b);
  return compute(Opcode::bit_or, in_any_lane(a), in_any_lane(b));
}

Reg Emitter::advance(Reg address, Reg bytes) {
  if (bits_of(bytes) == 0) return address;
  return pure(Type::address(), "getelementptr i8, " + typed(address) + ", " + typed(bytes),
              {address, bytes});
}

Reg Emitter::load(Type type, Reg address, Stamp stamp) {
  if (type.dtype == bool_)
    return compute(Opcode::not_equal, load({uint8, type.lanes}, address, stamp), 0);
  return pure(type, "load " + text_of(type) + ", " + typed(address) + ", align 1", {address},
              stamp);
}

void Emitter::store(Reg x, Reg address) {
  if (type_of(x).dtype == bool_) x = convert(x, uint8);
  line("store " + typed(x) + ", " + typed(address) + ", align 1");
}

Reg Emitter::fetch_and_add(Reg address, Reg amount) {
  return effect(type_of(amount),
                "atomicrmw add " + typed(address) + ", " + typed(amount) + " monotonic");
}

Reg Emitter::reserve_stack(int64_t bytes) {
  const Reg result = fresh(Type::address(), 0);
  function().stack +=
      "  " + name_of(result) + " = alloca [" + std::to_string(bytes) + " x i8], align 64\n";
  return result;
}

Reg Emitter::function_address(const std::string& name) {
  return literal(Type::address(), "@" + name, {});
}

Reg Emitter::call(Reg function, std::span<const Reg> arguments) {
  std::string text;
  for (const Reg x : arguments) text += (text.empty() ? "" : ", ") + typed(x);
  return effect({int32}, "call i32 " + name_of(function) + "(" + text + ")");
}

void Emitter::start_block(const std::string& name) {
  function().scopes.back().block = name;
  function().scopes.back().text += name + ":\n";
}

Emitter::Scope Emitter::within(Scope::Kind kind, const std::string& block,
                               const std::function<void()>& code) {
  function().scopes.push_back({kind, block});
  code();
  Scope scope = std::move(function().scopes.back());
  function().scopes.pop_back();
  return scope;
}

Regs Emitter::choose(Reg selector, std::span<const Arm> arms, Odds odds) {
  std::vector<std::string> starts;
  for (size_t k = 0; k < arms.size(); ++k) starts.push_back(label());
  const std::string end = label();
  std::vector<Regs> results(arms.size());
  std::vector<Scope> scopes;
  for (size_t k = 0; k < arms.size(); ++k) {
    const auto kind = odds == Odds::rare && k > 0 ? Scope::Kind::rare : Scope::Kind::plain;
    scopes.push_back(within(kind, starts[k], [&] {
      results[k] = arms[k]();
      line("br label %" + end);
    }));
  }
  if (type_of(selector).dtype == bool_) {
    line("br " + typed(selector) + ", label %" + starts[1] + ", label %" + starts[0] +
         (odds == Odds::rare ? is_seldom_true : ""));
  } else {
    std::string cases;
    for (size_t k = 1; k < arms.size(); ++k)
      cases += " i64 " + std::to_string(k) + ", label %" + starts[k];
    line("switch " + typed(selector) + ", label %" + starts[0] + " [" + cases + " ]");
  }
  for (size_t k = 0; k < arms.size(); ++k) {
    function().scopes.back().text += starts[k] + ":\n" + scopes[k].text;
  }
  start_block(end);
  Regs merged;
  for (size_t i = 0; i < results[0].size(); ++i) {
    const Reg first = results[0][i];
    std::string sources;
    for (size_t k = 0; k < arms.size(); ++k) {
      sources += (k > 0 ? ", [" : " [") + name_of(results[k][i]) + ", %" + scopes[k].block + "]";
    }
    const bool is_same =
        std::ranges::all_of(results, [&](const Regs& x) { return x[i] == first; }) &&
        regs_[first.id].depth <= depth();
    merged.push_back(is_same ? first
                             : effect(type_of(first), "phi " + text_of(type_of(first)) + sources));
  }
  return merged;
}

void Emitter::leave_if(Reg condition, const std::function<Reg()>& status) {
  if (!condition || bits_of(condition) == 0) return;
  condition = in_any_lane(condition);
  const std::string leaves = label();
  const std::string stays = label();
  const Scope scope = within(Scope::Kind::rare, leaves, [&] { line("ret " + typed(status())); });
  line("br " + typed(condition) + ", label %" + leaves + ", label %" + stays + is_seldom_true);
  function().scopes.back().text += leaves + ":\n" + scope.text;
  start_block(stays);
}

// The test is made before the loop and at the end of each step, so that a step takes one branch.
Regs Emitter::repeat(const Regs& first, const std::function<Reg(const Regs&)>& goes_on,
                     const std::function<Regs(const Regs&)>& step) {
  const Reg starts = goes_on(first);
  const std::string top = label();
  const std::string end = label();
  Regs now;
  Regs next;
  const Scope scope = within(Scope::Kind::loop, top, [&] {
    for (const Reg x : first) now.push_back(fresh(type_of(x), depth()));
    next = step(now);
    line("br " + typed(goes_on(next)) + ", label %" + top + ", label %" + end);
  });
  const std::string before = function().scopes.back().block;
  const auto phi = [&](size_t i) {
    return "phi " + text_of(type_of(first[i])) + " [" + name_of(first[i]) + ", %" + before +
           "], [" + name_of(next[i]) + ", %" + scope.block + "]";
  };
  line("br " + typed(starts) + ", label %" + top + ", label %" + end);
  start_block(top);
  for (size_t i = 0; i < first.size(); ++i) line(name_of(now[i]) + " = " + phi(i));
  function().scopes.back().text += scope.text;
  start_block(end);
  Regs last;
  for (size_t i = 0; i < first.size(); ++i) last.push_back(effect(type_of(first[i]), phi(i)));
  return last;
}

}  // namespace jiffy::cpu::native
