// What the module's functions and Array's methods do when an argument is a Ragged or a row: each
// family's arguments are read for its rule. No result means that the rule does not cover the call.
#include "binding/bound_call.h"
#include "binding/ragged/call.h"
#include "binding/trees/builtin_values.h"
#include "core/profiler.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

std::span<PyObject* const> items_of(PyObject* tuple) {
  return {PySequence_Fast_ITEMS(tuple), static_cast<size_t>(tuple_size(tuple))};
}

bool any_varies(std::span<const Ref> objects) {
  return std::ranges::any_of(objects, [](const Ref& x) { return mentions_varying(x.get()); });
}

Ref elementwise(PythonCall& ragged, BoundCall& call) {
  const bool has_out = call.gives("out");
  if (call.gives("shape") || call.gives("ndmin") ||
      (has_out && (ragged.batch != nullptr || !is_ragged(call["out"]))))
    return {};
  if (call.find("condition") >= 0 && !call.gives("x1")) return {};  // It is nonzero.
  const Ref out = has_out ? Ref::borrow(call["out"]) : Ref();
  const Ref result = ragged.map_values(
      call.arguments, [&](size_t i) { return call.takes_array(i); }, [&] { return call.invoke(); });
  return result && has_out ? out : result;
}

Ref along_axes(const RaggedRule& rule, PythonCall& ragged, BoundCall& call) {
  const Ref holder = call.arguments[0];
  const Ragged* x = all_rows_in(holder.get());
  if (x == nullptr) return {};
  AxisOptions options;
  bool has_initial = false;
  bool has_correction = false;
  for (int i = 1; i < std::ssize(call.arguments); ++i) {
    if (!call.is_given(i)) continue;
    const std::string_view name = call.parameter(i);
    PyObject* argument = call.arguments[i].get();
    if (mentions_varying(argument) || is_batched(ragged.batch, argument) || name == "out" ||
        name == "where" || name == "prepend" || name == "append")
      return {};
    if (name == "keepdims") {
      options.keepdims = call.read<bool>("keepdims").get();
    } else if (name == "initial") {
      has_initial = true;
    } else if ((name == "ddof" || name == "correction") && !std::exchange(has_correction, true)) {
      options.correction = call.read<double>(call.parameter(i)).get();
    } else {
      options.has_others |= name != "axis";
    }
  }
  const auto dense = [&](const Array& values, const Axes& axes) {
    if (ragged.batch == nullptr && !axes.is_all() && ragged.looped_row <= 0) {
      Ref& axis = call.arguments[call.find("axis")];
      const bool is_one = !PyTuple_Check(axis.get()) && !PyList_Check(axis.get());
      axis = is_one && axes.list().size() == 1 ? to_python(axes.list()[0])
                                               : to_python(Shape(axes.list()));
    }
    call.arguments[0] = wrap(values);
    return ragged.arrays_in(call.invoke());
  };
  const auto run = [&](const std::optional<Operand>& initial) {
    options.initial = initial;
    return ragged.deliver(
        ragged.along_axes(rule, *x, call.read<Axes>("axis").get(), options, std::cref(dense)));
  };
  try {
    return has_initial ? run(call.read<std::optional<Operand>>("initial").get()) : run({});
  } catch (const PythonError&) {
    if (ragged.looped_row) note_row_of_error(*ragged.looped_row);
    throw;
  }
}

Ref take(const RaggedRule& rule, PythonCall& ragged, BoundCall& call) {
  PyObject* table = call.arguments[0].get();
  if (is_varying(table)) return along_axes(rule, ragged, call);
  const Ref holder = call.arguments[1];
  const Ragged* indices = all_rows_in(holder.get());
  if (indices == nullptr || mentions_varying(table) || call.gives("out") ||
      is_varying(call["axis"]))
    return {};
  const std::optional<int64_t> axis = call.read<std::optional<int64_t>>("axis").get();
  return ragged.deliver(ragged.take(axis || is_array(table) ? to_array(table) : Array(), *indices,
                                    axis, [&](const Array& values) {
                                      call.arguments[1] = wrap(values);
                                      return ragged.arrays_in(call.invoke());
                                    }));
}

