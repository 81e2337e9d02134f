// What the module's functions and Array's methods do when an argument is a Ragged or a row.
#include "binding/ragged/rules.h"
#include "core/element.h"
#include "core/profiler.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

Array dense_operand(PyObject* object) { return to_array(object, {.python_float = weak_float64}); }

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
      parts.push_back(uniform_rows(dense_operand(item)));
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
  const Ragged* x = all_rows_in(call.arguments[0].get());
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
    if (!std::ranges::equal(lengths_in(first), bounds_of(x->lengths()))) return {};
    // An empty row leaves a -1 open, and so raises.
    if (std::ranges::count(shape, -1) > 0 && std::ranges::count(lengths_in(first), 0) > 0)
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

// With indices for each element, along a feature.
Ref taking_along(const Rule& /*rule*/, RowBatch* batch, BoundCall& call) {
  const Ref holders[] = {call.arguments[0], call.arguments[1]};
  const Ragged* x = all_rows_in(holders[0].get());
  const Ragged* indices = all_rows_in(holders[1].get());
  if (x == nullptr || indices == nullptr || !PyLong_Check(call["axis"]) ||
      (batch != nullptr && !have_same_rows(*x, *indices)))
    return {};
  const int hidden = batch != nullptr ? 1 : 0;
  const int axis =
      hidden + checked_axis(call.name(), call.read<int64_t>("axis").get(), x->ndim() - hidden);
  if (axis < 2) return {};
  const Array& picks = beside_values(call.name(), *x, *indices);
  return result_for(batch, x->with_values(take_along_axis(x->values(), picks, axis - 1)));
}

// A whole Ragged's loss is over all its elements, and under vmap each row has its own.
Ref loss(const Rule& /*rule*/, RowBatch* batch, BoundCall& call) {
  const Ref holder = call.arguments[0];
  const Ragged* x = all_rows_in(holder.get());
  if (x == nullptr) return {};
  if (const Ragged* target = all_rows_in(call["target"])) {
    if (batch != nullptr && !have_same_rows(*x, *target)) return {};
    Ref values = wrap(beside_values(call.name(), *x, *target));
    call.arguments[1] = std::move(values);
  } else if (Scalar scalar; !to_scalar(call["target"], scalar)) {
    return {};
  }
  call.arguments[0] = wrap(x->values());
  const std::string reduction = call.read<std::string>("reduction").get();
  const bool is_for_each_row = batch != nullptr && (reduction == "mean" || reduction == "sum");
  if (is_for_each_row) call.arguments[call.find("reduction")] = to_python(std::string("none"));
  if (std::ranges::any_of(call.arguments, [](const Ref& a) { return is_varying(a.get()); }))
    return {};
  Ref result = call.invoke();
  if (reduction == "none") return with_rows_of(batch, *x, result.get());
  if (!is_for_each_row) return result;
  const Ragged each = x->with_values(array_in(result.get()));
  if (computed_as(each.dtype()) != each.dtype()) return {};  // It would be rounded twice.
  const Shape axes = list_axes(checked_axes(call.name(), {}, x->ndim() - 1) << 1);
  return result_for(batch, reduction == "mean" ? mean(each, axes) : sum(each, axes));
}

// `arange(length)`.
Ref counting(const Rule& /*rule*/, RowBatch* batch, BoundCall& call) {
  if (!is_length(call["start"]) || !call.gives_only({"dtype"}) || is_varying(call["dtype"]))
    return {};
  const std::optional<Ragged> places = count_up_to(call["start"]);
  if (!places) return {};
  call.arguments[0] = to_python(std::ranges::max(lengths_in(call["start"])));
  return result_for(batch, take(array_in(call.invoke().get()), *places));
}

