#include "binding/compile/access_tracker.h"

#include <algorithm>

#include "binding/array/conversion.h"
#include "binding/compile/object_parts.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"

namespace jiffy::python {
namespace {

using Kind = Guard::Kind;

// How many references the guards may hold. Checking them all takes about 0.1 ms.
constexpr int64_t max_weight = 100'000;

PyObject* as_object(PyTypeObject* type) { return reinterpret_cast<PyObject*>(type); }

// Looking one up runs no Python.
bool is_simple_key(PyObject* key) {
  return is_plain_value(key) || PyBytes_CheckExact(key) || PyType_CheckExact(key);
}

// As in `__len__ = counter.__next__`, where an operator would reach C code that we do not expect.
// The audit looks up the names that are excepted here, or they can only yield text.
bool is_foreign_method(PyObject* name, PyObject* value) {
  if (PyCallable_Check(value) == 0 || PyFunction_Check(value) || PyType_Check(value) ||
      Py_IS_TYPE(value, &PyStaticMethod_Type) || is_python_class(Py_TYPE(value)) ||
      has_word("__call__ __getattr__ __setattr__ __delattr__ __str__ __repr__ __format__",
               text_of(name))) {
    return false;
  }
  static PyObject* const name_key = intern("__name__");
  const Ref own = find_attribute(value, name_key);
  return !own || (text_of(own.get()) != text_of(name) && text_of(own.get()) != "__new__");
}

// Whether NumPy would answer a subscript with a view, and so read no element.
bool selects_view(PyObject* numpy_array, PyObject* key) {
  const std::span<PyObject*> parts = PyTuple_CheckExact(key) ? items_in(key) : std::span(&key, 1);
  const auto is_integer = [](PyObject* part) { return PyLong_CheckExact(part) != 0; };
  const auto is_basic = [&](PyObject* part) {
    if (!PySlice_Check(part)) return is_integer(part) || part == Py_None || part == Py_Ellipsis;
    const auto* slice = reinterpret_cast<PySliceObject*>(part);
    return is_plain_value(slice->start) && is_plain_value(slice->stop) &&
           is_plain_value(slice->step);
  };
  return std::ranges::all_of(parts, is_basic) &&
         std::ranges::count_if(parts, is_integer) < to_array(numpy_array).ndim();
}

// C++ makes some of these, such as `Array.flags`, with no call that the audit sees.
bool is_jiffys(PyTypeObject* type) {
  PyObject* module = PyDict_GetItemString(type->tp_dict, "__module__");
  return module != nullptr && (text_of(module) + ".").starts_with("jiffy.");
}

Guard entry_of(PyObject* dict, PyObject* key) {
  return {.kind = Kind::entry,
          .holder = Ref::borrow(dict),
          .key = Ref::borrow(key),
          .name = PyUnicode_Check(key) ? Ref::borrow(key) : Ref()};
}

Guard field_of(PyObject* holder, PyObject** field, PyObject* name) {
  return {.kind = Kind::field,
          .holder = Ref::borrow(holder),
          .field = field,
          .name = Ref::borrow(name)};
}

Guard item_of(PyObject* list, PyObject* position) {
  return {Kind::item, Ref::borrow(list), {}, PyNumber_AsSsize_t(position, nullptr)};
}

}  // namespace

Ref AccessTracker::name_of(PyObject* object) const {
  const auto found = old_.find(object);
  return found != old_.end() ? found->second.name : Ref();
}

std::string AccessTracker::describe_fully(PyObject* object) const {
  const Ref name = name_of(object);
  return name ? join({describe(object, name), ", ", describe(object, {})}) : describe(object, {});
}

void AccessTracker::mark_old(PyObject* object, PyObject* name) {
  std::vector<PyObject*> waiting = {object};
  // A tree's structure keeps containers of its own, which nothing can change.
  const bool is_structure =
      object != nullptr && has_word("jiffy._core._TreeDef", type_name(object));
  while (!waiting.empty()) {
    PyObject* next = waiting.back();
    waiting.pop_back();
    if (next == nullptr || is_plain_value(next) || is_old(next)) continue;
    old_.emplace(next, Old{Ref::borrow(next), Ref::borrow(name)});
    if (is_scalar(next)) guard({Kind::role, Ref::borrow(next)});
    const ObjectKind object_kind = object_kind_of(next);
    if (object_kind == ObjectKind::frozen || object_kind == ObjectKind::wrapper ||
        object_kind == ObjectKind::view || (is_structure && is_mutable_container(object_kind))) {
      list_referents(next, waiting);
    }
  }
}

std::vector<PyObject*> AccessTracker::list_old_containers_and_arrays() const {
  std::vector<PyObject*> found;
  for (const auto& [object, old] : old_) {
    if (is_array(object) || PyTuple_Check(object) || PyList_Check(object) || PyDict_Check(object) ||
        is_given(object) || is_dataclass(object)) {
      found.push_back(object);
    }
  }
  std::ranges::sort(found);
  return found;
}

void AccessTracker::mark_given(PyObject* object) {
  given_.insert(object);
  mark_made(Py_TYPE(object));
  read_class(Py_TYPE(object));
}

void AccessTracker::note_copy(PyObject* copy, PyObject* original) {
  mark_made(Py_TYPE(copy));
  new_copies_.emplace_back(Ref::borrow(copy), Ref::borrow(original));
}

// Parts are copied before what holds them, but are known to be old only after it.
void AccessTracker::settle_copies() {
  while (!new_copies_.empty()) {
    std::vector<std::pair<Ref, Ref>> undecided;
    const size_t known = old_.size();
    for (auto all = std::exchange(new_copies_, {}); !all.empty(); all.pop_back()) {
      auto& pair = all.back();
      mark_copy(pair.first.get(), pair.second.get());
      if (!is_old(pair.second.get())) undecided.push_back(std::move(pair));
    }
    if (old_.size() > known) new_copies_ = std::move(undecided);
  }
}

// A Module's copy has all the original's attributes, of which the call may read few.
void AccessTracker::mark_copy(PyObject* copy, PyObject* original) {
  glance(original);
  if (is_module(copy) && is_module(original)) {
    PyObject* attributes = instance_dict(copy);
    copies_[attributes] = {Ref::borrow(attributes), Ref::borrow(read_instance_dict(original))};
    return;
  }
  if (PyFunction_Check(original)) read_function(original);
  if (PyCell_Check(original))
    read_field(original, &reinterpret_cast<PyCellObject*>(original)->ob_ref, nullptr);
  std::vector<PyObject*> ignored;
  read(original, Depth::items);
  read_attributes(original, ignored);
}

Guard& AccessTracker::guard(Guard fresh) {
  const GuardKey key{fresh.kind, fresh.holder.get(), fresh.key.get(), fresh.position, fresh.field};
  if (const auto found = known_.find(key); found != known_.end()) return *found->second;
  if (!fresh.name) fresh.name = name_of(fresh.holder.get());
  const auto weigh = [&](int64_t more) {
    if (weight_ + more <= max_weight) return;
    throw Refusal(join({"it reads more Python state than can be checked quickly, such as ",
                        describe(fresh.holder.get(), fresh.name), "; keep that in an array"}));
  };
  if (fresh.kind == Kind::contents && PyList_Check(fresh.holder.get()))
    weigh(PyList_GET_SIZE(fresh.holder.get()));
  fresh.fill();
  const int64_t more = std::max<int64_t>(std::ssize(fresh.values), 1);
  weigh(more);
  weight_ += more;
  SourceLine place = locate_();
  fresh.file = std::move(place.file);
  fresh.line = place.line;
  Guard& added = guards_.add(std::move(fresh));
  known_.emplace(key, &added);
  for (const Ref& value : added.values) mark_old(value.get(), added.name.get());
  return added;
}

// Operators, iteration and the like look up special names in C, so all of those are guarded.
void AccessTracker::read_class(PyTypeObject* type) {
  if (!can_change(type) || !classes_.try_emplace(type, false).second) return;
  static PyObject* const bases = intern("__bases__");
  mark_old(as_object(type));
  read_field(as_object(type), &type->tp_mro, bases);
  for (PyObject* item : items_in(type->tp_mro)) {
    auto* base = reinterpret_cast<PyTypeObject*>(item);
    if (!can_change(base)) continue;
    mark_old(base->tp_dict, Ref::steal(PyType_GetName(base)).get());
    const std::vector<Ref>& specials = guard({Kind::specials, Ref::borrow(base->tp_dict)}).values;
    for (size_t i = 0; i < specials.size(); i += 2)
      classes_[type] |= is_foreign_method(specials[i].get(), specials[i + 1].get());
  }
}

void AccessTracker::glance(PyObject* object) {
  static PyObject* const name = intern("__class__");
  if (PyType_Check(object)) {
    mark_old(object);
    read_class(reinterpret_cast<PyTypeObject*>(object));
  }
  if (!can_change(Py_TYPE(object))) return;
  // A tree finds a layer inside a wrapper without a read that would have marked it.
  if (is_module(object) && module_in(object).epoch < start_) mark_old(object);
  read_field(object, reinterpret_cast<PyObject**>(&object->ob_type), name);
  read_class(Py_TYPE(object));
}

// An array that NumPy makes during the call must be a view of one from outside.
void AccessTracker::read_memory(PyObject* numpy_array) {
  if (is_old(numpy_array)) {
    const Array& elements = guard({Kind::memory, Ref::borrow(numpy_array)}).elements;
    if (elements.size() > 0) numpy_memory_.emplace(numpy_array, address_range(elements));
    return;
  }
  const Array view = to_array(numpy_array);
  const auto holds_view = [&](const auto& outside) {
    return outside.second.begin <= address_range(view).begin &&
           address_range(view).end <= outside.second.end;
  };
  if (view.size() == 0 || std::ranges::none_of(numpy_memory_, holds_view))
    throw Refusal("it uses an array that NumPy made");
}

ObjectKind AccessTracker::touch(PyObject* object) {
  if (is_array(object)) return ObjectKind::array;
  glance(object);
  const ObjectKind object_kind = object_kind_of(object);
  PyTypeObject* type = Py_TYPE(object);
  if (object_kind == ObjectKind::iterator && is_old(object))
    throw Refusal(join({"it advances ", describe_fully(object), ", which outlives the call"}));
  if (object_kind == ObjectKind::numpy) read_memory(object);
  const bool is_stray = is_python_class(type) && object_kind != ObjectKind::frozen &&
                        !is_old(object) && !made_types_.contains(type) &&
                        (is_module(object) || !is_jiffys(type));
  if (object_kind == ObjectKind::unknown || is_stray || (can_change(type) && classes_[type])) {
    throw Refusal(join({"it uses ", describe_fully(object), ", whose state compile cannot guard"}));
  }
  return object_kind;
}

PyObject* AccessTracker::read_entry(PyObject* dict, PyObject* key) {
  PyObject* value = PyDict_GetItem(dict, key);
  if (is_old(dict)) {
    guard(entry_of(dict, key));
  } else if (const auto copy = copies_.find(dict); copy != copies_.end()) {
    read_entry(copy->second.original.get(), key);
  }
  return value;
}

PyObject* AccessTracker::read_field(PyObject* holder, PyObject** field, PyObject* name) {
  if (is_old(holder)) guard(field_of(holder, field, name));
  return *field;
}

PyObject* AccessTracker::read_class_attribute(PyTypeObject* type, PyObject* name) {
  read_class(type);
  for (PyObject* item : items_in(type->tp_mro)) {
    auto* base = reinterpret_cast<PyTypeObject*>(item);
    if (can_change(base) && is_old(base->tp_dict) && read_entry(base->tp_dict, name) != nullptr)
      break;
  }
  return _PyType_Lookup(type, name);
}

PyObject* AccessTracker::read_instance_dict(PyObject* object) {
  PyObject* dict = instance_dict(object);
  if (dict == nullptr || !is_old(object)) return dict;
  mark_old(dict, name_of(object).get());
  return PyModule_Check(object) ? dict : read_field(object, _PyObject_GetDictPtr(object), nullptr);
}

void AccessTracker::read_contents(PyObject* container, Kind kind) {
  if (is_old(container)) {
    guard({kind, Ref::borrow(container)});
  } else if (const auto copy = copies_.find(container); copy != copies_.end()) {
    read_contents(copy->second.original.get(), kind);
  }
}

void AccessTracker::read_item(PyObject* container, PyObject* key) {
  const ObjectKind object_kind = touch(container);
  if (object_kind == ObjectKind::dict && is_simple_key(key)) {
    read_entry(container, key);
  } else if (object_kind == ObjectKind::list && PyLong_CheckExact(key)) {
    if (is_old(container)) guard(item_of(container, key));
  } else if (Py_IS_TYPE(container, &PyDictProxy_Type)) {
    std::vector<PyObject*> shown;
    list_referents(container, shown);
    read_item(shown[0], key);
  } else if (object_kind != ObjectKind::object &&
             !(object_kind == ObjectKind::numpy && selects_view(container, key))) {
    read(container, Depth::items);
    read(key, object_kind == ObjectKind::array ? Depth::operands : Depth::values);
  }
}

void AccessTracker::read_size(PyObject* object, Kind length_or_emptiness) {
  const PyTypeObject* type = Py_TYPE(object);
  if (type->tp_as_number == nullptr && type->tp_as_sequence == nullptr &&
      type->tp_as_mapping == nullptr) {
    return;  // It is simply true.
  }
  const ObjectKind object_kind = touch(object);
  if (is_mutable_container(object_kind) && is_old(object)) {
    guard({length_or_emptiness, Ref::borrow(object)});
  } else if (object_kind != ObjectKind::numpy || length_or_emptiness != Kind::length) {
    read(object, Depth::items);
  }
}

void AccessTracker::read_query(const Ref& function, const Ref& arguments, PyObject* name) {
  guard({.kind = Kind::query, .holder = function, .key = arguments, .name = Ref::borrow(name)});
}

void AccessTracker::write(Guard place, PyObject* value) {
  PyObject* holder = place.holder.get();
  place.fill();
  PyObject* before = place.values[0].get();
  if (is_given(holder) && before != value) throw Refusal("it changes a container that it is given");
  if (!is_old(holder)) return;
  if (is_given(value) && before != value) {
    throw Refusal(join(
        {"it keeps an argument in ", describe(holder, place.name ? place.name : name_of(holder))}));
  }
  Guard* written = &guard(std::move(place));
  if (before != value && writes_.try_emplace(written, locate_()).second)
    written_.push_back(written);
}

void AccessTracker::write_entry(PyObject* dict, PyObject* key, PyObject* value) {
  if (!is_simple_key(key)) return change(dict);
  write(entry_of(dict, key), value);
}

void AccessTracker::write_field(PyObject* holder, PyObject** field, PyObject* name,
                                PyObject* value) {
  write(field_of(holder, field, name), value);
}

void AccessTracker::write_item(PyObject* container, PyObject* key, PyObject* value) {
  const ObjectKind object_kind = touch(container);
  if (object_kind == ObjectKind::dict) return write_entry(container, key, value);
  if (object_kind == ObjectKind::list && PyLong_CheckExact(key))
    return write(item_of(container, key), value);
  if (object_kind == ObjectKind::object) return;  // Its method is Python's.
  if (object_kind != ObjectKind::array) change(container);
  read(key, Depth::operands);
  read(value, object_kind == ObjectKind::array ? Depth::operands : Depth::items);
}

void AccessTracker::change(PyObject* object) {
  if (is_given(object)) throw Refusal("it changes a container that it is given");
  if (is_old(object) || object_kind_of(object) == ObjectKind::numpy)
    throw Refusal(join({"it changes ", describe_fully(object)}));
}

void AccessTracker::refuse_any_write() const {
  if (written_.empty()) return;
  throw Refusal(join({"it assigns to ", describe(written_[0]->holder.get(), written_[0]->name)}));
}

compiler::Reason AccessTracker::lasting_write() {
  for (Guard* written : written_) {
    if (written->holds()) continue;
    const SourceLine& place = writes_[written];
    return {join({"it assigns to ", describe(written->holder.get(), written->name)}),
            place.file ? text_of(place.file.get()) : "", place.line};
  }
  return {};
}

}  // namespace jiffy::python
