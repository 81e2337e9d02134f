#include "binding/transforms/carried_tree.h"

#include "binding/compile/object_kinds.h"
#include "binding/functions/generator.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"

namespace jiffy::python {
namespace {

constexpr char usual_form = 'u';
constexpr char array_form = 'a';  // 0-d, and no scalar

bool is_generator(const Ref& leaf) { return Py_IS_TYPE(leaf.get(), GeneratorBox::type); }

// Whether two Modules agree in all that is not a node of their trees.
bool have_same_settings(PyObject* a, PyObject* b) {
  const Ref ours = attributes_of(a);
  const Ref theirs = attributes_of(b);
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t cursor = 0; PyDict_Next(ours.get(), &cursor, &key, &value) != 0;) {
    PyObject* other = PyDict_GetItem(theirs.get(), key);
    if (other == nullptr) return false;
    if (other == value || is_array(value) || is_module(value)) continue;
    if (!is_plain_value(value) || check(PyObject_RichCompareBool(value, other, Py_EQ)) == 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

CarriedTree::CarriedTree(const char* operation, PyObject* root)
    : operation_(operation), tree_(operation, root, Tree::Leaves::all_arrays) {}

Carry CarriedTree::split(const std::vector<Ref>& leaves) const {
  Carry carry;
  carry.arrays.reserve(leaves.size());
  for (size_t i = 0; i < leaves.size(); ++i) {
    PyObject* leaf = leaves[i].get();
    if (!is_generator(tree_.leaves()[i])) {
      carry.arrays.push_back(tree_.as_array(i, leaf));
      const bool is_0d_array = is_array(leaf) && array_in(leaf).ndim() == 0 && !is_scalar(leaf);
      carry.form += is_0d_array ? array_form : usual_form;
    } else if (leaf != tree_.leaves()[i].get()) {
      fail<TypeError>(operation_, ": the function must return the generator that it was given, at ",
                      tree_.path_of_leaf(i), ". A draw advances it in place");
    }
  }
  return carry;
}

Carry CarriedTree::carry_of(PyObject* other) const {
  if (other == Py_None && !tree_.leaves().empty()) {
    fail<TypeError>(operation_, ": the function must return the next carry, but returned None");
  }
  return split(tree_.matching_leaves(other, "carries", Tree::Match::exact));
}

Ref CarriedTree::rebuild(const Arrays& arrays, std::string_view form) const {
  std::vector<Ref> leaves = tree_.leaves();
  size_t next = 0;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (is_generator(leaves[i])) continue;
    const Array& x = arrays[next];
    const bool is_array_form = !form.empty() && form[next] == array_form;
    ++next;
    PyObject* first = leaves[i].get();
    if (is_array(first) && array_in(first).block() == x.block() &&
        (x.ndim() > 0 || is_array_form != is_scalar(first))) {
      continue;
    }
    leaves[i] = is_array_form ? wrap_array(x) : tree_.wrap_leaf(i, x, Py_None);
  }
  return tree_.rebuild(leaves);
}

bool CarriedTree::is_like(const CarriedTree& other) const {
  const auto is_same_generator = [](const Ref& a, const Ref& b) {
    return a.get() == b.get() || (!is_generator(a) && !is_generator(b));
  };
  return tree_.has_structure_of(other.tree_) &&
         std::ranges::equal(tree_.leaves(), other.tree_.leaves(), is_same_generator) &&
         std::ranges::equal(tree_.modules(), other.tree_.modules(), have_same_settings, &Ref::get,
                            &Ref::get);
}

}  // namespace jiffy::python
