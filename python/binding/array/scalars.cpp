#include "binding/array/scalars.h"

#include <algorithm>
#include <unordered_set>

#include "binding/binder.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "ops/training/unused_gradients.h"

namespace jiffy::python {
namespace {

bool is_container(PyObject* object) {
  return PyList_Check(object) || PyTuple_Check(object) || PyDict_Check(object);
}

}  // namespace

Ref wrap_like(PyObject* model, Array array) {
  const bool models_array = is_array(model) && array_in(model).ndim() == 0 && !is_scalar(model);
  if (array.ndim() != 0 || models_array) return wrap_array(std::move(array));
  const bool is_view = &storage_of(array) != array.block() || storage_of(array).foreign != nullptr;
  return wrap(is_view ? copy_with_mark(array, array.dtype()) : std::move(array));
}

Ref wrap_derived(PyObject* source, Array result) {
  if (!is_array(source) || &storage_of(result) != &storage_of(array_in(source)))
    return wrap(std::move(result));
  // Any larger view of a scalar is a broadcast, and so read-only.
  return is_scalar(source) && result.size() == 1 ? wrap(copy(result))
                                                 : wrap_array(std::move(result));
}

// No Python code runs here, so nothing changes meanwhile. Containers may be deep, or form cycles.
void make_parameters(PyObject* object) {
  if (!is_container(object)) return make_parameter(object);
  std::vector<PyObject*> pending = {object};
  std::unordered_set<PyObject*> seen = {object};
  const auto visit = [&](PyObject* item) {
    make_parameter(item);
    if (is_container(item) && seen.insert(item).second) pending.push_back(item);
  };
  while (!pending.empty()) {
    PyObject* container = pending.back();
    pending.pop_back();
    if (PyDict_Check(container)) {
      PyObject* value = nullptr;
      for (Py_ssize_t at = 0; PyDict_Next(container, &at, nullptr, &value) != 0;) visit(value);
    } else {
      std::for_each_n(PySequence_Fast_ITEMS(container), Py_SIZE(container), visit);
    }
  }
}

void refuse_write_to_scalar(const char* operation, PyObject* target) {
  if (!is_scalar(target)) return;
  fail<TypeError>(operation,
                  ": a scalar, such as an element or a sum, cannot be written to. Make a 0-d array "
                  "of it with asarray, or view an element with x[i, ...]");
}

bool has_ellipsis(PyObject* key) {
  if (!PyTuple_Check(key)) return key == Py_Ellipsis;
  return std::ranges::count(std::span(PySequence_Fast_ITEMS(key), Py_SIZE(key)), Py_Ellipsis) > 0;
}

Py_hash_t hash_scalar(PyObject* self) {
  return guarded([&] {
    const Array& x = array_in(self);
    if (role_of(self) == Role::array) {
      fail<TypeError>("unhashable type: 'jiffy.Array'. Only a scalar hashes; for this array use ",
                      x.ndim() == 0 ? "x.item()" : "tuple(x.tolist()) or x.tobytes()");
    }
    before_read("hash", x);  // or a cache would answer for a tracer with a constant
    if (is_scalar(self)) role_of(self) = Role::key;
    const Ref number = to_number(x.item());
    // Python hashes NaN by its address, and this one is a temporary.
    const Ref is_nan = Ref::steal(PyObject_RichCompare(number.get(), number.get(), Py_NE));
    return is_nan.get() == Py_True ? PyBaseObject_Type.tp_hash(self) : PyObject_Hash(number.get());
  });
}

bool repeats(PyObject* number, PyObject* other) {
  if (!is_scalar(number) || !is_integer(array_in(number).dtype())) return false;
  const PyTypeObject& type = *Py_TYPE(other);
  return type.tp_as_sequence != nullptr && type.tp_as_sequence->sq_repeat != nullptr &&
         (type.tp_as_number == nullptr || type.tp_as_number->nb_multiply == nullptr);
}

void bind_scalars(PyObject* module) {
  const Scope scope(module);
  scope.def("_is_scalar(x, /)", "Whether it is one of Jiffy's scalars.",
            [](const Typed<"object">& x) { return is_scalar(x.get()); });
  scope.def("_make_parameters(tree, /)",
            "Makes each scalar in these lists, tuples and dicts an array that is updated in place.",
            [](const Typed<"object">& tree) { make_parameters(tree.get()); });
}

}  // namespace jiffy::python
