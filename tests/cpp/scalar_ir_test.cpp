// The scalar IR of every elementwise function, against the kernels of the instruction set in use.
//
// Results must have the same bits, NaNs included. The one exception is a NaN that comes out of
// arithmetic, a conversion or a call: C++ compilers swap operands and move negations, so there the
// kernel may give any NaN.
#include <gtest/gtest.h>

#include <map>
#include <numbers>
#include <random>
#include <sstream>

#include "backend/cpu/kernels/table.h"
#include "compiler/scalar/elementwise.h"
#include "compiler/scalar/symbol.h"
#include "primitives/elementwise.h"
#include "primitives/functions/math/all.h"
#include "scalar_interpreter.h"

namespace jiffy::compiler::scalar {
namespace {

using primitives::Elementwise;

/// The bits of a program's inputs.
using Sample = std::vector<uint64_t>;

Target kernels_target() { return {.fuses_multiply_add = kernels::table.fuses_multiply_add}; }

int parts_of(DType dtype) { return is_complex(dtype) ? 2 : 1; }

uint64_t low_bits(DType type, uint64_t bits) {
  return type == bool_ ? bits & 1 : bits & (~uint64_t{0} >> (64 - 8 * itemsize_of(type)));
}

uint64_t bits_in(DType type, double number) {
  if (type == float32) return Cell::of(static_cast<float>(number)).bits;
  if (type == float64) return Cell::of(number).bits;
  return low_bits(type, static_cast<int64_t>(number));
}

bool is_nan(DType type, uint64_t bits) {
  return type == float32 ? std::isnan(Cell{bits}.as<float>())
                         : type == float64 && std::isnan(Cell{bits}.as<double>());
}

// The first `few_specials` matter most.
constexpr size_t few_specials = 8;

std::vector<uint64_t> specials_of(DType type) {
  if (type == bool_) return {0, 1};
  const uint64_t top = uint64_t{1} << (8 * itemsize_of(type) - 1);
  std::vector<uint64_t> sizes = {0, 1, 2, top - 1, 3, 7, 8, 15, 16, 31, 32, 63, 64, 100};
  if (is_floating(type)) {
    const uint64_t infinite = bits_in(type, INFINITY);
    const uint64_t nan = bits_in(type, NAN);
    const uint64_t least_normal = 2 * (nan - infinite);
    sizes = {0, bits_in(type, 1), infinite,    nan, nan + 5, infinite + 1, infinite - 1,
             1, least_normal - 1, least_normal};
    // Where the approximations change their ways, and the ends of half precision.
    for (const double size :
         {0.5,    1.5,    2.0,        2.5,       3.0,   std::numbers::pi, 86.0,    88.7,
          99.0,   104.0,  707.0,      709.7,     746.0, 1000.0,           65504.0, 0x1p-24,
          0x1p17, 0x1p20, 0x1p23 + 1, 0x1p52 + 1}) {
      sizes.push_back(bits_in(type, size));
    }
  }
  std::vector<uint64_t> specials;
  for (const uint64_t size : sizes) {
    specials.push_back(size);
    specials.push_back(is_floating(type) ? size | top : size == 0 ? top : low_bits(type, -size));
  }
  return specials;
}

// Combinations of special values, and then runs of random ones. Each run has one distribution, so
// that whole vectors take a kernel's short ways.
std::vector<Sample> samples_of(const std::vector<DType>& types) {
  std::vector<Sample> samples = {{}};
  for (const DType type : types) {
    std::vector<uint64_t> specials = specials_of(type);
    if (types.size() > 2)
      specials.resize(std::min(specials.size(), types.size() > 4 ? 2 : few_specials));
    std::vector<Sample> longer;
    for (const Sample& sample : samples) {
      for (const uint64_t special : specials) {
        longer.push_back(sample);
        longer.back().push_back(special);
      }
    }
    samples = std::move(longer);
  }
  std::mt19937_64 random(15);
  const auto add_run = [&](const auto& draw) {
    for (int i = 0; i < 256; ++i) {
      samples.emplace_back();
      for (const DType type : types) samples.back().push_back(draw(type));
    }
  };
  const auto fraction = [&] { return static_cast<double>(random() >> 11) * 0x1p-53; };
  for (int i = 0; i < 4; ++i) add_run([&](DType type) { return low_bits(type, random()); });
  for (const double limit : {1e-3, 1.0, 4.0, 20.0, 110.0, 800.0, 2e5, 2e6}) {
    add_run([&](DType type) { return bits_in(type, limit * (2 * fraction() - 1)); });
  }
  for (const double limit : {2.0, 70.0}) {
    add_run([&](DType type) { return bits_in(type, limit * fraction()); });
  }
  add_run([&](DType type) {  // whole numbers, and many zeros
    return bits_in(type, random() % 2 == 0 ? 0 : std::round(220 * fraction() - 110));
  });
  add_run([&](DType type) {
    const std::vector<uint64_t> specials = specials_of(type);
    return specials[random() % specials.size()];
  });
  return samples;
}

// One function in one dtype.
class Case {
 public:
  Case(ElementwiseFunction function, DType dtype)
      : primitive_(primitives::elementwise(function)),
        dtype_(dtype),
        result_(primitive_.result_dtype(dtype)) {
    for (int i = 1; i <= primitive_.is.arity; ++i) {
      const DType operand = primitive_.operand_dtype(dtype, i);
      inputs_.insert(inputs_.end(), parts_of(operand), real_dtype_of(operand));
    }
  }

