// Exposes C++ functions through CPython's vectorcall.
//
//   scope.def("sum(x, /, axis=None)", "The docstring.",
//             [](const Array& x, const Axes& axes) { return sum(x, axes); });
//
// The text gives the names and defaults, as Python would write them. The lambda's types give the
// conversions (see casters.h) and the annotations in the stubs.
#pragma once

#include <deque>
#include <string>
#include <tuple>
#include <vector>

#include "binding/array/scalars.h"
#include "binding/casters.h"

namespace jiffy::python {

struct Size;  // of a random draw

class Signature {
 public:
  Signature(std::string_view text, const char* doc, std::span<const Annotation> annotations);

  /// Gives each parameter its argument or its default. A `*name` parameter takes a lone argument
  /// as it is, and several as a tuple, which `packed` keeps alive. An `Each` always gets a tuple.
  void match(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords,
             PyObject** matched, Ref& packed) const;

  /// Whether `count` positional arguments, and defaults for the rest, are a whole call.
  bool is_satisfied_by(Py_ssize_t count) const {
    return count >= required_ && count <= positional_ + (collects_ ? 1 : 0) && !packs_;
  }

  /// A private function is named in messages as the public one that calls it.
  const char* public_name() const {
    return name.c_str() + (name[0] == '_' && name[1] != '_' ? 1 : 0);
  }

  std::string name;
  std::string text;
  std::string doc;
  std::span<const Annotation> annotations;  // the parameters', and then the result's
  std::vector<PyObject*> names;
  std::vector<PyObject*> defaults;  // null where there is none

 private:
  int find_keyword(PyObject* keyword) const;

  int positional_ = 0;
  int required_ = 0;
  bool collects_ = false;
  bool packs_ = false;
};

using Entry = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*);

/// Where Python's call of a function goes. A profile diverts it, so otherwise it costs one jump.
/// The method table cannot be changed instead, since a built-in function's hash comes from it.
struct Route {
  Entry current;
  Entry plain;
  Entry profiled;
  const Signature* signature = nullptr;
  bool is_method = false;
};

/// How many Raggeds and stand-ins for their rows exist. While there are none, no call looks for
/// them among its arguments.
extern int64_t ragged_objects;

PyObject* call_while_ragged(const Route& route, PyObject* self, PyObject* const* arguments,
                            Py_ssize_t count, PyObject* keywords);

void divert_functions(bool to_profiled);

PyObject* call_profiled(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                        PyObject* keywords, Entry entry, const Signature& signature);

/// A lambda without captures, as a function and as a method.
template <class Lambda, class Call = decltype(&Lambda::operator())>
class Binding;

template <class Lambda, class Result, class... Parameters>
class Binding<Lambda, Result (Lambda::*)(Parameters...) const> {
 public:
  static constexpr Py_ssize_t arity = sizeof...(Parameters);
  static constexpr Annotation annotations[] = {
      Caster<std::remove_cvref_t<Parameters>>::annotation..., result_annotation<Result>};

  /// Indexed by `IsMethod`. Other names for the lambda share the first one's.
  static inline const Signature* signatures[2] = {};

  template <bool IsMethod>
  static PyObject* entry(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                         PyObject* keywords) {
    return guarded([&] {
      const Signature& signature = *signatures[IsMethod];
      PyObject* matched[arity + 1];
      Ref packed;
      if (keywords == nullptr && signature.is_satisfied_by(count + IsMethod)) [[likely]] {
        matched[0] = self;
        for (Py_ssize_t i = IsMethod; i < arity; ++i) {
          matched[i] = i - IsMethod < count ? arguments[i - IsMethod] : signature.defaults[i];
        }
      } else {
        signature.match(IsMethod ? self : nullptr, arguments, count, keywords, matched, packed);
      }
      return invoke(signature.public_name(), signature.names.data(), matched,
                    std::index_sequence_for<Parameters...>());
    });
  }

  template <bool IsMethod>
  static PyObject* profiled_entry(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                                  PyObject* keywords) {
    return call_profiled(self, arguments, count, keywords, entry<IsMethod>, *signatures[IsMethod]);
  }

  template <bool IsMethod>
  static inline Route route = {entry<IsMethod>, entry<IsMethod>, profiled_entry<IsMethod>};

  template <bool IsMethod>
  static PyObject* routed_entry(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                                PyObject* keywords) {
    if (ragged_objects != 0) [[unlikely]] {
      return call_while_ragged(route<IsMethod>, self, arguments, count, keywords);
    }
    return route<IsMethod>.current(self, arguments, count, keywords);
  }

  static PyObject* getter(PyObject* self, void* name) {
    return guarded([&] {
      return invoke(static_cast<const char*>(name), nullptr, &self, std::index_sequence<0>());
    });
  }

 private:
  static constexpr bool may_view_first =
      std::is_same_v<Result, Array> &&
      std::is_same_v<std::tuple_element_t<0, std::tuple<Parameters..., void>>, const Array&>;

