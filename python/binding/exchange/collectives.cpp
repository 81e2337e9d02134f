// Communication is an op that calls back into Python, so a compiled function replays it.
#include "binding/exchange/collectives.h"

#include "backend/cpu/strided.h"
#include "binding/trees/tree.h"
#include "core/op.h"
#include "core/thread_state.h"
#include "core/transform.h"
#include "core/watcher.h"
#include "jiffy/jiffy.h"
#include "ops/training/unused.h"

namespace jiffy::python {
namespace {

// Lets an op run Python. A large replay has released the interpreter's lock, and a recording would
// take the variables that the op's code changes, and the arrays it reads, for the function's own.
class PythonScope {
 public:
  PythonScope() : state_(PyGILState_Ensure()), observer_(set_observer(nullptr)) {
    PyThreadState_EnterTracing(PyThreadState_Get());
  }
  ~PythonScope() {
    set_observer(observer_);
    PyThreadState_LeaveTracing(PyThreadState_Get());
    PyGILState_Release(state_);
  }
  PythonScope(const PythonScope&) = delete;
  PythonScope& operator=(const PythonScope&) = delete;

 private:
  PyGILState_STATE state_;
  Observer* observer_;
};

// Calls `function(memory, first, second)` of jiffy.distributed, which changes `x`'s bytes in place.
void communicate(const char* function, const Array& x, int64_t first, int64_t second) {
  const PythonScope scope;
  // The view owns `x`, since a traceback may keep it beyond the call.
  const Array bytes = from_buffer(bytes_of(x), uint8, {x.size() * x.itemsize()}, {}, [x] {});
  const Ref memory = Ref::steal(PyMemoryView_FromObject(to_python(bytes).get()));
  call(import_attribute("jiffy.distributed", function).get(),
       pack(memory, to_python(first), to_python(second)).get());
}

// The first elements of a message say what the rest is, so that ranks that disagree find out.
constexpr int64_t header_length = 2;

// Its result is room for a header, and then all the inputs end to end.
class PackOp final : public Op {
 public:
  constexpr PackOp() : Op("distributed.pack") {}

  void run(const Call& call, const Array& out) const override {
    int64_t offset = header_length;
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Array& x = call.inputs[i];
      if (x.size() == 0) continue;
      copy_elements(make_view(out, offset, x.shape(), contiguous_strides(x.shape())), x);
      offset += x.size();
    }
  }
};

// Replaces a message with its mean over the ranks. The params are a hash of the shapes in it, and
// the number of ranks. Since it works in place, `compile` never takes its result as known.
class AverageOp final : public Op {
 public:
  constexpr AverageOp() : Op("distributed.average") {}

  bool may_fail(DType /*result*/) const override { return true; }  // The others wait for it.

  void run(const Call& call, const Array& out) const override {
    communicate("_sum", out, out.itemsize(), call.params[0]);
    out.dtype() == float64 ? divide<double>(out, call.params[1])
                           : divide<float>(out, call.params[1]);
  }

 private:
  template <class T>
  static void divide(const Array& x, int64_t ranks) {
    T* elements = elements_of<T>(x);
    const int64_t count = x.size();
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) elements[i] /= static_cast<T>(ranks);
  }
};

// Throws unless all the ranks give the same first param.
class AgreementOp final : public Op {
 public:
  constexpr AgreementOp() : Op("distributed.broadcast") {}

  bool may_fail(DType /*result*/) const override { return true; }

  void run(const Call& call, const Array& header) const override {
    communicate("_sum", header, header.itemsize(), call.params[0]);
  }
};

// Overwrites its target with that of the rank in the first param.
class BroadcastOp final : public Op {
 public:
  constexpr BroadcastOp() : Op("distributed.broadcast") {}

  bool may_fail(DType /*result*/) const override { return true; }

  void run(const Call& call, const Array& target) const override {
    Array spare;
    const Array& values = dense(target, target.dtype(), spare);
    communicate("_send_from", values, call.params[0], 0);
    if (&values != &target) copy_elements(target, values);
  }
};

constexpr PackOp pack_op;
constexpr AverageOp average_op;
constexpr AgreementOp agreement_op;
constexpr BroadcastOp broadcast_op;

void check_untransformed(const char* operation, std::span<const Array> arrays) {
  for (const Array& x : arrays) {
    if (!is_traced(x)) continue;
    check_usable(operation, x);
    fail<TransformError>(operation, ": it cannot be traced by ", trace_of(x)->transform->name,
                         ". Call it outside the function");
  }
}

