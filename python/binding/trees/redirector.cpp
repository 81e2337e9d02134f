#include "binding/trees/redirector.h"

#include "binding/array/object.h"
#include "binding/compile/audit_hooks.h"
#include "binding/stack_room.h"
#include "binding/trees/builtin_values.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/stand_in.h"
#include "core/storage.h"

namespace jiffy::python {
namespace {

Ref attribute(PyObject* object, const char* name) {
  return Ref::steal(PyObject_GetAttrString(object, name));
}

bool is_closure(PyObject* object) {
  return PyTuple_Check(object) && PyTuple_GET_SIZE(object) > 0 &&
         PyCell_Check(PyTuple_GET_ITEM(object, 0));
}

}  // namespace

Redirector::Known& Redirector::known(PyObject* object) {
  return known_.try_emplace(object, Known{Ref::borrow(object)}).first->second;
}

void Redirector::replace(PyObject* original, PyObject* replacement) {
  Known& entry = known(original);
  if (entry.replacement) return;
  entry.replacement = Ref::borrow(replacement);
  entry.is_searched = true;
  if (original == replacement) return;
  mark(entry);
  if (is_array(original)) storages_.insert(&storage_of(array_in(original)));
}

void Redirector::mark(Known& first) {
  first.leads = true;
  for (std::vector<Known*> waiting = std::exchange(first.holders, {}); !waiting.empty();) {
    Known* next = waiting.back();
    waiting.pop_back();
    next->leads = true;
    for (Known* holder : std::exchange(next->holders, {})) waiting.push_back(holder);
  }
}

// Null if there is nothing to follow, or if it `may_search` no more and the answer is unknown.
Redirector::Known* Redirector::meet(PyObject* part, bool may_search) {
  if (!is_array(part) && holder_of(part) == Holder::nothing) return nullptr;
  const auto found = known_.find(part);
  if (found != known_.end() && found->second.replacement) return &found->second;
  if (is_array(part)) {  // A view of a parameter cannot be made again.
    is_sure_ &= !storages_.contains(&storage_of(array_in(part)));
    return nullptr;
  }
  is_sure_ &= may_search;
  return may_search ? &known(part) : nullptr;
}

// Breadth first. What is cut short but leads somewhere is searched in full as it is copied.
void Redirector::search(Known& start) {
  std::vector<Known*> queue = {&start};
  for (size_t next = 0; next < queue.size(); ++next) {
    Known& current = *queue[next];
    if (std::exchange(current.is_searched, true)) continue;
    PyObject* object = current.object.get();
    const Holder holder = holder_of(object);
    // The first few entries of a long sequence stand for the rest.
    const bool is_sampled = (holder == Holder::collection || holder == Holder::frozen) &&
                            !PyDict_Check(object) && !is_closure(object);
    int64_t samples_left = is_sampled ? reach_.samples : reach_.entries;
    int64_t entries_left = reach_.entries;
    const auto visit = [&](PyObject* entry) {
      if (entries_left-- == 0) return false;
      const bool has_room = samples_left > 0 && std::ssize(queue) < reach_.objects;
      // Nothing would keep a copy alive for a weak reference.
      Known* part = meet(entry, has_room && !PyWeakref_Check(object));
      if (part == nullptr) return true;
      if (part->leads) {
        mark(current);
      } else if (!part->replacement) {
        part->holders.push_back(&current);
        if (part->is_searched) return true;
        queue.push_back(part);
        --samples_left;
      }
      return true;
    };
    is_sure_ &= holder != Holder::opaque && for_each_held(object, holder, visit);
  }
}

Ref Redirector::operator()(PyObject* object) {
  if (object == nullptr) return {};
  Known* entry = meet(object, true);
  if (entry == nullptr) return Ref::borrow(object);
  if (!entry->is_searched) search(*entry);
  if (!entry->leads) return Ref::borrow(object);
  if (!entry->replacement) {
    check_stack_room();
    Ref made = copy(*entry);
    if (!entry->replacement) {  // A cycle may have come round to it meanwhile.
      entry->replacement = std::move(made);
      note_copy(entry->replacement.get(), object);
    }
  }
  return entry->replacement;
}

Ref Redirector::redirect_each(PyObject* iterable) {
  const Ref all =
      PyTuple_Check(iterable) ? Ref::borrow(iterable) : Ref::steal(PySequence_Tuple(iterable));
  return make_tuple(tuple_size(all.get()),
                    [&](Py_ssize_t i) { return (*this)(PyTuple_GET_ITEM(all.get(), i)); });
}

Ref Redirector::copy(Known& known) {
  PyObject* object = known.object.get();
  const auto redirected = [&](const char* name) { return (*this)(attribute(object, name).get()); };
  switch (const Holder holder = holder_of(object)) {
    case Holder::function:
      return copy_function(object);
    case Holder::method:
      return Ref::steal(PyMethod_New(redirected("__func__").get(), redirected("__self__").get()));
    case Holder::builtin_method:
      return Ref::steal(
          PyObject_GetAttr(redirected("__self__").get(), attribute(object, "__name__").get()));
    case Holder::weak_reference: {
      const Ref referent = (*this)(reinterpret_cast<PyWeakReference*>(object)->wr_object);
      const auto make = PyWeakref_CheckProxy(object) ? PyWeakref_NewProxy : PyWeakref_NewRef;
      return Ref::steal(make(referent.get(), nullptr));
    }
    case Holder::frozen: {
      const Ref items = redirect_each(object);
      return PyTuple_Check(object) ? sequence_like(object, items)
                                   : Ref::steal(PyFrozenSet_New(items.get()));
    }
    case Holder::compiled: {
      const Ref function = redirected("__wrapped__");
      if (purpose_ == Purpose::copy) {
        return call(import_attribute("jiffy._introspection", "compile_like").get(),
                    pack(known.object, function).get());
      }
      Ref plain = call(import_attribute("jiffy._transforms", "_Uncompiled").get(), pack().get());
      check(PyObject_SetAttrString(plain.get(), "__wrapped__", function.get()));
      return plain;
    }
    default:
      return copy_mutable(known, holder);
  }
}

// Every cycle passes through one of these, whose copy is therefore noted before it is filled.
Ref Redirector::copy_mutable(Known& known, Holder holder) {
  PyObject* object = known.object.get();
  if (holder == Holder::cell) {
    known.replacement = Ref::steal(PyCell_New(nullptr));
    check(PyCell_Set(known.replacement.get(), (*this)(PyCell_GET(object)).get()));
  } else if (holder == Holder::partial) {
    const auto redirected = [&](const char* name) {
      return (*this)(attribute(object, name).get());
    };
    known.replacement =
        call(reinterpret_cast<PyObject*>(Py_TYPE(object)), pack(attribute(object, "func")).get());
    const Ref state = pack(redirected("func"), redirected("args"), redirected("keywords"),
                           redirected("__dict__"));
    call(attribute(known.replacement.get(), "__setstate__").get(), pack(state).get());
  } else if (purpose_ == Purpose::stand_in && holder == Holder::instance &&
             !carries_values(object)) {
    known.replacement = make_stand_in(object);
    redirect_stand_in(known.replacement.get(), [&](PyObject* value) { return (*this)(value); });
  } else {
    known.replacement = duplicate(object, holder);
    // A class's `__copy__` may give the object itself, which must not change.
    if (known.replacement.get() == object) {
      is_sure_ = false;
      return known.replacement;
    }
    repoint(known.replacement.get());
  }
  note_copy(known.replacement.get(), object);
  mutable_copies_.push_back({known.object, known.replacement, holder});
  return known.replacement;
}

Ref Redirector::copy_function(PyObject* function) {
  const auto* parts = reinterpret_cast<PyFunctionObject*>(function);
  Ref result = Ref::steal(
      PyFunction_NewWithQualName(parts->func_code, parts->func_globals, parts->func_qualname));
  const auto set = [&](int (*setter)(PyObject*, PyObject*), PyObject* part) {
    if (part != nullptr) check(setter(result.get(), (*this)(part).get()));
  };
  set(PyFunction_SetClosure, parts->func_closure);
  set(PyFunction_SetDefaults, parts->func_defaults);
  set(PyFunction_SetKwDefaults, parts->func_kwdefaults);
  set([](PyObject* f, PyObject* name) { return PyObject_SetAttrString(f, "__name__", name); },
      parts->func_name);
  set([](PyObject* f, PyObject* dict) { return PyDict_Update(attributes_of(f).get(), dict); },
      parts->func_dict);
  return result;
}

void Redirector::repoint_dict(PyObject* dict) {
  const Ref before = Ref::steal(PyMapping_Items(dict));
  std::vector<std::pair<Ref, Ref>> after;
  bool has_new_keys = false;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(before.get()); ++i) {
    const auto [key, value] = split_pair(PyList_GET_ITEM(before.get(), i), "items", "a dict");
    after.emplace_back((*this)(key.get()), (*this)(value.get()));
    has_new_keys |= after.back().first.get() != key.get();
  }
  if (has_new_keys) call(attribute(dict, "clear").get(), pack().get());
  for (const auto& [key, value] : after) {
    if (find_item(dict, key.get()).get() != value.get())
      check(PyObject_SetItem(dict, key.get(), value.get()));
  }
}

