#include "binding/compile/arguments.h"

#include <bit>

#include "binding/array/conversion.h"
#include "binding/array/scalars.h"
#include "binding/compile/audit_hooks.h"
#include "binding/compile/object_kinds.h"
#include "binding/exchange/borrow_and_lend.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"

namespace jiffy::python {
namespace {

enum Tag : int64_t {
  repeat = -1,
  number = -2,
  text = -3,
  identity = -4,
  ragged = -5,
  opening = -6,
  closing = -7,
  scalar = -8,
};

constexpr int max_depth = 100;  // A container that lies deeper counts by identity.

// None if it is no NumPy array that ours can stand for. A subclass, such as a masked array, means
// more than its elements.
Array convert_numpy(PyObject* object) {
  if (!is_numpy_array(object) ||
      (!is_plain_numpy_array(object) && object_kind_of(object) != ObjectKind::numpy)) {
    return {};
  }
  try {
    bool copied = false;
    Array x = import_memory(object, &copied);
    // A write to a copy would be lost.
    return copied ? make_view(x, 0, x.shape(), x.strides(), false) : x;
  } catch (const TypeError&) {  // Strings, for one.
    return {};
  }
}

// Whether its fields tell all that there is to it, so that a copy can stand for it.
bool is_record(PyObject* object) {
  static PyObject* const name = intern("__dataclass_fields__");
  PyTypeObject* type = Py_TYPE(object);
  if (!is_dataclass(object) || is_module(object)) return false;
  PyObject* fields = _PyType_Lookup(type, name);
  PyObject* attributes = instance_dict(object);
  PyObject* key = nullptr;
  for (Py_ssize_t cursor = 0;
       attributes != nullptr && PyDict_Next(attributes, &cursor, &key, nullptr) != 0;) {
    if (!PyDict_Check(fields) || PyDict_GetItem(fields, key) == nullptr) return false;
  }
  return true;
}

// A dataclass that can change and holds more than a record would, such as a trainer.
bool is_agent(PyObject* object) {
  if (!is_dataclass(object) || Py_TYPE(object)->tp_setattro != PyObject_GenericSetAttr)
    return false;
  bool holds_more = false;
  const auto look = [&](PyObject* part) {
    holds_more |= part != nullptr && (is_module(part) || is_numpy_array(part));
  };
  for_each_part(object, look);
  if (PyObject* attributes = instance_dict(object)) for_each_part(attributes, look);
  return holds_more;
}

bool is_container(PyObject* object) {
  if (PyTuple_CheckExact(object) || PyList_CheckExact(object) || PyDict_CheckExact(object))
    return true;
  return (PyTuple_Check(object) || PyList_Check(object) || PyDict_Check(object) ||
          is_record(object)) &&
         making_of(Py_TYPE(object)) != Making::impossible;
}

}  // namespace

Arguments::Arguments(PyObject* const* given, Py_ssize_t positional, PyObject* keywords,
                     bool is_method)
    : values(given, positional + (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0)),
      keywords(keywords),
      positional_(positional),
      is_method_(is_method) {
  signature.add(positional);
  for (Py_ssize_t i = positional; i < std::ssize(values); ++i)
    add_value(PyTuple_GET_ITEM(keywords, i - positional));
  const bool starts_with_agent =
      is_method && positional > 0 && !is_array(values[0]) && is_agent(values[0]);
  if (starts_with_agent) add_value(values[0]);
  for (PyObject* value : values.subspan(starts_with_agent ? 1 : 0)) add(value, 0);
}

int Arguments::position_of(PyObject* object) const {
  for (int i = 0; i < std::min(sources.size(), few); ++i) {
    if (sources[i] == object) return i;
  }
  if (sources.size() <= few) return sources.size();
  const auto later = later_positions_.find(object);
  return later != later_positions_.end() ? later->second : sources.size();
}

// False if it was there already.
[[gnu::always_inline]] inline bool Arguments::add_source(PyObject* value, int array) {
  const int position = position_of(value);
  if (position != sources.size()) {
    signature.add(repeat);
    signature.add(position);
    return false;
  }
  if (position >= few) later_positions_.emplace(value, position);
  sources.push_back(value);
  array_numbers_.push_back(array);
  return true;
}

void Arguments::add(PyObject* value, int depth) {
  if (value == nullptr) return signature.add(closing);  // an empty slot
  if (depth > 0) held_.push_back(Ref::borrow(value));
  if (Array x = is_array(value) ? array_in(value) : convert_numpy(value); x.defined()) {
    if (!add_source(value, arrays.size())) return;
    if (is_scalar(value)) signature.add(scalar);
    converts_ |= !is_array(value);
    arrays.push_back(std::move(x));
    return signature.add(arrays.back());
  }
  if (depth == max_depth || !is_container(value)) return add_value(value);
  // Whether two equal tuples of numbers are one object means nothing.
  if (!is_plain_value(value) && !add_source(value, -1)) return;
  signature.add(opening);
  add_value(reinterpret_cast<PyObject*>(Py_TYPE(value)));
  for_each_part(value, [this, depth](PyObject* part) { add(part, depth + 1); });
  signature.add(closing);
}

// Numbers and short strings count by value, and anything else by identity.
void Arguments::add_value(PyObject* value) {
  constexpr Py_ssize_t longest_text = 64;
  Scalar number_value;
  int overflow = 0;
  if (PyLong_CheckExact(value)) PyLong_AsLongLongAndOverflow(value, &overflow);
  const bool is_number =
      (PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyComplex_CheckExact(value) ||
       (!is_python_class(Py_TYPE(value)) && is_numpy_number(value))) &&
      overflow == 0 && to_scalar(value, number_value);
  if (is_number) {
    const DType dtype = number_value.dtype();
    signature.add(number);
    signature.add(reinterpret_cast<int64_t>(Py_TYPE(value)));
    signature.add(is_inexact(dtype) ? std::bit_cast<int64_t>(number_value.as<double>())
                                    : number_value.as<int64_t>());
    if (is_complex(dtype)) signature.add(std::bit_cast<int64_t>(number_value.imag()));
  } else if (PyUnicode_CheckExact(value) && PyUnicode_GET_LENGTH(value) <= longest_text) {
    signature.add(text);
    signature.add(PyUnicode_GET_LENGTH(value));
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(value); ++i)
      signature.add(PyUnicode_READ_CHAR(value, i));
  } else if (is_varying(value)) {  // All share a signature, which is refused once.
    signature.add(ragged);
    has_ragged = true;
  } else if (PyMethod_Check(value)) {  // It is another object at each lookup.
    signature.add(opening);
    add_value(PyMethod_GET_FUNCTION(value));
    signature.add(reinterpret_cast<int64_t>(PyMethod_GET_SELF(value)));
    objects.push_back(value);
  } else {
    signature.add(identity);
    signature.add(reinterpret_cast<int64_t>(value));
    objects.push_back(value);
  }
}

