#include "binding/compile/arguments.h"

#include <bit>

#include "binding/array/conversion.h"
#include "binding/array/scalars.h"
#include "binding/compile/natures.h"
#include "binding/compile/notes.h"
#include "binding/exchange/foreign.h"
#include "binding/exchange/sharing.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/entries.h"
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

// A subclass, such as a masked array, means more than its elements.
bool is_only_elements(PyObject* object) {
  return is_numpy_array(object) &&
         (is_plain_numpy_array(object) || nature_of(object) == Nature::numpy);
}

// One with state beyond its fields, such as an agent, is not told from another by those.
bool is_record(PyObject* object) {
  static PyObject* const name = intern("__dataclass_fields__");
  if (!is_dataclass(object) || is_module(object)) return false;
  PyObject* fields = _PyType_Lookup(Py_TYPE(object), name);
  PyObject* attributes = instance_dict(object);
  PyObject* key = nullptr;
  for (Py_ssize_t cursor = 0;
       attributes != nullptr && PyDict_Next(attributes, &cursor, &key, nullptr) != 0;) {
    if (!PyDict_Check(fields) || PyDict_GetItem(fields, key) == nullptr) return false;
  }
  return true;
}

bool is_container(PyObject* object) {
  if (PyTuple_CheckExact(object) || PyList_CheckExact(object) || PyDict_CheckExact(object))
    return true;
  return (PyTuple_Check(object) || PyList_Check(object) || PyDict_Check(object) ||
          is_record(object)) &&
         making_of(Py_TYPE(object)) != Making::impossible;
}

}  // namespace

Arguments::Arguments(PyObject* const* given, Py_ssize_t positional, PyObject* keywords)
    : values(given, positional + (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0)),
      keywords(keywords),
      positional_(positional) {
  signature.add(positional);
  for (Py_ssize_t i = positional; i < std::ssize(values); ++i)
    add_value(PyTuple_GET_ITEM(keywords, i - positional));
  for (PyObject* value : values) add(value, 0);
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
  if (is_array(value) || is_only_elements(value)) {
    if (!add_source(value, arrays.size())) return;
    if (is_scalar(value)) signature.add(scalar);
    converts_ |= !is_array(value);
    arrays.push_back(is_array(value) ? array_in(value) : to_array(value));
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

// The containers are copied for it, and a change to a copy is carried over to the original.
Ref Arguments::call_replacing(PyObject* function, const std::function<Ref(int)>& replacement,
                              const std::function<void(const Arguments&)>& before) const {
  const auto call_on = [&](PyObject* const* replaced) {
    if (before) before(Arguments(replaced, positional_, keywords));
    return call_vector(function, replaced, positional_, keywords);
  };
  const Ref all =
      make_tuple(std::ssize(values), [&](Py_ssize_t i) { return Ref::borrow(values[i]); });
  const Blueprint blueprint(all.get(), [&](PyObject* object) -> Blueprint::Use {
    using Kind = Blueprint::Use::Kind;
    const int position = position_of(object);
    if (position == sources.size()) return {object == all.get() ? Kind::remade : Kind::kept};
    return {array_numbers_[position] < 0 ? Kind::remade : Kind::replaced, position};
  });
  const std::vector<Ref> originals = blueprint.match(all.get());
  const std::vector<Ref> copies = blueprint.make_all(replacement);
  for (size_t i = 1; i < copies.size(); ++i) {
    if (copies[i].get() != originals[i].get()) note_copy(copies[i].get(), originals[i].get());
  }
  Ref result;
  try {
    result = call_on(items_in(copies[0].get()).data());
  } catch (const PythonError&) {
    const SavedException raised;
    blueprint.carry_changes(copies, originals);
    throw;
  }
  blueprint.carry_changes(copies, originals);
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

Ref Arguments::call_with(PyObject* function, std::span<const Array> stand_ins) const {
  const auto stand_in = [&](int position) {
    return wrap_as(is_scalar(sources[position]) ? Role::scalar : Role::array,
                   Array(stand_ins[array_numbers_[position]]));
  };
  return call_replacing(function, stand_in, {});
}

}  // namespace jiffy::python
