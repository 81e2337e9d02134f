// What an attribute's lookup or a call does in C, where no instruction shows it.
#pragma once

#include "binding/compile/access_tracker.h"
#include "binding/compile/builtin_effects.h"

namespace jiffy::python {

struct CallArguments {
  size_t positional() const { return values.size() - keywords; }
  CallArguments after(PyObject* first) const;
  CallArguments without_first() const;

  std::vector<PyObject*> values = {};  // the keywords' come last
  size_t keywords = 0;
  bool is_complete = true;  // or else C code supplies more, and must read those as deeply
};

/// Adds to a tracker, or throws a Refusal. A function written in Python needs nothing, since its
/// own instructions are audited. Where a Depth is returned, C code looks that far into whatever
/// Python code returns to it meanwhile.
class BuiltinCalls {
 public:
  explicit BuiltinCalls(AccessTracker& accesses) : accesses_(accesses) {}

  Depth call(PyObject* callable, const CallArguments& arguments);

  /// `is_plain` goes past the class's `__getattr__` or `__setattr__`.
  Depth get_attribute(PyObject* object, PyObject* name, bool is_plain = false);
  Depth set_attribute(PyObject* object, PyObject* name, PyObject* value, bool is_plain = false);
  Depth get_from_super(PyObject* self, PyObject* name);

  Depth get_item(PyObject* container, PyObject* key);
  Depth contains(PyObject* container, PyObject* item);
  Depth operate(PyObject* left, PyObject* right, bool is_in_place);

  /// Reads them, and allows for any function among them being called.
  Depth read_all(std::span<PyObject* const> objects, Depth depth);

  /// How deeply the iterators made so far, such as a `map`, look into the items that they draw.
  Depth lazy_depth = Depth::none;

 private:
  Depth invoke(PyObject* method, PyObject* self, const CallArguments& arguments);
  Depth bind(PyObject* descriptor, PyObject* object, PyObject* name);
  Depth get_paths(PyObject* attrgetter, PyObject* object);
  Depth call_module(PyObject* module, const CallArguments& arguments);
  Depth call_native(PyObject* callable, const CallArguments& arguments);
  Depth call_method(PyObject* callable, const std::string& name, const CallArguments& arguments);
  Depth construct(PyTypeObject* type, const CallArguments& arguments);
  Depth apply(Effect effect, PyObject* callable, const CallArguments& arguments);
  Depth merge(const CallArguments& arguments);
  [[noreturn]] void refuse_call(PyObject* callable) const;

  AccessTracker& accesses_;
  int nesting_ = 0;
};

}  // namespace jiffy::python
