// The object that jf.compile returns.
#include <bit>
#include <map>

#include "binding/binder.h"
#include "binding/exchange/foreign.h"
#include "binding/ragged/ragged.h"
#include "binding/subjects.h"
#include "binding/transforms/recorded_state.h"
#include "binding/trees/module_modes.h"
#include "core/profiler.h"

#include <structmember.h>  // after Python.h

namespace jiffy::python {
namespace {

struct CompiledObject {
  PyObject base;
  vectorcallfunc entry;
  PyObject* function;  // null once the collector has cleared it
  PyObject* attributes;
  PyObject* weak_references;
  compiler::Cache* cache;
};

PyTypeObject* compiled_type = nullptr;

CompiledObject& compiled_in(PyObject* object) { return *reinterpret_cast<CompiledObject*>(object); }

// A call's arguments: their signature, and the arrays among them.
class Arguments {
 public:
  Arguments(PyObject* const* values, Py_ssize_t positional, PyObject* keywords)
      : values_(values, positional + (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0)),
        positional_(positional),
        keywords_(keywords) {
    signature.add(positional);
    for (Py_ssize_t i = positional; i < std::ssize(values_); ++i)
      add_value(PyTuple_GET_ITEM(keywords, i - positional));
    for (PyObject* value : values_) {
      if (is_array(value) || !Tree::is_container(value)) {
        add_leaf(value);
        continue;
      }
      const Tree& tree = trees_.emplace_back("compile", value, Tree::Leaves::whole_modules);
      tree.describe([&](int64_t word) { signature.add(word); },
                    [&](PyObject* object) { add_value(object); });
      for (const Ref& leaf : tree.leaves()) add_leaf(leaf.get());
    }
  }

  struct Called {
    Ref result;
    bool changed_container;  // among the arguments
  };

  // Calls the function as it was called, but for NumPy's arrays having become ours.
  Ref call_plainly(PyObject* function) const {
    if (!converts_) return call_vector(function, values_.data(), positional_, keywords_);
    std::vector<Ref> objects;
    for (int i = 0; i < sources_.size(); ++i)
      objects.push_back(is_array(sources_[i]) ? Ref::borrow(sources_[i]) : wrap(arrays[i]));
    return call_with(function, objects).result;
  }

  // Calls it with one of `objects` in place of each of `arrays`. Containers are copied for that,
  // and a change to a copy is carried over to the original.
  Called call_with(PyObject* function, const std::vector<Ref>& objects) const {
    const auto replaced = [&](PyObject* leaf) {
      const int position = position_of(leaf);
      return position == sources_.size() ? Ref::borrow(leaf) : objects[position];
    };
    Tree::Copies copies{.everywhere = true};
    const Tree* tree = trees_.data();
    const Ref values = make_tuple(std::ssize(values_), [&](Py_ssize_t i) {
      if (tree == trees_.data() + trees_.size() || tree->root() != values_[i])
        return replaced(values_[i]);
      std::vector<Ref> leaves = tree->leaves();
      for (Ref& leaf : leaves) leaf = replaced(leaf.get());
      return tree++->rebuild(leaves, &copies);
    });
    Ref result = call_vector(function, PySequence_Fast_ITEMS(values.get()), positional_, keywords_);
    return {std::move(result), copy_changes_back(copies, objects)};
  }

  std::vector<Ref> objects() const {
    std::vector<Ref> held;
    for (PyObject* object : objects_) held.push_back(Ref::borrow(object));
    return held;
  }

  compiler::Signature signature;
  detail::SmallVector<Array, 8> arrays;  // each once
  bool has_ragged = false;

 private:
  enum Tag : int64_t { repeat = -1, number = -2, text = -3, identity = -4, ragged = -5 };

  // Whether there were any. `objects` holds what stood for each of `sources_`.
  bool copy_changes_back(const Tree::Copies& copies, const std::vector<Ref>& objects) const {
    if (std::ranges::none_of(copies.containers, &Tree::Copies::Container::has_changed))
      return false;
    const Ref originals = Ref::steal(PyDict_New());  // by the addresses of their copies
    const auto note = [&](const Ref& copy, PyObject* original) {
      check(PyDict_SetItem(originals.get(), Ref::steal(PyLong_FromVoidPtr(copy.get())).get(),
                           original));
    };
    for (const auto& container : copies.containers) note(container.copy, container.original.get());
    for (int i = 0; i < sources_.size(); ++i) note(objects[i], sources_[i]);
    const Ref copy_back = import_attribute("jiffy._variables", "copy_back");
    for (const auto& container : copies.containers) {
      if (container.has_changed())
        call(copy_back.get(), pack(container.copy, container.original, originals).get());
    }
    return true;
  }

