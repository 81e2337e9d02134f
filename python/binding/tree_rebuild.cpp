// Putting a tree together again, with other leaves.
#include "array_object.h"
#include "tree.h"

namespace jiffy::python {
namespace {

Ref shallow_copy(PyObject* object) {
  if (PyDict_CheckExact(object)) return Ref::steal(PyDict_Copy(object));
  if (PyList_CheckExact(object)) return Ref::steal(PyList_GetSlice(object, 0, PY_SSIZE_T_MAX));
  return call(import_attribute("copy", "copy").get(), pack(Ref::borrow(object)).get());
}

Ref with_closure(PyObject* function, const Ref& closure) {
  Ref result =
      Ref::steal(PyFunction_New(PyFunction_GET_CODE(function), PyFunction_GET_GLOBALS(function)));
  check(PyFunction_SetClosure(result.get(), closure.get()));
  for (const char* name : {"__defaults__", "__kwdefaults__", "__dict__"}) {
    const Ref value = Ref::steal(PyObject_GetAttrString(function, name));
    check(PyObject_SetAttrString(result.get(), name, value.get()));
  }
  return result;
}

}  // namespace

class Tree::Builder {
 public:
  Builder(const Tree& tree, std::span<const Ref> leaves, Copies* copies)
      : nodes_(tree.nodes_), leaves_(leaves), copies_(copies), built_(nodes_.size()) {}

  Ref build_all() {
    Ref root = build(0);
    for (const auto& [cell, node] : cells_to_fill_)
      check(PyCell_Set(cell.get(), built_[node].get()));
    return root;
  }

 private:
  Ref build(int self) {
    const Node& node = nodes_[self];
    switch (node.kind) {
      case Kind::constant:
        return node.object;
      case Kind::leaf:
        return built_[self] = leaves_[node.reference];
      case Kind::repeat:
        return built_[node.reference];
      case Kind::tuple:
      case Kind::list:
        return noted(build_sequence(self));
      case Kind::closure:
        return build_closure(node.object.get());
      case Kind::method:
        return Ref::steal(
            PyMethod_New(PyMethod_GET_FUNCTION(node.object.get()), build(self + 1).get()));
      case Kind::module:
        return build_module(self);
      default:
        return noted(build_mapping(self));
    }
  }

  Ref noted(Ref container) {
    PyObject* object = container.get();
    if (copies_ != nullptr && modules_open_ > 0 && (PyList_Check(object) || PyDict_Check(object))) {
      copies_->containers.emplace_back(container, shallow_copy(object));
    }
    return container;
  }

  // A cell that holds a leaf or a Module is replaced, and filled once the whole tree is built.
  Ref build_closure(PyObject* function) {
    PyObject* cells = PyFunction_GET_CLOSURE(function);
    return with_closure(
        function, make_tuple(PyTuple_GET_SIZE(cells), [&](Py_ssize_t i) {
          PyObject* cell = PyTuple_GET_ITEM(cells, i);
          for (size_t k = 0; k < nodes_.size(); ++k) {
            const bool is_replaced = nodes_[k].kind == Kind::leaf || nodes_[k].kind == Kind::module;
            if (is_replaced && nodes_[k].object.get() == PyCell_GET(cell)) {
              return cells_to_fill_.emplace_back(Ref::steal(PyCell_New(nullptr)), k).first;
            }
          }
          return Ref::borrow(cell);
        }));
  }

  template <class Set>
  void for_each_child(int self, const Set& set) {
    for (int child = self + 1; child < nodes_[self].end; child = nodes_[child].end) {
      check(set(nodes_[child], build(child)));
    }
  }

  Ref build_sequence(int self) {
    const Node& node = nodes_[self];
    const Py_ssize_t size = PyTuple_GET_SIZE(node.entries.get());
    Ref list = Ref::steal(PyList_New(size));
    for (Py_ssize_t i = 0; i < size; ++i) {
      PyList_SET_ITEM(list.get(), i, Py_NewRef(PyTuple_GET_ITEM(node.entries.get(), i)));
    }
    for_each_child(self, [&](const Node& child, Ref value) {
      return PyList_SetItem(list.get(), child.position, value.release());
    });
    PyObject* original = node.object.get();
    if (PyList_CheckExact(original)) return list;
    const Ref items = Ref::steal(PyList_AsTuple(list.get()));
    if (PyTuple_CheckExact(original)) return items;
    static PyObject* const fields = intern("_fields");
    auto* type = reinterpret_cast<PyObject*>(Py_TYPE(original));
    return call(type, (find_attribute(type, fields) ? items : pack(list)).get());
  }

  // The copy exists before its attributes do, so that they can refer back to it.
  Ref build_module(int self) {
    PyTypeObject* type = Py_TYPE(nodes_[self].object.get());
    const Ref module = built_[self] = Ref::steal(type->tp_alloc(type, 0));
    const Ref attributes = Ref::steal(PyDict_Copy(nodes_[self].entries.get()));
    check(PyObject_GenericSetDict(module.get(), attributes.get(), nullptr));
    ++modules_open_;
    for_each_child(self, [&](const Node& child, const Ref& value) {
      return PyDict_SetItem(attributes.get(), child.key.get(), value.get());
    });
    --modules_open_;
    if (copies_ != nullptr) copies_->modules.push_back(module);
    return module;
  }

  Ref build_mapping(int self) {
    const Node& node = nodes_[self];
    const Ref result = PyDict_CheckExact(node.object.get())
                           ? Ref::steal(PyDict_Copy(node.entries.get()))
                           : shallow_copy(node.object.get());
    // The generic setter gets past a frozen dataclass, as its own __init__ does.
    const auto set = node.kind == Kind::dict ? PyObject_SetItem : PyObject_GenericSetAttr;
    for_each_child(self, [&](const Node& child, const Ref& value) {
      return set(result.get(), child.key.get(), value.get());
    });
    return result;
  }

  const std::vector<Node>& nodes_;
  std::span<const Ref> leaves_;
  Copies* copies_;
  std::vector<Ref> built_;  // leaves and Modules, for their repeats
  std::vector<std::pair<Ref, size_t>> cells_to_fill_;
  int modules_open_ = 0;
};

Ref Tree::rebuild(std::span<const Ref> leaves, Copies* copies) const {
  return Builder(*this, leaves, copies).build_all();
}

Ref Tree::rebuild(std::span<const Array> leaves, Copies* copies) const {
  std::vector<Ref> objects;
  objects.reserve(leaves.size());
  for (const Array& leaf : leaves) objects.push_back(wrap(leaf));
  return rebuild(objects, copies);
}

}  // namespace jiffy::python
