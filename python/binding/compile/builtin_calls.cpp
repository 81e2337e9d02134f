#include "binding/compile/builtin_calls.h"

#include <algorithm>

#include "binding/array/object.h"
#include "binding/compile/object_parts.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/trees/module_object.h"

namespace jiffy::python {
namespace {

constexpr int max_nesting = 50;  // of wrappers, which may form a cycle

PyTypeObject* as_type(PyObject* object) { return reinterpret_cast<PyTypeObject*>(object); }

// Of an object whose base is written in C, and defines that attribute.
Ref native_attribute(PyObject* object, const char* name) {
  PyObject* descriptor = _PyType_Lookup(native_base(Py_TYPE(object)), intern(name));
  if (descriptor == nullptr) return Ref::steal(PyObject_GenericGetAttr(object, intern(name)));
  return Ref::steal(Py_TYPE(descriptor)->tp_descr_get(descriptor, object, nullptr));
}

bool is_in_module(const char* name) {
  PyObject* globals = PyEval_GetGlobals();
  PyObject* own = globals != nullptr ? PyDict_GetItemString(globals, "__name__") : nullptr;
  return own != nullptr && PyUnicode_Check(own) && PyUnicode_CompareWithASCIIString(own, name) == 0;
}

struct Nested {
  explicit Nested(int& count) : count(count) {
    if (count == max_nesting) throw Refusal("it calls through too many wrappers");
    ++count;
  }
  ~Nested() { --count; }
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;