void Redirector::repoint(PyObject* fresh) {
  if (PyDict_Check(fresh)) {
    repoint_dict(fresh);
  } else if (PySet_Check(fresh)) {
    const Ref items = redirect_each(fresh);
    check(PySet_Clear(fresh));
    for (Py_ssize_t i = 0; i < tuple_size(items.get()); ++i)
      check(PySet_Add(fresh, PyTuple_GET_ITEM(items.get(), i)));
  } else if (holder_of(fresh) == Holder::collection) {
    const Ref items = redirect_each(fresh);
    for (Py_ssize_t i = 0; i < tuple_size(items.get()); ++i)
      check(PySequence_SetItem(fresh, i, PyTuple_GET_ITEM(items.get(), i)));
  }
  const Ref stored = stored_attributes(fresh);
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t cursor = 0; PyDict_Next(stored.get(), &cursor, &name, &value) != 0;) {
    if (const Ref now = (*this)(value); now.get() != value) store_attribute(fresh, name, now.get());
  }
}

PyObject* Redirector::original_of(PyObject* object) const {
  if (originals_.empty()) {
    for (const auto& [original, entry] : known_) {
      if (entry.replacement) originals_.emplace(entry.replacement.get(), original);
    }
  }
  const auto found = originals_.find(object);
  return found != originals_.end() ? found->second : object;
}

}  // namespace jiffy::python