Ref take_along_axis(const PythonCall& ragged, const BoundCall& call) {
  const Ragged* x = all_rows_in(call.arguments[0].get());
  const Ragged* indices = all_rows_in(call.arguments[1].get());
  if (x == nullptr || indices == nullptr || !PyLong_Check(call["axis"])) return {};
  return ragged.deliver(ragged.take_along_axis(*x, *indices, call.read<int64_t>("axis").get()));
}

Ref join_parts(const RaggedRule& rule, const PythonCall& ragged, const BoundCall& call) {
  PyObject* given = call.arguments[0].get();
  if (!call.gives_only({"axis"}) || !PyLong_Check(call["axis"]) ||
      (!PyList_Check(given) && !PyTuple_Check(given)))
    return {};
  const Ref items = Ref::steal(PySequence_Tuple(given));
  RaggedCall::Operands parts;
  for (PyObject* item : items_of(items.get())) {
    const Ragged* rows = all_rows_in(item);
    if (rows == nullptr && ragged.batch != nullptr && !is_array(item)) return {};
    parts.push_back({rows, rows != nullptr ? Array() : dense_operand(item)});
  }
  return ragged.deliver(ragged.join(rule, parts, call.read<int64_t>("axis").get()));
}

Ref loss(PythonCall& ragged, BoundCall& call) {
  const Ref holders[] = {call.arguments[0], call.arguments[1]};
  const Ragged* x = all_rows_in(holders[0].get());
  const Ragged* target = all_rows_in(holders[1].get());
  if (Scalar scalar; x == nullptr || (target == nullptr && !to_scalar(call["target"], scalar)))
    return {};
  const std::string reduction = call.read<std::string>("reduction").get();
  if (any_varies(std::span(call.arguments).subspan(2))) return {};
  return ragged.deliver(ragged.loss(
      *x, target, reduction, [&](const Array& values, const Array& targets, std::string_view how) {
        call.arguments[0] = wrap(values);
        if (targets.defined()) call.arguments[1] = wrap(targets);
        if (how != reduction) call.arguments[call.find("reduction")] = to_python(std::string(how));
        return ragged.arrays_in(call.invoke());
      }));
}

Ref reshape(const PythonCall& ragged, const BoundCall& call) {
  const Ragged* x = all_rows_in(call.arguments[0].get());
  PyObject* shape = call["shape"];
  if (x == nullptr || !call.gives_only({"shape"}) || !PyTuple_Check(shape) ||
      tuple_size(shape) == 0)
    return {};
  const auto extent = [](PyObject* item) {
    return Caster<int64_t>({"reshape", nullptr, {&item, 1}, 0}).get();
  };
  Shape features;
  for (PyObject* item : items_of(shape).subspan(1)) {
    if (!PyLong_CheckExact(item)) return {};
    features.push_back(extent(item));
  }
  PyObject* first = items_of(shape)[0];
  if (is_length(first)) return ragged.deliver(ragged.reshape(*x, lengths_in(first), features));
  if (!PyLong_CheckExact(first) || extent(first) != -1) return {};
  return ragged.deliver(ragged.reshape(*x, {}, features));
}

Ref arange(const PythonCall& ragged, BoundCall& call) {
  const Ref length = call.arguments[0];
  if (!is_length(length.get()) || !call.gives_only({"dtype"}) || is_varying(call["dtype"]))
    return {};
  return ragged.deliver(ragged.arange(lengths_in(length.get()), [&](int64_t longest) {
    call.arguments[0] = to_python(longest);
    return array_in(call.invoke().get());
  }));
}

Ref fill(const RaggedRule& rule, const PythonCall& ragged, BoundCall& call) {
  Ref& shape = call.arguments[call.find("shape")];
  const Ref given = PyTuple_Check(shape.get()) ? shape : pack(shape);
  const Py_ssize_t ndim = tuple_size(given.get());
  if (ndim == 0 || !is_length(items_of(given.get())[0])) return {};
  shape = make_tuple(
      ndim, [&](Py_ssize_t i) { return i == 0 ? to_python(int64_t{1}) : item(given.get(), i); });
  const auto reaches_first_axis = [&](const Ref& a) {
    return is_array(a.get()) && array_in(a.get()).ndim() == ndim &&
           array_in(a.get()).shape()[0] != 1;
  };
  if (any_varies(call.arguments) || std::ranges::any_of(call.arguments, reaches_first_axis))
    return {};
  return ragged.deliver(ragged.fill(rule, lengths_in(items_of(given.get())[0]),
                                    [&] { return array_in(call.invoke().get()); }));
}