  int& count;
};

}  // namespace

CallArguments CallArguments::after(PyObject* first) const {
  CallArguments longer = *this;
  longer.values.insert(longer.values.begin(), first);
  return longer;
}

CallArguments CallArguments::without_first() const {
  return {{values.begin() + 1, values.end()}, keywords, is_complete};
}

void BuiltinCalls::refuse_call(PyObject* callable) const {
  static PyObject* const name_key = intern("__qualname__");
  static PyObject* const module_key = intern("__module__");
  Ref name = is_python_class(Py_TYPE(callable)) ? Ref() : find_attribute(callable, name_key);
  const Ref module = name ? find_attribute(callable, module_key) : Ref();
  if (module && PyUnicode_Check(module.get()) && text_of(module.get()) != "builtins")
    name = Ref::steal(PyUnicode_FromFormat("%U.%S", module.get(), name.get()));
  throw Refusal(join({"it calls ", describe(callable, name),
                      ", which may have effects or state that a replay would miss"}));
}

Depth BuiltinCalls::read_all(std::span<PyObject* const> objects, Depth depth) {
  for (size_t i = 0; i < objects.size() && depth > Depth::items; ++i) {
    // Jiffy takes a class as a dtype, unless it comes first.
    const bool is_dtype = depth == Depth::operands && i > 0 && PyType_Check(objects[i]);
    if (!is_dtype && PyCallable_Check(objects[i]) != 0)
      depth = std::max(depth, call(objects[i], {.is_complete = false}));
  }
  for (PyObject* object : objects) accesses_.read(object, depth);
  return depth;
}

// Calls what a class holds, as a method of `self`.
Depth BuiltinCalls::invoke(PyObject* method, PyObject* self, const CallArguments& arguments) {
  if (PyFunction_Check(method)) return Depth::none;
  if (Py_TYPE(method)->tp_descr_get == nullptr || Py_IS_TYPE(method, &PyStaticMethod_Type))
    return call(method, arguments);
  if (Py_IS_TYPE(method, &PyClassMethod_Type)) {
    return call(native_attribute(method, "__func__").get(),
                arguments.after(reinterpret_cast<PyObject*>(Py_TYPE(self))));
  }
  // What a property or a descriptor written in Python returns is called in turn.
  if (accesses_.touch(method) == ObjectKind::object || PyCallable_Check(method) == 0)
    return std::max(Depth::operands, bind(method, self, nullptr));
  return call(method, arguments.after(self));
}

Depth BuiltinCalls::call_module(PyObject* module, const CallArguments& arguments) {
  static PyObject* const name = intern("forward");
  if (PyObject* own = accesses_.read_entry(accesses_.read_instance_dict(module), name))
    return call(own, arguments);
  PyObject* method = accesses_.read_class_attribute(Py_TYPE(module), name);
  if (method == nullptr) refuse_call(module);
  return invoke(method, module, arguments);
}

Depth BuiltinCalls::call(PyObject* callable, const CallArguments& arguments) {
  static PyObject* const name = intern("__call__");
  if (PyFunction_Check(callable) || PyCallable_Check(callable) == 0) return Depth::none;
  const Nested nested(nesting_);
  if (PyMethod_Check(callable))
    return call(PyMethod_GET_FUNCTION(callable), arguments.after(PyMethod_GET_SELF(callable)));
  if (object_kind_of(callable) == ObjectKind::unknown) refuse_call(callable);
  accesses_.touch(callable);
  if (!is_python_class(Py_TYPE(callable))) return call_native(callable, arguments);
  return invoke(accesses_.read_class_attribute(Py_TYPE(callable), name), callable, arguments);
}

// What the `tp_call` of its native base does.
Depth BuiltinCalls::call_native(PyObject* callable, const CallArguments& arguments) {
  if (PyType_Check(callable)) return construct(as_type(callable), arguments);
  if (is_module(callable)) return call_module(callable, arguments);
  const auto attribute = [&](const char* name) { return native_attribute(callable, name); };
  if (PyCFunction_Check(callable)) {
    const std::string name = reinterpret_cast<PyCFunctionObject*>(callable)->m_ml->ml_name;
    PyObject* self = PyCFunction_GET_SELF(callable);
    if (self == nullptr) refuse_call(callable);
    if (!PyModule_Check(self)) return call_method(callable, name, arguments.after(self));
    const Ref module = Ref::steal(PyModule_GetNameObject(self));
    return apply(effect_of_function(text_of(module.get()), name), callable, arguments);
  }
  const std::string_view type = native_base(Py_TYPE(callable))->tp_name;
  if (has_word("method_descriptor wrapper_descriptor classmethod_descriptor", type))
    return call_method(callable, text_of(PyDescr_NAME(callable)), arguments);
  if (type == "method-wrapper") {
    return call_method(callable, text_of(attribute("__name__").get()),
                       arguments.after(attribute("__self__").get()));
  }
  if (type == "staticmethod") return call(attribute("__func__").get(), arguments);
  if (type == "jiffy._core._Compiled") return call(attribute("__wrapped__").get(), arguments);
  if (type == "functools._lru_cache_wrapper") {
    accesses_.read_cache(callable);
    return call(attribute("__wrapped__").get(), arguments);
  }
  if (type == "functools.partial") {
    const Ref first = attribute("args");
    const Ref keywords = attribute("keywords");
    accesses_.read(keywords.get(), Depth::items);
    CallArguments all = arguments;
    all.values.insert(all.values.begin(), items_in(first.get()).begin(),
                      items_in(first.get()).end());
    const Ref named = Ref::steal(PyDict_Values(keywords.get()));
    for (PyObject* value : items_in(named.get())) all.values.push_back(value);
    all.keywords += items_in(named.get()).size();
    return call(attribute("func").get(), all);
  }
  Effect effect = Effect::unknown;
  if (has_word("jiffy.DType jiffy._core._Pullback", type)) effect = Effect::operands;
  if (has_word("operator.itemgetter numpy.ufunc numpy._ArrayFunctionDispatcher", type))
    effect = Effect::values;
  if (type == "operator.attrgetter" && arguments.positional() == 1)
    return get_paths(callable, arguments.values[0]);
  if (type == "operator.attrgetter") effect = Effect::everything;
  return apply(effect, callable, arguments);
}

// The first argument is `self`.
Depth BuiltinCalls::call_method(PyObject* callable, const std::string& name,
                                const CallArguments& arguments) {
  if (arguments.positional() == 0) {
    // As in `map(str.upper, words)`: the caller reads the objects, if the method changes none.
    if (arguments.is_complete || !Py_IS_TYPE(callable, &PyMethodDescr_Type)) refuse_call(callable);
    if (PyDescr_TYPE(callable) == &array_type) return Depth::operands;
    if (PyDescr_TYPE(callable) == &PyUnicode_Type) return Depth::everything;
    refuse_call(callable);
  }
  PyObject* self = arguments.values[0];
  if (object_kind_of(self) == ObjectKind::unknown) refuse_call(callable);
  const ObjectKind object_kind = accesses_.touch(self);
  const CallArguments rest = arguments.without_first();
  if (name == "__call__") return call_native(self, rest);
  if (name == "__new__" && rest.positional() > 0 && PyType_Check(rest.values[0]))
    return construct(as_type(rest.values[0]), rest.without_first());
  if (name == "__init__") {
    if (native_base(Py_TYPE(self)) != &PyBaseObject_Type && !is_module(self))
      accesses_.change(self);
    return construct(Py_TYPE(self), rest);
  }
  if (name == "__get__" && rest.positional() > 0) return bind(self, rest.values[0], nullptr);
  if (object_kind == ObjectKind::numpy) accesses_.read(self, Depth::items);
  return apply(effect_of_method(object_kind, name), callable, arguments);
}

// Its `__new__` and `__init__` may be Python's, but the arguments are allowed for all the same.
Depth BuiltinCalls::construct(PyTypeObject* type, const CallArguments& arguments) {
  auto* base = reinterpret_cast<PyObject*>(native_base(type));
  accesses_.glance(reinterpret_cast<PyObject*>(type));
  accesses_.mark_made(type);
  // In a cycle, it would end after the audit.
  if (is_python_class(type) && type->tp_finalize != nullptr)
    throw Refusal(join({"it makes a ", type->tp_name, ", which has a `__del__`"}));
  if (PyExceptionClass_Check(base)) return Depth::none;
  if (base == reinterpret_cast<PyObject*>(&PyType_Type) && arguments.values.size() > 1)
    throw Refusal("it defines a class");
  const std::string_view name = as_type(base)->tp_name;
  const bool is_numpy_number = name.starts_with("numpy.") && numpy_dtype_name(base);
  const Effect effect = is_numpy_number ? Effect::values : effect_of_class(name);
  const Depth depth = apply(effect, base, arguments);
  if (as_type(base)->tp_iternext != nullptr && depth > Depth::items)
    lazy_depth = std::max(lazy_depth, depth);
  return depth;
}

Depth BuiltinCalls::merge(const CallArguments& arguments) {
  static PyObject* const keys = intern("keys");
  Depth depth = arguments.is_complete ? Depth::none : Depth::values;
  for (PyObject* source : std::span(arguments.values).first(arguments.positional())) {
    accesses_.read_class_attribute(Py_TYPE(source), keys);
    depth = std::max(depth, PyDict_Check(source) ? Depth::items : Depth::operands);
    accesses_.read(source, PyDict_Check(source) ? Depth::items : Depth::operands);
  }
  return depth;
}

Depth BuiltinCalls::apply(Effect effect, PyObject* callable, const CallArguments& arguments) {
  const std::vector<PyObject*>& values = arguments.values;
  const size_t count = arguments.positional();
  // Where C code supplies the arguments, it must read them as deeply as this returns.
  const auto reading = [&](Depth depth) {
    return arguments.is_complete || depth == Depth::none ? depth : std::max(depth, Depth::values);
  };
  const auto needs = [&](size_t least) {
    if (count < least) refuse_call(callable);
  };
  switch (effect) {
    case Effect::unknown:
      refuse_call(callable);
    case Effect::instance_check: {
      static PyObject* const name = intern("the classes that are registered as abstract");
      static const auto* const token = new Ref(import_attribute("abc", "get_cache_token"));
      accesses_.read_query(*token, pack(), name);
      [[fallthrough]];
    }
    case Effect::blind:
      for (PyObject* value : values) {
        accesses_.glance(value);
        if (PyTuple_CheckExact(value))  // the classes of an `isinstance`
          for (PyObject* item : items_in(value)) accesses_.glance(item);
      }
      return Depth::none;
    case Effect::length:
    case Effect::truth:
      if (count == 0) return reading(Depth::items);
      accesses_.read_size(values[0],
                          effect == Effect::length ? Guard::Kind::length : Guard::Kind::emptiness);
      return Depth::none;
    case Effect::items:
      if (count == 2 && PyCallable_Check(values[0]) != 0) call(values[0], {});  // as `iter` may
      return reading(read_all(values, Depth::items));
    case Effect::seeds:
      needs(1);
      if (values[0] == Py_None) throw Refusal("it seeds a generator from the system");
      [[fallthrough]];
    case Effect::operands:
      return read_all(values, Depth::operands);
    case Effect::values:
      return read_all(values, Depth::values);
    case Effect::everything:
      return read_all(values, Depth::everything);
    case Effect::transform: {
      Depth depth = Depth::items;
      for (PyObject* value : values) depth = std::max(depth, call(value, {.is_complete = false}));
      for (PyObject* value : values) accesses_.read(value, depth);
      return depth;
    }
    case Effect::merges:
      return merge(arguments);
    case Effect::get_item:
    case Effect::contains:
      needs(1);
      if (count > 1)
        return effect == Effect::contains ? contains(values[0], values[1])
                                          : get_item(values[0], values[1]);
      if (std::string_view(type_name(values[0])) == "collections.defaultdict")
        refuse_call(callable);
      return read_all(values, Depth::values);
    case Effect::set_default:
      needs(2);
      contains(values[0], values[1]);
      if (!is_plain_value(values[1]) || PyDict_GetItem(values[0], values[1]) == nullptr)
        accesses_.change(values[0]);
      return Depth::none;
    case Effect::set_item:
      needs(3);
      accesses_.write_item(values[0], values[1], values[2]);
      return Depth::operands;
    case Effect::get_attribute:
    case Effect::get_plain_attribute:
      needs(2);
      return get_attribute(values[0], values[1], effect == Effect::get_plain_attribute);
    case Effect::set_attribute:
    case Effect::set_plain_attribute:
      needs(3);
      return set_attribute(values[0], values[1], values[2], effect == Effect::set_plain_attribute);
    case Effect::attributes: {
      std::vector<PyObject*> ignored;
      accesses_.read(values[0], Depth::items);
      accesses_.read_attributes(values[0], ignored);
      return Depth::items;
    }
    case Effect::vars:
      needs(1);
      return get_attribute(values[0], intern("__dict__"));
    case Effect::identity:
      needs(1);
      // A copy's memo tells only which arguments are the same, as the signature does.
      if (accesses_.is_given(values[0]) && !is_in_module("copy"))
        throw Refusal("it takes the id of an argument");
      return Depth::none;
    case Effect::hashes:
      if (count > 0 && accesses_.is_given(values[0]) &&
          Py_TYPE(values[0])->tp_hash == PyBaseObject_Type.tp_hash) {
        throw Refusal("it takes the id of an argument, by `hash`");
      }
      return read_all(values, Depth::values);
    case Effect::stores:
    case Effect::extends:
    case Effect::updates:
    case Effect::rearranges:
      needs(1);
      if (is_array(values[0])) return read_all(values, Depth::operands);
      if (!is_plain_value(values[0])) accesses_.change(values[0]);
      if (effect == Effect::rearranges) return read_all(values, Depth::values);
      if (effect == Effect::updates) return merge(arguments.without_first());
      return reading(read_all(std::span(values).subspan(1),
                              effect == Effect::extends ? Depth::items : Depth::none));
  }
  refuse_call(callable);
}

}  // namespace jiffy::python
