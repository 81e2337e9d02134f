#include "transforms/vmap.h"

#include "core/backend.h"
#include "core/batch.h"
#include "core/interrupt.h"
#include "jiffy/transforms.h"
#include "ops/all.h"
#include "ops/creation.h"
#include "ops/training/unused_gradients.h"
#include "ops/transfers.h"
#include "transforms/custom_vjp.h"

namespace jiffy {

Array row_view(const Array& x, int64_t row) {
  return make_view(x, row * x.strides()[0], x.shape().slice(1, x.ndim()),
                   x.strides().slice(1, x.ndim()));
}

namespace {

// The rule of a primitive that has none. `apply_to_row` gives the results of one row's call.
template <class Apply>
Results loop_over_rows(const Batch& batch, const Apply& apply_to_row) {
  const Call& call = batch.row;
  Results results;
  for (int j = 0; j < call.primitive.result_count(call); ++j) {
    const ArrayType type = call.primitive.infer(call, j);
    results.push_back(
        empty(concatenated({batch.size}, type.shape), type.dtype, result_device(call)));
  }
  for (int64_t row = 0; row < batch.size; ++row) {
    check_interrupt();
    detail::SmallVector<Array, 6> inputs;
    for (int i = 0; i < batch.inputs.size(); ++i) {
      inputs.push_back(batch.batched[i] ? row_view(batch.inputs[i], row) : batch.inputs[i]);
    }
    const Results values = apply_to_row(call.with(Inputs::list_of(inputs)));
    for (int j = 0; j < results.size(); ++j) assign(results[j], {row}, values[j]);
  }
  return results;
}

using Flags = std::vector<bool>;

Arrays trace_flagged(VmapScope& scope, Arrays arrays, const Flags& batched) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (batched[i]) arrays[i] = scope.add_argument(arrays[i], 0);
  }
  return arrays;
}

Arrays stacked(const VmapScope& scope, Arrays arrays) {
  for (Array& x : arrays) x = scope.value_of(x, 0);
  return arrays;
}

// A named type, so that the garbage collector can be shown what the rule inside it holds.
struct BatchedBackward {
  Arrays operator()(const Arrays& residuals, const Arrays& cotangents) const {
    VmapScope scope(size, randomness);
    Arrays terms = checked_backward(
        for_one_row, trace_flagged(scope, residuals, batched_residuals),
        trace_flagged(scope, cotangents, Flags(cotangents.size(), true)), input_shapes);
    for (size_t i = 0; i < terms.size(); ++i) {
      if (!terms[i].defined()) continue;
      terms[i] = scope.value_of(terms[i], 0);
      if (!batched_inputs[i]) terms[i] = sum(terms[i], 0);
    }
    return terms;
  }

  CustomVjp::Backward for_one_row;
  int64_t size;
  Randomness randomness;
  Flags batched_inputs;
  Flags batched_residuals;
  std::vector<Shape> input_shapes;
};

// The same function and rule for a whole batch, so that a `grad` further out still finds the rule.
CustomVjp batched_custom(const CustomVjp& custom, const Flags& batched, int64_t size,
                         Randomness randomness, uint64_t start) {
  const auto function = [=, &custom](const Arrays& inputs) {
    VmapScope scope(size, randomness, start);
    return stacked(scope, custom.function(trace_flagged(scope, inputs, batched)));
  };
  const auto forward = [=, &custom](const Arrays& inputs) {
    VmapScope scope(size, randomness, start);
    const Arrays rows = trace_flagged(scope, inputs, batched);
    CustomVjp::Forward result = custom.forward(rows);
    result.outputs = stacked(scope, std::move(result.outputs));
    Flags varies;
    for (Array& residual : result.residuals) {
      varies.push_back(scope.is_batched(residual));
      if (varies.back()) residual = scope.value_of(residual, 0);
    }
    std::vector<Shape> shapes;
    for (const Array& row : rows) shapes.push_back(row.shape());
    result.backward =
        BatchedBackward{std::move(result.backward), size, randomness, batched, std::move(varies),
                        std::move(shapes)};
    return result;
  };
  return {function, forward};
}

