#include "binding/compile/object_template.h"

#include <algorithm>

#include "binding/compile/access_tracker.h"
#include "jiffy/detail/small_vector.h"

namespace jiffy::python {
namespace {

using Kind = ObjectTemplate::Use::Kind;

constexpr int max_depth = 400;

std::vector<Ref> parts_of(PyObject* object) {
  std::vector<Ref> parts;
  for_each_part(object, [&](PyObject* part) { parts.push_back(Ref::borrow(part)); });
  return parts;
}

PyTypeObject* type_in(const Ref& object) { return reinterpret_cast<PyTypeObject*>(object.get()); }

}  // namespace

class ObjectTemplate::Drafter {
 public:
  Drafter(ObjectTemplate& object_template, const std::function<Use(PyObject*)>& use)
      : template_(object_template), nodes_(object_template.nodes_), use_(use) {}

  int add(PyObject* object, int depth) {
    const auto [known, is_new] = numbers_.try_emplace(object, static_cast<int>(nodes_.size()));
    const int self = known->second;
    if (!is_new) return self;
    const Use use = object != nullptr ? use_(object) : Use{Kind::kept};
    nodes_.push_back({use, use.kind == Kind::kept ? Ref::borrow(object) : Ref()});
    if (use.kind != Kind::remade) return self;
    if (depth > max_depth) throw Refusal("it returns containers that are nested too deep");
    nodes_[self].object = Ref::borrow(reinterpret_cast<PyObject*>(Py_TYPE(object)));
    nodes_[self].making = making_of(Py_TYPE(object));
    std::vector<int> parts;
    for (const Ref& part : parts_of(object)) parts.push_back(add(part.get(), depth + 1));
    nodes_[self].parts = std::move(parts);
    template_.remade_.push_back(self);
    return self;
  }

  // What is made whole needs its parts first, even where a cycle reached it before them.
  void order_wholes() {
    std::vector<int> order;
    std::vector<uint8_t> visits(nodes_.size());
    const std::function<void(int)> place = [&](int node) {
      if (nodes_[node].making != Making::whole || visits[node] == 2) return;
      if (visits[node]++ == 1) throw Refusal("it returns a function that holds itself");
      for (const int part : nodes_[node].parts) place(part);
      ++visits[node];
      order.push_back(node);
    };
    std::ranges::for_each(template_.remade_, place);
    std::ranges::copy_if(template_.remade_, std::back_inserter(order),
                         [&](int node) { return nodes_[node].making == Making::filling; });
    template_.remade_ = std::move(order);
  }

 private:
  ObjectTemplate& template_;
  std::vector<Node>& nodes_;
  const std::function<Use(PyObject*)>& use_;
  std::unordered_map<PyObject*, int> numbers_;
};

ObjectTemplate::ObjectTemplate(PyObject* root, const std::function<Use(PyObject*)>& use) {
  Drafter drafter(*this, use);
  drafter.add(root, 0);
  drafter.order_wholes();
}

std::vector<Ref> ObjectTemplate::make_all(const std::function<Ref(int)>& replacement) const {
  std::vector<Ref> objects(nodes_.size());
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    if (node.use.kind == Kind::kept) objects[i] = node.object;
    if (node.use.kind == Kind::replaced) objects[i] = replacement(node.use.slot);
    if (node.making == Making::filling) objects[i] = make_empty(type_in(node.object));
  }
  for (const int i : remade_) {
    detail::SmallVector<PyObject*, 16> parts;
    for (const int part : nodes_[i].parts) parts.push_back(objects[part].get());
    if (nodes_[i].making == Making::whole) {
      objects[i] = make_whole(type_in(nodes_[i].object), {parts.begin(), parts.end()});
    } else {
      fill(objects[i].get(), {parts.begin(), parts.end()});
    }
  }
  return objects;
}

// A node's number is above that of the first one to hold it.
std::vector<Ref> ObjectTemplate::match(PyObject* root) const {
  std::vector<Ref> objects(nodes_.size());
  objects[0] = Ref::borrow(root);
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    if (node.use.kind != Kind::remade) continue;
    if (!objects[i] || !Py_IS_TYPE(objects[i].get(), type_in(node.object))) return {};
    const std::vector<Ref> parts = parts_of(objects[i].get());
    if (parts.size() != node.parts.size()) return {};
    for (size_t k = 0; k < parts.size(); ++k) {
      Ref& object = objects[node.parts[k]];
      const bool is_output = nodes_[node.parts[k]].use.kind == Kind::replaced;
      if (is_output && object && object.get() != parts[k].get()) return {};
      object = parts[k];
    }
  }
  return objects;
}

void ObjectTemplate::for_each_replaced(std::span<const Ref> objects,
                                       const std::function<void(int, PyObject*)>& visit) const {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].use.kind == Kind::replaced) visit(nodes_[i].use.slot, objects[i].get());
  }
}

void ObjectTemplate::carry_changes(std::span<const Ref> copies,
                                   std::span<const Ref> originals) const {
  std::unordered_map<PyObject*, PyObject*> original_of;
  for (const int i : remade_) {
    if (nodes_[i].making != Making::filling) continue;
    const auto is_as_it_was = [&](std::span<const Ref> objects) {
      return std::ranges::equal(parts_of(objects[i].get()), nodes_[i].parts, {}, &Ref::get,
                                [&](int part) { return objects[part].get(); });
    };
    if (!is_as_it_was(originals)) {
      fail<TransformError>(
          "compile: a ", type_name(originals[i].get()),
          " among the arguments was changed by another name, while the function had a copy with "
          "Jiffy's arrays for NumPy's. Convert those with asarray beforehand");
    }
    if (is_as_it_was(copies)) continue;
    for (size_t k = original_of.empty() ? 0 : copies.size(); k < copies.size(); ++k)
      original_of.emplace(copies[k].get(), originals[k].get());
    std::vector<PyObject*> parts;
    for (const Ref& part : parts_of(copies[i].get())) {
      const auto found = original_of.find(part.get());
      parts.push_back(found != original_of.end() ? found->second : part.get());
    }
    fill(originals[i].get(), parts);
  }
}

int ObjectTemplate::traverse(visitproc visit, void* arg) const {
  for (const Node& node : nodes_) Py_VISIT(node.object.get());
  return 0;
}

}  // namespace jiffy::python
