// Optimisers' updates. One takes no memory, so a step never stops half way.
#include "primitives/update.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "backend/cpu/kernels/table.h"
#include "backend/cpu/kernels/update.h"
#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"
#include "core/element_types.h"

namespace jiffy::cpu {
namespace {

using kernels::UpdateProblem;
using primitives::Part;
using primitives::UpdateRule;
using Options = std::array<double, primitives::option_count>;

// These fill in the numbers of a parameter's update numbered `step`, from 1. As in PyTorch, a
// momentum of zero leaves the velocities alone.

void set_sgd(UpdateProblem& problem, const Options& options, double step) {
  const auto [lr, momentum, dampening, weight_decay, nesterov] = options;
  problem.rule = UpdateProblem::Rule::sgd;
  problem.step_size = lr;
  problem.penalty = weight_decay;
  problem.momentum = momentum;
  problem.velocity_rate = step == 1 ? 1 : 1 - dampening;
  problem.nesterov = nesterov != 0;
  if (momentum == 0) problem.velocities = nullptr;
}

void set_rmsprop(UpdateProblem& problem, const Options& options, double /*step*/) {
  const auto [lr, alpha, eps, weight_decay, momentum] = options;
  problem.rule = UpdateProblem::Rule::rmsprop;
  problem.step_size = lr;
  problem.epsilon = eps;
  problem.penalty = weight_decay;
  problem.mean_beta = problem.square_beta = alpha;
  problem.momentum = momentum;
  if (momentum == 0) problem.velocities = nullptr;
}

void set_adam(UpdateProblem& problem, const Options& options, double step) {
  const auto [lr, beta1, beta2, eps, weight_decay] = options;
  const double root_bias = std::sqrt(1 - std::pow(beta2, step));
  problem.rule = UpdateProblem::Rule::adam;
  problem.step_size = lr * root_bias / (1 - std::pow(beta1, step));
  problem.epsilon = eps * root_bias;
  problem.penalty = weight_decay;
  problem.mean_beta = beta1;
  problem.square_beta = beta2;
}

void set_adamw(UpdateProblem& problem, const Options& options, double step) {
  set_adam(problem, options, step);
  problem.decay = 1 - options[0] * std::exchange(problem.penalty, 0);
}

void set_rule(UpdateProblem& problem, UpdateRule rule, const Array& given, double step) {
  if (rule == UpdateRule::follow) {
    problem.rule = UpdateProblem::Rule::follow;
    problem.step_size = *elements_of<double>(given);
    return;
  }
  Options options;
  std::memcpy(options.data(), bytes_of(given), sizeof options);
  constexpr std::array setters = {set_sgd, set_rmsprop, set_adam, set_adamw};
  setters[static_cast<size_t>(rule)](problem, options, step);
}

// Runs the kernel over one parameter. `master` may be null.
class Sweep {
 public:
  Sweep(const UpdateProblem& whole, const Array& parameter, const Array& gradient, float* master)
      : whole_(whole), parameter_(parameter), gradient_(gradient), master_(master) {}

  void run() const {
    if (!is_dense(parameter_) || !is_dense(gradient_)) return run_converting();
    parallel_ranges(parameter_.size(), grain(), [&](int64_t begin, int64_t end) {
      run_kernel(address(parameter_, begin), address(gradient_, begin), begin, end - begin);
    });
  }

 private:
  static constexpr int64_t tile_bytes = 8192;

  bool is_dense(const Array& x) const { return x.is_contiguous() && x.dtype() == dtype_; }

  static std::byte* address(const Array& x, int64_t offset) {
    return bytes_of(x) + offset * x.itemsize();
  }

  // A division and a square root make an element cost about eight additions.
  int64_t grain() const { return whole_.squares != nullptr ? cheap_grain / 2 : cheap_grain; }

  void run_kernel(void* values, const void* gradients, int64_t first, int64_t count) const {
    UpdateProblem part = whole_;
    part.parameters = values;
    part.gradients = gradients;
    part.count = count;
    for (void** start : {&part.means, &part.squares, &part.velocities}) {
      if (*start != nullptr) *start = static_cast<std::byte*>(*start) + first * itemsize_of(dtype_);
    }
    kernels::table.update[detail::ordinal(dtype_)](part);
  }