  Program program(Target target = kernels_target()) const {
    return elementwise_program(primitive_.is.function, dtype_, target);
  }

  /// Describes the first way in which `program` differs from the kernel, or is empty.
  std::string difference_from(const Program& program) const {
    if (!has_right_types(program)) return "the inputs or results have the wrong types";
    static std::map<std::vector<DType>, std::vector<Sample>> samples_by_types;
    std::vector<Sample>& samples = samples_by_types[inputs_];
    if (samples.empty()) samples = samples_of(inputs_);

    Interpreter interpreter(program);
    std::vector<const Sample*> good;
    std::vector<Cell> expected;
    for (const Sample& sample : samples) {
      if (interpreter.run(sample)) {
        if (!kernel_fails(sample)) return describe(sample) + "only the program fails";
        continue;
      }
      good.push_back(&sample);
      for (int j = 0; j < parts_of(result_); ++j) expected.push_back(interpreter.result(j));
    }
    if (primitive_.may_fail(result_) != (good.size() < samples.size()) && !is_unsigned()) {
      return "may_fail disagrees with the program";
    }
    std::string difference = compare(good, expected, 1);
    // Alone in its vector, a special value too may take a short way.
    if (difference.empty() && primitive_.is.is_costly && is_floating(dtype_)) {
      difference = compare(good, expected, 16);
    }
    return difference;
  }

 private:
  bool is_unsigned() const { return detail::kind_of(dtype_) == detail::Kind::unsigned_integer; }

  bool has_right_types(const Program& program) const {
    std::vector<DType> inputs, results;
    for (const Instruction& instruction : program.instructions) {
      if (instruction.opcode == Opcode::input) inputs.push_back(instruction.type);
    }
    for (const Value result : program.results) results.push_back(program.instructions[result].type);
    return inputs == inputs_ && results == std::vector(parts_of(result_), real_dtype_of(result_));
  }

  // The bytes of the results, with each sample given `copies` times in a row.
  std::vector<char> run_kernel(const std::vector<const Sample*>& samples, size_t copies) const {
    const size_t count = samples.size() * copies;
    std::vector<char> operands[max_arity];
    const void* in[max_arity] = {};
    for (int i = 0, first = 0; i < primitive_.is.arity; ++i) {
      const int parts = parts_of(primitive_.operand_dtype(dtype_, i + 1));
      const size_t size = itemsize_of(inputs_[first]);
      operands[i].resize(count * parts * size);
      for (size_t j = 0; j < count * parts; ++j) {
        std::memcpy(&operands[i][j * size], &(*samples[j / parts / copies])[first + j % parts],
                    size);
      }
      in[i] = operands[i].data();
      first += parts;
    }
    std::vector<char> out(count * itemsize_of(result_));
    kernels::elementwise_loop(primitive_.is.function, dtype_)(out.data(), in, count, 0);
    return out;
  }

  bool kernel_fails(const Sample& sample) const {
    try {
      run_kernel({&sample}, 1);
    } catch (const ValueError&) {
      return true;
    }
    return false;
  }

  std::string compare(const std::vector<const Sample*>& samples, const std::vector<Cell>& expected,
                      size_t copies) const {
    const std::vector<char> out = run_kernel(samples, copies);
    const DType type = real_dtype_of(result_);
    const size_t parts = parts_of(result_), size = itemsize_of(type);
    for (size_t j = 0; j < out.size() / size; ++j) {
      const size_t sample = j / parts / copies;
      const Cell& wanted = expected[sample * parts + j % parts];
      uint64_t bits = 0;
      std::memcpy(&bits, &out[j * size], size);
      if (bits == wanted.bits) continue;
      if (wanted.is_unspecified && is_nan(type, wanted.bits) && is_nan(type, bits)) continue;
      std::ostringstream text;
      text << std::hex << "the kernel gives 0x" << bits << " and the program 0x" << wanted.bits;
      return describe(*samples[sample]) + text.str();
    }
    return "";
  }

  std::string describe(const Sample& sample) const {
    std::ostringstream text;
    text << primitive_.is.name << " in " << name_of(dtype_) << " of" << std::hex;
    for (const uint64_t bits : sample) text << " 0x" << bits;
    return text.str() + ": ";
  }

