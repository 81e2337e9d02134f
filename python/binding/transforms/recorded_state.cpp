#include "binding/transforms/recorded_state.h"

#include <algorithm>

#include "binding/array/conversion.h"
#include "binding/exchange/sharing.h"
#include "binding/trees/module_object.h"
#include "binding/trees/objects.h"

namespace jiffy::python {
namespace {

int collect_frame(PyObject* frames, PyFrameObject* frame, int event, PyObject* argument) {
  if (event == PyTrace_C_CALL && PyCFunction_Check(argument)) {
    PyObject* owner = PyCFunction_GET_SELF(argument);
    if (owner != nullptr && !is_array(owner) && !PyList_Check(owner) && !PyDict_Check(owner))
      return PyList_Append(frames, owner);
  }
  return event == PyTrace_CALL ? PyList_Append(frames, reinterpret_cast<PyObject*>(frame)) : 0;
}

}  // namespace

FrameCollector::FrameCollector()
    : frames(Ref::steal(PyList_New(0))),
      previous_function_(PyThreadState_Get()->c_profilefunc),
      previous_argument_(Ref::borrow(PyThreadState_Get()->c_profileobj)) {
  PyEval_SetProfile(collect_frame, frames.get());
}

FrameCollector::~FrameCollector() {
  const SavedException in_flight;  // The function may have raised, and audit hooks run in here.
  PyEval_SetProfile(previous_function_, previous_argument_.get());
}

RecordedState::RecordedState(const Tree& result, std::vector<Ref> objects)
    : skeleton_(result.skeleton()),
      leaves_(result.leaves()),
      objects_(std::move(objects)),
      module_rebinds_(module_rebinds) {
  if (skeleton_.leaves().size() != leaves_.size()) {
    fail<TypeError>(
        "compile: a container in the result has other entries when it is made again from its own. "
        "Return plain tuples, lists or dicts");
  }
  for (Ref& leaf : leaves_) {
    if (is_array(leaf.get())) leaf = Ref();
  }
}

void RecordedState::guard(PyObject* function, PyObject* frames) {
  const Ref roots = make_tuple(std::ssize(objects_) + 1, [&](Py_ssize_t i) {
    return i == 0 ? Ref::borrow(function) : objects_[i - 1];
  });
  const Ref both = call(import_attribute("jiffy._variables", "find").get(),
                        pack(Ref::borrow(frames), roots).get());
  const Ref found = item(both.get(), 0);
  unseen_source_ = text_of(item(both.get(), 1).get());
  for (Py_ssize_t i = 0; i < tuple_size(found.get()); ++i) {
    const Ref variable = item(found.get(), i);
    guards_.push_back({item(variable.get(), 0), item(variable.get(), 1),
                       tuple_size(variable.get()) > 2 ? item(variable.get(), 2) : Ref()});
  }
}

Ref RecordedState::rebuild(std::vector<Array>& arrays) const {
  if (skeleton_.is_leaf() && !leaves_[0]) return wrap(std::move(arrays[0]));
  std::vector<Ref> leaves = leaves_;
  Array* next = arrays.data();
  for (Ref& leaf : leaves) {
    if (!leaf) leaf = wrap(std::move(*next++));
  }
  return skeleton_.rebuild(leaves);
}

std::string RecordedState::refusal() const {
  if (!unseen_source_.empty())
    return join({"it takes values from ", unseen_source_, ", which a replay would freeze"});
  for (const Ref& leaf : leaves_) {
    PyObject* object = leaf.get();
    if (!leaf || is_module(object) || PyLong_Check(object) || PyFloat_CheckExact(object) ||
        PyUnicode_CheckExact(object))
      continue;
    return join({"it returns a ", type_name(object),
                 ", which is no array, number, string or container of them"});
  }
  return {};
}

std::optional<std::string> RecordedState::change() const {
  if (module_rebinds != module_rebinds_)
    return join({"an attribute of a Module (", last_module_rebind, ")"});
  for (const Guard& guard : guards_) {
    PyObject* holder = guard.holder.get();
    const Ref slot = PyCell_Check(holder) || PyDict_CheckExact(holder)
                         ? Ref()
                         : find_attribute(holder, guard.name.get());
    PyObject* value = PyCell_Check(holder)        ? PyCell_GET(holder)
                      : PyDict_CheckExact(holder) ? PyDict_GetItem(holder, guard.name.get())
                                                  : slot.get();
    if (!is_same_value(value, guard.value.get()))
      return join({"the variable `", text_of(guard.name.get()), "`"});
  }
  return {};
}

bool RecordedState::returns_alike(const Context& other) const {
  const auto& that = static_cast<const RecordedState&>(other);
  return skeleton_.has_structure_of(that.skeleton_) &&
         std::ranges::equal(leaves_, that.leaves_, is_same_value, &Ref::get, &Ref::get);
}

int RecordedState::traverse(visitproc visit, void* arg) const {
  for (const Ref& leaf : leaves_) Py_VISIT(leaf.get());
  for (const Ref& object : objects_) Py_VISIT(object.get());
  for (const Guard& guard : guards_) {
    Py_VISIT(guard.holder.get());
    Py_VISIT(guard.value.get());
  }
  return skeleton_.traverse(visit, arg);
}

}  // namespace jiffy::python
