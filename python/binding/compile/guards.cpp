#include "binding/compile/guards.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "binding/array/conversion.h"
#include "binding/compile/object_kinds.h"
#include "binding/trees/builtin_values.h"
#include "core/storage.h"

namespace jiffy::python {
namespace {

using Kind = Guard::Kind;

bool is_special(PyObject* name) {
  const Py_ssize_t length = PyUnicode_Check(name) ? PyUnicode_GET_LENGTH(name) : 0;
  return length > 4 && PyUnicode_READ_CHAR(name, 0) == '_' && PyUnicode_READ_CHAR(name, 1) == '_' &&
         PyUnicode_READ_CHAR(name, length - 1) == '_';
}

// The one object that a guard of such a kind looks at, or null.
PyObject* single_value(const Guard& guard) {
  PyObject* holder = guard.holder.get();
  if (guard.kind == Kind::field) return *guard.field;
  if (guard.kind == Kind::entry) return PyDict_GetItem(holder, guard.key.get());
  const Py_ssize_t size = PyList_GET_SIZE(holder);
  const Py_ssize_t position = guard.position + (guard.position < 0 ? size : 0);
  return position >= 0 && position < size ? PyList_GET_ITEM(holder, position) : nullptr;
}

int64_t number_of(const Guard& guard) {
  PyObject* holder = guard.holder.get();
  if (guard.kind == Kind::role) return is_scalar(holder) ? 1 : 0;
  const PyTypeObject* base = native_base(Py_TYPE(holder));
  const Py_ssize_t length =
      PyDict_Check(holder) ? PyDict_GET_SIZE(holder) : base->tp_as_sequence->sq_length(holder);
  return guard.kind == Kind::length ? length : std::min<int64_t>(length, 1);
}

std::vector<PyObject*> many_values(const Guard& guard) {
  PyObject* holder = guard.holder.get();
  std::vector<PyObject*> found;
  if (PyList_Check(holder)) {
    std::ranges::copy_if(items_in(holder), std::back_inserter(found), [&](PyObject* x) {
      return guard.kind == Kind::contents || !is_plain_value(x);
    });
  } else if (guard.kind == Kind::contents) {
    list_referents(holder, found);
  } else {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t cursor = 0; PyDict_Next(holder, &cursor, &key, &value) != 0;) {
      if (guard.kind == Kind::specials ? is_special(key) : !is_plain_value(value))
        found.insert(found.end(), {key, value});
    }
  }
  return found;
}

bool is_same_tuple(PyObject* a, PyObject* b) {
  return a != nullptr && b != nullptr && PyTuple_CheckExact(a) && PyTuple_CheckExact(b) &&
         is_plain_value(a) && std::ranges::equal(items_in(a), items_in(b), is_same_value);
}

// Such as those of a Module's frozen parameters.
bool is_set_of_names(PyObject* value) {
  if (value == nullptr || !PyFrozenSet_CheckExact(value)) return false;
  std::vector<PyObject*> names;
  list_referents(value, names);
  return std::ranges::all_of(names, [](PyObject* name) { return PyUnicode_CheckExact(name); });
}

// In the same order too, which a loop over them would see.
bool are_same_names(PyObject* a, PyObject* b) {
  if (!is_set_of_names(a) || !is_set_of_names(b)) return false;
  std::vector<PyObject*> first;
  std::vector<PyObject*> second;
  list_referents(a, first);
  list_referents(b, second);
  return std::ranges::equal(first, second, is_same_value);
}

// Whether the keys and values of a Module's attributes differ only in sets of names.
bool differ_only_in_names(const std::vector<Ref>& before, const std::vector<PyObject*>& now) {
  const auto others = [](const auto& entries, const auto& get) {
    std::vector<PyObject*> kept;
    for (size_t i = 0; i + 1 < entries.size(); i += 2) {
      if (!is_set_of_names(get(entries[i + 1])))
        kept.insert(kept.end(), {get(entries[i]), get(entries[i + 1])});
    }
    return kept;
  };
  return others(before, std::mem_fn(&Ref::get)) == others(now, std::identity());
}

bool keep_if_same(Ref& kept, PyObject* now) {
  if (kept.get() == now) return true;
  if (!is_same_value(kept.get(), now) && !is_same_tuple(kept.get(), now) &&
      !are_same_names(kept.get(), now)) {
    return false;
  }
  kept = Ref::borrow(now);
  return true;
}

// Such as a flag. Numbers are left out, since most of those that change never change back.
bool is_mode(PyObject* value) {
  return value != nullptr &&
         (PyBool_Check(value) || value == Py_None || PyUnicode_Check(value) ||
          is_set_of_names(value) || has_word("EnumType", Py_TYPE(Py_TYPE(value))->tp_name));
}

}  // namespace

