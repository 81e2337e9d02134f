// Putting a tree together again, with other leaves.
#include "binding/array/object.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/module_object.h"
#include "binding/trees/tree.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

Ref shallow_copy(PyObject* object) {
  return call(import_attribute("copy", "copy").get(), pack(Ref::borrow(object)).get());
}

// Not made by `zeros`, which a recording would take for an array that its function had leaked.
Array constant_zero(DType dtype) {
  static uint64_t zero = 0;
  return from_buffer(&zero, dtype, {}, {}, {}, false);
}

}  // namespace

class Tree::Builder {
 public:
  // Leaves and Modules exist from the start, so that anything can refer to them.
  Builder(const Tree& tree, std::span<const Ref> leaves, Copies* copies, bool zeroes_fixed)
      : nodes_(tree.nodes_), copies_(copies), zeroes_fixed_(zeroes_fixed), built_(nodes_.size()) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      PyTypeObject* type = Py_TYPE(nodes_[i].object.get());
      if (nodes_[i].kind == Kind::leaf) built_[i] = leaves[nodes_[i].reference];
      if (nodes_[i].kind == Kind::module) built_[i] = Ref::steal(allocate_module(type));
    }
  }

  Ref build(int self) {
    const Node& node = nodes_[self];
    switch (node.kind) {
      case Kind::constant:
        return node.object;
      case Kind::leaf:
        return built_[self];
      case Kind::fixed: {
        if (!zeroes_fixed_) return node.object;
        const Array& array = array_in(node.object.get());
        return wrap(broadcast_to(constant_zero(array.dtype()), array.shape()));
      }
      case Kind::repeat:
        return built_[node.reference];
      case Kind::tuple:
      case Kind::list:
        return noted(node, build_sequence(self));
      case Kind::closure:
        return build_closure(node.object.get());
      case Kind::method:
        return Ref::steal(
            PyMethod_New(PyMethod_GET_FUNCTION(node.object.get()), build(self + 1).get()));
      case Kind::module:
        return build_module(self);
      default:
        return noted(node, build_mapping(self));
    }
  }

 private:
  Ref noted(const Node& node, Ref container) {
    if (copies_ != nullptr && (copies_->everywhere || modules_open_ > 0) &&
        !PyTuple_Check(container.get())) {
      copies_->containers.push_back({node.object, container, contents_of(container.get())});
    }
    return container;
  }

  Ref build_closure(PyObject* function) const {
    const Ref replacements = Ref::steal(PyDict_New());
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (!built_[i]) continue;
      const Ref id = Ref::steal(PyLong_FromVoidPtr(nodes_[i].object.get()));
      check(PyDict_SetItem(replacements.get(), id.get(), built_[i].get()));
    }
    return call(import_attribute("jiffy._closures", "redirect").get(),
                pack(Ref::borrow(function), replacements).get());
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

  Ref build_module(int self) {
    const Ref module = built_[self];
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
  Copies* copies_;
  bool zeroes_fixed_;
  std::vector<Ref> built_;  // the leaves and Modules
  int modules_open_ = 0;
};

Ref Tree::wrap_leaf(size_t leaf, Array array) const {
  if (!is_ragged(leaves_[leaf].get())) return wrap(std::move(array));
  const Ragged& model = ragged_in(leaves_[leaf].get());
  if (array.shape() != model.values().shape()) {
    fail<TypeError>(operation_, ": cannot add an axis to the Ragged at ", path_of_leaf(leaf),
                    ". Use its values");
  }
  return to_python(model.with_values(std::move(array)));
}

std::vector<Ref> Tree::wrap_all(std::span<const Array> arrays) const {
  std::vector<Ref> objects;
  objects.reserve(arrays.size());
  for (const Array& array : arrays) objects.push_back(wrap_leaf(objects.size(), array));
  return objects;
}

Ref Tree::rebuild(std::span<const Ref> leaves, Copies* copies) const {
  return Builder(*this, leaves, copies, false).build(0);
}

Ref Tree::rebuild(std::span<const Array> leaves) const { return rebuild(wrap_all(leaves)); }

Ref Tree::rebuild_gradients(std::span<const Array> leaves) const {
  return Builder(*this, wrap_all(leaves), nullptr, true).build(0);
}

}  // namespace jiffy::python
