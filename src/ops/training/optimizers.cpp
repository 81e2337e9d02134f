#include "ops/training/optimizers.h"

#include <array>
#include <cmath>
#include <cstring>

#include "core/element.h"
#include "core/transform.h"
#include "core/watcher.h"
#include "kernels/table.h"
#include "kernels/update.h"
#include "ops/api.h"
#include "ops/elementwise/elementwise.h"
#include "ops/strided.h"

namespace jiffy::optim {
namespace {

using kernels::UpdateProblem;
using Options = std::array<double, option_count>;

// These fill in the numbers of the update numbered `step`, from 1. As in PyTorch, a momentum of
// zero leaves the velocities alone.

void plan_sgd(UpdateProblem& problem, const Options& options, double step) {
  const auto [lr, momentum, dampening, weight_decay, nesterov] = options;
  problem.rule = UpdateProblem::Rule::sgd;
  problem.step_size = lr;
  problem.penalty = weight_decay;
  problem.momentum = momentum;
  problem.velocity_rate = step == 1 ? 1 : 1 - dampening;
  problem.nesterov = nesterov != 0;
  if (momentum == 0) problem.velocities = nullptr;
}

void plan_rmsprop(UpdateProblem& problem, const Options& options, double /*step*/) {
  const auto [lr, alpha, eps, weight_decay, momentum] = options;
  problem.rule = UpdateProblem::Rule::rmsprop;
  problem.step_size = lr;
  problem.epsilon = eps;
  problem.penalty = weight_decay;
  problem.mean_beta = problem.square_beta = alpha;
  problem.momentum = momentum;
  if (momentum == 0) problem.velocities = nullptr;
}

void plan_adam(UpdateProblem& problem, const Options& options, double step) {
  const auto [lr, beta1, beta2, eps, weight_decay] = options;
  const double root_bias = std::sqrt(1 - std::pow(beta2, step));
  problem.rule = UpdateProblem::Rule::adam;
  problem.step_size = lr * root_bias / (1 - std::pow(beta1, step));
  problem.epsilon = eps * root_bias;
  problem.penalty = weight_decay;
  problem.mean_beta = beta1;
  problem.square_beta = beta2;
}

void plan_adamw(UpdateProblem& problem, const Options& options, double step) {
  plan_adam(problem, options, step);
  problem.decay = 1 - options[0] * std::exchange(problem.penalty, 0);
}

struct Option {
  const char* name;
  enum Range : uint8_t { finite, below_one, up_to_one } range = finite;  // and at least 0
};

// Runs the kernel over one parameter. It takes no memory, so a step never stops half way.
class Update {
 public:
  Update(const UpdateProblem& whole, const Array& parameter, const Array& gradient)
      : whole_(whole), parameter_(parameter), gradient_(gradient) {}

  void run() const {
    if (!is_dense(parameter_) || !is_dense(gradient_)) return run_converting();
    parallel_ranges(parameter_.size(), grain(), [&](int64_t begin, int64_t end) {
      run_kernel(address(parameter_, begin), address(gradient_, begin), begin, end - begin);
    });
  }

 private:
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

