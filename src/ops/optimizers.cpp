#include "ops/optimizers.h"

#include <cmath>
#include <cstring>

#include "core/element.h"
#include "core/transform.h"
#include "core/watcher.h"
#include "jiffy/jiffy.h"
#include "kernels/table.h"
#include "ops/elementwise.h"
#include "ops/strided.h"

namespace jiffy::optim {
namespace {

constexpr int64_t option_count = sizeof(AdamWOptions) / sizeof(double);

// Updates a parameter. The inputs are its gradient, its two moments, which it also updates, the
// options and the step count.
class AdamWOp final : public Op {
 public:
  constexpr AdamWOp() : Op("AdamW.step") {}

  bool updates_input(int i) const override { return i == 1 || i == 2; }

  void run(const Call& call, const Array& parameter) const override {
    const Array& first = call.inputs[1];
    const Array& second = call.inputs[2];
    const DType dtype = first.dtype();
    Array spares[3];
    const Array& values = dense(parameter, dtype, spares[0]);
    const Array& gradient = dense(apart_from(values, call.inputs[0], spares[1]), dtype, spares[2]);

    AdamWOptions options;
    std::memcpy(static_cast<void*>(&options), bytes_of(call.inputs[3]), sizeof options);
    const auto step = static_cast<double>(*elements_of<int64_t>(call.inputs[4]));
    const double root_bias = std::sqrt(1 - std::pow(options.beta2, step));
    const double step_size = options.lr * root_bias / (1 - std::pow(options.beta1, step));

    // A division and a square root make an element cost about eight additions.
    parallel_ranges(values.size(), cheap_grain / 2, [&](int64_t begin, int64_t end) {
      const int64_t skip = begin * itemsize_of(dtype);
      kernels::table.adamw[detail::ordinal(dtype)](
          {bytes_of(values) + skip, bytes_of(first) + skip, bytes_of(second) + skip,
           bytes_of(gradient) + skip, end - begin, options.beta1, options.beta2,
           1 - options.lr * options.weight_decay, step_size, options.eps * root_bias});
    });
    if (&values != &parameter) copy_elements(parameter, values);
  }
};

constexpr AdamWOp adamw_op;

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

// The inputs of an update of several arrays. One that the update of another would overwrite is
// copied first.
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
      if (!is_suspect || std::ranges::none_of(targets.first(i), overlaps)) continue;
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
void check_state(const Array& x, DType dtype, Dims shape) {
  if (x.dtype() != dtype || x.shape() != shape || !x.is_contiguous()) {
    fail<ValueError>(adamw_op.name, ": expected contiguous state of shape ", shape, " and dtype ",
                     dtype, ", found ", x.shape(), " and ", x.dtype(),
                     ". Make a new optimiser after changing a parameter's shape or dtype");
  }
  check_plain(adamw_op.name, x);
  before_write(adamw_op.name, x);
}

void check_option(const char* name, double value, bool is_fraction) {
  if (!(value >= 0 && value < (is_fraction ? 1 : INFINITY))) {
    fail<ValueError>("AdamW: ", name, " must be ",
                     is_fraction ? "in [0, 1)" : "finite and at least 0", ", got ", value);
  }
}

}  // namespace

Array pack_options(const AdamWOptions& options) {
  check_option("lr", options.lr, false);
  check_option("beta1", options.beta1, true);
  check_option("beta2", options.beta2, true);
  check_option("eps", options.eps, false);
  check_option("weight_decay", options.weight_decay, false);
  Array packed = empty({option_count}, float64);
  std::memcpy(bytes_of(packed), &options, sizeof options);
  return packed;
}

Array new_moment(const Array& parameter) {
  if (!is_floating(parameter.dtype())) {
    fail<TypeError>("AdamW: parameters must be floats, got ", parameter.dtype());
  }
  return zeros(parameter.shape(), computed_as(parameter.dtype()));
}

void adamw_step(std::span<const Array> parameters, std::span<const Array> gradients,
                const AdamWState& state) {
  check_update(adamw_op.name, parameters, gradients, "gradient");
  check_state(state.options, float64, {option_count});
  check_state(state.steps, int64, {});
  for (size_t i = 0; i < parameters.size(); ++i) {
    check_state(state.first_moments[i], computed_as(parameters[i].dtype()), parameters[i].shape());
    check_state(state.second_moments[i], computed_as(parameters[i].dtype()), parameters[i].shape());
  }
  const Sources terms(adamw_op.name, parameters, gradients);
  state.steps += 1;
  for (size_t i = 0; i < parameters.size(); ++i) {
    apply_in_place({adamw_op,
                    {&terms[i], &state.first_moments[i], &state.second_moments[i], &state.options,
                     &state.steps},
                    parameters[i].dtype(),
                    parameters[i].shape()},
                   parameters[i]);
  }
}

AdamW::AdamW(std::vector<Array> parameters, AdamWOptions options)
    : parameters_(std::move(parameters)),
      options_(options),
      packed_options_(pack_options(options)),
      steps_(zeros({}, int64)) {
  for (const Array& parameter : parameters_) {
    first_moments_.push_back(new_moment(parameter));
    second_moments_.push_back(new_moment(parameter));
  }
}

void AdamW::set_options(const AdamWOptions& options) {
  copyto(packed_options_, pack_options(options));
  options_ = options;
}

void AdamW::step(std::span<const Array> gradients) {
  adamw_step(parameters_, gradients, {first_moments_, second_moments_, packed_options_, steps_});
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
    if (!is_floating(gradient.dtype())) {
      fail<TypeError>("clip_grad_norm: gradients must be floats, got ", gradient.dtype());
    }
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

}  // namespace jiffy::optim