  // The same for the widened `values` of a parameter that has a master.
  void run_on_master(void* values, const void* gradients, int64_t first, int64_t count) const {
    alignas(64) float rounded[tile_bytes / sizeof(float)];
    alignas(64) uint16_t halves[std::size(rounded)];
    auto* widened = static_cast<float*>(values);
    float* master = master_ + first;
    const auto convert = [&](void* to, DType to_dtype, void* from, DType from_dtype) {
      kernels::copy_kernel(from_dtype,
                           to_dtype)({static_cast<std::byte*>(to), static_cast<std::byte*>(from), 1,
                                      count, count, 1, count, 1});
    };
    convert(halves, parameter_.dtype(), master, float32);
    convert(rounded, float32, halves, parameter_.dtype());
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const float kept = master[i];
      const float found = widened[i];
      widened[i] =
          std::bit_cast<uint32_t>(rounded[i]) == std::bit_cast<uint32_t>(found) ? kept : found;
    }
    run_kernel(widened, gradients, first, count);
    std::copy_n(widened, count, master);
  }

  // A tile at a time, through buffers on the stack.
  [[gnu::noinline]] void run_converting() const {
    const auto run_row = master_ != nullptr ? &Sweep::run_on_master : &Sweep::run_kernel;
    const int64_t itemsize = itemsize_of(dtype_);
    const Shape packed = contiguous_strides(parameter_.shape());
    const Region operands[] = {
        parameter_, gradient_, {nullptr, dtype_, parameter_.shape(), packed}};
    const StridedLoop loop(parameter_.shape(), operands);
    // Across a transposed operand, a tile has rows enough to use all of each cache line.
    const bool has_runs = loop.column_stride(0) == 1 && loop.column_stride(1) == 1;
    const int64_t size = tile_bytes / itemsize;
    const int64_t columns =
        std::min(loop.columns(), has_runs ? size : size / std::min<int64_t>(loop.rows(), 16));
    loop.for_each_tile(
        size / columns, columns, grain(), [&](auto offsets, int64_t height, int64_t width) {
          alignas(64) std::byte tiles[2][tile_bytes];
          for (const int i : {0, 1}) {
            const Array& x = i == 0 ? parameter_ : gradient_;
            kernels::copy_kernel(x.dtype(),
                                 dtype_)({tiles[i], address(x, offsets[i]), height, width, width, 1,
                                          loop.row_stride(i), loop.column_stride(i)});
          }
          const int64_t rows_at_once = width == loop.columns() ? height : 1;
          for (int64_t row = 0; row < height; row += rows_at_once) {
            const int64_t skip = row * width * itemsize;
            (this->*run_row)(tiles[0] + skip, tiles[1] + skip, offsets[2] + row * loop.columns(),
                             rows_at_once * width);
          }
          kernels::copy_kernel(
              dtype_, parameter_.dtype())({address(parameter_, offsets[0]), tiles[0], height, width,
                                           loop.row_stride(0), loop.column_stride(0), width, 1});
        });
  }

  const UpdateProblem& whole_;
  const Array& parameter_;
  const Array& gradient_;
  float* const master_;
  const DType dtype_ = computed_as(parameter_.dtype());
};

struct UpdatePlan {
  using For = primitives::Update;

  static void run(const CallOf<For>& call, const Array& parameter) {
    if (call.params.may_be_unused && !*elements_of<bool>(call.inputs[For::usage])) return;
    void* parts[primitives::part_count] = {};
    for (int part = 0, input = For::first_part; part < primitives::part_count; ++part) {
      if (call.params.parts[part]) parts[part] = bytes_of(call.inputs[input++]);
    }
    UpdateProblem whole{.means = parts[Part::means],
                        .squares = parts[Part::squares],
                        .velocities = parts[Part::velocities]};
    auto* count = static_cast<uint64_t*>(parts[Part::count]);
    set_rule(whole, call.primitive.rule, call.inputs[For::options],
             count != nullptr ? static_cast<double>(*count + 1) : 1);
    if (whole.squares != nullptr || whole.velocities != nullptr) ++*count;
    if (parameter.size() == 0) return;
    Array spare;
    const Array& gradient = apart_from(parameter, call.inputs[For::gradient], spare);
    Sweep(whole, parameter, gradient, static_cast<float*>(parts[Part::master])).run();
  }
};

}  // namespace

void add_update_plans(PlanTable& table) { table.add<UpdatePlan>(); }

}  // namespace jiffy::cpu