  // In `sources_`, or its size if it is not there.
  int position_of(PyObject* leaf) const {
    for (int i = 0; i < std::min(sources_.size(), few); ++i) {
      if (sources_[i] == leaf) return i;
    }
    if (sources_.size() <= few) return sources_.size();
    const auto later = later_positions_.find(leaf);
    return later != later_positions_.end() ? later->second : sources_.size();
  }

  [[gnu::always_inline]] void add_leaf(PyObject* leaf) {
    if (!is_array(leaf) && !is_numpy_array(leaf)) return add_value(leaf);
    const auto position = position_of(leaf);
    if (position != sources_.size()) {
      signature.add(repeat);
      return signature.add(position);
    }
    converts_ |= !is_array(leaf);
    if (sources_.size() >= few) later_positions_.emplace(leaf, sources_.size());
    sources_.push_back(leaf);
    arrays.push_back(is_array(leaf) ? array_in(leaf) : to_array(leaf));
    signature.add(arrays.back());
  }

  // Numbers and short strings count by value, and anything else by identity.
  void add_value(PyObject* value) {
    constexpr Py_ssize_t longest_text = 64;
    Scalar scalar;
    int overflow = 0;
    if (PyLong_CheckExact(value)) PyLong_AsLongLongAndOverflow(value, &overflow);
    const bool is_number = (PyFloat_CheckExact(value) || PyLong_CheckExact(value) ||
                            PyComplex_CheckExact(value) || is_numpy_number(value)) &&
                           overflow == 0 && to_scalar(value, scalar);
    if (is_number) {
      signature.add(number);
      signature.add(reinterpret_cast<int64_t>(Py_TYPE(value)));
      signature.add(is_inexact(scalar.dtype()) ? std::bit_cast<int64_t>(scalar.as<double>())
                                               : scalar.as<int64_t>());
      if (is_complex(scalar.dtype())) signature.add(std::bit_cast<int64_t>(scalar.imag()));
    } else if (PyUnicode_CheckExact(value) && PyUnicode_GET_LENGTH(value) <= longest_text) {
      signature.add(text);
      signature.add(PyUnicode_GET_LENGTH(value));
      for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(value); ++i)
        signature.add(PyUnicode_READ_CHAR(value, i));
    } else if (is_varying(value)) {  // All share a signature, which is refused once.
      signature.add(ragged);
      has_ragged = true;
    } else {
      signature.add(identity);
      signature.add(reinterpret_cast<int64_t>(value));
      objects_.push_back(value);
    }
  }

