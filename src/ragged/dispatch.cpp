#include "ragged/dispatch.h"

#include <algorithm>

#include "core/element_types.h"
#include "core/interrupt.h"
#include "ops/all.h"
#include "ops/creation.h"

namespace jiffy {
namespace {

using Outcome = RaggedCall::Outcome;
using Segmented = std::optional<ArrayOrRagged>;

// The segmented forms, by signature.

Segmented member(const RaggedRule& rule, const Ragged& x, const Shape& axes,
                 const AxisOptions& options) {
  const primitives::Reduction& op = *rule.reduction;
  if (is_scan(op.is.kind))
    return axes.size() == 1 ? Segmented(scan_ragged(op, x, axes[0])) : Segmented();
  if (options.initial && op.is.widens) return {};  // A total adds it in a wider dtype.
  return reduce_ragged(op, x, axes, options.keepdims, options.initial);
}

template <Array (*Function)(const Ragged&, const Axes&, bool)>
Segmented statistic(const RaggedRule& /*rule*/, const Ragged& x, const Shape& axes,
                    const AxisOptions& options) {
  return Function(x, axes, options.keepdims);
}

template <Array (*Function)(const Ragged&, const Axes&, bool, double)>
Segmented spread(const RaggedRule& /*rule*/, const Ragged& x, const Shape& axes,
                 const AxisOptions& options) {
  return Function(x, axes, options.keepdims, options.correction);
}

template <Ragged (*Function)(const Ragged&, int64_t)>
Segmented normalised(const RaggedRule& /*rule*/, const Ragged& x, const Shape& axes,
                     const AxisOptions& /*options*/) {
  return axes.size() == 1 ? Segmented(Function(x, axes[0])) : Segmented();
}

Segmented flipped(const RaggedRule& /*rule*/, const Ragged& x, const Shape& axes,
                  const AxisOptions& /*options*/) {
  return flip(x, axes);
}

Array count_true(const Ragged& x, const Axes& axes, bool keepdims) {
  return sum(x.with_values(astype(x.values(), bool_, false)), axes, keepdims);
}

std::map<std::string_view, RaggedRule> make_rules() {
  using Family = RaggedRule::Family;
  using enum RaggedRule::Gives;
  constexpr Family along = Family::along_axes;
  std::map<std::string_view, RaggedRule> rules;
  const auto add = [&](const RaggedRule& rule, std::initializer_list<const char*> names) {
    for (const char* name : names) rules.emplace(name, rule);
  };

#define JIFFY_NAME(name, Definition) #name,
  add({Family::elementwise}, {JIFFY_UNARY_OPS(JIFFY_NAME) JIFFY_BINARY_OPS(JIFFY_NAME)});
#undef JIFFY_NAME
  add({Family::elementwise},
      {"sign",          "nextafter",  "pow",        "where",     "clip",     "round",   "deg2rad",
       "rad2deg",       "sinc",       "fabs",       "divmod",    "modf",     "isclose", "heaviside",
       "isposinf",      "isneginf",   "nan_to_num", "asarray",   "array",    "astype",  "copy",
       "stop_gradient", "empty_like", "zeros_like", "ones_like", "full_like"});

  for (const primitives::Reduction* op : primitives::reductions) {
    if (op->is.doc == nullptr) continue;
    const RaggedRule rule{along, is_scan(op->is.kind) ? ragged : array, member, op};
    add(rule, {op->name, op->is.standard_name != nullptr ? op->is.standard_name : op->name});
  }
  add({along, array, statistic<mean>}, {"mean"});
  add({along, array, statistic<logsumexp>}, {"logsumexp"});
  add({along, array, statistic<count_true>}, {"count_nonzero"});
  add({along, array, spread<var>}, {"var"});
  add({along, array, spread<stddev>}, {"std"});
  add({along, ragged, normalised<softmax>}, {"softmax"});
  add({along, ragged, normalised<log_softmax>}, {"log_softmax"});
  add({.family = along, .gives = ragged, .segmented = flipped, .is_view = true}, {"flip"});
  add({along, array}, {"median", "ptp", "nansum", "nanmean", "nanmax", "nanmin", "nanmedian",
                       "vector_norm", "norm", "topk"});
  add({along, ragged}, {"sort", "argsort", "diff", "roll"});
  add({along, nothing}, {"squeeze", "split", "array_split", "unstack", "repeat"});
  add({.family = along, .added_axes = 1}, {"expand_dims"});

  add({Family::take, array}, {"take"});
  add({Family::take_along_axis}, {"take_along_axis"});
  add({Family::matmul}, {"matmul"});
  add({Family::join}, {"concat"});
  add({.family = Family::join, .added_axes = 1}, {"stack"});
  add({Family::loss}, {"_mse_loss", "_huber_loss"});
  add({Family::reshape}, {"reshape"});
  add({Family::arange}, {"arange"});
  add({Family::fill}, {"zeros", "ones", "full"});
  add({.family = Family::fill, .is_view = true}, {"broadcast_to"});
  return rules;
}

// What stands for an elementwise operand beside the values of `model`.
const Array& beside_values(const char* operation, const Ragged& model, const Ragged& x) {
  if (x.ndim() != model.ndim()) {
    fail<ValueError>(operation, ": cannot broadcast shapes ", shape_text(model), " and ",
                     shape_text(x),
                     ", whose ragged axes do not line up. Add an axis with [..., None]");
  }
  check_same_rows(operation, model, x);
  return x.values();
}

Array beside_values(const char* operation, const Ragged& model, const Array& x) {
  const int extra = x.ndim() - model.features().size();
  if (extra <= 0) return x;
  const Dims shape = x.shape();
  if (extra > 2 || shape[extra - 1] != 1) {
    fail<ValueError>(
        operation, ": cannot broadcast shapes ", shape_text(model), " and ", shape,
        ". A value for each row has length 1 on the ragged axis, as with keepdims or [:, None]");
  }
  if (extra == 1) return x;
  if (shape[0] != 1 && shape[0] != model.row_count()) {
    fail<ValueError>(operation, ": cannot broadcast shapes ", shape_text(model), " and ", shape,
                     ": row ", std::min(shape[0], model.row_count()), " has no partner");
  }
  const Array per_row = squeeze(x, 1);
  return shape[0] == 1 ? per_row : segment_broadcast(per_row, model.offsets());
}

Outcome as_they_are(Results results) {
  Outcome outcome(std::in_place);
  for (Array& result : results) outcome->values.push_back(std::move(result));
  return outcome;
}

}  // namespace

const std::map<std::string_view, RaggedRule>& ragged_rules() {
  static const auto* const rules = new auto(make_rules());
  return *rules;
}

Outcome RaggedCall::in_rows_of(const Ragged& model, Results&& results) {
  Outcome outcome(std::in_place);
  for (Array& values : results) {
    outcome->are_views |= &storage_of(values) == &storage_of(model.values());
    outcome->values.push_back(model.with_values(std::move(values)));
  }
  return outcome;
}

const Ragged* RaggedCall::align(Operands& operands) const {
  const Ragged* model = nullptr;
  for (const Input& x : operands) {
    if (model == nullptr) model = x.rows;
    if (batch == nullptr || x.rows == nullptr) continue;
    if (x.rows->ndim() != model->ndim() || !have_same_rows(*x.rows, *model)) return nullptr;
  }
  if (model == nullptr) return nullptr;
  for (auto& [rows, x, is_replaced] : operands) {
    const detail::Block* given = x.block();
    if (rows != nullptr) {
      x = beside_values(name, *model, *rows);
    } else if (x.defined()) {
      const auto whole = batch != nullptr ? batch->as_operand(x, model->ndim() - 1) : x;
      if (!whole) return nullptr;
      x = beside_values(name, *model, *whole);
    }
    is_replaced = x.block() != given;
  }
  return model;
}

// The values look like one very long row. So a function that keeps clear of the ragged axis is
// simply called on them. One that works along it has a segmented form, or is called for each row.
Outcome RaggedCall::along_axes(const RaggedRule& rule, const Ragged& x, const Axes& axes,
                               const AxisOptions& options, const OnAxes& dense) {
  const AxisMask mask = checked_axes(name, axes, x.ndim() - hidden_axes() + rule.added_axes)
                        << hidden_axes();
  const bool is_across = contains(mask, 0);
  const bool is_along = contains(mask, 1);
  if ((is_across || is_along) && rule.segmented != nullptr && !options.has_others) {
    if (Segmented result = rule.segmented(rule, x, list_axes(mask), options))
      return returning(std::move(*result), rule.is_view);
  }
  if (batch != nullptr) return is_along ? Outcome() : in_rows_of(x, dense(x.values(), axes));
  if (axes.is_all() && rule.gives == RaggedRule::Gives::array && !options.keepdims)
    return as_they_are(dense(x.values(), axes));
  if (is_across || (is_along && rule.gives == RaggedRule::Gives::nothing)) return {};
  Shape of_values = axes.list();
  for (int64_t& axis : of_values) axis -= axis > 0 ? 1 : 0;
  return is_along ? each_row(rule, x, of_values, dense)
                  : in_rows_of(x, dense(x.values(), of_values));
}

Outcome RaggedCall::each_row(const RaggedRule& rule, const Ragged& x, const Axes& axes,
                             const OnAxes& dense) {
  note_looped(name, x.row_count());
  std::vector<Arrays> pieces;  // by result, and then by row
  const auto run = [&](int64_t row, const Array& values) {
    check_interrupt();
    looped_row = row;
    Results results = dense(values, axes);
    looped_row.reset();
    pieces.resize(results.size());
    for (int j = 0; j < results.size(); ++j) pieces[j].push_back(std::move(results[j]));
  };
  for (int64_t row = 0; row < x.row_count(); ++row) run(row, x[row]);
  // Without rows, the shapes come from a row of zeros that is long enough for most uses of topk.
  if (x.row_count() == 0)
    run(-1, zeros(concatenated({1024}, x.features()), x.dtype(), device_of(x.values())));
  const Slice real_rows{0, x.row_count()};
  Outcome outcome(std::in_place);
  for (const Arrays& rows : pieces) {
    outcome->values.push_back(rule.gives == RaggedRule::Gives::ragged
                                  ? ArrayOrRagged(Ragged::from_list(rows)[real_rows])
                                  : jiffy::index(stack(rows), {real_rows}));
  }
  return outcome;
}

Outcome RaggedCall::take(const Array& table, const Ragged& indices, std::optional<int64_t> axis,
                         const std::function<Results(const Array&)>& dense) const {
  if (table.defined() && is_batched(table)) return {};
  if (axis && checked_axis(name, *axis, table.ndim()) != 0) return {};
  return in_rows_of(indices, dense(indices.values()));
}

Outcome RaggedCall::take_along_axis(const Ragged& x, const Ragged& indices, int64_t axis) const {
  if (batch != nullptr && !have_same_rows(x, indices)) return {};
  const int along = hidden_axes() + checked_axis(name, axis, x.ndim() - hidden_axes());
  if (along < 2) return {};
  return returning(x.with_values(
      jiffy::take_along_axis(x.values(), beside_values(name, x, indices), along - 1)));
}

Outcome RaggedCall::matmul(const Input& x, const Input& y) const {
  const Ragged* left = x.rows;
  const Array* right = y.rows == nullptr ? &y.dense : nullptr;
  if (batch == nullptr && (left == nullptr || right == nullptr)) {
    fail<TypeError>(
        "matmul: a Ragged can be only on the left, of a dense vector or matrix. For other "
        "products, use vmap");
  }
  if (left == nullptr) return {};
  // A product and then a sum would round half precision twice, and widen integers.
  const auto can_be_spelt_out = [&](DType other) {
    return other == left->dtype() && (other == float32 || other == float64);
  };
  if (right == nullptr) {  // Weights for the elements of each row.
    const Ragged& rows = *y.rows;
    if (left->ndim() != 2 || rows.ndim() > 3 || !have_same_rows(*left, rows) ||
        !can_be_spelt_out(rows.dtype())) {
      return {};
    }
    return returning(rows.ndim() == 2
                         ? segment_sum(left->values() * rows.values(), left->offsets())
                         : segment_weighted_sum(left->values(), rows.values(), left->offsets()));
  }
  if (left->ndim() < 3 || right->ndim() == 0 || right->ndim() > 2 ||
      right->shape()[0] != left->features().back()) {
    if (batch != nullptr) return {};
    fail<ValueError>(
        "matmul: cannot multiply shapes ", shape_text(*left), " and ", right->shape(),
        ": the last feature must match a vector or a matrix. For other products, use vmap");
  }
  if (!is_batched(*right))
    return returning(left->with_values(jiffy::matmul(left->values(), *right)));
  if (right->ndim() != 1 || left->ndim() != 3 || !can_be_spelt_out(right->dtype())) return {};
  return returning(left->with_values(
      segment_dot(left->values(), batch->scope.value_of(*right, 0), left->offsets())));
}

Outcome RaggedCall::join(const RaggedRule& rule, const Operands& parts, int64_t axis) const {
  std::vector<Ragged> rows;
  for (const Input& x : parts) {
    if (x.rows == nullptr && x.dense.ndim() + hidden_axes() < 2) return {};
    rows.push_back(x.rows != nullptr  ? *x.rows
                   : batch != nullptr ? batch->as_ragged(x.dense)
                                      : uniform_rows(x.dense));
  }
  const int along =
      hidden_axes() + checked_axis(name, axis, rows[0].ndim() - hidden_axes() + rule.added_axes);
  if (rule.added_axes > 0) {
    if (along < 2) return {};
    for (Ragged& part : rows) part = part.with_values(expand_dims(part.values(), along - 1));
  }
  return returning(concat(rows, along));
}

Outcome RaggedCall::loss(const Ragged& x, const Ragged* target, std::string_view how,
                         const OnLoss& dense) const {
  if (batch != nullptr && target != nullptr && !have_same_rows(x, *target)) return {};
  const bool is_for_each_row = batch != nullptr && (how == "mean" || how == "sum");
  Results results = dense(x.values(), target != nullptr ? beside_values(name, x, *target) : Array(),
                          is_for_each_row ? "none" : how);
  if (how == "none") return in_rows_of(x, std::move(results));
  if (!is_for_each_row) return as_they_are(std::move(results));
  const Ragged each = x.with_values(results[0]);
  if (computed_as(each.dtype()) != each.dtype()) return {};  // It would be rounded twice.
  const Shape axes = list_axes(checked_axes(name, {}, x.ndim() - 1) << 1);
  return returning(how == "mean" ? mean(each, axes) : sum(each, axes));
}

Outcome RaggedCall::reshape(const Ragged& x, std::optional<Bounds> lengths, Dims features) const {
  if (lengths) {
    for (int64_t row = 0; row < x.row_count(); ++row) {
      if ((*lengths)[row] != length_at(bounds_of(x), row)) return {};
    }
    // An empty row leaves a -1 open, and so raises.
    if (std::ranges::count(features, -1) > 0 && std::ranges::count(*lengths, 0) > 0) return {};
  } else if (std::ranges::any_of(features, [](int64_t extent) { return extent <= 0; }) ||
             checked_element_count(name, features, x.dtype()) != element_count(x.features())) {
    return {};
  }
  const Shape shape = concatenated({x.values().shape()[0]}, features);
  return returning(x.with_values(jiffy::reshape(x.values(), shape)), true);
}

Outcome RaggedCall::arange(Bounds lengths, const std::function<Array(int64_t)>& dense) const {
  if (std::ranges::min(lengths) < 0) return {};
  return returning(prefixes(dense(std::ranges::max(lengths)), lengths));
}

Outcome RaggedCall::fill(const RaggedRule& rule, Bounds lengths,
                         const std::function<Array()>& dense) const {
  if (std::ranges::min(lengths) < 0) return {};
  const Array offsets = offsets_from(batch->size(), [&](int64_t row) { return lengths[row]; });
  const Array values = segment_broadcast(squeeze(batch->scope.value_of(dense(), 0), 1), offsets);
  return returning(Ragged(detail::Checked(), values, offsets), rule.is_view);
}

}  // namespace jiffy
