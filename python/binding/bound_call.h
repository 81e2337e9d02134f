// A call of a bound function, taken apart so that it can be made again with other arguments.
#pragma once

#include "binding/binder.h"

namespace jiffy::python {

/// A call whose arguments are matched to their parameters, and may be replaced.
class BoundCall {
 public:
  BoundCall(const Route& route, PyObject* self, PyObject* const* given, Py_ssize_t count,
            PyObject* keywords)
      : route_(route), signature_(*route.signature) {
    Objects matched;
    matched.pad_to(static_cast<int>(signature_.names.size()), nullptr);
    Ref packed;
    signature_.match(route.is_method ? self : nullptr, given, count, keywords, matched.data(),
                     packed);
    arguments.reserve(matched.size());
    for (PyObject* argument : matched) arguments.push_back(Ref::borrow(argument));
  }

  const char* name() const { return signature_.public_name(); }

  const char* parameter(int i) const { return PyUnicode_AsUTF8(signature_.names[i]); }

  /// The parameter's position, or -1.
  int find(const char* parameter) const {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (PyUnicode_CompareWithASCIIString(signature_.names[i], parameter) == 0)
        return static_cast<int>(i);
    }
    return -1;
  }

  bool is_given(int i) const { return i >= 0 && arguments[i].get() != signature_.defaults[i]; }
  bool gives(const char* parameter) const { return is_given(find(parameter)); }
  PyObject* operator[](const char* parameter) const { return arguments[find(parameter)].get(); }

  /// Whether only the first argument and these are given.
  bool gives_only(std::initializer_list<const char*> parameters) const {
    int given = 0;
    for (int i = 1; i < std::ssize(arguments); ++i) given += is_given(i) ? 1 : 0;
    return given == std::ranges::count_if(parameters, [&](const char* x) { return gives(x); });
  }

  bool takes_array(size_t i) const {
    const std::string_view type = signature_.annotations[i].name;
    return type.starts_with("_ArrayLike") || type == "Array";
  }

  template <class T>
  Caster<T> read(const char* parameter) const {
    PyObject* const object = (*this)[parameter];
    return Caster<T>({name(), &signature_.names[find(parameter)], {&object, 1}, 0});
  }

  Ref invoke() const {
    Objects values = {arguments[0].get()};
    Objects names;
    for (int i = 1; i < std::ssize(arguments); ++i) {
      if (!is_given(i)) continue;
      values.push_back(arguments[i].get());
      names.push_back(signature_.names[i]);
    }
    const Ref keywords =
        make_tuple(std::ssize(names), [&](Py_ssize_t i) { return Ref::borrow(names[i]); });
    const int skipped = route_.is_method ? 1 : 0;
    return Ref::steal(route_.current(values[0], values.data() + skipped, 1 - skipped,
                                     names.empty() ? nullptr : keywords.get()));
  }

  std::vector<Ref> arguments;

 private:
  using Objects = detail::SmallVector<PyObject*, 8>;

  const Route& route_;
  const Signature& signature_;
};

}  // namespace jiffy::python