Ref by_rule(const RaggedRule& rule, RowBatch* batch, BoundCall& call) {
  using Family = RaggedRule::Family;
  PythonCall ragged(call.name(), batch);
  switch (rule.family) {
    case Family::elementwise:
      return elementwise(ragged, call);
    case Family::along_axes:
      return along_axes(rule, ragged, call);
    case Family::take:
      return take(rule, ragged, call);
    case Family::take_along_axis:
      return take_along_axis(ragged, call);
    case Family::matmul:
      if (call.gives("out")) return {};
      return ragged.multiply(call.arguments[0].get(), call.arguments[1].get());
    case Family::join:
      return join_parts(rule, ragged, call);
    case Family::loss:
      return loss(ragged, call);
    case Family::reshape:
      return reshape(ragged, call);
    case Family::arange:
      return arange(ragged, call);
    case Family::fill:
      return fill(rule, ragged, call);
  }
  return {};
}

const RaggedRule* find_rule(std::string_view name) {
  const auto found = ragged_rules().find(name);
  return found == ragged_rules().end() ? nullptr : &found->second;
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
  const RaggedRule* rule = find_rule(name);
  return rule != nullptr && rule->takes_whole();
}

Results PythonCall::arrays_in(Ref returned) {
  Results arrays;
  if (is_array(returned.get())) {
    arrays.push_back(array_in(returned.get()));
    return arrays;
  }
  const Ref items =
      is_plain_sequence(returned.get()) ? Ref::steal(PySequence_Tuple(returned.get())) : Ref();
  if (!items || !std::ranges::all_of(items_of(items.get()), is_array)) {
    fail<TypeError>("operator: the other operand makes a ", type_name(returned.get()),
                    " of a Ragged's values. Convert it with asarray first");
  }
  for (PyObject* item : items_of(items.get())) arrays.push_back(array_in(item));
  sequence_ = std::move(returned);
  return arrays;
}

Ref PythonCall::deliver(Outcome&& outcome) const {
  if (!outcome) return {};
  const auto object = [&](Py_ssize_t i) {
    ArrayOrRagged& value = outcome->values[i];
    return batch != nullptr ? stand_in_for(*batch, std::move(value))
                            : wrap_either(std::move(value));
  };
  Ref result = sequence_
                   ? sequence_like(sequence_.get(), make_tuple(outcome->values.size(), object))
                   : object(0);
  if (batch != nullptr && outcome->are_views) batch->protect_existing();
  return result;
}

Ref PythonCall::multiply(PyObject* x, PyObject* y) const {
  const Ragged* left = all_rows_in(x);
  const Ragged* right = all_rows_in(y);
  if (batch != nullptr && right == nullptr && mentions_varying(y)) return {};
  const bool reads_array = left != nullptr && right == nullptr;
  return deliver(matmul({left}, {right, reads_array ? dense_operand(y) : Array()}));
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
    detail::SmallVector<PyObject*, 8> all = {route.is_method ? self : Py_None};
    all.append(given.data(), given.data() + given.size());
    RowBatch* batch = batch_among(all);
    const bool is_other_method =
        route.is_method && ((!is_array(self) && !is_varying(self)) || signature.name == "sort");
    const RaggedRule* rule = is_other_method ? nullptr : find_rule(signature.name);
    // The rules for lengths need at least one row.
    if (rule != nullptr && !rule->takes_whole() && (batch == nullptr || batch->size() == 0))
      rule = nullptr;
    if (rule != nullptr) {
      BoundCall call(route, self, arguments, count, keywords);
      const bool writes = signature.name == "nan_to_num" && call.gives("copy");
      if (Ref result = writes ? Ref() : by_rule(*rule, batch, call)) return result;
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
