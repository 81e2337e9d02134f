// One call of a compiled Python function, as the cache sees it.
#pragma once

#include "binding/array/object.h"
#include "binding/compile/arguments.h"
#include "binding/compile/guards.h"

namespace jiffy::python {

/// What an audit found.
class AuditedState final : public compiler::Context {
 public:
  bool holds() override { return guards.hold(); }
  Change change() const override;
  bool is_abandoned() const override;

  /// Whether these are objects from outside just where the audited call's were.
  bool has_same_aliases(std::span<PyObject* const> sources);

  int traverse(visitproc visit, void* arg) const;

  Guards guards;
  std::vector<Ref> objects;  // those in the signature by their address

  /// The older arrays and containers that the function reached, in order. An argument that is one
  /// of them is an alias: it gets no stand-in, and a replay needs the very same object there.
  std::vector<PyObject*> outside;
  std::vector<Ref> aliases;  // for each source, or none
  bool aliases_differ = false;

  /// A slot from 0 up is one of the program's outputs, and any other the argument at `-1 - slot`.
  ObjectTemplate result;
  std::vector<Role> roles;  // of the outputs

  /// The places in `sources` of the scalars that the function makes parameters.
  std::vector<int> promoted;
};

/// How a function that stays eager is reported.
struct Strictness {
  bool is_strict;
  bool has_warned;
};

class PythonCaller final : public compiler::Caller {
 public:
  PythonCaller(PyObject* function, const Arguments& arguments, Strictness& strictness)
      : function_(function), arguments_(arguments), strictness_(strictness) {}

  bool fits(compiler::Context& context) const override;
  bool can_audit() const override { return !is_inside_tracer(); }
  std::unique_ptr<compiler::Context> audit() override;
  void record(compiler::Context& context, compiler::Recording& recording) override;
  void take(const compiler::Context& context, Results& results) override;
  void stays_eager(const compiler::Reason& reason) override;

  Ref result;

 private:
  PyObject* function_;
  const Arguments& arguments_;
  Strictness& strictness_;
};

}  // namespace jiffy::python