// An array of shape (length, ...) that is the same all along the row.
Ref filling(const Rule& /*rule*/, RowBatch* batch, BoundCall& call) {
  Ref& shape = call.arguments[call.find("shape")];
  const Ref given = PyTuple_Check(shape.get()) ? shape : pack(shape);
  const Py_ssize_t ndim = tuple_size(given.get());
  if (ndim == 0 || !is_length(item(given.get(), 0).get())) return {};
  const Array lengths = lengths_array(item(given.get(), 0).get());
  shape = make_tuple(
      ndim, [&](Py_ssize_t i) { return i == 0 ? to_python(int64_t{1}) : item(given.get(), i); });
  if (std::ranges::min(bounds_of(lengths)) < 0 ||
      std::ranges::any_of(call.arguments, [](const Ref& a) { return mentions_varying(a.get()); }))
    return {};
  const auto reaches_first_axis = [&](const Ref& a) {
    return is_array(a.get()) && array_in(a.get()).ndim() == ndim &&
           array_in(a.get()).shape()[0] != 1;
  };
  if (std::ranges::any_of(call.arguments, reaches_first_axis)) return {};
  const Array one = array_in(call.invoke().get());
  const Array offsets =
      offsets_from(batch->size(), [&](int64_t row) { return bounds_of(lengths)[row]; });
  const Array values = segment_broadcast(squeeze(batch->scope.value_of(one, 0), 1), offsets);
  return result_for(batch, Ragged(detail::Checked(), values, offsets),
                    std::string_view(call.name()) == "broadcast_to");
}

Rules make_rules() {
  using enum Rule::Gives;
  Rules rules = {{"take_along_axis", {taking_along}},
                 {"_mse_loss", {loss}},
                 {"_huber_loss", {loss}},
                 {"arange", {.handler = counting, .is_for_rows_only = true}},
                 {"take", {taking, array}},
                 {"matmul", {product}},
                 {"concat", {joining}},
                 {"stack", {joining, nothing, nullptr, 1}},
                 {"reshape", {.handler = reshaping, .is_for_rows_only = true}}};
  rules.merge(rules_along_axes());
  const auto add = [&](const Rule& rule, std::initializer_list<const char*> names) {
    for (const char* name : names) rules.emplace(name, rule);
  };
#define JIFFY_NAME(name, Definition) #name,
  add({pointwise}, {JIFFY_UNARY_OPS(JIFFY_NAME) JIFFY_BINARY_OPS(JIFFY_NAME)});
#undef JIFFY_NAME
  add({.handler = filling, .is_for_rows_only = true}, {"zeros", "ones", "full", "broadcast_to"});
  add({pointwise},
      {"sign",          "nextafter",  "pow",        "where",     "clip",     "round",   "deg2rad",
       "rad2deg",       "sinc",       "fabs",       "divmod",    "modf",     "isclose", "heaviside",
       "isposinf",      "isneginf",   "nan_to_num", "asarray",   "array",    "astype",  "copy",
       "stop_gradient", "empty_like", "zeros_like", "ones_like", "full_like"});
  return rules;
}

const Rules& all_rules() {
  static const auto* const rules = new Rules(make_rules());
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
  return rule != nullptr && !rule->is_for_rows_only;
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
    const Array dense = dense_operand(operand);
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
    return to_python(matmul(*left, dense_operand(y)));
  }
  if (left == nullptr || (right == nullptr && mentions_varying(y))) return {};
  std::optional<ArrayOrRagged> result =
      batch->multiply(*left, right != nullptr ? ArrayOrRagged(*right) : dense_operand(y));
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
    // The rules for lengths need at least one row.
    if (rule != nullptr && rule->is_for_rows_only && (batch == nullptr || batch->size() == 0))
      rule = nullptr;
    if (rule != nullptr) {
      BoundCall call(route, self, arguments, count, keywords);
      const bool writes = signature.name == "nan_to_num" && call.gives("copy");
      if (Ref result = writes ? Ref() : rule->handler(*rule, batch, call)) return result;
    }
    if (batch == nullptr && signature.name == "stop_gradient")  // It takes trees of Raggeds.
      return Ref::steal(route.current(self, arguments, count, keywords));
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
