// The Python state that an audited call reads and writes.
//
// An object is *old* if it existed before the call. The only way to one is by a read of another,
// starting from the function, so each read guards what it finds and marks that as old in turn.
// An object is *given* if the signature describes it. Any other is the call's own.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "binding/compile/guards.h"
#include "binding/compile/object_kinds.h"
#include "core/storage.h"

namespace jiffy::python {

/// Thrown where the call does something that no guard covers.
struct Refusal : Error {
  using Error::Error;
};

/// How far into an object some C code may look.
enum class Depth : uint8_t {
  none,
  items,       // a container's own
  operands,    // through all containers. It is Jiffy's code, which reads NumPy's arrays by ops
  values,      // through all containers
  everything,  // and through attributes
};

struct SourceLine {
  Ref file;
  int line = 0;
};

class AccessTracker {
 public:
  AccessTracker(Guards& guards, std::function<SourceLine()> locate)
      : guards_(guards), locate_(std::move(locate)) {}

  /// `name` is for messages. What the object holds for good is marked too.
  void mark_old(PyObject* object, PyObject* name = nullptr);
  void mark_given(PyObject* object);
  void mark_made(PyTypeObject* type) { made_types_.insert(type); }

  /// C++ has made an object from another's parts. `settle_copies` must follow before Python runs.
  void note_copy(PyObject* copy, PyObject* original);
  void settle_copies();

  bool is_old(PyObject* object) const { return old_.contains(object); }
  bool is_given(PyObject* object) const { return given_.contains(object); }

  /// In order of address.
  std::vector<PyObject*> list_old_containers_and_arrays() const;

  /// Guards an object's class.
  void glance(PyObject* object);

  /// The same, before C code uses the object: refuses one whose state cannot be seen.
  ObjectKind touch(PyObject* object);

  /// Each returns what it finds, borrowed, or null.
  PyObject* read_entry(PyObject* dict, PyObject* key);
  PyObject* read_field(PyObject* holder, PyObject** field, PyObject* name);
  PyObject* read_class_attribute(PyTypeObject* type, PyObject* name);
  PyObject* read_instance_dict(PyObject* object);

  void read_item(PyObject* container, PyObject* key);
  void read_size(PyObject* object, Guard::Kind length_or_emptiness);
  void read(PyObject* object, Depth depth);

  /// Its `__dict__`'s entries and its slots, which it adds to `found`.
  void read_attributes(PyObject* object, std::vector<PyObject*>& found);

  /// What a tree finds in an object: inside a Module it passes over plain values.
  void read_tree_node(PyObject* object, bool is_in_module);

  void read_function(PyObject* function);
  void read_cache(PyObject* lru_cache);
  void read_query(const Ref& function, const Ref& arguments, PyObject* name);

  /// A write to an old object is allowed if the call leaves it as it was.
  void write_entry(PyObject* dict, PyObject* key, PyObject* value);
  void write_field(PyObject* holder, PyObject** field, PyObject* name, PyObject* value);
  void write_item(PyObject* container, PyObject* key, PyObject* value);

  /// Any other change.
  void change(PyObject* object);

  /// The first write that has not been undone.
  compiler::Reason lasting_write();

  /// Even one that might be undone.
  void refuse_any_write() const;

  /// Such as "`rng`, a Generator".
  std::string describe_fully(PyObject* object) const;

 private:
  struct Old {
    Ref object;
    Ref name;
  };
  struct Copy {
    Ref attributes;  // of the copy of a Module
    Ref original;    // likewise
  };
  using GuardKey = std::tuple<Guard::Kind, PyObject*, PyObject*, Py_ssize_t, PyObject**>;

  Ref name_of(PyObject* object) const;
  Guard& guard(Guard fresh);
  void mark_copy(PyObject* copy, PyObject* original);
  void read_memory(PyObject* numpy_array);
  void read_class(PyTypeObject* type);
  void read_contents(PyObject* container, Guard::Kind kind = Guard::Kind::contents);
  void read_protocols(PyObject* object, std::vector<PyObject*>& inside);
  void read_one(PyObject* object, Depth depth, std::vector<PyObject*>& inside);
  void write(Guard place, PyObject* value);

  Guards& guards_;
  std::function<SourceLine()> locate_;
  const uint64_t start_ = ++current_epoch;
  std::unordered_map<PyObject*, Old> old_;
  std::unordered_set<PyObject*> given_;
  std::unordered_set<PyTypeObject*> made_types_;
  std::unordered_map<PyTypeObject*, bool> classes_;  // whether C code stands in for a method
  std::unordered_map<PyObject*, AddressRange> numpy_memory_;
  std::unordered_map<PyObject*, Copy> copies_;
  std::vector<std::pair<Ref, Ref>> new_copies_;
  std::map<GuardKey, Guard*> known_;
  std::map<Guard*, SourceLine> writes_;
  std::vector<Guard*> written_;  // in order
  int64_t weight_ = 0;
};

}  // namespace jiffy::python
