#include "binding/compile/object_kinds.h"

#include <algorithm>

#include "binding/array/object.h"
#include "binding/exchange/numpy_and_buffers.h"

namespace jiffy::python {
namespace {

// By the name of the native base. Any other is unknown.
constexpr std::pair<ObjectKind, std::string_view> natures[] = {
    {ObjectKind::object,
     "object type function module cell code jiffy._core._ModuleBase types.SimpleNamespace"},
    {ObjectKind::wrapper,
     "method builtin_function_or_method builtin_method method_descriptor wrapper_descriptor "
     "method-wrapper classmethod_descriptor member_descriptor getset_descriptor property "
     "staticmethod classmethod super functools.partial functools._lru_cache_wrapper "
     "_collections._tuplegetter collections._tuplegetter operator.itemgetter operator.attrgetter "
     "jiffy._core._Compiled jiffy._core._TreeDef numpy.ufunc numpy._ArrayFunctionDispatcher"},
    {ObjectKind::value,
     "int float complex str bytes range ellipsis NotImplementedType types.GenericAlias "
     "types.UnionType typing.Union re.Pattern re.Match jiffy.DType jiffy._core._Rate "
     "jiffy._core._RaggedAxis _abc._abc_data"},
    {ObjectKind::array, "jiffy.random.Generator jiffy._core._OptimizerState jiffy._core._Pullback"},
    {ObjectKind::frozen, "frozenset slice"},
    {ObjectKind::bag, "set collections.deque"},
    {ObjectKind::view,
     "dict_keys dict_values dict_items odict_keys odict_values odict_items mappingproxy"},
    {ObjectKind::iterator,
     "generator iterator list_iterator list_reverseiterator tuple_iterator range_iterator "
     "str_iterator str_ascii_iterator set_iterator dict_keyiterator dict_valueiterator "
     "dict_itemiterator dict_reversekeyiterator dict_reversevalueiterator dict_reverseitemiterator "
     "odict_iterator _collections._deque_iterator collections._deque_iterator enumerate reversed "
     "zip map filter _collections._deque_reverse_iterator collections._deque_reverse_iterator"},
};

// Python gives every class that it makes this function, and C code has no way to name it.
traverseproc python_class_traverse() {
  static const traverseproc traverse = [] {
    const Ref made = Ref::steal(
        PyObject_CallFunction(reinterpret_cast<PyObject*>(&PyType_Type), "s(){}", "Sample"));
    return reinterpret_cast<PyTypeObject*>(made.get())->tp_traverse;
  }();
  return traverse;
}

// As one from `frompyfunc` does, which NumPy names so.
bool calls_python(PyObject* ufunc) {
  static PyObject* const name = intern("__name__");
  return text_of(Ref::steal(PyObject_GetAttr(ufunc, name)).get()).ends_with("(vectorized)");
}

bool is_plain_atom(PyObject* object) {
  return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyUnicode_CheckExact(object) ||
         object == Py_None || PyBool_Check(object);
}

}  // namespace

bool has_word(std::string_view words, std::string_view word) {
  for (size_t at = words.find(word); at != words.npos; at = words.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' '))
      return true;
  }
  return false;
}

bool is_python_class(const PyTypeObject* type) {
  return type->tp_traverse == python_class_traverse();
}

PyTypeObject* native_base(PyTypeObject* type) {
  while (is_python_class(type)) type = type->tp_base;
  return type;
}

ObjectKind object_kind_of(PyObject* object) {
  if (is_array(object)) return ObjectKind::array;
  if (is_plain_atom(object)) return ObjectKind::value;
  if (PyTuple_Check(object)) return ObjectKind::frozen;
  if (PyDict_Check(object)) return ObjectKind::dict;
  if (PyList_Check(object)) return ObjectKind::list;
  if (PyType_Check(object) || PyExceptionInstance_Check(object)) return ObjectKind::object;
  const std::string_view name = native_base(Py_TYPE(object))->tp_name;
  if (name == "numpy.ufunc" && calls_python(object)) return ObjectKind::unknown;
  for (const auto& [object_kind, names] : natures) {
    if (has_word(names, name)) return object_kind;
  }
  if (name.starts_with("itertools.")) return ObjectKind::iterator;
  if (name.starts_with("numpy.dtypes.") || is_numpy_number(object)) return ObjectKind::value;
  return has_word("numpy.ndarray memmap", type_name(object)) && is_numpy_array(object)
             ? ObjectKind::numpy
             : ObjectKind::unknown;
}

void list_referents(PyObject* object, std::vector<PyObject*>& found) {
  const PyTypeObject* base = native_base(Py_TYPE(object));
  if (PyDict_Check(object)) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t cursor = 0; PyDict_Next(object, &cursor, &key, &value) != 0;)
      found.insert(found.end(), {key, value});
    if (base == &PyDict_Type) return;  // A subclass in C has more, such as its order.
  }
  const auto add = [](PyObject* referent, void* list) {
    static_cast<std::vector<PyObject*>*>(list)->push_back(referent);
    return 0;
  };
  if (base->tp_traverse != nullptr && !PyType_Check(object)) base->tp_traverse(object, add, &found);
}

bool is_plain_value(PyObject* object) {
  return is_plain_atom(object) ||
         (PyTuple_CheckExact(object) && std::ranges::all_of(items_in(object), is_plain_atom));
}

}  // namespace jiffy::python