void Guard::fill() {
  switch (kind) {
    case Kind::field:
    case Kind::entry:
    case Kind::item:
      values = {Ref::borrow(single_value(*this))};
      return;
    case Kind::length:
    case Kind::emptiness:
    case Kind::role:
      number = number_of(*this);
      return;
    case Kind::query:
      values = {call(holder.get(), key.get())};
      return;
    case Kind::memory:
      elements = to_array(holder.get());
      return;
    default:
      for (PyObject* value : many_values(*this)) values.push_back(Ref::borrow(value));
  }
}

bool Guard::holds() {
  switch (kind) {
    case Kind::field:
    case Kind::entry:
    case Kind::item:
      return keep_if_same(values[0], single_value(*this));
    case Kind::length:
    case Kind::emptiness:
    case Kind::role:
      return number == number_of(*this);
    case Kind::query:
    case Kind::memory:
      try {
        if (kind == Kind::query)
          return keep_if_same(values[0], call(holder.get(), key.get()).get());
        const Array now = to_array(holder.get());
        return same_elements(now, elements) && now.is_writable() == elements.is_writable();
      } catch (const std::exception&) {  // The plain function will meet the same error.
        if (!try_forget_exception()) throw;
        return false;
      }
    default:
      if (kind == Kind::contents && PyList_Check(holder.get()))
        return std::ranges::equal(values, items_in(holder.get()), keep_if_same);
      return std::ranges::equal(values, many_values(*this), keep_if_same);
  }
}

void Guards::seal() {
  std::map<const uint64_t*, std::vector<Guard*>> by_word;
  for (Guard& guard : guards_) {
    PyObject* holder = guard.holder.get();
    // An OrderedDict can be reordered without a new version.
    const bool has_version =
        PyDict_Check(holder) && DictVersion::is_kept_for(holder) &&
        (guard.kind == Kind::entry || native_base(Py_TYPE(holder)) == &PyDict_Type);
    if (guard.kind == Kind::field) {
      by_word[reinterpret_cast<const uint64_t*>(guard.field)].push_back(&guard);
    } else if (has_version) {
      by_word[versions_.try_emplace(holder, holder).first->second.word()].push_back(&guard);
    } else {
      unprobed_.push_back(&guard);
    }
  }
  // No pointer or version has this value, so the first check is a full one.
  for (auto& [word, guards] : by_word) {
    probes_.push_back({word, UINT64_MAX});
    probed_.push_back(std::move(guards));
  }
}

bool Guards::recheck(Probe& probe) {
  const uint64_t word = read(probe);
  if (!all_hold(probed_[&probe - probes_.data()])) return false;
  probe.expected = word;
  return true;
}

bool Guards::all_hold(const std::vector<Guard*>& guards) {
  for (Guard* guard : guards) {
    if (guard->holds()) continue;
    failed_ = guard;
    return false;
  }
  return true;
}

compiler::Context::Change Guards::change() const {
  const Guard& guard = *failed_;
  const bool is_single = guard.kind == Kind::field || guard.kind == Kind::entry;
  // An attribute that was never set, such as a Module's `training`, has its class's value.
  const auto is_switch = [](const Ref& before, PyObject* now) {
    return before.get() == now || ((!before || is_mode(before.get())) && is_mode(now));
  };
  const bool freezes = guard.kind == Kind::branches && PyDict_Check(guard.holder.get()) &&
                       differ_only_in_names(guard.values, many_values(guard));
  const bool switches = is_single
                            ? is_switch(guard.values[0], single_value(guard))
                            : guard.kind == Kind::contents &&
                                  std::ranges::equal(guard.values, many_values(guard), is_switch);
  const std::string what = describe(guard.holder.get(), guard.name);
  return {{join({is_single ? "" : "something in ", what, " changes between calls"}),
           guard.file ? text_of(guard.file.get()) : "", guard.line},
          switches || freezes};
}

int Guards::traverse(visitproc visit, void* arg) const {
  for (const Guard& guard : guards_) {
    Py_VISIT(guard.holder.get());
    Py_VISIT(guard.key.get());
    Py_VISIT(guard.name.get());
    for (const Ref& value : guard.values) Py_VISIT(value.get());
  }
  return 0;
}

std::string describe(PyObject* object, const Ref& name) {
  if (name) return join({"`", text_of(name.get()), "`"});
  std::string_view type = type_name(object);
  if (type.starts_with("jiffy.")) type.remove_prefix(type.rfind('.') + 1);
  return join({std::strchr("aeiouAEIOU", type[0]) != nullptr ? "an " : "a ", type});
}

}  // namespace jiffy::python