  // A tile at a time, through buffers on the stack.
  [[gnu::noinline]] void run_converting() const {
    constexpr int64_t tile_bytes = 8192;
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
            run_kernel(tiles[0] + skip, tiles[1] + skip, offsets[2] + row * loop.columns(),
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
  const DType dtype_ = computed_as(parameter_.dtype());
};

// Updates a parameter. The inputs are its gradient, the options, the step count, and then its
// moments, which it also updates. The params are the positions among the inputs of the mean, the
// square and the velocity, or 0.
class UpdateOp final : public Op {
 public:
  using Plan = void (*)(UpdateProblem&, const Options&, double step);

  constexpr UpdateOp(const char* method, const char* name, Plan plan,
                     std::array<Option, option_count> options)
      : Op(name), method(method), options(options), plan_(plan) {}

  bool updates_input(int i) const override { return i > 2; }

  void run(const Call& call, const Array& parameter) const override {
    Array spare;
    const Array& gradient = apart_from(parameter, call.inputs[0], spare);
    const auto moment = [&](int kind) -> void* {
      const auto input = static_cast<int>(call.params[kind]);
      return input == 0 ? nullptr : bytes_of(call.inputs[input]);
    };
    UpdateProblem whole{.means = moment(0), .squares = moment(1), .velocities = moment(2)};
    Options numbers;
    std::memcpy(numbers.data(), bytes_of(call.inputs[1]), sizeof numbers);
    plan_(whole, numbers, static_cast<double>(*elements_of<int64_t>(call.inputs[2])));
    Update(whole, parameter, gradient).run();
  }

  const char* const method;
  const std::array<Option, option_count> options;

 private:
  Plan plan_;
};

constexpr std::array<Option, option_count> sgd_options = {
    {{"lr"}, {"momentum"}, {"dampening", Option::up_to_one}, {"weight_decay"}, {"nesterov"}}};
constexpr std::array<Option, option_count> rmsprop_options = {
    {{"lr"}, {"alpha", Option::up_to_one}, {"eps"}, {"weight_decay"}, {"momentum"}}};
constexpr std::array<Option, option_count> adam_options = {{{"lr"},
                                                            {"beta1", Option::below_one},
                                                            {"beta2", Option::below_one},
                                                            {"eps"},
                                                            {"weight_decay"}}};

constexpr UpdateOp update_ops[] = {{"SGD", "SGD.step", plan_sgd, sgd_options},
                                   {"RMSprop", "RMSprop.step", plan_rmsprop, rmsprop_options},
                                   {"Adam", "Adam.step", plan_adam, adam_options},
                                   {"AdamW", "AdamW.step", plan_adamw, adam_options}};

const UpdateOp& op_of(Method method) { return update_ops[static_cast<int>(method)]; }

void check_plain(const char* operation, const Array& x) {
  if (!is_traced(x)) return;
  check_usable(operation, x);
  fail<TransformError>(operation, ": an update in place cannot be traced by ",
                       trace_of(x)->transform->name,
                       ". Call it outside the function, or write the update with ordinary ops");
}

// Checks that each of `others` can update its counterpart in `targets`.
void check_update(const char* operation, std::span<const Array> targets,
                  std::span<const Array> others, const char* others_name) {
  if (targets.size() != others.size()) {
    fail<ValueError>(operation, ": there are ", targets.size(), " parameters, but ", others.size(),
                     " ", others_name, "s");
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].shape() != others[i].shape()) {
      fail<ValueError>(operation, ": parameter ", i, " has shape ", targets[i].shape(),
                       ", but its ", others_name, " has shape ", others[i].shape());
    }
    if (!is_floating(targets[i].dtype()) || !is_floating(others[i].dtype())) {
      fail<TypeError>(operation, ": parameter ", i, " and its ", others_name,
                      " must be floats, got ", targets[i].dtype(), " and ", others[i].dtype());
    }
    check_plain(operation, targets[i]);
    check_plain(operation, others[i]);
    before_write(operation, targets[i]);
  }
}

// Two parameters over one memory would each be updated, with their own state.
void check_disjoint(const char* operation, std::span<const Array> targets) {
  for (size_t i = 0; i < targets.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (!may_overlap(targets[i], targets[j])) continue;
      fail<ValueError>(
          operation, ": parameters ", j, " and ", i, " of shapes ", targets[j].shape(), " and ",
          targets[i].shape(),
          " share memory. To tie weights, keep one array and take views of it in forward");
    }
  }
}

// The inputs of an update of several arrays. One that would be overwritten too soon is
// copied before any update.
class Sources {
 public:
  Sources(const char* operation, std::span<const Array> targets, std::span<const Array> sources)
      : sources_(sources) {
    detail::SmallVector<const Block*, 32> written;
    bool writes_foreign = false;
    for (const Array& target : targets) {
      written.push_back(&storage_of(target));
      writes_foreign |= storage_of(target).foreign != nullptr;
    }
    std::sort(written.begin(), written.end());
    if (writes_foreign || std::adjacent_find(written.begin(), written.end()) != written.end()) {
      check_disjoint(operation, targets);
    }
    for (size_t i = 0; i < sources.size(); ++i) {
      const Block* storage = &storage_of(sources[i]);
      const bool is_suspect = writes_foreign || storage->foreign != nullptr ||
                              std::binary_search(written.begin(), written.end(), storage);
      const auto overlaps = [&](const Array& target) { return may_overlap(target, sources[i]); };
      if (!is_suspect || std::ranges::none_of(targets.first(i + 1), overlaps)) continue;
      copies_.resize(sources.size());
      copies_[i] = copy(sources[i]);
    }
  }

  const Array& operator[](size_t i) const {
    return copies_.empty() || !copies_[i].defined() ? sources_[i] : copies_[i];
  }

 private:
  std::span<const Array> sources_;
  std::vector<Array> copies_;
};

// The kernel trusts the layout of the state, which a program can replace.
void check_state(const char* operation, const Array& x, DType dtype, Dims shape) {
  if (x.dtype() != dtype || x.shape() != shape || !x.is_contiguous()) {
    fail<ValueError>(operation, ": expected contiguous state of shape ", shape, " and dtype ",
                     dtype, ", found ", x.shape(), " and ", x.dtype(),
                     ". Make a new optimiser after changing a parameter's shape or dtype");
  }
  check_plain(operation, x);
  before_write(operation, x);
}

void check_moments(const char* operation, std::span<const Array> parameters,
                   std::span<const Array> moments, bool are_needed) {
  if (moments.size() != parameters.size() && (are_needed || !moments.empty())) {
    fail<ValueError>(operation, ": the optimiser's moments are missing");
  }
  for (size_t i = 0; i < moments.size(); ++i) {
    check_state(operation, moments[i], computed_as(parameters[i].dtype()), parameters[i].shape());
  }
}

void check_gradient(const char* operation, const Array& gradient) {
  if (!is_floating(gradient.dtype())) {
    fail<TypeError>(operation, ": gradients must be floats, got ", gradient.dtype());
  }
}

}  // namespace

