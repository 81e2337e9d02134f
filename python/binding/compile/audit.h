// Following one call of a function, instruction by instruction, to learn whether its ops are all
// that it does, and what else decided them.
#pragma once

#include "binding/compile/audit_hooks.h"
#include "binding/compile/builtin_calls.h"
#include "core/control.h"

namespace jiffy::python {

/// Watches this thread while it lives, or until it finds a reason to refuse. Audits nest, and each
/// sees all that happens inside it.
class Audit final : public Observer, public AuditListener {
 public:
  /// With a `dry_run`, it stands in front of that one's recording, and a refusal ends the call.
  explicit Audit(Guards& guards, DryRun* dry_run = nullptr);
  ~Audit() { stop(); }
  Audit(const Audit&) = delete;
  Audit& operator=(const Audit&) = delete;

  /// Runs a step of the audit, unless that has refused already. A Refusal from it is kept.
  void attempt(const std::function<void()>& step);

  /// Whether the innermost audit is that of this dry run.
  static bool covers(const DryRun& dry_run);

  /// Tells this thread's audits of a call that C++ is about to make.
  static void note_call(PyObject* function, const CallArguments& arguments);

  /// Has it told of the objects that C++ makes, if that is before `start`.
  void listen();

  /// Must come just before the call.
  void start(PyObject* function, const CallArguments& arguments);

  /// Must come just after it.
  void finish();

  void starting(const Call& call, Outputs outputs, bool in_place) override;
  void starting_regions(const compiler::RegionCall& call, Outputs outputs) override;
  void finished() override;
  void made(const Array& storage) override;
  void refuse(std::string reason) override;
  bool stages() const override { return !refusal; }

  // What is older is the recording's concern.
  uint64_t level() const override { return dry_run_ != nullptr ? observer_->level() : 0; }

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
  static Audit* innermost() { return static_cast<Audit*>(current_listener); }
  void stop();
  void stop_tracing();
  void note_op(const char* name, bool writes, bool may_fail);
  void note_refusal(compiler::Reason reason);
  bool is_in_signal_handler();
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
  DryRun* const dry_run_;
  Audit* const outer_ = innermost();
  Observer* const observer_ = thread_state.observer;
  Ref decode_;
  std::unordered_map<PyObject*, Code> codes_;
  std::unordered_set<PyObject*> made_functions_;           // by their code
  std::unordered_map<PyFrameObject*, Depth> awaited_;      // how each frame's C code reads a result
  std::unordered_set<PyFrameObject*> paused_in_handlers_;  // generators, whose closing runs code
  PyObject* last_function_ = nullptr;
  int64_t steps_ = 0;
  bool was_collecting_ = false;
  bool is_active_ = false;
  bool is_tracing_ = false;
  bool is_running_op_ = false;
  bool has_written_ = false;
};

}  // namespace jiffy::python