  std::span<PyObject* const> values_;
  Py_ssize_t positional_;
  PyObject* keywords_;
  std::vector<Tree> trees_;                    // of the values that are containers
  detail::SmallVector<PyObject*, 8> sources_;  // of `arrays`
  detail::SmallVector<PyObject*, 8> objects_;
  static constexpr int few = 16;
  std::map<PyObject*, int> later_positions_;  // of the sources past the first few
  bool converts_ = false;
};

compiler::Outcome record(PyObject* function, const Arguments& arguments,
                         std::span<const Array> stand_ins) {
  Ref frames;
  Arguments::Called called;
  compiler::Outcome outcome;
  {
    const ModeLog modes;
    const FrameCollector collector;
    frames = collector.frames;
    std::vector<Ref> objects;
    for (const Array& x : stand_ins) objects.push_back(wrap(x));
    called = arguments.call_with(function, objects);
    outcome.condition = modes.condition();
  }
  const bool switched_mode = outcome.condition && !outcome.condition();
  std::shared_ptr<RecordedState> state;
  {  // The result's own objects must be gone before the search for variables, which holds them.
    const Tree tree("compile", Ref(std::move(called.result)).get(), Tree::Leaves::new_modules);
    outcome.context = state = std::make_shared<RecordedState>(tree, arguments.objects());
    for (const Ref& leaf : tree.leaves()) {
      if (is_array(leaf.get())) outcome.results.push_back(array_in(leaf.get()));
    }
  }
  state->guard(function, frames.get());
  outcome.refusal = arguments.has_ragged       ? "it uses a Ragged"
                    : called.changed_container ? "it changes a container that it is given"
                    : switched_mode            ? "it leaves a Module in another mode"
                                               : state->refusal();
  return outcome;
}

PyObject* call_compiled(PyObject* self, PyObject* const* values, size_t count, PyObject* keywords) {
  if (Py_EnterRecursiveCall(" in a compiled function") != 0) return nullptr;
  PyObject* result = guarded([&] {
    const CompiledObject& compiled = compiled_in(self);
    if (compiled.function == nullptr) fail<Error>("compile: the function has been destroyed");
    const Arguments arguments(values, PyVectorcall_NARGS(count), keywords);
    std::optional<compiler::Outcome> outcome = compiled.cache->call(
        arguments.signature, arguments.arrays, [&](std::span<const Array> stand_ins) {
          return record(compiled.function, arguments, stand_ins);
        });
    if (!outcome) return arguments.call_plainly(compiled.function);
    return static_cast<const RecordedState&>(*outcome->context).rebuild(outcome->results);
  });
  Py_LeaveRecursiveCall();
  return result;
}

PyObject* call_compiled_profiled(PyObject* self, PyObject* const* values, size_t count,
                                 PyObject* keywords) {
  const profiler::Turn visit("compiled function");
  return call_compiled(self, values, count, keywords);
}

vectorcallfunc route = call_compiled;

PyObject* call_routed(PyObject* self, PyObject* const* values, size_t count, PyObject* keywords) {
  return route(self, values, count, keywords);
}

PyObject* bind_as_method(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self)
                                                    : PyMethod_New(self, instance);
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  const CompiledObject& compiled = compiled_in(self);
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(compiled.function);
  Py_VISIT(compiled.attributes);
  int status = 0;
  if (compiled.cache == nullptr) return status;
  compiled.cache->for_each_context([&](const compiler::Context& context) {
    if (status == 0) status = static_cast<const RecordedState&>(context).traverse(visit, arg);
  });
  return status;
}

int clear(PyObject* self) {
  CompiledObject& compiled = compiled_in(self);
  Py_CLEAR(compiled.function);
  Py_CLEAR(compiled.attributes);
  delete std::exchange(compiled.cache, nullptr);
  return 0;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  Py_TRASHCAN_BEGIN(self, destroy);
  if (compiled_in(self).weak_references != nullptr) PyObject_ClearWeakRefs(self);
  clear(self);
  compiled_type->tp_free(self);
  Py_DECREF(compiled_type);
  Py_TRASHCAN_END;
}

}  // namespace

void divert_compiled(bool to_profiled) {
  route = to_profiled ? call_compiled_profiled : call_compiled;
}

void bind_compile(PyObject* module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(CompiledObject, entry), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(CompiledObject, attributes), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(CompiledObject, weak_references), READONLY,
       nullptr},
      {"__wrapped__", T_OBJECT_EX, offsetof(CompiledObject, function), READONLY, nullptr},
      {}};
  static PyGetSetDef properties[] = {
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}, {}};
  compiled_type = define_type(
      module, "jiffy._core._Compiled", "A function that jiffy.compile has wrapped.",
      sizeof(CompiledObject),
      {slot(Py_tp_call, PyVectorcall_Call), slot(Py_tp_descr_get, bind_as_method),
       slot(Py_tp_traverse, traverse), slot(Py_tp_clear, clear), slot(Py_tp_dealloc, destroy),
       slot(Py_tp_members, members), slot(Py_tp_getset, properties)},
      Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION);
  using Self = Typed<"_Compiled">;
  const Scope type(compiled_type);
  type.def("explain(self, /)", "Prints the recorded programs, or why the function stays eager.",
           [](const Self& self) {
             const compiler::Cache* cache = compiled_in(self.get()).cache;
             call(import_attribute("builtins", "print").get(),
                  pack(to_python(cache != nullptr ? cache->explain() : "")).get());
           });
  type.def(
      "__reduce__(self, /)", "Copies and pickles the function, but no recording.",
      [](const Self& self) -> Typed<"Any"> {
        return {call(import_attribute("jiffy._compile", "reduce").get(), pack(self).get())};
      });
  Scope(module).def("_compile(fun, /)", "See compile.", [](const Callable& function) -> Self {
    auto cache = std::make_unique<compiler::Cache>();
    Ref object = Ref::steal(PyType_GenericAlloc(compiled_type, 0));
    CompiledObject& compiled = compiled_in(object.get());
    compiled.entry = call_routed;
    compiled.function = Py_NewRef(function.get());
    compiled.cache = cache.release();
    return {object};
  });
}

}  // namespace jiffy::python
