// What the module's functions and Array's methods do when an argument is a Ragged or a row.
//
// The values of a Ragged look like one very long row. So a function that keeps clear of the ragged
// axis is simply called on them. A few that work along it have segmented forms, and the rest are
// called once for each row.
#include <map>

#include "bound_call.h"
#include "core/profiler.h"
#include "jiffy/jiffy.h"
#include "ragged.h"

namespace jiffy::python {
namespace {

const Ragged* all_rows_in(PyObject* object) {
  return is_ragged(object) ? &ragged_in(object) : is_row(object) ? row_in(object).all() : nullptr;
}

bool is_batched(const RowBatch* batch, PyObject* object) {
  return batch != nullptr && is_array(object) && batch->scope.is_batched(array_in(object));
}

// Python's floats keep their precision beside float64.
Array dense_operand(PyObject* object, const Ragged& beside) {
  return to_array(object,
                  {.python_float = real_dtype_of(beside.dtype()) == float64 ? float64 : float32});
}

Ref result_for(RowBatch* batch, ArrayOrRagged result, bool is_view = false) {
  if (batch == nullptr) return wrap_either(std::move(result));
  Ref stand_in = stand_in_for(*batch, std::move(result));
  if (is_view) batch->protect_existing();
  return stand_in;
}

// Applies `change` to an array, or to each of a tuple or list of them.
template <class Change>
Ref map_results(PyObject* results, const Change& change) {
  if (is_array(results)) return change(results, Py_ssize_t{0});
  const Ref items = make_tuple(Py_SIZE(results), [&](Py_ssize_t i) {
    return change(PySequence_Fast_GET_ITEM(results, i), i);
  });
  if (PyList_Check(results)) return Ref::steal(PySequence_List(items.get()));
  return Ref::steal(PyTuple_Type.tp_new(Py_TYPE(results), pack(items).get(), nullptr));
}

Ref with_rows_of(RowBatch* batch, const Ragged& model, PyObject* results) {
  return map_results(results, [&](PyObject* result, Py_ssize_t) {
    const Array& values = array_in(result);
    return result_for(batch, model.with_values(values),
                      &storage_of(values) == &storage_of(model.values()));
  });
}

struct Rule;
using Handler = Ref (*)(const Rule& rule, RowBatch* batch, BoundCall& call);

// A segmented form. Nothing if the call asks for more than it can do.
using Segmented = std::optional<ArrayOrRagged> (*)(const Ragged& x, const Shape& axes,
                                                   const BoundCall& call);

struct Rule {
  // What a function along the ragged axis gives for a Ragged.
  enum class Gives : uint8_t { nothing, array, ragged };

