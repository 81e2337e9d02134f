#include "binding/binder.h"

#include "core/profiler.h"

namespace jiffy::python {
namespace {

struct Definition {
  Signature signature;
  std::string owner;
  bool is_property;
  Route* route = nullptr;
  std::string docstring = {};
  PyMethodDef method = {};
  PyGetSetDef property = {};
};

// Python keeps pointers into these for as long as it runs.
std::deque<Definition>& definitions() {
  static auto* const all = new std::deque<Definition>;
  return *all;
}

PyObject* parse_default(std::string_view text) {
  if (text == "None") return Py_None;
  if (text == "True") return Py_True;
  if (text == "False") return Py_False;
  if (text.starts_with('\'')) return intern(std::string(text.substr(1, text.size() - 2)).c_str());
  const Ref literal = to_python(std::string(text));
  const bool is_float = text.find_first_of(".e") != std::string_view::npos;
  return Ref::steal(is_float ? PyFloat_FromString(literal.get()) : PyNumber_Long(literal.get()))
      .release();
}

// NumPy's names for parameters that the standard names otherwise.
constexpr std::pair<const char*, const char*> synonyms[] = {
    {"a", "x"},        {"A", "x"},      {"arr", "x"},          {"array", "x"},
    {"ary", "x"},      {"m", "x"},      {"prototype", "x"},    {"a", "obj"},
    {"object", "obj"}, {"a", "x1"},     {"b", "x2"},           {"v", "x2"},
    {"N", "n_rows"},   {"M", "n_cols"}, {"newshape", "shape"}, {"tup", "arrays"}};

void add_to_type(PyTypeObject* type, const char* name, PyObject* descriptor) {
  check(PyDict_SetItemString(type->tp_dict, name, Ref::steal(descriptor).get()));
  PyType_Modified(type);
}

}  // namespace

Signature::Signature(std::string_view text, const char* doc,
                     std::span<const Annotation> annotations)
    : name(text.substr(0, text.find('('))), text(text), doc(doc), annotations(annotations) {
  std::string_view rest = text.substr(name.size() + 1, text.size() - name.size() - 2);
  bool keyword_only = false;
  while (!rest.empty()) {
    std::string_view word = rest.substr(0, rest.find(", "));
    rest.remove_prefix(std::min(word.size() + 2, rest.size()));
    if (word == "/") continue;
    if (word.starts_with('*')) {
      keyword_only = true;
      word.remove_prefix(1);
      if (word.empty()) continue;
      collects_ = true;
      packs_ = annotations[names.size()].is_pack;
    }
    const size_t equals = word.find('=');
    names.push_back(intern(std::string(word.substr(0, equals)).c_str()));
    defaults.push_back(equals == word.npos ? nullptr : parse_default(word.substr(equals + 1)));
    if (!keyword_only) ++positional_;
    if (defaults.back() == nullptr) required_ = static_cast<int>(names.size());
  }
  if (names.size() + 1 != annotations.size()) {
    fail<Error>("the signature ", text, " does not match its C++ function");
  }
}

int Signature::find_keyword(PyObject* keyword) const {
  const auto count = static_cast<int>(names.size());
  const auto find = [&](const auto& matches) {
    for (int i = 0; i < count; ++i) {
      if (matches(names[i]) && (!collects_ || i != positional_)) return i;
    }
    return -1;
  };
  // The standard's positional parameters may be named too, as they may in NumPy.
  int found = find([&](PyObject* known) { return known == keyword; });
  // One built at run time is not interned.
  if (found < 0)
    found = find([&](PyObject* known) { return PyUnicode_Compare(known, keyword) == 0; });
  for (const auto* synonym = synonyms; found < 0 && synonym != std::end(synonyms); ++synonym) {
    if (PyUnicode_CompareWithASCIIString(keyword, synonym->first) != 0) continue;
    found = find([&](PyObject* known) {
      return PyUnicode_CompareWithASCIIString(known, synonym->second) == 0;
    });
  }
  if (found >= 0) return found;
  fail<TypeError>(name, ": unexpected keyword argument '", text_of(keyword), "'; the signature is ",
                  text);
}

void Signature::match(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                      PyObject* keywords, PyObject** matched, Ref& packed) const {
  const auto arity = static_cast<int>(names.size());
  int filled = 0;
  if (self != nullptr) matched[filled++] = self;
  Py_ssize_t used = 0;
  while (used < count && filled < positional_) matched[filled++] = arguments[used++];
  if (collects_ && filled == positional_) {
    if (count - used != 1 || packs_) {
      packed =
          make_tuple(count - used, [&](Py_ssize_t i) { return Ref::borrow(arguments[used + i]); });
    }
    matched[filled++] = packed ? packed.get() : arguments[used];
  } else if (used < count) {
    fail<TypeError>(name, ": too many positional arguments; the signature is ", text);
  }
  for (int i = filled; i < arity; ++i) matched[i] = defaults[i];
  if (packs_ && filled <= positional_) matched[positional_] = (packed = pack()).get();
  for (Py_ssize_t k = 0; keywords != nullptr && k < PyTuple_GET_SIZE(keywords); ++k) {
    const int position = find_keyword(PyTuple_GET_ITEM(keywords, k));
    if (position < filled || matched[position] != defaults[position]) {
      fail<TypeError>(name, ": got two values for argument '", text_of(names[position]), "'");
    }
    matched[position] = arguments[count + k];
  }
  for (int i = filled; i < required_; ++i) {
    if (matched[i] == nullptr) {
      fail<TypeError>(name, ": missing argument '", text_of(names[i]), "'; the signature is ",
                      text);
    }
  }
}

void divert_functions(bool to_profiled) {
  for (const Definition& definition : definitions()) {
    if (Route* route = definition.route)
      route->current = to_profiled ? route->profiled : route->plain;
  }
}

PyObject* call_profiled(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                        PyObject* keywords, Entry entry, const Signature& signature) {
  const profiler::Turn visit(signature.public_name());
  return entry(self, arguments, count, keywords);
}

Scope Scope::submodule(PyObject* module, const char* name) {
  PyObject* attribute = intern(join({"_", name}).c_str());
  if (!find_attribute(module, attribute)) {
    const Ref made = Ref::steal(PyModule_New(join({"jiffy.", name}).c_str()));
    check(PyObject_SetAttr(module, attribute, made.get()));
  }
  return Scope(find_attribute(module, attribute).get());
}

const Signature& Scope::add(std::string_view text, const char* doc,
                            std::span<const Annotation> annotations, Entry entry, Route& route,
                            std::initializer_list<const char*> aliases) const {
  for (const char* alias : aliases) {
    add(join({alias, text.substr(text.find('('))}), doc, annotations, entry, route, {});
  }
  const std::string home = type_ != nullptr ? type_->tp_name : PyModule_GetName(module_);
  const bool is_top_level = home == "jiffy._core";
  Definition& definition = definitions().emplace_back(
      Definition{{text, doc, annotations}, is_top_level ? "" : home, false, &route});
  const char* name = definition.signature.name.c_str();
  route.signature = &definition.signature;
  route.is_method = type_ != nullptr && text.substr(text.find('(')).starts_with("(self");
  // This form of docstring is how `inspect` learns a built-in function's signature.
  definition.docstring =
      join({name, route.is_method ? "($" : "(", text.substr(text.find('(') + 1), "\n--\n\n", doc});
  definition.method = {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(entry)),
                       METH_FASTCALL | METH_KEYWORDS, definition.docstring.c_str()};
  if (type_ != nullptr) {
    add_to_type(type_, name,
                route.is_method ? PyDescr_NewMethod(type_, &definition.method)
                                : PyCFunction_New(&definition.method, nullptr));
  } else {
    PyObject* module_name = intern(is_top_level && *name != '_' ? "jiffy" : home.c_str());
    const Ref function = Ref::steal(PyCFunction_NewEx(&definition.method, module_, module_name));
    check(PyModule_AddObjectRef(module_, name, function.get()));
  }
  return definition.signature;
}

