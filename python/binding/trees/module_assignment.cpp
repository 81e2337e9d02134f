#include "binding/trees/module_assignment.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <vector>

#include "binding/array/object.h"
#include "binding/binder.h"
#include "binding/stack_room.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"
#include "compiler/recording.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "ops/training/unused_gradients.h"
#include "ops/transfers.h"

namespace jiffy::python {
namespace {

// The copy of one weak storage. It is kept for as long as the program could assign that again.
struct Twin {
  Array source;
  Array copy;
  std::vector<Ref> views;     // of the copy, as they were handed out
  std::vector<Ref> watchers;  // weak references to the objects that were assigned
};

// Never destroyed, since that needs the interpreter.
auto& twins() {
  static auto* const table = new std::unordered_map<const Block*, Twin>;
  return *table;
}

bool is_sweep_due = false;

int drop_unreachable_twins(void* /*unused*/) {
  is_sweep_due = false;
  // Dropping one can run Python code, so the table is put in order first.
  std::vector<Twin> dropped;
  for (auto entry = twins().begin(); entry != twins().end();) {
    const bool is_reachable = entry->first->references.load() > 1;
    if (!is_reachable) dropped.push_back(std::move(entry->second));
    entry = is_reachable ? std::next(entry) : twins().erase(entry);
  }
  return 0;
}

// A dying object still holds its storage, so the sweep waits for the interpreter's next pause.
PyObject* schedule_sweep(PyObject* /*self*/, PyObject* /*reference*/) {
  if (!is_sweep_due) is_sweep_due = Py_AddPendingCall(drop_unreachable_twins, nullptr) == 0;
  Py_RETURN_NONE;
}

Ref watch_for_death(PyObject* object) {
  static PyMethodDef method = {"schedule_sweep", schedule_sweep, METH_O, nullptr};
  static PyObject* const callback = Ref::steal(PyCFunction_New(&method, nullptr)).release();
  return Ref::steal(PyWeakref_NewRef(object, callback));
}

// For whole storages, traced or not.
bool have_same_bytes(Array a, Array b) {
  for (Array* x : {&a, &b}) {
    while (is_traced(*x)) *x = Array(trace_of(*x)->value);
  }
  return a.shape() == b.shape() && a.is_contiguous() && b.is_contiguous() && have_same_bits(a, b);
}

Ref settled_array(PyObject* object) {
  const Array& x = array_in(object);
  const Array source = storage_array(x);
  const Array fresh = astype(source, settled(x.dtype()));
  // If either has been written since, the old copy is not what is being assigned.
  Twin outdated;
  Twin& twin = twins()[source.block()];
  if (twin.copy.defined()) note_read("storing a weak array in a Module");
  if (!twin.copy.defined() || !have_same_bytes(twin.copy, fresh))
    outdated = std::exchange(twin, {source, fresh, {}, {}});
  std::erase_if(twin.watchers, [&](const Ref& watcher) {
    const Ref target = call(watcher.get(), pack().get());
    PyObject* watched = target.get();
    return watched == object || watched == Py_None;
  });
  twin.watchers.push_back(watch_for_death(object));
  const Array view = x.block() == source.block()
                         ? twin.copy
                         : make_view(twin.copy, storage_offset(x), x.shape(), x.strides(),
                                     x.is_writable() || !has_repeats(x));
  const auto known = std::ranges::find_if(
      twin.views, [&](const Ref& other) { return same_elements(array_in(other.get()), view); });
  return known != twin.views.end() ? *known : twin.views.emplace_back(wrap_array(view));
}

// Weak references to a scalar, and to the 0-d array that Modules hold in its place.
struct ScalarTwin {
  Ref watcher;
  Ref copy;
  int64_t earlier_writes;  // `recorded_scalar_writes` when the copy was made
};

int64_t recorded_scalar_writes() {
  const auto* recording = dynamic_cast<const compiler::Recording*>(thread_state.observer);
  return recording != nullptr ? recording->scalar_writes() : 0;
}

// A write that changes nothing in the recorded call may do so in a replay.
bool may_be_written_in_replay(const ScalarTwin& twin) {
  return recorded_scalar_writes() > twin.earlier_writes;
}

auto& scalar_twins() {
  static auto* const table = new std::unordered_map<void*, ScalarTwin>;
  return *table;
}

PyObject* forget_scalar(PyObject* address, PyObject* /*reference*/) {
  scalar_twins().erase(PyLong_AsVoidPtr(address));
  Py_RETURN_NONE;
}

// Whether the copy still stands for the scalar. A transform or a recording takes none that is
// older than itself, since it could not write to that one, or know that nothing else had.
bool can_be_tied(const ScalarTwin& twin, const Array& copy, const Array& scalar, DType dtype) {
  const uint64_t epoch = storage_of(copy).epoch;
  if (is_observed() && epoch < thread_state.observer->level()) return false;
  if (thread_state.innermost != nullptr && epoch < thread_state.innermost->level) return false;
  if (is_weak(copy.dtype()) && !is_weak(dtype)) return false;
  if (may_be_written_in_replay(twin)) note_read("storing a scalar in a Module again");
  return have_same_bytes(copy, astype(scalar, copy.dtype(), false));
}

Ref array_for_scalar(PyObject* object, DType dtype) {
  if (const auto known = scalar_twins().find(object); known != scalar_twins().end()) {
    const ScalarTwin twin = known->second;
    Ref copy = call(twin.copy.get(), pack().get());
    if (is_array(copy.get()) && can_be_tied(twin, array_in(copy.get()), array_in(object), dtype))
      return copy;
  }
  static PyMethodDef method = {"forget_scalar", forget_scalar, METH_O, nullptr};
  const Ref forget =
      Ref::steal(PyCFunction_New(&method, Ref::steal(PyLong_FromVoidPtr(object)).get()));
  Ref copy = wrap_array(copy_with_mark(array_in(object), dtype));
  ScalarTwin twin{Ref::steal(PyWeakref_NewRef(object, forget.get())),
                  Ref::steal(PyWeakref_NewRef(copy.get(), nullptr)), recorded_scalar_writes()};
  scalar_twins().insert_or_assign(object, std::move(twin));
  return copy;
}

class Settler {
 public:
  explicit Settler(bool narrows) : narrows_(narrows) {}