const char* name_of(Method method) { return op_of(method).method; }
const char* step_name_of(Method method) { return op_of(method).name; }

void check_option(Method method, int64_t position, double value) {
  const auto [name, range] = op_of(method).options.at(position);
  const double limit = range == Option::finite ? INFINITY : 1;
  if (value >= 0 && (range == Option::up_to_one ? value <= limit : value < limit)) return;
  constexpr const char* ranges[] = {"finite and at least 0", "in [0, 1)", "in [0, 1]"};
  fail<ValueError>(name_of(method), ": ", name, " must be ", ranges[range], ", got ", value);
}

Array pack_options(Method method, std::span<const double, option_count> options) {
  for (int64_t i = 0; i < option_count; ++i) check_option(method, i, options[i]);
  if (method == Method::sgd && options[4] != 0 && (options[1] == 0 || options[2] != 0)) {
    fail<ValueError>("SGD: nesterov needs a momentum and no dampening, got ", options[1], " and ",
                     options[2]);
  }
  Array packed = empty({option_count}, float64);
  std::memcpy(bytes_of(packed), options.data(), options.size_bytes());
  return packed;
}

Array new_moment(Method method, const Array& parameter) {
  if (!is_floating(parameter.dtype())) {
    fail<TypeError>(name_of(method), ": parameters must be floats, got ", parameter.dtype());
  }
  return zeros(parameter.shape(), computed_as(parameter.dtype()));
}

void take_step(Method method, std::span<const Array> parameters, std::span<const Array> gradients,
               const StepState& state) {
  const UpdateOp& op = op_of(method);
  check_update(op.name, parameters, gradients, "gradient");
  check_state(op.name, state.options, float64, {option_count});
  check_state(op.name, state.steps, int64, {});
  check_moments(op.name, parameters, state.means, method >= Method::adam);
  check_moments(op.name, parameters, state.squares, method != Method::sgd);
  check_moments(op.name, parameters, state.velocities, false);
  const Sources terms(op.name, parameters, gradients);
  state.steps += 1;
  const std::span<const Array> moments[] = {state.means, state.squares, state.velocities};
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Array* inputs[6] = {&terms[i], &state.options, &state.steps};
    int count = 3;
    Params positions = {};
    for (size_t kind = 0; kind < positions.size(); ++kind) {
      if (moments[kind].empty()) continue;
      positions[kind] = count;
      inputs[count++] = &moments[kind][i];
    }
    apply_in_place(
        {op, Inputs(inputs, count), parameters[i].dtype(), parameters[i].shape(), positions},
        parameters[i]);
  }
}

void polyak(std::span<const Array> targets, std::span<const Array> sources, double tau) {
  if (!(tau >= 0 && tau <= 1)) fail<ValueError>("polyak: tau must be in [0, 1], got ", tau);
  check_update("polyak", targets, sources, "source");
  const Sources goals("polyak", targets, sources);
  for (size_t i = 0; i < targets.size(); ++i) interpolate(targets[i], goals[i], tau, targets[i]);
}

ClippedGradients clip_grad_norm(std::span<const Array> gradients, double max_norm) {
  if (!(max_norm >= 0)) {
    fail<ValueError>("clip_grad_norm: max_norm must be at least 0, got ", max_norm);
  }
  // In float64, since the exploding gradients that need clipping overflow when squared in float32.
  Array squares = zeros({}, float64);
  DType dtype = float32;
  for (const Array& gradient : gradients) {
    check_gradient("clip_grad_norm", gradient);
    dtype = promote_types(dtype, gradient.dtype());
    const Array flat = reshape(astype(gradient, float64, false), {-1});
    squares = squares + matmul(flat, flat);
  }
  const Array norm = sqrt(squares);
  const Array scale = astype(minimum(max_norm / (norm + 1e-6), 1), dtype);
  ClippedGradients clipped{{}, astype(norm, dtype)};
  clipped.gradients.reserve(gradients.size());
  for (const Array& gradient : gradients) {
    clipped.gradients.push_back(astype(gradient * scale, gradient.dtype(), false));
  }
  return clipped;
}

std::vector<Array> clip_grad_value(std::span<const Array> gradients, double clip_value) {
  if (!(clip_value >= 0)) {
    fail<ValueError>("clip_grad_value: clip_value must be at least 0, got ", clip_value);
  }
  std::vector<Array> clipped;
  clipped.reserve(gradients.size());
  for (const Array& gradient : gradients) {
    check_gradient("clip_grad_value", gradient);
    clipped.push_back(clip(gradient, -clip_value, clip_value));
  }
  return clipped;
}

}  // namespace jiffy::optim
