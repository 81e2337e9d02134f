#include "binding/compile/audit.h"

#include <algorithm>

#include "binding/array/object.h"
#include "compiler/recording.h"
#include "core/transform.h"

namespace jiffy::python {
namespace {

// A few seconds of auditing.
constexpr int64_t max_steps = 10'000'000;

// A thread's audits share one.
thread_local InstructionHook* hook = nullptr;
thread_local int hook_users = 0;

PyFunctionObject& fields_of(PyFrameObject* frame) {
  return *reinterpret_cast<PyFunctionObject*>(function_of(frame));
}

// Borrowed: a frame that is running keeps its object.
PyFrameObject* caller_of(PyFrameObject* frame) {
  PyFrameObject* caller = PyFrame_GetBack(frame);
  Py_XDECREF(caller);
  return caller;
}

Py_ssize_t position_in(PyFrameObject* frame) { return std::max(PyFrame_GetLasti(frame), 0) / 2; }

PyObject** contents_of(PyObject* cell) { return &reinterpret_cast<PyCellObject*>(cell)->ob_ref; }

// The callable, and its `self` if it has one, from the two places before a call's arguments.
CallArguments arguments_of(std::vector<PyObject*>& operands, size_t keywords) {
  std::erase(operands, nullptr);
  return {{operands.begin() + 1, operands.end()}, keywords};
}

}  // namespace

Audit::Audit(Guards& guards, DryRun* dry_run)
    : accesses(guards, [this] { return locate(); }),
      calls_(accesses),
      root_(PyEval_GetFrame()),
      dry_run_(dry_run),
      has_written_(dry_run != nullptr) {}

bool Audit::covers(const DryRun& dry_run) {
  return innermost() != nullptr && innermost()->dry_run_ == &dry_run;
}

void Audit::note_call(PyObject* function, const CallArguments& arguments) {
  if (PyFunction_Check(function)) return;
  const Override<Observer*> unobserved(thread_state.observer, nullptr);
  for (Audit* audit = innermost(); audit != nullptr; audit = audit->outer_) {
    audit->attempt([&] { audit->calls_.call(function, arguments); });
  }
  if (is_dry()) thread_state.dry_run->check();
}

void Audit::attempt(const std::function<void()>& step) {
  if (refusal) return;
  try {
    step();
  } catch (const Refusal& reason) {
    note_refusal({reason.what()});
  } catch (const std::exception& error) {
    // Most likely the function is about to meet the same error.
    const bool is_pythons = dynamic_cast<const PythonError*>(&error) != nullptr;
    if (PyErr_ExceptionMatches(PyExc_RecursionError) != 0) PyErr_Clear();
    if (!try_forget_exception()) throw;
    note_refusal({join(
        {"compile cannot follow it", is_pythons ? "" : ": ", is_pythons ? "" : error.what()})});
  }
}

void Audit::listen() {
  if (std::exchange(is_active_, true)) return;
  current_listener = this;
  set_observer(this);
}

void Audit::start(PyObject* function, const CallArguments& arguments) {
  if (dry_run_ != nullptr) note_call(function, arguments);
  attempt([&] {
    accesses.mark_old(function);
    awaited_[root_] = calls_.call(function, arguments);
    static const auto* const decode = new Ref(import_attribute("jiffy._bytecode", "decode"));
    decode_ = *decode;
  });
  if (!refusal) {
    listen();
    // A collection would run other code's finalisers, as though the function had.
    was_collecting_ = PyGC_Disable() != 0;
    is_tracing_ = true;
    if (hook_users++ == 0) hook = new InstructionHook(on_instruction);
    if (hook->problem != nullptr) note_refusal({hook->problem});
  }
  if (dry_run_ != nullptr) dry_run_->check();
}

void Audit::stop_tracing() {
  if (std::exchange(is_tracing_, false) && --hook_users == 0) delete std::exchange(hook, nullptr);
  if (std::exchange(was_collecting_, false)) PyGC_Enable();
}

void Audit::stop() {
  if (!std::exchange(is_active_, false)) return;
  stop_tracing();
  current_listener = outer_;
  set_observer(observer_);
}

void Audit::finish() {
  if (is_running_op_) note_refusal({compiler::caught_error});
  if (!paused_in_handlers_.empty())
    note_refusal({"it leaves a generator inside a `try` or `with`"});
  stop();
  attempt([&] { accesses.settle_copies(); });
  if (!refusal) refusal = accesses.lasting_write();
  if (dry_run_ != nullptr) dry_run_->check();
}

void Audit::note_refusal(compiler::Reason reason) {
  if (refusal) return;
  refusal = std::move(reason);
  if (PyGILState_Check() == 0) return;
  if (const SourceLine place = locate(); place.file && refusal.file.empty()) {
    refusal = {refusal.text, text_of(place.file.get()), place.line};
  }
  // A dry run is traced on, to be ended at its next instruction. Otherwise only the observer stays,
  // since an op that is under way expects it.
  if (dry_run_ == nullptr) return stop_tracing();
  if (!dry_run_->has_ended()) dry_run_->obstacle = refusal.describe();
}

void Audit::refuse(std::string reason) {
  note_refusal({std::move(reason)});
  if (dry_run_ != nullptr) dry_run_->check();
}

// Python calls one with the frame that it interrupted.
bool Audit::is_in_signal_handler() {
  for (PyFrameObject* frame = PyEval_GetFrame(); frame != nullptr && frame != root_;
       frame = caller_of(frame)) {
    const Ref code = Ref::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    const auto& fields = *reinterpret_cast<PyCodeObject*>(code.get());
    const int count = fields.co_argcount + ((fields.co_flags & CO_VARARGS) != 0 ? 1 : 0);
    for (int i = 0; i < count; ++i) {
      PyObject* value = frame_slot(frame, i);
      if (value != nullptr && PyTuple_Check(value) && PyTuple_GET_SIZE(value) > 0) {
        value = items_in(value).back();
      }
      if (value == reinterpret_cast<PyObject*>(caller_of(frame))) return true;
    }
  }
  return false;
}

// Jiffy's handlers only reword.
bool Audit::Code::has_handler_at(PyFrameObject* frame) const {
  return familiarity != 0 && PyBytes_AS_STRING(is_handled.get())[position_in(frame)] != 0;
}

const Audit::Code& Audit::code_of(PyFrameObject* frame) {
  const Ref code = Ref::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  if (const auto found = codes_.find(code.get()); found != codes_.end()) return found->second;
  const Ref file = Ref::borrow(reinterpret_cast<PyCodeObject*>(code.get())->co_filename);
  const Ref decoded = call(decode_.get(), pack(code, file).get());
  const auto familiarity = static_cast<int>(PyLong_AsLong(item(decoded.get(), 2).get()));
  return codes_[code.get()] = {code, item(decoded.get(), 0), item(decoded.get(), 1), familiarity};
}

// From the innermost out. One that has yet to run an instruction is left out.
template <class Visit>
void Audit::for_each_frame(const Visit& visit) {
  for (PyFrameObject* frame = PyEval_GetFrame(); frame != nullptr && frame != root_;
       frame = caller_of(frame)) {
    const Ref code = Ref::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    const auto found = codes_.find(code.get());
    if (found != codes_.end() && visit(frame, found->second)) return;
  }
}

// The innermost line of the user's own code, or failing that of a library other than Jiffy.
SourceLine Audit::locate() {
  SourceLine place;
  int best = 0;
  for_each_frame([&](PyFrameObject* frame, const Code& code) {
    if (code.familiarity > best) {
      best = code.familiarity;
      place = {Ref::borrow(reinterpret_cast<PyCodeObject*>(code.object.get())->co_filename),
               PyFrame_GetLineNumber(frame)};
    }
    return best == 2;
  });
  return place;
}

// A replay that fails before it has written anything hands the call to the plain function. After
// that it must raise, and can neither run a handler nor leave an assignment in place.
void Audit::note_op(const char* name, bool writes, bool may_fail) {
  if (std::exchange(is_running_op_, true)) refuse(compiler::caught_error);
  has_written_ |= writes;
  if (!has_written_ || !may_fail) return;
  attempt([&] {
    bool is_handled = !paused_in_handlers_.empty();
    for_each_frame([&](PyFrameObject* frame, const Code& code) {
      return is_handled |= code.has_handler_at(frame);
    });
    if (is_handled)
      throw Refusal(join({"a `try` or `with` surrounds an op that can fail (", name, ")"}));
    if (compiler::Reason write = accesses.lasting_write()) note_refusal(std::move(write));
  });
  if (dry_run_ != nullptr) dry_run_->check();
}

void Audit::starting(const Call& call, Outputs outputs, bool in_place) {
  bool writes = in_place;
  for (int i = 0; i < call.inputs.size(); ++i) writes |= call.primitive.updates_input(i);
  note_op(call.primitive.name, writes, call.primitive.may_fail(outputs[0].dtype()));
  if (dry_run_ != nullptr) observer_->starting(call, outputs, in_place);
}

void Audit::starting_regions(const compiler::RegionCall& call, Outputs outputs) {
  note_op(call.primitive.name, call.any_node(std::mem_fn(&compiler::Node::writes)),
          call.any_node(std::mem_fn(&compiler::Node::may_fail)));
  if (dry_run_ != nullptr) observer_->starting_regions(call, outputs);
}

void Audit::finished() {
  is_running_op_ = false;
  if (dry_run_ != nullptr) observer_->finished();
}

void Audit::made(const Array& storage) {
  if (dry_run_ != nullptr) observer_->made(storage);
}

void Audit::on_tree_node(PyObject* object, bool is_in_module) {
  attempt([&] { accesses.read_tree_node(object, is_in_module); });
  if (outer_ != nullptr) outer_->on_tree_node(object, is_in_module);
}

void Audit::on_copy(PyObject* copy, PyObject* original) {
  attempt([&] {
    if (PyFunction_Check(copy) && made_functions_.insert(PyFunction_GET_CODE(copy)).second)
      accesses.mark_old(original);
    accesses.note_copy(copy, original);
  });
  if (outer_ != nullptr) outer_->on_copy(copy, original);
}

int Audit::on_instruction(PyFrameObject* frame) {
  if (frame == nullptr) return 0;
  // The audit's own work on arrays is none of the function's.
  Observer* const observer = set_observer(nullptr);
  const int status = guarded([&] {
    for (Audit* audit = innermost(); audit != nullptr; audit = audit->outer_) {
      if (!audit->is_tracing_ || frame == audit->root_) continue;
      audit->attempt([&] {
        audit->step(frame);
        // It sees a write before that happens.
        if (audit->dry_run_ != nullptr) audit->accesses.refuse_any_write();
      });
    }
    if (is_dry() && thread_state.dry_run->has_ended() && !innermost()->is_in_signal_handler()) {
      thread_state.dry_run->check();
    }
    return 0;
  });
  set_observer(observer);
  return status;
}

void Audit::step(PyFrameObject* frame) {
  if (++steps_ > max_steps) throw Refusal("it runs more than 10 million instructions of Python");
  accesses.settle_copies();
  const Code& code = code_of(frame);
  if (!paused_in_handlers_.empty()) paused_in_handlers_.erase(frame);
  PyObject* step = PyTuple_GET_ITEM(code.steps.get(), position_in(frame));
  if (step == Py_None) return;
  PyObject* function = function_of(frame);
  if (std::exchange(last_function_, function) != function || !accesses.is_old(function)) {
    if (!made_functions_.contains(code.object.get())) accesses.mark_old(function);
    accesses.read_function(function);
  }
  std::vector<PyObject*> operands;
  for (PyObject* position : items_in(PyTuple_GET_ITEM(step, 2)))
    operands.push_back(frame_slot(frame, PyLong_AsSsize_t(position)));
  awaited_[frame] =
      act(frame, PyUnicode_AsUTF8(PyTuple_GET_ITEM(step, 0)), PyTuple_GET_ITEM(step, 1), operands);
}

// The actions are those of `_bytecode.py`.
Depth Audit::act(PyFrameObject* frame, std::string_view action, PyObject* detail,
                 std::vector<PyObject*>& operands) {
  PyObject* const first = operands.empty() ? nullptr : operands[0];
  if (action == "attribute") return calls_.get_attribute(first, detail);
  if (action == "call") {
    const CallArguments arguments = arguments_of(operands, PyLong_AsSize_t(detail));
    return calls_.call(operands[0], arguments);
  }
  if (action == "operate") return calls_.operate(first, operands[1], detail == Py_True);
  if (action == "item") return calls_.get_item(first, operands[1]);
  if (action == "call_packed") return call_packed(operands);
  if (action == "set_attribute") return calls_.set_attribute(first, detail, operands[1]);
  if (action == "contains") return calls_.contains(first, operands[1]);
  if (action == "items") return calls_.read_all(operands, Depth::items);
  if (action == "values" || action == "everything") {
    const bool is_ours = std::ranges::any_of(operands, is_array) && operands.size() == 2;
    const Depth depth = action == "everything" ? Depth::everything
                        : is_ours              ? Depth::operands
                                               : Depth::values;
    accesses.glance(operands.back());
    for (PyObject* operand : std::span(operands).first(action == "values" ? operands.size() : 1))
      accesses.read(operand, depth);
    return depth;
  }
  if (action == "super") {
    if (first != reinterpret_cast<PyObject*>(&PySuper_Type)) throw Refusal("it redefines `super`");
    return calls_.get_from_super(operands[1], detail);
  }
  if (action == "set_item") {
    accesses.write_item(first, operands[1], operands[2]);
    return is_array(first) ? Depth::operands : Depth::none;
  }
  if (action == "slice" || action == "edit") {
    const ObjectKind object_kind = accesses.touch(first);
    const bool is_view = object_kind == ObjectKind::numpy && action == "slice" &&
                         is_plain_value(operands[1]) && is_plain_value(operands[2]);
    if (object_kind == ObjectKind::object || is_view) return Depth::none;
    if (action == "edit" && object_kind != ObjectKind::array) accesses.change(first);
    accesses.read(first, Depth::items);
    return calls_.read_all(std::span(operands).subspan(1),
                           object_kind == ObjectKind::array ? Depth::operands : Depth::items);
  }
  if (action == "global") {
    PyFunctionObject& function = fields_of(frame);
    if (!PyDict_CheckExact(function.func_globals) || !PyDict_CheckExact(function.func_builtins))
      throw Refusal("its globals are no plain dict");
    if (accesses.read_entry(function.func_globals, detail) == nullptr)
      accesses.read_entry(function.func_builtins, detail);
  } else if (action == "cell") {
    accesses.read_field(first, contents_of(first), detail);
  } else if (action == "return") {
    if (first != nullptr) give_back(frame, first);
  } else if (action == "yield") {
    if (code_of(frame).has_handler_at(frame)) paused_in_handlers_.insert(frame);
    give_back(frame, first);
  } else if (action == "truth" || action == "length") {
    accesses.read_size(first, action == "truth" ? Guard::Kind::emptiness : Guard::Kind::length);
  } else if (action == "function") {
    made_functions_.insert(first);
  } else if (action == "is") {
    // Guards and signatures let an equal tuple stand for another.
    if (std::ranges::all_of(operands,
                            [](PyObject* x) { return PyTuple_Check(x) && is_plain_value(x); }))
      throw Refusal("it compares tuples by `is`");
  } else if (action == "set_global") {
    accesses.write_entry(fields_of(frame).func_globals, detail, first);
  } else if (action == "set_cell") {
    accesses.write_field(first, contents_of(first), detail, operands[1]);
  } else if (action == "delete") {
    accesses.touch(first);
    accesses.change(first);
  } else if (action == "type") {
    accesses.touch(first);
  } else if (action == "raise") {
    for (PyObject* operand : operands) calls_.call(operand, {});
  } else if (action == "import") {
    import(frame, detail, first);
  } else {
    throw Refusal(text_of(detail));
  }
  return Depth::none;
}

// `callable(*positional, **keywords)`.
Depth Audit::call_packed(std::span<PyObject* const> operands) {
  PyObject* callable = operands[0] != nullptr ? operands[0] : operands[1];
  PyObject* positional = operands[2];
  PyObject* keywords = operands.size() > 3 ? operands[3] : nullptr;
  accesses.read(positional, Depth::items);
  accesses.read(keywords, Depth::items);
  const bool is_listed = (PyTuple_CheckExact(positional) || PyList_CheckExact(positional)) &&
                         (keywords == nullptr || PyDict_CheckExact(keywords));
  CallArguments arguments{.is_complete = is_listed};
  if (!is_listed) {
    const Depth depth = std::max(Depth::items, calls_.call(callable, arguments));
    accesses.read(positional, depth);
    accesses.read(keywords, depth);
    return depth;
  }
  arguments.values.assign(items_in(positional).begin(), items_in(positional).end());
  PyObject* value = nullptr;
  for (Py_ssize_t cursor = 0;
       keywords != nullptr && PyDict_Next(keywords, &cursor, nullptr, &value) != 0;
       ++arguments.keywords) {
    arguments.values.push_back(value);
  }
  return calls_.call(callable, arguments);
}

void Audit::import(PyFrameObject* frame, PyObject* name, PyObject* level) {
  static PyObject* const importer = intern("__import__");
  PyObject* modules = PyImport_GetModuleDict();
  accesses.mark_old(modules, intern("sys.modules"));
  accesses.read_entry(fields_of(frame).func_builtins, importer);
  if (PyLong_AsLong(level) != 0) return accesses.read(modules, Depth::items);
  const std::string text = text_of(name);
  accesses.read_entry(modules, intern(text.substr(0, text.find('.')).c_str()));
  if (accesses.read_entry(modules, name) == nullptr) throw Refusal("it imports " + text);
}

// C code may be what called the function that returns or yields this.
void Audit::give_back(PyFrameObject* frame, PyObject* value) {
  Depth depth = awaited_[caller_of(frame)];
  if (depth == Depth::none) return;
  const bool is_yielded =
      (reinterpret_cast<PyCodeObject*>(code_of(frame).object.get())->co_flags & CO_GENERATOR) != 0;
  if (is_yielded && depth == Depth::items) depth = Depth::none;  // An item is only passed on.
  calls_.read_all({&value, 1}, std::max(depth, calls_.lazy_depth));
}

}  // namespace jiffy::python