constexpr auto write_refusal =
    "under vmap the function runs once for all the rows, so it cannot write to an array made "
    "before the call, or to one that shares memory with another library. Return the value, make "
    "the array an argument that is mapped, or loop over the rows";

// Gives a variable another value while it lives.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  ~Override() { variable_ = before_; }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

 private:
  T& variable_;
  T before_;
};

}  // namespace

const CustomVjp::Backward* unbatched_rule(const CustomVjp::Backward* rule) {
  while (const auto* batched = rule->target<BatchedBackward>()) rule = &batched->for_one_row;
  return rule;
}

// A tracer's value has the batch as its first axis.
class VmapScope::Batcher final : public Transform {
 public:
  Batcher(int64_t size, Randomness randomness, std::optional<uint64_t> continues)
      : Transform("vmap"), size(size), randomness_(randomness), start_(continues.value_or(level)) {}

  Batcher(const Batcher& whole, Array rows, int64_t size)
      : Batcher(size, whole.randomness_, whole.start_) {
    whole_ = &whole;
    rows_ = std::move(rows);
  }

  bool is_of_whole(const Array& x) const { return whole_ != nullptr && whole_->owns(x); }

  Array rows_from_whole(const Array& x) const {
    return take(whole_->unwrap(x), to_device(index(rows_, {Slice{0, size}}), device_of(x)), 0);
  }

  Array unwrap(const Array& tracer) const override {
    const Array& value = trace_of(tracer)->value;
    if (tracer.block() == &storage_of(tracer)) return value;
    return make_view(value, storage_offset(tracer), concatenated({size}, tracer.shape()),
                     concatenated({value.strides()[0]}, tracer.strides()), tracer.is_writable());
  }

  void check_readable(const char* operation) const override {
    fail<TransformError>(
        operation,
        ": under vmap this array has a value for each row, so it cannot steer an `if`, "
        "become a number or decide a shape. Use where, or loop over the rows");
  }

  const char* remedy_for_write() const override {
    return "Return the value, or make the array an argument that is mapped";
  }

  std::optional<int64_t> rows_to_draw(uint64_t seeded_at_epoch) const override {
    if (seeded_at_epoch >= start_) return {};
    if (randomness_ == Randomness::error) {
      fail<TransformError>(
          "vmap: the function draws random numbers. Pass randomness='different' or 'same'");
    }
    return randomness_ == Randomness::different ? std::optional(size) : std::nullopt;
  }

  Array trace_rows(Array rows) override {
    check_apart_from_whole(rows);
    return make_tracer(std::make_unique<Trace>(*this, std::move(rows)), 1);
  }

  Array apply(const Call& call) override {
    Array rows = with_batch(call, [&](const Batch& batch) {
      Array result = call.primitive.batch(batch);
      if (result.defined()) return result;
      return loop_over_rows(batch, [](const Call& row) { return Results{jiffy::apply(row)}; })[0];
    });
    return trace_result(std::move(rows));
  }

  Results apply_all(const Call& call) override {
    Results results = with_batch(call, [&](const Batch& batch) {
      Results all = call.primitive.batch_all(batch);
      return all.empty() ? loop_over_rows(batch, jiffy::apply_all) : std::move(all);
    });
    for (Array& rows : results) rows = trace_result(std::move(rows));
    return results;
  }

  Array trace_result(Array rows) {
    return trace_rows(rows.is_contiguous() ? std::move(rows) : copy(rows));
  }

  void apply_in_place(const Call& call, const Array& target) override {
    check_apart_from_whole(target);
    if (!owns(target)) {
      adopt(*this, call.primitive.name, target, [&](const Array& old) {
        return std::make_unique<Trace>(*this, full(concatenated({size}, old.shape()), old));
      });
    }
    const Override<const char*> writes_rows(write_barrier->write_refusal, nullptr);
    with_batch(call,
               [&](const Batch& batch) { call.primitive.batch_in_place(batch, unwrap(target)); });
  }