void Scope::adopt_array_methods(bool (*is_chosen)(std::string_view name)) const {
  for (Definition& definition : definitions()) {
    const std::string& name = definition.signature.name;
    if (definition.owner != array_type.tp_name || definition.is_property || !is_chosen(name))
      continue;
    add_to_type(type_, name.c_str(), PyDescr_NewMethod(type_, &definition.method));
  }
}

void Scope::add_property(const char* name, const char* doc, std::span<const Annotation> annotations,
                         getter get) const {
  Definition& definition = definitions().emplace_back(
      Definition{{join({name, "(self)"}), doc, annotations}, type_->tp_name, true});
  definition.property = {name, get, nullptr, doc, const_cast<char*>(name)};
  add_to_type(type_, name, PyDescr_NewGetSet(type_, &definition.property));
}

Ref list_definitions() {
  return make_tuple(std::ssize(definitions()), [](Py_ssize_t i) {
    const Definition& definition = definitions()[i];
    const Signature& signature = definition.signature;
    const Ref annotations = make_tuple(std::ssize(signature.annotations), [&](Py_ssize_t k) {
      const Annotation& annotation = signature.annotations[k];
      return to_python(join({annotation.name, annotation.or_none ? " | None" : ""}));
    });
    return pack(to_python(definition.owner), to_python(definition.is_property),
                to_python(signature.text), to_python(signature.doc), annotations);
  });
}

PyTypeObject* define_type(PyObject* module, const char* name, const char* doc, size_t size,
                          std::vector<PyType_Slot> slots, unsigned flags) {
  slots.push_back({Py_tp_doc, const_cast<char*>(doc)});
  slots.push_back({0, nullptr});
  PyType_Spec spec{name, static_cast<int>(size), 0, flags | unsigned{Py_TPFLAGS_IMMUTABLETYPE},
                   slots.data()};
  auto* type = reinterpret_cast<PyTypeObject*>(Ref::steal(PyType_FromSpec(&spec)).release());
  check(PyModule_AddType(module, type));
  return type;
}

}  // namespace jiffy::python