  template <size_t... Positions>
  [[gnu::always_inline]] static Ref invoke([[maybe_unused]] const char* function,
                                           [[maybe_unused]] PyObject* const* names,
                                           [[maybe_unused]] PyObject* const* objects,
                                           std::index_sequence<Positions...>) {
    const auto run = [&]() -> Result {
      return Lambda()(Caster<std::remove_cvref_t<Parameters>>(
                          {function, names, {objects, size_t{arity}}, Positions})
                          .get()...);
    };
    if constexpr (std::is_void_v<Result>) {
      run();
      return Ref::borrow(Py_None);
    } else if constexpr (may_view_first) {
      Array result = run();
      if (result.ndim() != 0 && !is_scalar(objects[0])) return wrap_array(std::move(result));
      return wrap_derived(objects[0], std::move(result));
    } else {
      Ref result = to_python(run());
      if (((std::is_same_v<Parameters, Size> && objects[Positions] != Py_None) || ...)) {
        if (is_array(result.get())) role_of(result.get()) = Role::array;  // even for size=()
      }
      return result;
    }
  }
};

/// Where names are defined: the module or a type.
class Scope {
 public:
  explicit Scope(PyObject* module) : module_(module) {}
  explicit Scope(PyTypeObject* type) : type_(type) {}

  /// The functions of `jiffy.<name>`. They are kept in the module's attribute `_<name>`.
  static Scope submodule(PyObject* module, const char* name);

  /// In a type, the first parameter is the instance. `aliases` are other names for a function.
  template <class Lambda>
  void def(std::string_view text, const char* doc, Lambda /*lambda*/,
           std::initializer_list<const char*> aliases = {}) const {
    using Bound = Binding<Lambda>;
    const bool is_method = type_ != nullptr;
    Bound::signatures[is_method] =
        &add(text, doc, Bound::annotations,
             is_method ? Bound::template routed_entry<true> : Bound::template routed_entry<false>,
             is_method ? Bound::template route<true> : Bound::template route<false>, aliases);
  }

  /// A function that is reached through the type, and takes no instance.
  template <class Lambda>
  void def_static(std::string_view text, const char* doc, Lambda /*lambda*/) const {
    using Bound = Binding<Lambda>;
    Bound::signatures[0] = &add(text, doc, Bound::annotations, Bound::template routed_entry<false>,
                                Bound::template route<false>, {});
  }

  /// Gives the type those of Array's methods whose names are chosen. They will find its instances
  /// only by way of `call_while_ragged`.
  void adopt_array_methods(bool (*is_chosen)(std::string_view name)) const;

  /// Defines a function of the module, and a method of Array that takes the first argument.
  template <class Lambda>
  void def_with_method(std::string_view text, const char* doc, Lambda lambda,
                       std::initializer_list<const char*> aliases = {}) const {
    def(text, doc, lambda, aliases);
    const std::string as_method =
        join({text.substr(0, text.find('(')), "(self", text.substr(text.find_first_of(",)"))});
    Scope(&array_type).def(as_method, doc, lambda);
  }

  template <class Lambda>
  void property(const char* name, const char* doc, Lambda /*lambda*/) const {
    add_property(name, doc, Binding<Lambda>::annotations, Binding<Lambda>::getter);
  }

 private:
  const Signature& add(std::string_view text, const char* doc,
                       std::span<const Annotation> annotations, Entry entry, Route& route,
                       std::initializer_list<const char*> aliases) const;
  void add_property(const char* name, const char* doc, std::span<const Annotation> annotations,
                    getter get) const;

  PyObject* module_ = nullptr;
  PyTypeObject* type_ = nullptr;
};

/// For the stub generator: (the type's or submodule's name or "", is a property, text, doc,
/// annotations) of each definition.
Ref list_definitions();

template <class Function>
PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

template <binaryfunc Function>
PyObject* without_modulus(PyObject* x, PyObject* y, PyObject* modulus) {
  return modulus == Py_None ? Function(x, y) : Py_NewRef(Py_NotImplemented);
}

PyTypeObject* define_type(PyObject* module, const char* name, const char* doc, size_t size,
                          std::vector<PyType_Slot> slots, unsigned flags);

/// A Python object that holds a C++ value. Unless it has a `tp_new` slot, only C++ can make one.
template <class T>
struct Box {
  static inline PyTypeObject* type = nullptr;

  static Scope define(PyObject* module, const char* name, const char* doc,
                      std::vector<PyType_Slot> slots = {}, unsigned flags = 0) {
    slots.push_back(
        slot(Py_tp_dealloc, (flags & Py_TPFLAGS_HAVE_GC) != 0 ? destroy_container : destroy));
    if (std::ranges::count(slots, Py_tp_new, &PyType_Slot::slot) == 0) {
      flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION;
    }
    type = define_type(module, name, doc, sizeof(Box), std::move(slots), flags);
    return Scope(type);
  }

  static Ref make(T value) {
    Ref object = Ref::steal(PyType_GenericAlloc(type, 0));
    new (&value_in(object.get())) T(std::move(value));
    return object;
  }

  static T& value_in(PyObject* object) { return reinterpret_cast<Box*>(object)->value; }

  static void destroy(PyObject* self) {
    value_in(self).~T();
    type->tp_free(self);
    Py_DECREF(type);
  }

  /// One that holds Python objects may hold another, and so on without end. Python's "trashcan"
  /// frees such a chain without recursion.
  static void destroy_container(PyObject* self) {
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, destroy_container);
    destroy(self);
    Py_TRASHCAN_END;
  }

  PyObject base;
  T value;
};

}  // namespace jiffy::python
