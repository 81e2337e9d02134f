// What the core knows of transforms.
//
// A tracer is any array whose storage has a `Trace`. The trace holds the storage's value as the
// transforms further out see it: a plain array, or one of their tracers. Because that state is the
// storage's, a write through one view reaches all the others.
#pragma once

#include <memory>
#include <thread>

#include "core/op.h"

namespace jiffy {

/// One run of a transform, such as one call of `grad(f)`.
class Transform {
 public:
  explicit Transform(const char* name) : name(name), level(++current_epoch) {}
  virtual ~Transform() = default;
  Transform(const Transform&) = delete;
  Transform& operator=(const Transform&) = delete;

  /// Take over a call in which this is the innermost transform. They unwrap its own tracers and
  /// apply ordinary ops, so that no transform knows of another.
  virtual Array apply(const Call& call) = 0;
  virtual void apply_in_place(const Call& call, const Array& target) = 0;

  /// The elements of one of its tracers, for a program that wants to read them.
  virtual Array read(const Array& tracer) const = 0;

  /// Throws unless its tracers may be used here and now.
  void check_usable(const char* operation) const;
  bool has_returned() const { return returned_.load(std::memory_order_relaxed); }
  void mark_returned() { returned_.store(true, std::memory_order_relaxed); }

  const char* const name;

  /// Higher for a transform that started later, and so is nested further in. A storage with a
  /// lower epoch is older than the transform.
  const uint64_t level;

 private:
  const std::thread::id thread_ = std::this_thread::get_id();
  std::atomic<bool> returned_{false};
};

namespace detail {

struct Trace : pool::Pooled {
  Trace(std::shared_ptr<Transform> transform, Array value, const void* state)
      : transform(std::move(transform)), value(std::move(value)), state(state) {}

  std::shared_ptr<Transform> transform;
  Array value;        // Contiguous, with the storage's shape.
  const void* state;  // The transform's own, valid until it returns.
};

}  // namespace detail

using detail::Trace;

inline Trace* trace_of(const Array& x) { return storage_of(x).trace; }
inline bool is_traced(const Array& x) { return trace_of(x) != nullptr; }

/// A new storage that stands for `trace->value`.
Array make_tracer(std::unique_ptr<Trace> trace);

/// How far into its storage an array starts, in elements.
inline int64_t storage_offset(const Array& x) {
  return (bytes_of(x) - storage_of(x).data) / x.itemsize();
}

/// The part of its storage's value that a tracer stands for.
Array unwrap(const Array& tracer);

/// A plain array with the elements of `x`. Nothing computed from it carries a gradient.
Array concrete(const char* operation, Array x);

/// Throws if `x` is a tracer, for uses that would silently lose its gradient.
void check_not_traced(const char* operation, const Array& x);

}  // namespace jiffy
