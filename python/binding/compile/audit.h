// Following one call of a function, instruction by instruction, to learn whether its ops are all
// that it does, and what else decided them.
#pragma once

#include <optional>

#include "binding/compile/audit_hooks.h"
#include "binding/compile/builtin_calls.h"

namespace jiffy::python {

/// Watches this thread while it lives, or until it finds a reason to refuse.
class Audit final : public Observer, public AuditListener {
 public:
  explicit Audit(Guards& guards);
  ~Audit() { stop(); }
  Audit(const Audit&) = delete;
  Audit& operator=(const Audit&) = delete;

  /// Runs a step of the audit, unless that has refused already. A Refusal from it is kept.
  void attempt(const std::function<void()>& step);

  /// Must come just before the call.
  void start(PyObject* function, const CallArguments& arguments);

  /// Must come just after it.
  void finish();

  void starting(const Call& call, Outputs outputs, bool in_place) override;
  void finished() override { is_running_op_ = false; }
  void made(const Array& /*storage*/) override {}
  void refuse(std::string reason) override;
  uint64_t level() const override { return 0; }  // What is older is the recording's concern.

  void on_tree_node(PyObject* object, bool is_in_module) override;
  void on_copy(PyObject* copy, PyObject* original) override;

  AccessTracker accesses;
  compiler::Reason refusal;

 private:
  // What `_bytecode.decode` says of a code object.
  struct Code {
    bool has_handler_at(PyFrameObject* frame) const;

    Ref object;
    Ref steps;
    Ref is_handled;
    int familiarity;
  };

  static int on_instruction(PyFrameObject* frame);
  void stop();
  void step(PyFrameObject* frame);
  Depth act(PyFrameObject* frame, std::string_view action, PyObject* detail,
            std::vector<PyObject*>& operands);
  Depth call_packed(std::span<PyObject* const> operands);
  void import(PyFrameObject* frame, PyObject* name, PyObject* level);
  void give_back(PyFrameObject* frame, PyObject* value);
  const Code& code_of(PyFrameObject* frame);
  template <class Visit>
  void for_each_frame(const Visit& visit);
  SourceLine locate();

  BuiltinCalls calls_;
  PyFrameObject* const root_;  // the caller's frame, if there is one
  std::optional<InstructionHook> hook_;
  Ref decode_;
  std::unordered_map<PyObject*, Code> codes_;
  std::unordered_set<PyObject*> made_functions_;           // by their code
  std::unordered_map<PyFrameObject*, Depth> awaited_;      // how each frame's C code reads a result
  std::unordered_set<PyFrameObject*> paused_in_handlers_;  // generators, whose closing runs code
  PyObject* last_function_ = nullptr;
  int64_t steps_ = 0;
  bool was_collecting_ = false;
  bool is_active_ = false;
  bool is_running_op_ = false;
  bool has_written_ = false;
};

}  // namespace jiffy::python
