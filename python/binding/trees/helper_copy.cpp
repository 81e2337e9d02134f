#include "binding/trees/helper_copy.h"

#include "binding/trees/builtin_values.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/stand_in.h"

namespace jiffy::python {
namespace {

// A tuple of all that an object holds, with the keys and values of dicts in turn.
Ref state_of(PyObject* object, Holder holder) {
  const Ref state = Ref::steal(PyList_New(0));
  const auto add = [&](PyObject* part) { check(PyList_Append(state.get(), part)); };
  const auto add_entries = [&](PyObject* dict) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t cursor = 0; PyDict_Next(dict, &cursor, &key, &value) != 0;) {
      add(key);
      add(value);
    }
  };
  if (holder == Holder::cell) {
    if (PyCell_GET(object) != nullptr) add(PyCell_GET(object));
  } else if (PyDict_Check(object)) {
    add_entries(object);
  } else if (holder == Holder::collection) {
    check(PyList_SetSlice(state.get(), 0, 0, object));
  }
  add_entries(stored_attributes(object).get());
  return Ref::steal(PyList_AsTuple(state.get()));
}

// Whether a defaultdict's value is still what a lookup would make.
bool is_default(PyObject* dict, PyObject* value) {
  static PyObject* const name = intern("default_factory");
  const Ref factory = find_attribute(dict, name);
  if (!factory || factory.get() == Py_None) return false;
  const Ref fresh = call(factory.get(), pack().get());
  const Holder holder = holder_of(value);
  if (holder != Holder::collection && holder != Holder::instance)
    return is_same_value(value, fresh.get());
  return Py_TYPE(value) == Py_TYPE(fresh.get()) &&
         have_same_items(state_of(value, holder), state_of(fresh.get(), holder));
}

// The entries that mere lookups have added to a defaultdict are no change.
bool has_changed(PyObject* object, Holder holder, const Ref& first) {
  const Ref now = state_of(object, holder);
  Py_ssize_t size = size_of(now);
  while (PyDict_Check(object) && size > size_of(first) &&
         is_default(object, PyTuple_GET_ITEM(now.get(), size - 1))) {
    size -= 2;
  }
  return !have_same_items(Ref::steal(PyTuple_GetSlice(now.get(), 0, size)), first);
}

}  // namespace

HelperCopy::HelperCopy(const Redirector& redirector, const Redirector::Copy& pair)
    : redirector_(redirector), pair_(pair) {
  if (PyObject* original = stood_for(pair.copy.get())) {
    first_of_original_ = stored_attributes(original);
    return;
  }
  first_of_original_ = state_of(pair.original.get(), pair.holder);
  first_of_copy_ = state_of(pair.copy.get(), pair.holder);
}

void HelperCopy::settle() const {
  if (!first_of_copy_) return restore_originals();
  PyObject* original = pair_.original.get();
  if (!has_changed(original, pair_.holder, first_of_original_) &&
      !has_changed(pair_.copy.get(), pair_.holder, first_of_copy_)) {
    return;
  }
  fail<TransformError>(
      "cannot change a ", PyCell_Check(original) ? "closure's variable" : type_name(original),
      " that leads back to the model inside a transform: the function's argument has a copy of it, "
      "and the two would disagree. Keep what changes in a plain object, or in a list or dict that "
      "does not hold the model");
}

// After `self.last = layer`, the helper must not go on holding a layer of tracers.
void HelperCopy::restore_originals() const {
  PyObject* original = stood_for(pair_.copy.get());
  const Ref now = stored_attributes(original);
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t cursor = 0; PyDict_Next(now.get(), &cursor, &name, &value) != 0;) {
    if (find_item(first_of_original_.get(), name).get() == value) continue;
    if (PyObject* before = redirector_.original_of(value); before != value)
      store_attribute(original, name, before);
  }
}

}  // namespace jiffy::python
