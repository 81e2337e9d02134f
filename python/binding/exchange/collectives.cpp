// Communication is an op that calls back into Python, so a compiled function replays it.
#include "binding/exchange/collectives.h"

#include "binding/trees/tree.h"
#include "core/element_access.h"
#include "core/thread_state.h"
#include "core/transform.h"
#include "core/write_watcher.h"
#include "jiffy/jiffy.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/training/unused_gradients.h"
#include "ops/transfers.h"
#include "primitives/host_callback.h"

namespace jiffy::python {
namespace {

// Lets an op run Python. A large replay has released the GIL, and a recording would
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

// Replaces a message with its sum over the ranks, and throws unless they all give the same hash.
struct SumParams {
  void update(const Array& message) const {
    communicate("_sum", message, message.itemsize(), hash);
  }

  int64_t hash;
  static constexpr std::array names = {"hash"};
};

// Overwrites an array with the root's.
struct BroadcastParams {
  void update(const Array& x) const { communicate("_send_from", x, root, 0); }

  int64_t root;
  static constexpr std::array names = {"root"};
};

// Since they work in place, `compile` never takes a result as known. Since they may fail, it never
// drops one, for which the other ranks wait.
constexpr primitives::HostUpdate<SumParams> average_p("distributed.average");
constexpr primitives::HostUpdate<SumParams> agreement_p("distributed.broadcast");
constexpr primitives::HostUpdate<BroadcastParams> broadcast_p("distributed.broadcast");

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
  Device device = Device::host;
  for (const Array* x : arrays) device = is_on_host(*x) ? device : device_of(*x);
  const Array usages = ones({count}, dtype, device);
  Arrays pieces = {zeros({header_length}, dtype, device)};
  for (int64_t i = 0; i < count; ++i) {
    const Array& x = *arrays[i];
    if (is_marked(x)) copyto(make_view(usages, i, {}, {}), to_device(usage_of(x), device));
    pieces.push_back(to_device(reshape(astype(x, dtype, false), {x.size()}), device));
  }
  pieces.push_back(usages);
  const Array message = concat(pieces);
  const int64_t length = message.size();
  average_p.bind_in_place(message, {hash});
  message /= ranks;
  int64_t offset = header_length;
  for (int64_t i = 0; i < count; ++i) {
    Array& x = *arrays[i];
    const Array part = make_view(message, offset, x.shape(), contiguous_strides(x.shape()));
    offset += x.size();
    const Array mean = to_device(astype(part, dtype_of_mean(x), false), device_of(x));
    if (!is_marked(x)) {
      x = mean;
      continue;
    }
    const Array usage = make_view(message, length - count + i, {}, {}) != 0;
    x = unused_unless(to_device(usage, device_of(x)), mean);
  }
}

// Without other ranks it copies, so that a program behaves the same alone.
std::vector<Array> average(std::vector<Array> arrays, int64_t ranks) {
  check_untransformed(average_p.name, arrays);
  // In two messages, so that one count does not double the size of all the gradients.
  std::vector<Array*> narrow;
  std::vector<Array*> wide;
  for (Array& x : arrays) {
    if (is_inexact(x.dtype()) && !is_floating(x.dtype())) {
      fail<TypeError>(average_p.name, ": expected real numbers, got ", x.dtype());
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
  check_overwritable(broadcast_p.name, arrays);
  if (ranks == 1) return;
  agreement_p.bind_in_place(zeros({header_length}, float32), {hash_of(arrays) + root + 1});
  for (const Array& x : arrays) {
    const Array dense = x.is_contiguous() ? x : copy(x);
    broadcast_p.bind_in_place(dense, {root});
    if (!x.is_contiguous()) overwrite(broadcast_p.name, x, dense);
  }
}

}  // namespace

void bind_collectives(const Scope& scope) {
  scope.def(
      "_average(tree, ranks, /)", "See distributed.average.",
      [](const Typed<"Any">& root, int64_t ranks) -> Typed<"Any"> {
        const Tree tree(average_p.name, root.get());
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