Ref Arguments::source(int position) const {
  const int array = array_numbers_[position];
  return array < 0 || is_array(sources[position]) ? Ref::borrow(sources[position])
                                                  : wrap_array(arrays[array]);
}

// Which sources are replaced, or hold one that is.
std::vector<bool> Arguments::find_changed(std::span<const Ref> replacements) const {
  std::vector<bool> is_changed(sources.size() + 1);  // The last stands for all other objects.
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (int i = sources.size() - 1; i >= 0; --i) {
      if (is_changed[i] || !replacements[i]) continue;
      bool is_now = replacements[i].get() != sources[i];
      if (array_numbers_[i] < 0)
        for_each_part(sources[i], [&](PyObject* part) { is_now |= is_changed[position_of(part)]; });
      is_changed[i] = is_now;
      has_grown |= is_now;
    }
  }
  return is_changed;
}

// `replacement` gives each source's, which for a container is itself, or none to leave all of it.
// The containers that lead to a replaced array are copied, and a change to a copy is carried over.
Ref Arguments::call_replacing(PyObject* function, const std::function<Ref(int)>& replacement,
                              const std::function<void(const Arguments&)>& before) const {
  std::vector<Ref> replacements(sources.size());
  for (int i = 0; i < sources.size(); ++i) replacements[i] = replacement(i);
  const std::vector<bool> is_changed = find_changed(replacements);
  const auto call_on = [&](PyObject* const* replaced) {
    if (before) before(Arguments(replaced, positional_, keywords, is_method_));
    return call_vector(function, replaced, positional_, keywords);
  };
  const Ref all =
      make_tuple(std::ssize(values), [&](Py_ssize_t i) { return Ref::borrow(values[i]); });
  const ObjectTemplate object_template(all.get(), [&](PyObject* object) -> ObjectTemplate::Use {
    using Kind = ObjectTemplate::Use::Kind;
    const int position = position_of(object);
    if (!is_changed[position]) return {object == all.get() ? Kind::remade : Kind::kept};
    return {array_numbers_[position] < 0 ? Kind::remade : Kind::replaced, position};
  });
  const std::vector<Ref> originals = object_template.match(all.get());
  const std::vector<Ref> copies =
      object_template.make_all([&](int position) { return replacements[position]; });
  for (size_t i = 1; i < copies.size(); ++i) {
    if (copies[i].get() != originals[i].get()) note_copy(copies[i].get(), originals[i].get());
  }
  Ref result;
  try {
    result = call_on(items_in(copies[0].get()).data());
  } catch (const PythonError&) {
    const SavedException raised;
    object_template.carry_changes(copies, originals);
    throw;
  }
  object_template.carry_changes(copies, originals);
  return result;
}

Ref Arguments::call_plainly(PyObject* function,
                            const std::function<void(const Arguments&)>& before) const {
  if (converts_)
    return call_replacing(
        function, [&](int position) { return source(position); }, before);
  if (before) before(*this);
  return call_vector(function, values.data(), positional_, keywords);
}

Ref Arguments::call_with(PyObject* function, std::span<const Array> stand_ins,
                         const std::function<bool(int)>& is_kept) const {
  const auto stand_in = [&](int position) {
    if (is_kept(position)) return Ref();
    if (array_numbers_[position] < 0) return Ref::borrow(sources[position]);
    return wrap_as(is_scalar(sources[position]) ? Role::scalar : Role::array,
                   Array(stand_ins[array_numbers_[position]]));
  };
  return call_replacing(function, stand_in, {});
}

}  // namespace jiffy::python
