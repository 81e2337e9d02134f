#include "binding/transforms/differentiated_call.h"

#include <algorithm>
#include <unordered_set>

#include "binding/array/scalars.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"

namespace jiffy::python {
namespace {

Array float_leaf(const char* operation, const Tree& tree, size_t leaf) {
  Array primal = tree.array(leaf);
  if (!is_inexact(primal.dtype())) {
    fail<TypeError>(operation, ": cannot differentiate by the ", primal.dtype(), " at ",
                    tree.path_of_leaf(leaf),
                    " of an argument. Make it a float, or pass it as another argument");
  }
  return primal;
}

// A search of everything that an object holds, however much that is.
class WayBack {
 public:
  explicit WayBack(const Tree& tree) {
    for (const Ref& leaf : tree.leaves()) {
      if (is_array(leaf.get()))
        parameters_.emplace(&storage_of(array_in(leaf.get())), &array_in(leaf.get()));
    }
  }

  void pass_over(PyObject* object) { seen_.insert(object); }

  // No Python code runs meanwhile, so nothing changes or dies.
  bool leads_to_parameter(PyObject* start) {
    std::vector<PyObject*> waiting;
    const auto goes_on = [&](PyObject* object) {
      if (is_array(object)) return !is_parameter(array_in(object));
      if (PyType_IS_GC(Py_TYPE(object)) && seen_.insert(object).second) waiting.push_back(object);
      return true;
    };
    for (bool is_clear = goes_on(start); is_clear;) {
      if (waiting.empty()) return false;
      PyObject* next = waiting.back();
      waiting.pop_back();
      is_clear = for_each_held(next, holder_of(next), goes_on);
    }
    return true;
  }

 private:
  bool is_parameter(const Array& x) const {
    const auto [first, end] = parameters_.equal_range(&storage_of(x));
    return std::any_of(first, end,
                       [&](const auto& entry) { return may_overlap(x, *entry.second); });
  }

  std::unordered_multimap<const Block*, const Array*> parameters_;
  std::unordered_set<PyObject*> seen_;
};

void check_no_way_back(const char* operation, const Tree& original, PyObject* stand_ins) {
  const std::vector<Ref> modules = Tree(operation, stand_ins).modules();
  WayBack search(original);
  for (const Ref& module : modules) search.pass_over(module.get());
  for (const Ref& module : modules) {
    const Ref attributes = attributes_of(module.get());
    PyObject* name = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t cursor = 0; PyDict_Next(attributes.get(), &cursor, &name, &value) != 0;) {
      if (!search.leads_to_parameter(value)) continue;
      fail<TransformError>(
          operation, ": the function reads parameters of the original Module, and ",
          type_name(module.get()), ".", text_of(name), " (a ", type_name(value),
          ") leads back to them in a way that cannot be redirected to the argument, so their "
          "gradient would be dropped. Pass the model or the parameter to it in each call, or let "
          "it hold the model in a plain attribute");
    }
  }
}

// A Module that is passed again, as another argument, is a constant there on purpose.
bool is_passed_again(PyObject* object, PyObject* arguments, PyObject* keywords) {
  std::vector<Ref> given;
  for (Py_ssize_t i = 0; i < tuple_size(arguments); ++i) given.push_back(item(arguments, i));
  PyObject* value = nullptr;
  for (Py_ssize_t cursor = 0;
       keywords != nullptr && PyDict_Next(keywords, &cursor, nullptr, &value) != 0;) {
    given.push_back(Ref::borrow(value));
  }
  return std::ranges::count(given, object, &Ref::get) > 0;
}

}  // namespace

DifferentiatedCall::DifferentiatedCall(const char* operation, const ArgumentTrees& primals,
                                       bool is_sequence, const Trace& trace)
    : operation_(operation),
      primals_(primals),
      stand_ins_(primals, [&](size_t argument, size_t leaf) {
        const Tree& tree = primals.trees()[argument];
        PyObject* object = tree.leaves()[leaf].get();
        if (is_sequence || !tree.is_leaf()) make_parameter(object);
        Array tracer = trace(argument, leaf, float_leaf(operation, tree, leaf));
        if (PyObject* module = tree.outermost_module(leaf)) {
          const Watched part{argument, module};
          if (watched_.empty() || watched_.back() != part) watched_.push_back(part);
          const int key = static_cast<int>(watched_.size()) - 1;
          read_detector_.add_tracer(key, tracer);
          read_detector_.add_original(key, array_in(object));
        }
        // The function goes on seeing such an argument as a scalar, at this call and at later ones.
        return tree.wrap_leaf(leaf, std::move(tracer),
                              is_sequence && tree.is_leaf() ? Py_None : nullptr);
      }) {}

Ref DifferentiatedCall::run(PyObject* function, PyObject* arguments, PyObject* keywords) {
  read_detector_.arm(!stand_ins_.is_sure());
  Ref result = call(function, arguments, keywords);
  if (read_detector_.is_armed()) note_returned(result.get());
  read_detector_.disarm();
  stand_ins_.settle_changes();
  check_uses(arguments, keywords);
  return result;
}

// A parameter may be a result without having met any op.
void DifferentiatedCall::note_returned(PyObject* result) {
  if (is_array(result)) return ReadDetector::note_read(array_in(result));
  const Tree results(operation_, result);
  for (const Ref& leaf : results.leaves()) {
    if (is_array(leaf.get())) ReadDetector::note_read(array_in(leaf.get()));
  }
}

void DifferentiatedCall::check_uses(PyObject* arguments, PyObject* keywords) const {
  for (int i = 0; i < std::ssize(watched_); ++i) {
    const ReadDetector::Uses uses = read_detector_.uses(i);
    if (!uses.original) continue;
    const auto [argument, module] = watched_[i];
    const Tree& tree = primals_.trees()[argument];
    if (!stand_ins_.is_sure()) check_no_way_back(operation_, tree, stand_ins());
    if (uses.tracer || is_passed_again(tree.root(), arguments, keywords) ||
        is_passed_again(module, arguments, keywords)) {
      continue;
    }
    fail<TransformError>(
        operation_, ": the function uses the ", type_name(module),
        " that is being differentiated only under a name from outside, where it is a constant, so "
        "the derivative would be zero. Use the function's own argument, as in `lambda m: m(x)`");
  }
}

}  // namespace jiffy::python