  Handler handler = nullptr;
  Gives gives = Gives::nothing;
  Segmented segmented = nullptr;
  int added_axes = 0;
};

Ref pointwise(const Rule& /*rule*/, RowBatch* batch, BoundCall& call) {
  const bool has_out = call.gives("out");
  if (call.gives("shape") || call.gives("ndmin") ||
      (has_out && (batch != nullptr || !is_ragged(call["out"]))))
    return {};
  if (call.find("condition") >= 0 && !call.gives("x1")) return {};  // It is nonzero.
  const Ref out = has_out ? Ref::borrow(call["out"]) : Ref();
  const Ref result = map_values(
      call.name(), batch, call.arguments, [&](size_t i) { return call.takes_array(i); },
      [&] { return call.invoke(); });
  return result && has_out ? out : result;
}

// An axis argument for the values or for one row, from that for the Ragged.
Ref without_rows_axis(PyObject* given, Dims axes) {
  Shape shifted = axes;
  for (int64_t& axis : shifted) axis -= axis > 0 ? 1 : 0;
  return PyTuple_Check(given) || PyList_Check(given) ? to_python(shifted) : to_python(shifted[0]);
}

Ref each_row_of_ragged(const Rule& rule, const Ragged& x, BoundCall& call) {
  note_looped(call.name(), x.rows());
  std::vector<Ref> results;
  for (int64_t row = 0; row < std::max<int64_t>(x.rows(), 1); ++row) {
    // No rows have their shapes from a row of zeros, long enough for most uses of topk and the
    // like.
    call.arguments[0] =
        wrap(x.rows() > 0 ? x[row] : zeros(concatenated({1024}, x.features()), x.dtype()));
    try {
      results.push_back(call.invoke());
    } catch (const PythonError&) {
      note_row_of_error(x.rows() > 0 ? row : -1);
      throw;
    }
  }
  return map_results(results[0].get(), [&](PyObject*, Py_ssize_t i) {
    Arrays pieces;
    for (const Ref& result : results) {
      pieces.push_back(array_in(
          is_array(result.get()) ? result.get() : PySequence_Fast_GET_ITEM(result.get(), i)));
    }
    const Slice real_rows{0, x.rows()};
    return rule.gives == Rule::Gives::ragged ? to_python(Ragged::from_list(pieces)[real_rows])
                                             : wrap(index(stack(pieces), {real_rows}));
  });
}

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

Ref product(const Rule& /*rule*/, RowBatch* batch, BoundCall& call) {
  return call.gives("out")
             ? Ref()
             : multiply_ragged(batch, call.arguments[0].get(), call.arguments[1].get());
}

// An embedding lookup, or else a function along an axis.
Ref taking(const Rule& rule, RowBatch* batch, BoundCall& call) {
  PyObject* table = call.arguments[0].get();
  if (is_varying(table)) return along_axes(rule, batch, call);
  const Ref holder = call.arguments[1];
  const Ragged* indices = all_rows_in(holder.get());
  if (indices == nullptr || mentions_varying(table) || is_batched(batch, table) ||
      call.gives("out") || is_varying(call["axis"]))
    return {};
  const std::optional<int64_t> axis = call.read<std::optional<int64_t>>("axis").get();
  if (axis && checked_axis("take", *axis, to_array(table).ndim()) != 0) return {};
  call.arguments[1] = wrap(indices->values());
  return with_rows_of(batch, *indices, call.invoke().get());
}

Ref joining(const Rule& rule, RowBatch* batch, BoundCall& call) {
  PyObject* given = call.arguments[0].get();
  if (!call.gives_only({"axis"}) || !PyLong_Check(call["axis"]) ||
      (!PyList_Check(given) && !PyTuple_Check(given)))
    return {};
  const Ref items = Ref::steal(PySequence_Tuple(given));
  std::vector<Ragged> parts;
  for (PyObject* item :
       std::span(PySequence_Fast_ITEMS(items.get()), PyTuple_GET_SIZE(items.get()))) {
    if (const Ragged* rows = all_rows_in(item)) {
      parts.push_back(*rows);
    } else if (batch != nullptr && is_array(item) && array_in(item).ndim() > 0) {
      parts.push_back(batch->as_ragged(array_in(item)));
    } else if (batch == nullptr && to_array(item).ndim() > 1) {
      parts.push_back(uniform_rows(to_array(item)));
    } else {
      return {};
    }
  }
  const int hidden = batch != nullptr ? 1 : 0;
  const int axis = hidden + checked_axis(call.name(), call.read<int64_t>("axis").get(),
                                         parts[0].ndim() - hidden + rule.added_axes);
  if (rule.added_axes > 0) {
    if (axis < 2) return {};
    for (Ragged& part : parts) part = part.with_values(expand_dims(part.values(), axis - 1));
  }
  return result_for(batch, concat(parts, axis));
}

// Of the features alone: the new shape starts with the row's length, or a -1 that comes to it.
Ref reshaping(const Rule& /*rule*/, RowBatch* batch, BoundCall& call) {
  const Ragged* x = batch != nullptr ? all_rows_in(call.arguments[0].get()) : nullptr;
  PyObject* given = call["shape"];
  if (x == nullptr || !call.gives_only({"shape"}) || !PyTuple_Check(given) ||
      PyTuple_GET_SIZE(given) == 0)
    return {};
  Shape shape = {x->values().shape()[0]};
  for (Py_ssize_t i = 1; i < PyTuple_GET_SIZE(given); ++i) {
    if (!PyLong_CheckExact(PyTuple_GET_ITEM(given, i))) return {};
    shape.push_back(
        Caster<int64_t>({"reshape", nullptr, {PySequence_Fast_ITEMS(given) + i, 1}, 0}).get());
  }
  PyObject* first = PyTuple_GET_ITEM(given, 0);
  if (is_length(first)) {
    if (!std::ranges::equal(Box<LengthState>::value_in(first).lengths, bounds_of(x->lengths())))
      return {};
    // An empty row leaves a -1 open, and so raises.
    if (std::ranges::count(shape, -1) > 0 &&
        std::ranges::count(Box<LengthState>::value_in(first).lengths, 0) > 0)
      return {};
  } else if (!PyLong_CheckExact(first) ||
             check(PyObject_RichCompareBool(first, to_python(int64_t{-1}).get(), Py_EQ)) == 0 ||
             std::ranges::any_of(Dims(shape).slice(1, shape.size()),
                                 [](int64_t extent) { return extent <= 0; }) ||
             checked_element_count("reshape", Dims(shape).slice(1, shape.size()), x->dtype()) !=
                 element_count(x->features())) {
    return {};
  }
  return result_for(batch, x->with_values(reshape(x->values(), shape)), true);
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

std::map<std::string_view, Rule> make_rules() {
  using enum Rule::Gives;
  std::map<std::string_view, Rule> rules = {
      {"sum", {along_axes, array, reduction<sum>}},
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
      {"expand_dims", {along_axes, nothing, nullptr, 1}},
      {"take", {taking, array}},
      {"matmul", {product}},
      {"concat", {joining}},
      {"stack", {joining, nothing, nullptr, 1}},
      {"reshape", {reshaping}}};
  const auto add = [&](const Rule& rule, std::initializer_list<const char*> names) {
    for (const char* name : names) rules.emplace(name, rule);
  };
#define JIFFY_NAME(name, Definition) #name,
  add({pointwise}, {JIFFY_UNARY_OPS(JIFFY_NAME) JIFFY_BINARY_OPS(JIFFY_NAME)});
#undef JIFFY_NAME
  add({pointwise},
      {"sign",          "nextafter",  "pow",        "where",     "clip",     "round",   "deg2rad",
       "rad2deg",       "sinc",       "fabs",       "divmod",    "modf",     "isclose", "heaviside",
       "isposinf",      "isneginf",   "nan_to_num", "asarray",   "array",    "astype",  "copy",
       "stop_gradient", "empty_like", "zeros_like", "ones_like", "full_like"});
  add({along_axes, array}, {"prod", "median", "ptp", "nansum", "nanmean", "nanmax", "nanmin",
                            "nanmedian", "vector_norm", "norm", "topk"});
  add({along_axes, ragged}, {"sort", "argsort", "cumprod", "cumulative_prod", "diff", "roll"});
  add({along_axes, nothing}, {"squeeze", "split", "array_split", "unstack"});
  return rules;
}

const std::map<std::string_view, Rule>& all_rules() {
  static const auto* const rules = new std::map<std::string_view, Rule>(make_rules());
  return *rules;
}

const Rule* find_rule(std::string_view name) {
  const auto found = all_rules().find(name);
  return found == all_rules().end() ? nullptr : &found->second;
}

// Transforms, tree functions and Ragged's own methods see to such arguments themselves.
bool is_aware(const Signature& signature) {
  const std::string_view name = signature.name;
  const auto is_ragged_type = [](const Annotation& type) {
    return std::string_view(type.name) == "Ragged";
  };
  return (name.starts_with('_') && !name.starts_with("__") && !name.ends_with("_loss")) ||
         name == "scan" || std::ranges::any_of(signature.annotations, is_ragged_type);
}

}  // namespace

bool takes_ragged(std::string_view name) {
  const Rule* rule = find_rule(name);
  return rule != nullptr && rule->handler != reshaping;
}

std::vector<std::string> names_taking_ragged() {
  std::vector<std::string> names;
  for (const auto& [name, rule] : all_rules()) {
    if (takes_ragged(name)) names.emplace_back(name);
  }
  return names;
}

Ref map_values(const char* name, RowBatch* batch, std::span<Ref> operands,
               const std::function<bool(size_t)>& is_operand,
               const std::function<Ref()>& function) {
  std::optional<Ragged> model;
  for (const Ref& operand : operands) {
    const Ragged* rows = all_rows_in(operand.get());
    if (rows == nullptr && mentions_varying(operand.get())) return {};
    if (rows == nullptr) continue;
    if (!model) model = *rows;
    if (batch != nullptr && (rows->ndim() != model->ndim() || !have_same_rows(*rows, *model)))
      return {};
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    PyObject* operand = operands[i].get();
    if (const Ragged* rows = all_rows_in(operand)) {
      operands[i] = wrap(beside_values(name, *model, *rows));
      continue;
    }
    if (Scalar scalar; !is_operand(i) || operand == Py_None || to_scalar(operand, scalar)) {
      if (is_batched(batch, operand)) return {};
      continue;
    }
    const Array dense = dense_operand(operand, *model);
    const std::optional<Array> whole =
        batch != nullptr ? batch->as_operand(dense, model->ndim() - 1) : dense;
    if (!whole) return {};
    const Array beside = beside_values(name, *model, *whole);
    if (beside.block() != dense.block()) operands[i] = wrap(beside);
  }
  return with_rows_of(batch, *model, function().get());
}

Ref multiply_ragged(RowBatch* batch, PyObject* x, PyObject* y) {
  const Ragged* left = all_rows_in(x);
  const Ragged* right = all_rows_in(y);
  if (batch == nullptr) {
    if (left == nullptr || right != nullptr) {
      fail<TypeError>(
          "matmul: a Ragged can be only on the left, of a dense vector or matrix. For other "
          "products, use vmap");
    }
    return to_python(matmul(*left, dense_operand(y, *left)));
  }
  if (left == nullptr || (right == nullptr && mentions_varying(y))) return {};
  std::optional<ArrayOrRagged> result =
      batch->multiply(*left, right != nullptr ? ArrayOrRagged(*right) : dense_operand(y, *left));
  return result ? stand_in_for(*batch, std::move(*result)) : Ref();
}

PyObject* call_while_ragged(const Route& route, PyObject* self, PyObject* const* arguments,
                            Py_ssize_t count, PyObject* keywords) {
  const std::span<PyObject* const> given(
      arguments, count + (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0));
  const auto varies = [](PyObject* x) { return !is_array(x) && mentions_varying(x); };
  if (!((route.is_method && is_varying(self)) || std::ranges::any_of(given, varies)) ||
      is_aware(*route.signature)) {
    return route.current(self, arguments, count, keywords);
  }
  return guarded([&] {
    const Signature& signature = *route.signature;
    const profiler::Turn visit(signature.public_name());
    std::vector<PyObject*> all = {route.is_method ? self : Py_None};
    all.insert(all.end(), given.begin(), given.end());
    RowBatch* batch = batch_among(all);
    const bool is_other_method =
        route.is_method && ((!is_array(self) && !is_varying(self)) || signature.name == "sort");
    const Rule* rule = is_other_method ? nullptr : find_rule(signature.name);
    if (rule != nullptr) {
      BoundCall call(route, self, arguments, count, keywords);
      const bool writes = signature.name == "nan_to_num" && call.gives("copy");
      if (Ref result = writes ? Ref() : rule->handler(*rule, batch, call)) return result;
    }
    if (batch == nullptr) {
      fail<TypeError>(signature.public_name(), ": cannot take a Ragged",
                      rule != nullptr ? " with these arguments" : "",
                      ". Use vmap over its rows, its values, or its to_padded()");
    }
    return loop_over_rows(signature.public_name(), *batch, all, [&](PyObject* row) {
      PyObject* const* items = PySequence_Fast_ITEMS(row);
      return Ref::steal(
          route.current(route.is_method ? items[0] : self, items + 1, count, keywords));
    });
  });
}

}  // namespace jiffy::python
