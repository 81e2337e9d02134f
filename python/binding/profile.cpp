// What jiffy.profile calls, and how a profile learns where Python's calls into Jiffy begin and end.
//
// While any profile runs, Array's slots and the functions' routes lead through wrappers that mark
// the call. Afterwards they are put back, so there is nothing to test when none does.
#include "jiffy/profile.h"

#include "binding/binder.h"
#include "binding/module.h"
#include "core/profiler.h"

namespace jiffy::python {
namespace {

// `Member` only tells the slots apart, so that each has its own wrapper.
template <auto Member, class Table, class Result, class... Parameters>
void divert_slot(Table& table, Result (*Table::*member)(Parameters...), const char* name,
                 bool to_profiled) {
  static const auto plain = table.*member;
  static const char* const label = name;
  Result (*const profiled)(Parameters...) = [](Parameters... arguments) {
    const profiler::Turn visit(label);
    return plain(arguments...);
  };
  if (plain != nullptr) table.*member = to_profiled ? profiled : plain;
}

template <auto Member, class Table>
void divert(Table& table, const char* name, bool to_profiled) {
  divert_slot<Member>(table, Member, name, to_profiled);
}

// An operator's own name is seen only if it raises, or leaves the work to its other operand.
template <auto... Members>
void divert_operators(bool to_profiled) {
  (divert<Members>(*array_type.tp_as_number, "operator", to_profiled), ...);
}

void divert_slots(bool to_profiled) {
  using N = PyNumberMethods;
  divert_operators<&N::nb_add, &N::nb_subtract, &N::nb_multiply, &N::nb_true_divide,
                   &N::nb_floor_divide, &N::nb_remainder, &N::nb_lshift, &N::nb_rshift, &N::nb_and,
                   &N::nb_or, &N::nb_xor, &N::nb_power, &N::nb_matrix_multiply, &N::nb_divmod,
                   &N::nb_negative, &N::nb_positive, &N::nb_absolute, &N::nb_invert>(to_profiled);
  divert_operators<&N::nb_inplace_add, &N::nb_inplace_subtract, &N::nb_inplace_multiply,
                   &N::nb_inplace_true_divide, &N::nb_inplace_floor_divide,
                   &N::nb_inplace_remainder, &N::nb_inplace_lshift, &N::nb_inplace_rshift,
                   &N::nb_inplace_and, &N::nb_inplace_or, &N::nb_inplace_xor, &N::nb_inplace_power,
                   &N::nb_inplace_matrix_multiply>(to_profiled);
  divert<&N::nb_bool>(*array_type.tp_as_number, "bool", to_profiled);
  divert<&N::nb_int>(*array_type.tp_as_number, "int", to_profiled);
  divert<&N::nb_float>(*array_type.tp_as_number, "float", to_profiled);
  divert<&PyTypeObject::tp_richcompare>(array_type, "operator", to_profiled);
  divert<&PyTypeObject::tp_repr>(array_type, "repr", to_profiled);
  divert<&PyTypeObject::tp_str>(array_type, "str", to_profiled);
  divert<&PyMappingMethods::mp_subscript>(*array_type.tp_as_mapping, "getitem", to_profiled);
  divert<&PyMappingMethods::mp_ass_subscript>(*array_type.tp_as_mapping, "setitem", to_profiled);
  divert<&PySequenceMethods::sq_item>(*array_type.tp_as_sequence, "getitem", to_profiled);
  divert<&PySequenceMethods::sq_contains>(*array_type.tp_as_sequence, "operator", to_profiled);
}

// Diverts the calls of every thread for as long as one of these lives. The GIL guards the count and
// the pointers.
class Diversion {
 public:
  Diversion() {
    if (count++ == 0) divert_all(true);
  }
  ~Diversion() {
    if (--count == 0) divert_all(false);
  }
  Diversion(const Diversion&) = delete;
  Diversion& operator=(const Diversion&) = delete;

 private:
  static void divert_all(bool to_profiled) {
    divert_slots(to_profiled);
    divert_functions(to_profiled);
    divert_compiled(to_profiled);
  }

  static inline int count = 0;
};

struct Running {
  explicit Running(int64_t max_events) : profile(max_events) {}

  Diversion diversion;
  Profile profile;
};

using RunningBox = Box<std::unique_ptr<Running>>;

Ref to_float(double value) { return Ref::steal(PyFloat_FromDouble(value)); }

Ref to_tuple(const ProfileRow& row) {
  const Ref none = Ref::borrow(Py_None);
  const Ref shapes =
      make_tuple(std::ssize(row.shapes), [&](Py_ssize_t i) { return to_python(row.shapes[i]); });
  return pack(to_python(row.is_op), to_python(row.op), row.has_shapes ? shapes : none,
              row.has_shapes ? to_python(row.result_shape) : none, to_python(join({row.dtype})),
              to_python(row.is_backward), to_python(row.calls), to_python(row.bytes),
              to_float(row.kernel_seconds), to_float(row.overhead_seconds));
}

Ref to_tuple(const ProfileReport& report) {
  static_assert(sizeof(ProfileEvent) == 24, "Python unpacks it as 'qdd'");
  return pack(
      make_tuple(std::ssize(report.rows), [&](Py_ssize_t i) { return to_tuple(report.rows[i]); }),
      Ref::steal(PyBytes_FromStringAndSize(
          reinterpret_cast<const char*>(report.events.data()),
          static_cast<Py_ssize_t>(std::span(report.events).size_bytes()))),
      to_python(report.dropped_events), to_float(report.outside_seconds),
      to_float(report.profiler_seconds));
}

}  // namespace

void bind_profile(PyObject* module) {
  RunningBox::define(module, "jiffy._core._RunningProfile", "A profile that has started.");
  const Scope scope(module);
  // Here and not in Python, so that `import jiffy` need not load the module.
  scope.def(
      "profile(*, max_events=100000)",
      "A `with` block that times this thread's ops. Afterwards it has the totals for each op and "
      "shape, and a trace of the first `max_events` events.",
      [](int64_t max_events) -> Typed<"Profile"> {
        if (max_events < 0)
          fail<ValueError>("profile: max_events must be at least 0, got ", max_events);
        return {call(import_attribute("jiffy._profile", "Profile").get(),
                     pack(to_python(max_events)).get())};
      });
  scope.def(
      "_start_profile(max_events, /)", "See profile.", [](int64_t max_events) -> Typed<"object"> {
        return {RunningBox::make(std::make_unique<Running>(max_events))};
      });
  scope.def(
      "_stop_profile(running, /)",
      "The rows, the packed events, how many were dropped, Python's time and the profiler's.",
      [](const Typed<"object">& handle) -> Typed<"tuple[Any, ...]"> {
        if (Py_TYPE(handle.get()) != RunningBox::type || !RunningBox::value_in(handle.get())) {
          fail<TypeError>("profile: expected a running profile");
        }
        std::unique_ptr<Running>& running = RunningBox::value_in(handle.get());
        const ProfileReport report = running->profile.stop();
        running.reset();
        return {to_tuple(report)};
      });
}

}  // namespace jiffy::python