  const Elementwise& primitive_;
  DType dtype_;
  DType result_;
  std::vector<DType> inputs_;
};

int count_of(const Program& program, Opcode opcode) {
  return static_cast<int>(std::ranges::count(program.instructions, opcode, &Instruction::opcode));
}

Instruction& first_of(Program& program, Opcode opcode) {
  return *std::ranges::find(program.instructions, opcode, &Instruction::opcode);
}

TEST(ScalarIR, EveryFunctionHasItsKernelsBits) {
  for (const Elementwise& primitive : primitives::elementwise_members) {
    for (int i = 0; i < detail::dtype_count; ++i) {
      const auto dtype = static_cast<DType>(i);
      SCOPED_TRACE(testing::Message() << primitive.is.name << " in " << name_of(dtype));
      const Case tested(primitive.is.function, dtype);
      if (kernels::elementwise_loop(primitive.is.function, dtype) == nullptr) {
        EXPECT_THROW(tested.program(), TypeError);
      } else {
        EXPECT_EQ(tested.difference_from(tested.program()), "");
      }
    }
  }
}

TEST(ScalarIR, TheComparisonSeesSmallFaults) {
  const Case exp(ElementwiseFunction::exp, float32);
  EXPECT_NE(exp.difference_from(exp.program({!kernels_target().fuses_multiply_add})), "");

  const Case log(ElementwiseFunction::log, float64);
  Program program = log.program();
  const Instruction ln2{Opcode::constant, float64, {}, Cell::of(std::numbers::ln2).bits};
  ++std::ranges::find(program.instructions, ln2)->immediate;
  EXPECT_NE(log.difference_from(program), "");

  // It differs only in the sign of a zero.
  const Case relu(ElementwiseFunction::relu, float32);
  program = relu.program();
  first_of(program, Opcode::less_equal).opcode = Opcode::less;
  EXPECT_NE(relu.difference_from(program), "");

  // It differs only in which NaN it gives.
  const Case acosh(ElementwiseFunction::acosh, float32);
  program = acosh.program();
  const Instruction nan{Opcode::constant, float32, {}, bits_in(float32, NAN)};
  ++std::ranges::find(program.instructions, nan)->immediate;
  EXPECT_NE(acosh.difference_from(program), "");

  const Case power(ElementwiseFunction::pow, int32);
  program = power.program();
  first_of(program, Opcode::less).opcode = Opcode::less_equal;
  EXPECT_NE(power.difference_from(program).find("only the program fails"), std::string::npos);
}

TEST(ScalarIR, OrdinaryAnglesCallNothing) {
  Program program = elementwise_program(ElementwiseFunction::sin, float64, kernels_target());
  ASSERT_EQ(count_of(program, Opcode::call), 1);
  program.results = {first_of(program, Opcode::call).operands[0]};
  Interpreter interpreter(program);
  for (const double angle : {0.0, -3.0, 1e6, 1e7}) {
    interpreter.run(Sample{Cell::of(angle).bits});
    EXPECT_EQ(interpreter.result(0).as<bool>(), angle == 1e7);
  }
}

TEST(ScalarIR, TheApproximationsRunOnPlainNumbersToo) {
  const auto mixture = [](auto x) {
    namespace math = functions::math;
    return math::pow(math::cosh(x), math::sin(x)) + math::atan2(math::erf(x), math::log1p(x));
  };
  Builder builder({functions::Scalars::fuses_multiply_add()});
  const Program program = finish(mixture(input<float>()));
  Interpreter interpreter(program);
  for (const float x : {-0.75F, 0.0F, 1e-40F, 0.3F, 2.0F, 87.0F, 1e6F}) {
    interpreter.run(Sample{Cell::of(x).bits});
    EXPECT_EQ(interpreter.result(0).bits, Cell::of(mixture(x)).bits) << x;
  }
}

TEST(ScalarIR, PrintsEachUsedValueOnce) {
  Builder builder({});
  const auto x = input<float>();
  auto count = input<int32_t>();
  functions::fail_if(count < -1, Fault::negative_power);
  functions::square_root(x);
  auto total = x * 0.1F + x * 0.1F;
  const auto step = [&] {
    total = functions::call<Routine::fmod>(total, x);
    count = count + -1;
  };
  functions::repeat_while([&] { return count != -1; }, step, total, count);
  EXPECT_EQ(to_string(finish(total)), R"(%0: float32 = input 0
%1: int32 = input 1
%2: int32 = constant -1
%3: bool = less %1, %2
fail_if negative_power %3
%5: float32 = constant 0.1
%6: float32 = multiply %0, %5
%7: float32 = add %6, %6
loop
  %9: float32 = phi %7, %14
  %10: int32 = phi %1, %15
  %11: bool = not_equal %10, %2
  exit_unless %11
  %13: bool = constant true
  %14: float32 = call fmodf %13, %9, %0
  %15: int32 = add %10, %2
repeat
return %9
)");
}

TEST(ScalarIR, AValueCannotLeakFromALoop) {
  Builder builder({});
  auto count = input<uint32_t>();
  auto unlisted = count;
  const auto step = [&] {
    unlisted = unlisted + count;
    count = count >> 1;
  };
  functions::repeat_while([&] { return count != 0U; }, step, count);
  EXPECT_THROW(finish(unlisted), std::logic_error);
}

}  // namespace
}  // namespace jiffy::compiler::scalar
