#include "binding/compile/python_caller.h"

#include <algorithm>

#include "binding/array/scalars.h"
#include "binding/compile/audit.h"
#include "compiler/recording.h"

namespace jiffy::python {
namespace {

using Use = ObjectTemplate::Use;

bool holds_only_values(PyObject* object) {
  std::vector<PyObject*> held;
  list_referents(object, held);
  return std::ranges::all_of(held, is_plain_value);
}

// How a replay comes by one object of the result. `given` are the objects that `sources` became.
Use use_of(PyObject* object, AccessTracker& accesses, std::span<const Ref> given,
           std::vector<Role>& roles) {
  const bool is_old = accesses.is_old(object);
  if (accesses.is_given(object) && !is_old) {
    const auto position = std::ranges::find(given, object, &Ref::get) - given.begin();
    return {Use::Kind::replaced, -1 - static_cast<int>(position)};
  }
  if (is_array(object) && !is_old) {
    roles.push_back(role_of(object));
    return {Use::Kind::replaced, static_cast<int>(roles.size()) - 1};
  }
  const ObjectKind object_kind = object_kind_of(object);
  const bool is_constant = is_plain_value(object) || PyType_Check(object) || PyCode_Check(object) ||
                           (!is_python_class(Py_TYPE(object)) &&
                            (object_kind == ObjectKind::value ||
                             (object_kind == ObjectKind::frozen && holds_only_values(object))));
  if (is_old || is_constant) return {Use::Kind::kept};
  if (making_of(Py_TYPE(object)) == Making::impossible)
    throw Refusal(join({"it returns ", describe(object, {}), ", which a replay cannot make"}));
  accesses.read(object, Depth::items);
  return {Use::Kind::remade};
}

}  // namespace

int AuditedState::traverse(visitproc visit, void* arg) const {
  for (const Ref& object : objects) Py_VISIT(object.get());
  for (const Ref& alias : aliases) Py_VISIT(alias.get());
  const int status = guards.traverse(visit, arg);
  return status != 0 ? status : result.traverse(visit, arg);
}

compiler::Context::Change AuditedState::change() const {
  if (!aliases_differ) return guards.change();
  return {{"its arguments are by turns different objects that it also reaches from outside"}, true};
}

bool AuditedState::is_abandoned() const {
  return std::ranges::any_of(objects, [&](const Ref& object) {
    std::pair<PyObject*, Py_ssize_t> ours = {object.get(), 0};
    const auto count = [](PyObject* held, void* sought) {
      auto& [target, references] = *static_cast<decltype(ours)*>(sought);
      references += held == target ? 1 : 0;
      return 0;
    };
    if (PyType_Check(object.get()) || PyMethod_Check(object.get())) return false;
    traverse(count, &ours);
    return Py_REFCNT(object.get()) == ours.second;
  });
}

bool AuditedState::has_same_aliases(std::span<PyObject* const> sources) {
  const auto fits = [&](PyObject* source, const Ref& alias) {
    return alias ? source == alias.get() : !std::ranges::binary_search(outside, source);
  };
  aliases_differ = !outside.empty() && !std::ranges::equal(sources, aliases, fits);
  return !aliases_differ;
}

bool PythonCaller::fits(compiler::Context& context) const {
  auto& state = static_cast<AuditedState&>(context);
  return state.has_same_aliases({arguments_.sources.begin(), arguments_.sources.end()}) &&
         state.holds();
}

std::unique_ptr<compiler::Context> PythonCaller::audit() {
  auto state = std::make_unique<AuditedState>();
  for (PyObject* object : arguments_.objects) state->objects.push_back(Ref::borrow(object));
  Audit audit(state->guards);
  std::vector<Ref> given;
  result = arguments_.call_plainly(function_, [&](const Arguments& seen) {
    audit.attempt([&] {
      if (seen.has_ragged) throw Refusal("it uses a Ragged");
      for (PyObject* object : seen.objects) audit.accesses.mark_old(object);
      for (PyObject* source : seen.sources) {
        if (is_scalar(source)) state->promoted.push_back(static_cast<int>(given.size()));
        given.push_back(Ref::borrow(source));
        audit.accesses.mark_given(source);
      }
    });
    const size_t keywords = seen.keywords != nullptr ? PyTuple_GET_SIZE(seen.keywords) : 0;
    audit.start(function_, {{seen.values.begin(), seen.values.end()}, keywords});
  });
  audit.finish();
  std::erase_if(state->promoted, [&](int position) { return is_scalar(given[position].get()); });
  audit.attempt([&] {
    for (const Ref& source : given) {  // All that an alias holds is from outside too.
      std::vector<PyObject*> ignored;
      if (!audit.accesses.is_old(source.get())) continue;
      audit.accesses.read(source.get(), Depth::items);
      audit.accesses.read_attributes(source.get(), ignored);
    }
    state->result = ObjectTemplate(result.get(), [&](PyObject* object) {
      return use_of(object, audit.accesses, given, state->roles);
    });
  });
  state->aliases.resize(arguments_.sources.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (audit.accesses.is_old(given[i].get())) state->aliases[i] = given[i];
  }
  state->outside = audit.accesses.list_old_containers_and_arrays();
  state->guards.seal();
  state->refusal = audit.refusal;
  if (!state->refusal && !state->holds()) state->refusal = state->change().reason;
  return state;
}

void PythonCaller::record(compiler::Context& context, compiler::Recording& recording) {
  const auto& state = static_cast<const AuditedState&>(context);
  result = arguments_.call_with(function_, recording.stand_ins(),
                                [&](int source) { return bool(state.aliases[source]); });
  std::vector<Array> outputs(state.roles.size());
  if (const std::vector<Ref> objects = state.result.match(result.get()); !objects.empty()) {
    state.result.for_each_replaced(objects, [&](int slot, PyObject* object) {
      if (slot >= 0 && is_array(object)) outputs[slot] = array_in(object);
    });
  }
  if (!context.holds() || !std::ranges::all_of(outputs, &Array::defined)) {
    recording.refuse("what it reads changed while it was recorded");
    return;
  }
  result = Ref();
  Results results;
  for (Array& x : recording.finish(std::move(outputs))) results.push_back(std::move(x));
  take(state, results);
}

void PythonCaller::take(const compiler::Context& context, Results& results) {
  const auto& state = static_cast<const AuditedState&>(context);
  for (const int position : state.promoted) make_parameter(arguments_.sources[position]);
  result = state.result.make([&](int slot) {
    return slot >= 0 ? wrap_as(state.roles[slot], std::move(results[slot]))
                     : arguments_.source(-1 - slot);
  });
}

void PythonCaller::stays_eager(const compiler::Reason& reason) {
  if (!strictness_.is_strict && std::exchange(strictness_.has_warned, true)) return;
  call(import_attribute("jiffy._compile", "report").get(),
       Ref::steal(Py_BuildValue("(OsNiO)", function_, reason.text.c_str(),
                                PyUnicode_FromString(reason.file.c_str()), reason.line,
                                strictness_.is_strict ? Py_True : Py_False))
           .get());
}

}  // namespace jiffy::python
