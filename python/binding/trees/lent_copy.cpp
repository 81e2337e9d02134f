#include "binding/trees/lent_copy.h"

#include "binding/trees/entries.h"
#include "core/thread_state.h"

namespace jiffy::python {
namespace {

Ref items_of(PyObject* object, Holder holder) {
  if (holder == Holder::cell && PyCell_GET(object) != nullptr)
    return pack(Ref::borrow(PyCell_GET(object)));
  if (holder != Holder::collection) return pack();
  if (!PyDict_Check(object)) return Ref::steal(PySequence_Tuple(object));
  const Ref pairs = Ref::steal(PyMapping_Items(object));
  return make_tuple(2 * PyList_GET_SIZE(pairs.get()),
                    [&](Py_ssize_t i) { return item(PyList_GET_ITEM(pairs.get(), i / 2), i % 2); });
}

void refill(PyObject* object, const Ref& items) {
  const Py_ssize_t size = tuple_size(items.get());
  PyObject* const* first = PySequence_Fast_ITEMS(items.get());
  if (PyCell_Check(object)) {
    check(PyCell_Set(object, size > 0 ? *first : nullptr));
    return;
  }
  Ref::steal(PyObject_CallMethod(object, "clear", nullptr));
  if (PyDict_Check(object)) {
    for (Py_ssize_t i = 0; i < size; i += 2)
      check(PyObject_SetItem(object, first[i], first[i + 1]));
  } else {
    Ref::steal(
        PyObject_CallMethod(object, PySet_Check(object) ? "update" : "extend", "(O)", items.get()));
  }
}

}  // namespace

LentCopy::State::State(PyObject* object, Holder holder)
    : attributes(stored_attributes(object)), items(items_of(object, holder)) {}

LentCopy::LentCopy(const Redirector& redirector, const Redirector::Copy& pair)
    : redirector_(redirector),
      pair_(pair),
      first_of_copy_(pair.copy.get(), pair.holder),
      first_of_original_(pair.original.get(), pair.holder) {}

void LentCopy::carry_changes_over() const {
  const State now(pair_.copy.get(), pair_.holder);
  carry_attributes_over(now);
  carry_items_over(now);
}

void LentCopy::before_change(bool original_has_changed) const {
  const char* type = type_name(pair_.original.get());
  if (original_has_changed) {
    fail<TransformError>("cannot change a ", type,
                         " under two names inside a transform: it refers to the model, so the "
                         "function's argument has a copy of it. Use one of the names");
  }
  if (is_observed()) thread_state.observer->refuse(join({"it changes a ", type, " in a Module"}));
}

void LentCopy::carry_attributes_over(const State& now) const {
  PyObject* original = pair_.original.get();
  const auto differ = [](const Ref& a, const Ref& b, PyObject* name) {
    return find_item(a.get(), name).get() != find_item(b.get(), name).get();
  };
  const Ref names = Ref::steal(PyNumber_Or(first_of_copy_.attributes.get(), now.attributes.get()));
  PyObject* name = nullptr;
  for (Py_ssize_t cursor = 0; PyDict_Next(names.get(), &cursor, &name, nullptr) != 0;) {
    if (!differ(now.attributes, first_of_copy_.attributes, name)) continue;
    before_change(differ(stored_attributes(original), first_of_original_.attributes, name));
    store_attribute(original, name,
                    redirector_.original_of(find_item(now.attributes.get(), name).get()));
  }
}

void LentCopy::carry_items_over(const State& now) const {
  if (have_same_items(now.items, first_of_copy_.items)) return;
  PyObject* original = pair_.original.get();
  before_change(!have_same_items(items_of(original, pair_.holder), first_of_original_.items));
  refill(original, make_tuple(tuple_size(now.items.get()), [&](Py_ssize_t i) {
           return Ref::borrow(redirector_.original_of(PyTuple_GET_ITEM(now.items.get(), i)));
         }));
}

}  // namespace jiffy::python