  Ref visit(PyObject* object) {
    if (is_array(object)) {
      const DType dtype = array_in(object).dtype();
      if (is_scalar(object)) return array_for_scalar(object, narrows_ ? settled(dtype) : dtype);
      return narrows_ && is_weak(dtype) ? settled_array(object) : Ref::borrow(object);
    }
    const bool is_container = PyTuple_Check(object) || PyList_Check(object) ||
                              PyDict_Check(object) || (!is_module(object) && is_dataclass(object));
    if (!is_container) return Ref::borrow(object);
    const auto [entry, is_new] =
        seen_.try_emplace(object, Seen{Ref::borrow(object), Ref::borrow(object)});
    Ref& result = entry->second.result;
    if (!is_new) return result;
    check_stack_room();
    if (PyTuple_Check(object)) {
      result = visit_tuple(object);
    } else if (PyList_Check(object)) {
      visit_list(object);
    } else {
      visit_entries(object);
    }
    return result;
  }

 private:
  struct Seen {
    Ref original;
    Ref result;
  };

  Ref visit_tuple(PyObject* tuple) {
    bool has_changed = false;
    const Ref items = make_tuple(PyTuple_GET_SIZE(tuple), [&](Py_ssize_t i) {
      Ref item = visit(PyTuple_GET_ITEM(tuple, i));
      has_changed |= item.get() != PyTuple_GET_ITEM(tuple, i);
      return item;
    });
    if (!has_changed) return Ref::borrow(tuple);
    return Ref::steal(PyTuple_Type.tp_new(Py_TYPE(tuple), pack(items).get(), nullptr));
  }

  void visit_list(PyObject* list) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); ++i) {
      const Ref before = Ref::borrow(PyList_GET_ITEM(list, i));
      Ref after = visit(before.get());
      if (after.get() != before.get()) check(PyList_SetItem(list, i, after.release()));
    }
  }

  // Of a dict or a dataclass.
  void visit_entries(PyObject* object) {
    const bool is_dict = PyDict_Check(object);
    static PyObject* const fields = intern("__dataclass_fields__");
    const Ref names = is_dict ? Ref::borrow(object) : find_attribute(object, fields);
    if (!names) return;
    const Ref pairs = Ref::steal(PyDict_Items(names.get()));
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(pairs.get()); ++i) {
      PyObject* pair = PyList_GET_ITEM(pairs.get(), i);
      PyObject* name = PyTuple_GET_ITEM(pair, 0);
      const Ref before = is_dict ? item(pair, 1) : find_attribute(object, name);
      const Ref after = before ? visit(before.get()) : before;
      if (after.get() == before.get()) continue;
      check((is_dict ? PyObject_SetItem : PyObject_GenericSetAttr)(object, name, after.get()));
    }
  }

  bool narrows_;
  std::unordered_map<PyObject*, Seen> seen_;  // Containers may repeat, or form cycles.
};

}  // namespace

Ref as_held_by_module(PyObject* value) { return Settler(true).visit(value); }

Ref with_scalars_replaced(PyObject* value) { return Settler(false).visit(value); }

}  // namespace jiffy::python
