#include "transforms/batcher.h"

#include "core/backend.h"
#include "core/interrupt.h"
#include "ops/all.h"
#include "ops/creation.h"
#include "ops/transfers.h"
#include "primitives/catalogue.h"
#include "transforms/custom_vjp.h"
#include "transforms/vmap.h"

namespace jiffy {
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

// Whether nonsense in its operands could make it throw, or run for long.
bool needs_sense(const Call& call) {
  const PrimitiveKind kind = call.primitive.kind;
  return call.primitive.may_fail(call.dtype) || kind == PrimitiveKind::draw ||
         kind == PrimitiveKind::pick || kind == PrimitiveKind::gamma_slope;
}

}  // namespace

const CustomVjp::Backward* unbatched_rule(const CustomVjp::Backward* rule) {
  while (const auto* batched = rule->target<BatchedBackward>()) rule = &batched->for_one_row;
  return rule;
}

Array Batcher::rows_from_whole(const Array& x) const {
  return take(whole_->unwrap(x), to_device(index(rows_, {Slice{0, size}}), device_of(x)), 0);
}

Array Batcher::unwrap(const Array& tracer) const {
  const Array& value = trace_of(tracer)->value;
  if (tracer.block() == &storage_of(tracer)) return value;
  return make_view(value, storage_offset(tracer), concatenated({size}, tracer.shape()),
                   concatenated({value.strides()[0]}, tracer.strides()), tracer.is_writable());
}

void Batcher::check_readable(const char* operation) const {
  fail<TransformError>(
      operation,
      ": under vmap this array has a value for each row, so it cannot steer an `if`, "
      "become a number or decide a shape. Use where, cond or while_loop, or loop over the rows");
}

std::optional<int64_t> Batcher::rows_to_draw(uint64_t seeded_at_epoch) const {
  if (seeded_at_epoch >= start_) return {};
  if (randomness_ == Randomness::error) {
    fail<TransformError>(
        "vmap: the function draws random numbers. Pass randomness='different' or 'same'");
  }
  return randomness_ == Randomness::different ? std::optional(size) : std::nullopt;
}

Array Batcher::trace_rows(Array rows) {
  check_apart_from_whole(rows);
  return make_tracer(std::make_unique<Trace>(*this, std::move(rows)), 1);
}

Array Batcher::trace_result(Array rows) {
  return trace_rows(rows.is_contiguous() ? std::move(rows) : copy(rows));
}

// The two batch axes would be taken for separate ones.
void Batcher::check_apart_from_whole(const Array& x) const {
  if (is_of_whole(x)) fail<TransformError>("vmap: a step of scan cannot use all the rows so");
}

Array Batcher::with_stand_ins(const Array& rows) const { return take(rows, mask->stand_ins, 0); }

// What takes the place of an input, where only some rows are there or count.
Array Batcher::replacement(const Call& call, int i) {
  const Array& x = call.inputs[i];
  if (is_of_whole(x)) return trace_rows(rows_from_whole(x));
  if (mask == nullptr || !owns(x)) return x;
  // What is indexed may be large, and any of its rows will do.
  if (i == 0 && call.primitive.kind == PrimitiveKind::gather) return x;
  const bool is_older = storage_of(x).epoch < mask->start;
  const bool is_replaced = needs_sense(call) || (mask->guards_all && is_older);
  return is_replaced ? trace_rows(with_stand_ins(unwrap(x))) : x;
}

template <class Rule>
[[gnu::noinline]] std::invoke_result_t<Rule, const Batch&> Batcher::with_replaced(
    const Call& call, const Rule& rule) {
  detail::SmallVector<Array, 6> inputs;
  for (int i = 0; i < call.inputs.size(); ++i) inputs.push_back(replacement(call, i));
  return with_batch(call.with(Inputs::list_of(inputs)), rule, true);
}

template <class Rule>
std::invoke_result_t<Rule, const Batch&> Batcher::with_batch(const Call& call, const Rule& rule,
                                                             bool is_replaced) {
  detail::SmallVector<bool, 6> batched;
  int ndim = call.shape.size();
  for (int i = 0; i < call.inputs.size(); ++i) {
    if (!is_replaced && (mask != nullptr || is_of_whole(call.inputs[i]))) {
      return with_replaced(call, rule);
    }
    batched.push_back(owns(call.inputs[i]));
    ndim = std::max(ndim, call.inputs[i].ndim());
  }
  if (ndim >= max_ndim)
    fail<ValueError>("vmap: a batch would exceed the limit of ", max_ndim, " dimensions");
  const Unwrapped outer(*this, call);
  return rule(Batch{call, size, outer.inputs(), batched.data()});
}

Array Batcher::apply(const Call& call) {
  Array rows = with_batch(call, [&](const Batch& batch) {
    Array result = call.primitive.batch(batch);
    if (result.defined()) return result;
    return loop_over_rows(batch, [](const Call& row) { return Results{jiffy::apply(row)}; })[0];
  });
  if (mask != nullptr && mask->guards_all && call.primitive.kind == PrimitiveKind::gather) {
    rows = with_stand_ins(rows);
  }
  return trace_result(std::move(rows));
}

Results Batcher::apply_all(const Call& call) {
  Results results = with_batch(call, [&](const Batch& batch) {
    Results all = call.primitive.batch_all(batch);
    return all.empty() ? loop_over_rows(batch, jiffy::apply_all) : std::move(all);
  });
  for (Array& rows : results) rows = trace_result(std::move(rows));
  return results;
}

void Batcher::apply_in_place(const Call& call, const Array& target) {
  check_apart_from_whole(target);
  if (!owns(target)) {
    adopt(*this, call.primitive.name, target, [this](const Array& old) {
      return std::make_unique<Trace>(*this, full(concatenated({size}, old.shape()), old));
    });
  }
  const Override<const char*> writes_rows(write_barrier->write_refusal, nullptr);
  with_batch(call,
             [&](const Batch& batch) { call.primitive.batch_in_place(batch, unwrap(target)); });
}

Arrays Batcher::apply_custom(const CustomVjp& custom, const Arrays& inputs) {
  Flags batched;
  Arrays values;
  for (const Array& x : inputs) {
    batched.push_back(owns(x) || is_of_whole(x));
    values.push_back(owns(x) ? unwrap(x) : is_of_whole(x) ? rows_from_whole(x) : x);
    if (owns(x) && mask != nullptr) values.back() = with_stand_ins(values.back());
  }
  // The inner scope draws for the rows meanwhile, and guards the older arrays. All its rows count.
  const Randomness randomness = randomness_;
  const Override draws(randomness_, Randomness::same);
  const Override<const char*> writes(write_barrier->write_refusal, nullptr);
  const Override filter(thread_state.row_filter,
                        mask != nullptr ? nullptr : thread_state.row_filter);
  const Override is_passive(is_passive_, true);
  Arrays results =
      jiffy::apply_custom(batched_custom(custom, batched, size, randomness, start_), values);
  check_captured_nothing(results, *this);
  for (Array& result : results) result = trace_rows(copy(result));
  return results;
}

Arrays Batcher::stage(const Control& control, const Control::Lower& lower) {
  if (whole_ != nullptr) control.attempt.abandon("it is inside a scan along ragged rows");
  return Transform::stage(control, lower);
}

Array Batcher::spread(const Array& x) {
  if (is_passive_ || whole_ != nullptr || pervades(x)) return x;
  return where(trace_rows(ones({size}, bool_, device_of(x))), x, x);
}

}  // namespace jiffy