  Arrays apply_custom(const CustomVjp& custom, const Arrays& inputs) override {
    Flags batched;
    Arrays values;
    for (const Array& x : inputs) {
      batched.push_back(owns(x) || is_of_whole(x));
      values.push_back(owns(x) ? unwrap(x) : is_of_whole(x) ? rows_from_whole(x) : x);
    }
    // The inner scope draws for the rows meanwhile, and guards the older arrays.
    const Randomness randomness = randomness_;
    const Override draws(randomness_, Randomness::same);
    const Override<const char*> writes(write_barrier->write_refusal, nullptr);
    Arrays results =
        jiffy::apply_custom(batched_custom(custom, batched, size, randomness, start_), values);
    check_captured_nothing(results, *this);
    for (Array& result : results) result = trace_rows(copy(result));
    return results;
  }

  uint64_t start() const { return start_; }

  const int64_t size;
  WriteBarrier* write_barrier = nullptr;  // its scope's

 private:
  // The two batch axes would be taken for separate ones.
  void check_apart_from_whole(const Array& x) const {
    if (is_of_whole(x)) fail<TransformError>("vmap: a step of scan cannot use all the rows so");
  }

  template <class Rule>
  [[gnu::noinline]] std::invoke_result_t<Rule, const Batch&> with_rows_of_whole(const Call& call,
                                                                                const Rule& rule) {
    detail::SmallVector<Array, 6> inputs;
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Array& x = call.inputs[i];
      inputs.push_back(is_of_whole(x) ? trace_rows(rows_from_whole(x)) : x);
    }
    return with_batch(call.with(Inputs::list_of(inputs)), rule);
  }

  template <class Rule>
  std::invoke_result_t<Rule, const Batch&> with_batch(const Call& call, const Rule& rule) {
    detail::SmallVector<bool, 6> batched;
    int ndim = call.shape.size();
    for (int i = 0; i < call.inputs.size(); ++i) {
      if (is_of_whole(call.inputs[i])) return with_rows_of_whole(call, rule);
      batched.push_back(owns(call.inputs[i]));
      ndim = std::max(ndim, call.inputs[i].ndim());
    }
    if (ndim >= max_ndim)
      fail<ValueError>("vmap: a batch would exceed the limit of ", max_ndim, " dimensions");
    const Unwrapped outer(*this, call);
    return rule(Batch{call, size, outer.inputs(), batched.data()});
  }

  Randomness randomness_;
  uint64_t start_;  // the epoch at which the rows began
  const Batcher* whole_ = nullptr;
  Array rows_;
};

BatchSize::BatchSize(std::optional<int64_t> given) : size_(given) {
  if (given && *given < 0) fail<ValueError>("vmap: axis_size is negative: ", *given);
}

void BatchSize::add(const Array& argument, int64_t axis) {
  if (axis < -argument.ndim() || axis >= argument.ndim()) {
    fail<AxisError>(
        "vmap: cannot map axis ", axis, " of an argument of shape ", argument.shape(),
        ". For an argument that all rows share, pass it by position with None in in_axes");
  }
  const int64_t size = argument.shape()[checked_axis("vmap", axis, argument.ndim())];
  if (size_ && *size_ != size) {
    fail<ValueError>("vmap: the batch size is ", *size_, ", but axis ", axis,
                     " of an argument of shape ", argument.shape(), " has ", size,
                     ". Give None in in_axes for an argument that all rows share");
  }
  size_ = size;
}

void BatchSize::add_ragged(int64_t rows, int64_t axis) {
  if (axis != 0)
    fail<ValueError>("vmap: a Ragged is mapped over its rows, axis 0, not axis ", axis);
  if (size_ && *size_ != rows) {
    fail<ValueError>("vmap: the batch size is ", *size_, ", but a Ragged has ", rows,
                     " rows, so row ", std::min(*size_, rows), " has no partner");
  }
  size_ = rows;
}

