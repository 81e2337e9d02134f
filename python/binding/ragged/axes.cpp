// The functions with an `axis`, on a Ragged or a row.
//
// The values of a Ragged look like one very long row. So a function that keeps clear of the ragged
// axis is simply called on them. A few that work along it have segmented forms, and the rest are
// called once for each row.
#include "binding/ragged/rules.h"
#include "core/interrupt.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

// An axis argument for the values or for one row, from that for the Ragged.
Ref without_rows_axis(PyObject* given, Dims axes) {
  Shape shifted = axes;
  for (int64_t& axis : shifted) axis -= axis > 0 ? 1 : 0;
  const bool is_one = axes.size() == 1 && !PyTuple_Check(given) && !PyList_Check(given);
  return is_one ? to_python(shifted[0]) : to_python(shifted);
}

Ref each_row_of_ragged(const Rule& rule, const Ragged& x, BoundCall& call) {
  note_looped(call.name(), x.row_count());
  std::vector<Ref> results;
  for (int64_t row = 0; row < std::max<int64_t>(x.row_count(), 1); ++row) {
    check_interrupt();
    // Without rows, the shapes come from a row of zeros that is long enough for most uses of topk.
    call.arguments[0] =
        wrap(x.row_count() > 0 ? x[row] : zeros(concatenated({1024}, x.features()), x.dtype()));
    try {
      results.push_back(call.invoke());
    } catch (const PythonError&) {
      note_row_of_error(x.row_count() > 0 ? row : -1);
      throw;
    }
  }
  return map_results(results[0].get(), [&](PyObject*, Py_ssize_t i) {
    Arrays pieces;
    for (const Ref& result : results) {
      pieces.push_back(array_in(
          is_array(result.get()) ? result.get() : PySequence_Fast_GET_ITEM(result.get(), i)));
    }
    const Slice real_rows{0, x.row_count()};
    return rule.gives == Rule::Gives::ragged ? to_python(Ragged::from_list(pieces)[real_rows])
                                             : wrap(index(stack(pieces), {real_rows}));
  });
}

bool keeps_dims(const BoundCall& call) { return call.read<bool>("keepdims").get(); }

template <Array (*Function)(const Ragged&, const Axes&, bool)>
std::optional<ArrayOrRagged> reduction(const Ragged& x, const Shape& axes, const BoundCall& call) {
  if (!call.gives_only({"axis", "keepdims"})) return {};
  return Function(x, axes, keeps_dims(call));
}

template <Array (*Function)(const Ragged&, const Axes&, bool, const std::optional<Operand>&)>
std::optional<ArrayOrRagged> extreme(const Ragged& x, const Shape& axes, const BoundCall& call) {
  return Function(x, axes, keeps_dims(call), call.read<std::optional<Operand>>("initial").get());
}

template <Array (*Function)(const Ragged&, const Axes&, bool, double)>
std::optional<ArrayOrRagged> spread(const Ragged& x, const Shape& axes, const BoundCall& call) {
  const char* correction = call.gives("ddof") ? "ddof" : "correction";
  if (!call.gives_only({"axis", "keepdims", correction})) return {};
  return Function(x, axes, keeps_dims(call), call.read<double>(correction).get());
}

template <Ragged (*Function)(const Ragged&, int64_t)>
std::optional<ArrayOrRagged> sweep(const Ragged& x, const Shape& axes, const BoundCall& call) {
  if (!call.gives_only({"axis"}) || axes.size() != 1) return {};
  return Function(x, axes[0]);
}

std::optional<ArrayOrRagged> flipping(const Ragged& x, const Shape& axes,
                                      const BoundCall& /*call*/) {
  return flip(x, axes);
}

Array count_true(const Ragged& x, const Axes& axes, bool keepdims) {
  return sum(x.with_values(astype(x.values(), bool_, false)), axes, keepdims);
}

}  // namespace

Ref along_axes(const Rule& rule, RowBatch* batch, BoundCall& call) {
  const Ref holder = call.arguments[0];
  const Ragged* x = all_rows_in(holder.get());
  const auto varies = [&](const Ref& other) {
    return mentions_varying(other.get()) || is_batched(batch, other.get());
  };
  if (x == nullptr || std::any_of(call.arguments.begin() + 1, call.arguments.end(), varies))
    return {};
  for (const char* parameter : {"out", "where", "prepend", "append"}) {
    if (call.gives(parameter)) return {};
  }
  const Axes given = call.read<Axes>("axis").get();
  const int hidden = batch != nullptr ? 1 : 0;
  const AxisMask mask = checked_axes(call.name(), given, x->ndim() - hidden + rule.added_axes)
                        << hidden;
  if ((mask & 0b11) != 0 && rule.segmented != nullptr) {
    if (auto result = rule.segmented(*x, list_axes(mask), call)) {
      return result_for(batch, std::move(*result), std::string_view(call.name()) == "flip");
    }
  }
  if (batch != nullptr && contains(mask, 1)) return {};
  if (given.is_all() && rule.gives == Rule::Gives::array && !call.gives("keepdims")) {
    call.arguments[0] = wrap(x->values());
    return call.invoke();
  }
  if (contains(mask, 0) || (contains(mask, 1) && rule.gives == Rule::Gives::nothing)) return {};
  if (batch == nullptr)
    call.arguments[call.find("axis")] = without_rows_axis(call["axis"], given.list());
  if (contains(mask, 1)) return each_row_of_ragged(rule, *x, call);
  call.arguments[0] = wrap(x->values());
  return with_rows_of(batch, *x, call.invoke().get());
}

Rules rules_along_axes() {
  using enum Rule::Gives;
  Rules rules = {{"sum", {along_axes, array, reduction<sum>}},
                 {"mean", {along_axes, array, reduction<mean>}},
                 {"any", {along_axes, array, reduction<any>}},
                 {"all", {along_axes, array, reduction<all>}},
                 {"argmax", {along_axes, array, reduction<argmax>}},
                 {"argmin", {along_axes, array, reduction<argmin>}},
                 {"logsumexp", {along_axes, array, reduction<logsumexp>}},
                 {"count_nonzero", {along_axes, array, reduction<count_true>}},
                 {"max", {along_axes, array, extreme<max>}},
                 {"min", {along_axes, array, extreme<min>}},
                 {"var", {along_axes, array, spread<var>}},
                 {"std", {along_axes, array, spread<stddev>}},
                 {"softmax", {along_axes, ragged, sweep<softmax>}},
                 {"log_softmax", {along_axes, ragged, sweep<log_softmax>}},
                 {"cumsum", {along_axes, ragged, sweep<cumsum>}},
                 {"cumulative_sum", {along_axes, ragged, sweep<cumsum>}},
                 {"flip", {along_axes, ragged, flipping}},
                 {"expand_dims", {along_axes, nothing, nullptr, 1}}};
  const auto add = [&](const Rule& rule, std::initializer_list<const char*> names) {
    for (const char* name : names) rules.emplace(name, rule);
  };
  add({along_axes, array}, {"prod", "median", "ptp", "nansum", "nanmean", "nanmax", "nanmin",
                            "nanmedian", "vector_norm", "norm", "topk"});
  add({along_axes, ragged}, {"sort", "argsort", "cumprod", "cumulative_prod", "diff", "roll"});
  add({along_axes, nothing}, {"squeeze", "split", "array_split", "unstack", "repeat"});
  return rules;
}

}  // namespace jiffy::python