void check_overwritable(const char* operation, std::span<const Array> arrays) {
  check_untransformed(operation, arrays);
  for (const Array& x : arrays) before_write(operation, x);
}

int64_t hash_of(std::span<const Array> arrays) {
  uint64_t hash = 0;
  const auto add = [&](int64_t word) { hash = (hash + word + 1) * 0x9E3779B97F4A7C15U; };
  for (const Array& x : arrays) {
    add(x.ndim() * detail::dtype_count + detail::ordinal(x.dtype()));
    for (const int64_t extent : x.shape()) add(extent);
  }
  return static_cast<int64_t>(hash >> 32);
}

DType dtype_of_mean(const Array& x) { return is_floating(x.dtype()) ? x.dtype() : weak_float64; }

// Replaces the arrays that travel as `dtype` with their means. The message ends in a number for
// each, which is zero if it is an unused gradient.
void average_as(DType dtype, std::span<Array* const> arrays, int64_t hash, int64_t ranks) {
  const int64_t count = std::ssize(arrays);
  const Array usages = ones({count}, dtype);
  Inputs::List inputs;
  int64_t length = header_length + count;
  for (int64_t i = 0; i < count; ++i) {
    if (is_marked(*arrays[i])) copyto(make_view(usages, i, {}, {}), usage_of(*arrays[i]));
    inputs.push_back(arrays[i]);
    length += arrays[i]->size();
  }
  inputs.push_back(&usages);
  const Array message = apply({pack_op, inputs, dtype, {length}});
  apply_in_place({average_op, {}, dtype, message.shape(), {hash, ranks}}, message);
  int64_t offset = header_length;
  for (int64_t i = 0; i < count; ++i) {
    Array& x = *arrays[i];
    const Array part = make_view(message, offset, x.shape(), contiguous_strides(x.shape()));
    offset += x.size();
    const Array mean = astype(part, dtype_of_mean(x), false);
    x = is_marked(x) ? unused_unless(make_view(message, length - count + i, {}, {}) != 0, mean)
                     : mean;
  }
}

// Without other ranks it copies, so that a program behaves the same alone.
std::vector<Array> average(std::vector<Array> arrays, int64_t ranks) {
  check_untransformed(average_op.name, arrays);
  // In two messages, so that one count does not double the size of all the gradients.
  std::vector<Array*> narrow;
  std::vector<Array*> wide;
  for (Array& x : arrays) {
    if (is_inexact(x.dtype()) && !is_floating(x.dtype())) {
      fail<TypeError>(average_op.name, ": expected real numbers, got ", x.dtype());
    }
    (dtype_of_mean(x) == float64 ? wide : narrow).push_back(&x);
  }
  if (ranks == 1) {
    for (Array& x : arrays) x = copy_with_mark(x, dtype_of_mean(x));
    return arrays;
  }
  const int64_t hash = hash_of(arrays);
  if (!narrow.empty() || wide.empty()) average_as(float32, narrow, hash, ranks);
  if (!wide.empty()) average_as(float64, wide, hash, ranks);
  return arrays;
}

void broadcast(std::span<const Array> arrays, int64_t root, int64_t ranks) {
  check_overwritable(broadcast_op.name, arrays);
  if (ranks == 1) return;
  const Array header = zeros({header_length}, float32);
  apply_in_place({agreement_op, {}, float32, header.shape(), {hash_of(arrays) + root + 1}}, header);
  for (const Array& x : arrays) apply_in_place({broadcast_op, {}, x.dtype(), x.shape(), {root}}, x);
}

}  // namespace

void bind_collectives(const Scope& scope) {
  scope.def(
      "_average(tree, ranks, /)", "See distributed.average.",
      [](const Typed<"Any">& root, int64_t ranks) -> Typed<"Any"> {
        const Tree tree(average_op.name, root.get());
        return {tree.rebuild_apart(average(tree.arrays(true), ranks))};
      });
  scope.def("_check_overwritable(operation, arrays, /)", "Raises unless all can be written to.",
            [](const std::string& operation, std::span<const Array> arrays) {
              check_overwritable(operation.c_str(), arrays);
            });
  scope.def("_broadcast(arrays, root, ranks, /)", "See distributed.broadcast.",
            [](std::span<const Array> arrays, int64_t root, int64_t ranks) {
              broadcast(arrays, root, ranks);
            });
}

}  // namespace jiffy::python