int64_t BatchSize::value() const {
  if (!size_)
    fail<ValueError>("vmap: no argument is mapped. Map one with in_axes, or give axis_size");
  return *size_;
}

VmapScope::VmapScope(int64_t size, Randomness randomness, std::optional<uint64_t> continues)
    : batcher_(size, randomness, continues),
      write_barrier_(write_refusal, nullptr, batcher_->start()) {
  batcher_->write_barrier = &write_barrier_;
}

VmapScope::VmapScope(const VmapScope& whole, const Array& rows, int64_t size)
    : batcher_(*whole.batcher_, rows, size),
      write_barrier_(write_refusal, nullptr, batcher_->start()) {
  batcher_->write_barrier = &write_barrier_;
}

VmapScope::~VmapScope() = default;

void VmapScope::allow_outside_writes() { write_barrier_.write_refusal = nullptr; }

int64_t VmapScope::size() const { return batcher_->size; }
const Transform& VmapScope::transform() const { return *batcher_; }

Array VmapScope::add_result(Array rows) { return batcher_->trace_result(std::move(rows)); }

Array VmapScope::add_argument(const Array& argument, int64_t axis) {
  check_usable("vmap", argument);
  Array value = axis == 0 ? argument : moveaxis(argument, {axis}, {0});
  Array tracer =
      make_tracer(std::make_unique<Trace>(*batcher_, std::move(value), Trace::Role::alias), 1);
  if (is_marked(argument)) mark_unused(tracer);
  return tracer;
}

bool VmapScope::is_batched(const Array& result) const { return batcher_->owns(result); }

Array VmapScope::value_of(const Array& result, std::optional<int64_t> axis) const {
  check_usable("vmap", result);
  if (!axis) {
    if (is_batched(result))
      fail<ValueError>(
          "vmap: out_axes is None for a result that differs between rows. Give it an axis");
    return result;
  }
  checked_element_count("vmap", concatenated({batcher_->size}, result.shape()), result.dtype());
  const int position = checked_axis("vmap", *axis, result.ndim() + 1);
  const Array rows = is_batched(result) ? batcher_->unwrap(result)
                     : batcher_->is_of_whole(result)
                         ? batcher_->rows_from_whole(result)
                         : full(concatenated({batcher_->size}, result.shape()), result);
  if (is_marked(result) && &storage_of(rows) != &storage_of(result)) mark_unused(rows);
  return position == 0 ? rows : moveaxis(rows, {0}, {position});
}

Function vmap(Function function, VmapOptions options) {
  return [function = std::move(function), options = std::move(options)](const Arrays& arguments) {
    const auto axis_of = [](const VmapOptions::Positions& axes, const Arrays& arrays, size_t i) {
      if (axes.size() != 1 && axes.size() != arrays.size()) {
        fail<ValueError>("vmap: there are ", arrays.size(), " arrays, but ", axes.size(),
                         " axes for them");
      }
      return axes[axes.size() == 1 ? 0 : i];
    };
    BatchSize size(options.axis_size);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (const auto axis = axis_of(options.in_axes, arguments, i)) size.add(arguments[i], *axis);
    }
    VmapScope scope(size.value(), options.randomness);
    Arrays rows = arguments;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (const auto axis = axis_of(options.in_axes, rows, i))
        rows[i] = scope.add_argument(rows[i], *axis);
    }
    Arrays results = function(rows);
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = scope.value_of(results[i], axis_of(options.out_axes, results, i));
    return results;
  };
}

UnaryFunction vmap(UnaryFunction function, VmapOptions options) {
  const Function on_lists = [function = std::move(function)](const Arrays& x) {
    return Arrays{function(x[0])};
  };
  return [mapped = vmap(on_lists, std::move(options))](const Array& x) { return mapped({x})[0]; };
}

}  // namespace jiffy
