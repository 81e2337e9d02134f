// Putting a tree together again, with other leaves.
#include "binding/array/scalars.h"
#include "binding/compile/audit_hooks.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_assignment.h"
#include "binding/trees/module_object.h"
#include "binding/trees/stand_in.h"
#include "binding/trees/tree.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

// Not made by `zeros`, which a recording would take for an array that its function had leaked.
Array constant_zero(DType dtype) {
  static uint64_t zero = 0;
  return from_buffer(&zero, dtype, {}, {}, {}, false);
}

}  // namespace

class Tree::Builder {
 public:
  using Purpose = Redirector::Purpose;

  // Leaves and Modules exist from the start, so that anything can refer to them.
  Builder(const Tree& tree, std::span<const Ref> leaves, Purpose purpose, Copies* copies = nullptr)
      : nodes_(tree.nodes_), purpose_(purpose), copies_(copies), built_(nodes_.size()) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = nodes_[i];
      if (node.kind == Kind::leaf) {
        const Ref& leaf = leaves[node.reference];
        // A scalar that has no other name needs no copy.
        if (node.is_in_module && Py_REFCNT(leaf.get()) == 1) make_parameter(leaf.get());
        built_[i] =
            node.is_in_module && is_scalar(leaf.get()) ? with_scalars_replaced(leaf.get()) : leaf;
      } else if (node.kind == Kind::module) {
        built_[i] = Ref::steal(allocate_module(plain_type(node.object.get())));
      }
    }
  }

  Ref run() {
    Ref root = build(0);
    if (redirector_ && copies_ != nullptr) copies_->redirectors.push_back(std::move(redirector_));
    return root;
  }

  Redirector::Reach reach = Redirector::near;
  std::span<const Builder> neighbours;

 private:
  Ref build(int self) {
    const Node& node = nodes_[self];
    switch (node.kind) {
      case Kind::constant:
        return node.object;
      case Kind::leaf:
        return built_[self];
      case Kind::fixed:
        return purpose_ == Purpose::gradient ? zeros_for(node.object.get()) : node.object;
      case Kind::repeat:
        return built_[node.reference];
      case Kind::tuple:
      case Kind::list:
        return noted(node, build_sequence(self));
      case Kind::closure:
        return redirector()(node.object.get());
      case Kind::method: {
        Ref function = Ref::borrow(PyMethod_GET_FUNCTION(node.object.get()));
        if (carries_values(function.get())) function = redirector()(function.get());
        return Ref::steal(PyMethod_New(function.get(), build(self + 1).get()));
      }
      case Kind::module:
        return build_module(self);
      default:
        return noted(node, build_mapping(self));
    }
  }

  // Ties are kept, since an array may be fixed only by its name in another place.
  Ref zeros_for(PyObject* fixed) {
    Ref& zeros = zeros_[fixed];
    const Array& array = array_in(fixed);
    if (!zeros) zeros = wrap_array(broadcast_to(constant_zero(array.dtype()), array.shape()));
    return zeros;
  }

  Ref noted(const Node& node, Ref container) {
    note_copy(container.get(), node.object.get());
    if (copies_ != nullptr && node.is_in_module && !PyTuple_Check(container.get())) {
      copies_->containers.push_back({node.object, container, contents_of(container.get())});
    }
    return container;
  }

  // One serves the whole tree, so each object is searched and copied once.
  Redirector& redirector() {
    if (redirector_) return *redirector_;
    redirector_ = std::make_unique<Redirector>(reach, purpose_);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      PyObject* original = nodes_[i].object.get();
      if (built_[i] && (nodes_[i].kind != Kind::leaf || is_array(original)))
        redirector_->replace(original, built_[i].get());
    }
    for (const Builder& other : neighbours) other.offer_modules(*redirector_);
    return *redirector_;
  }

  // With their parameters. Any other array is data, which a helper may well hold a name for.
  void offer_modules(Redirector& redirector) const {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = nodes_[i];
      if (node.kind == Kind::module || (node.kind == Kind::leaf && node.is_in_module))
        redirector.replace(node.object.get(), built_[i].get());
    }
  }

  // A gradient's helpers stay the model's: its own would tie its memory up in a cycle.
  bool has_helpers(const Node& node) const {
    return node.holds_helpers && purpose_ != Purpose::gradient;
  }

  // From here on, whatever holds the node's container is redirected to `fresh`.
  void begin(int self, const Ref& fresh) {
    built_[self] = fresh;
    if (redirector_) redirector_->replace(nodes_[self].object.get(), fresh.get());
  }

  // Gives `fresh`, a shallow copy of the node's container, its new entries.
  template <class Set>
  void fill(int self, PyObject* fresh, const Set& set) {
    const bool repoints = has_helpers(nodes_[self]);
    std::vector<std::pair<const Node*, Ref>> waiting;
    for (int child = self + 1; child < nodes_[self].end; child = nodes_[child].end) {
      const Node& entry = nodes_[child];
      Ref value = build(child);
      if (entry.wrapper) value = redirector()(entry.wrapper.get());
      if (!repoints) {
        check(set(entry, entry.key.get(), std::move(value)));
        continue;
      }
      if (entry.kind >= Kind::tuple && !entry.wrapper)
        redirector().replace(entry.object.get(), value.get());
      waiting.emplace_back(&entry, std::move(value));
    }
    if (!repoints) return;
    redirector().repoint(fresh);
    for (auto& [entry, value] : waiting)
      check(set(*entry, redirector()(entry->key.get()).get(), std::move(value)));
  }

  Ref build_sequence(int self) {
    const Node& node = nodes_[self];
    const Py_ssize_t size = PyTuple_GET_SIZE(node.entries.get());
    Ref list = Ref::steal(PyList_New(size));
    for (Py_ssize_t i = 0; i < size; ++i) {
      PyList_SET_ITEM(list.get(), i, Py_NewRef(PyTuple_GET_ITEM(node.entries.get(), i)));
    }
    if (PyList_CheckExact(node.object.get())) begin(self, list);
    fill(self, list.get(), [&](const Node& child, PyObject* /*key*/, Ref value) {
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
    const Node& node = nodes_[self];
    const Ref module = built_[self];
    const Ref attributes = Ref::steal(PyDict_Copy(node.entries.get()));
    check(PyObject_GenericSetDict(module.get(), attributes.get(), nullptr));
    module_in(module.get()).is_gradient =
        purpose_ == Purpose::gradient || module_in(node.object.get()).is_gradient;
    fill(self, attributes.get(), [&](const Node& /*child*/, PyObject* key, const Ref& value) {
      return PyDict_SetItem(attributes.get(), key, value.get());
    });
    note_copy(module.get(), node.object.get());
    if (copies_ != nullptr) copies_->modules.push_back(module);
    return module;
  }

  Ref build_mapping(int self) {
    const Node& node = nodes_[self];
    const Ref result = PyDict_CheckExact(node.object.get())
                           ? Ref::steal(PyDict_Copy(node.entries.get()))
                           : shallow_copy(node.object.get());
    begin(self, result);
    // The generic setter gets past a frozen dataclass, as its own __init__ does.
    const auto set = node.kind == Kind::dict ? PyObject_SetItem : PyObject_GenericSetAttr;
    fill(self, result.get(), [&](const Node& /*child*/, PyObject* key, const Ref& value) {
      return set(result.get(), key, value.get());
    });
    return result;
  }

  const std::vector<Node>& nodes_;
  Purpose purpose_;
  Copies* copies_;
  std::vector<Ref> built_;  // the leaves and Modules, and the mutable containers so far
  std::unordered_map<PyObject*, Ref> zeros_;
  std::unique_ptr<Redirector> redirector_;
};

Ref Tree::wrap_leaf(size_t leaf, Array array, PyObject* model) const {
  if (is_in_module(leaf)) return wrap_array(std::move(array));
  if (!is_ragged(leaves_[leaf].get()))
    return wrap_like(model != nullptr ? model : leaves_[leaf].get(), std::move(array));
  const Ragged& rows = ragged_in(leaves_[leaf].get());
  if (array.shape() != rows.values().shape()) {
    fail<TypeError>(operation_, ": cannot add an axis to the Ragged at ", path_of_leaf(leaf),
                    ". Use its values");
  }
  return to_python(rows.with_values(std::move(array)));
}

std::vector<Ref> Tree::wrap_all(std::span<const Array> arrays) const {
  std::vector<Ref> objects;
  objects.reserve(arrays.size());
  for (const Array& array : arrays) objects.push_back(wrap_leaf(objects.size(), array));
  return objects;
}

Ref Tree::rebuild(std::span<const Ref> leaves) const {
  return Builder(*this, leaves, Builder::Purpose::copy).run();
}

Ref Tree::rebuild_together(std::span<const Tree> trees, std::span<const std::vector<Ref>> leaves,
                           Copies& copies) {
  std::vector<Builder> builders;
  builders.reserve(trees.size());
  for (size_t i = 0; i < trees.size(); ++i)
    builders.emplace_back(trees[i], leaves[i], Builder::Purpose::stand_in, &copies);
  return make_tuple(std::ssize(builders), [&](Py_ssize_t i) {
    builders[i].neighbours = builders;
    return builders[i].run();
  });
}

Ref Tree::rebuild(std::span<const Array> leaves) const { return rebuild(wrap_all(leaves)); }

Ref Tree::rebuild_gradients(std::span<const Array> leaves) const {
  return Builder(*this, wrap_all(leaves), Builder::Purpose::gradient).run();
}

Ref Tree::rebuild_apart(std::span<const Ref> leaves) const {
  const auto build = [&](const Tree& tree, std::span<const Ref> all) {
    Builder builder(tree, all, is_gradient() ? Builder::Purpose::gradient : Builder::Purpose::copy);
    builder.reach = Redirector::far;
    return builder.run();
  };
  if (!has_other_state_) return build(*this, leaves);
  std::unordered_map<PyObject*, Ref> parameters;
  std::vector<Ref> outside;  // the last first
  for (size_t i = leaves.size(); i-- > 0;) {
    if (is_in_module(i)) {
      parameters.emplace(leaves_[i].get(), leaves[i]);
    } else {
      outside.push_back(leaves[i]);
    }
  }
  const Tree whole(operation_, root(), Leaves::all_state);
  std::vector<Ref> all = whole.leaves_;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!whole.is_in_module(i)) {
      if (outside.empty()) fail<Error>(operation_, ": the tree changed as it was read");
      all[i] = std::move(outside.back());
      outside.pop_back();
    } else if (const auto given = parameters.find(all[i].get()); given != parameters.end()) {
      all[i] = given->second;
    } else if (const Array& array = array_in(all[i].get()); array.is_writable()) {
      all[i] = wrap_array(copy(array));
    }
  }
  return build(whole, all);
}

}  // namespace jiffy::python
