// The interface that a back end implements: a device's memory, and plans for the primitives.
#pragma once

#include <cstddef>
#include <memory>

#include "core/primitive.h"

namespace jiffy {

/// How to run one call: its kernel, its tiling and the size of its scratch memory.
class Plan {
 public:
  virtual ~Plan() = default;

  /// Runs the call that it was prepared for, or one that differs only in the arrays' addresses and
  /// in which the same arrays overlap. One thread runs it at a time.
  virtual void run(const Call& call, Outputs outputs) const = 0;
};

/// A call that reaches a back end has been checked, and has no tracers. Its arrays may have any
/// strides, and are on the back end's device, except for inputs of which `is_host_scalar` holds.
/// Some output is not empty, unless the primitive `runs_when_empty`. The GIL may be released, so a
/// back end calls kernels, and never ops.
///
/// Runs, transfers and releases take effect in the order in which they are made. A run may return
/// before its work is done, once it has read its host scalars, but a primitive that `may_fail`
/// throws from the run itself: a replay tells from that which writes have happened.
class Backend {
 public:
  virtual const char* name() const = 0;

  /// Memory, aligned to 64 bytes, that only this back end reads. Throws MemoryError.
  virtual std::byte* allocate(size_t bytes) = 0;
  virtual void release(std::byte* memory, size_t bytes) noexcept = 0;

  /// Each has finished with the host's memory when it returns.
  virtual void upload(std::byte* to, const std::byte* host, size_t bytes) = 0;
  virtual void download(std::byte* host, const std::byte* from, size_t bytes) = 0;

  /// Whether it can run a call. Any other is run on the host, on copies.
  virtual bool implements(const Call& call, Outputs outputs) = 0;

  /// It looks at types, strides and parameters, and at no element.
  virtual std::unique_ptr<Plan> prepare(const Call& call, Outputs outputs) = 0;

  /// Eager execution, for a back end that can spare the plan's allocation.
  virtual void run(const Call& call, Outputs outputs) {
    prepare(call, outputs)->run(call, outputs);
  }

  /// About how long `run` keeps the caller, in units of adding two elements. It is asked with the
  /// GIL held, before the GIL is released for the call.
  virtual int64_t work(const Call& call, Outputs outputs) = 0;

 protected:
  ~Backend() = default;
};

/// src/backend/cpu/ defines it. It implements every call.
extern constinit Backend& host_backend;

/// The back end must outlive every array on it.
Device add_backend(Backend& backend);
Backend& backend_of(Device device);

/// With the host.
int device_count();

/// A fresh array with unset elements.
Array allocate_on(Device device, const char* operation, DType dtype, Dims shape);

/// Throws unless `x` may be read by a call on `device`: for an op that must know before it changes
/// anything.
void check_readable_on(const char* operation, const Array& x, Device device);

/// Where a call's results go. Throws if it mixes devices. There is a `target` if it is a write.
Device result_device(const Call& call, const Array* target = nullptr);

/// Whether a call has anything to compute. No other may be prepared or run.
bool has_work(const Call& call, Outputs outputs);

/// A plan for any call, from its device's back end or else by way of the host.
std::unique_ptr<Plan> prepare(const Call& call, Outputs outputs);

/// Runs it at once, in the same way.
void run(const Call& call, Outputs outputs);

/// `Backend::work`, likewise.
int64_t work_of(const Call& call, Outputs outputs);

}  // namespace jiffy
