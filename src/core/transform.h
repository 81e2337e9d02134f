// What the core knows of transforms.
//
// A tracer is any array whose storage has a `Trace`. The trace holds the storage's value as the
// transforms further out see it: a plain array, or one of their tracers. Because that state is the
// storage's, a write through one view reaches all the others.
#pragma once

#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "core/control.h"
#include "core/thread_state.h"

namespace jiffy {

struct CustomVjp;

/// One run of a transform, such as one call of `grad(f)`.
class Transform : public std::enable_shared_from_this<Transform> {
 public:
  explicit Transform(const char* name);
  virtual ~Transform();
  Transform(const Transform&) = delete;
  Transform& operator=(const Transform&) = delete;

  /// Take over a call in which this is the innermost transform. They unwrap its own tracers and
  /// apply ordinary ops, so that no transform knows of another.
  virtual Array apply(const Call& call) = 0;
  virtual void apply_in_place(const Call& call, const Array& target) = 0;
  virtual Results apply_all(const Call& call) = 0;
  virtual std::vector<Array> apply_custom(const CustomVjp& custom,
                                          const std::vector<Array>& inputs) = 0;

  /// The part of its storage's value that one of its tracers stands for.
  virtual Array unwrap(const Array& tracer) const;

  /// Throws if its tracers have no one value for a program to read.
  virtual void check_readable(const char* /*operation*/) const {}

  virtual const char* remedy_for_write() const {
    return "Write stop_gradient of the value, or use a new array";
  }

  /// How many independent random draws stand for one, if more than one does. `trace_rows` then
  /// takes them along a first axis.
  virtual std::optional<int64_t> rows_to_draw(uint64_t /*seeded_at_epoch*/) const { return {}; }
  virtual Array trace_rows(Array rows) { return rows; }

  // Control flow.

  /// The arrays that one of its tracers consists of, and the tracer that new ones make.
  virtual Results parts_of(const Array& tracer) const;
  virtual Array from_parts(Results parts);

  /// Stages a loop or a branch, by giving `lower` one that has none of its tracers. By default
  /// that is the same on their parts.
  virtual std::vector<Array> stage(const Control& control, const Control::Lower& lower);

  /// `x`, or its equal whose every part is one of its tracers, if it can have such.
  virtual Array spread(const Array& x) { return x; }

  /// Whether an array is one of its tracers, or all its parts are.
  bool pervades(const Array& x) const;

  /// Runs code in which only the rows where `active` holds count, of vmaps that may be further out.
  virtual void run_for_rows(const Array& /*active*/, const std::function<void()>& code) { code(); }

  /// Told of each loop and branch, staged or not.
  virtual void note_control_flow() {}

  /// Bracket each loop, likewise.
  virtual void enter_loop() {}
  virtual void leave_loop() noexcept {}

  virtual bool keeps_tape() const { return false; }
  virtual bool has_rows() const { return false; }

  bool owns(const Array& x) const;

  /// Throws unless its tracers may be used here and now.
  void check_usable(const char* operation) const;
  bool has_returned() const { return returned_.load(std::memory_order_relaxed); }
  void mark_returned();

  /// The next one out that is running on its thread.
  Transform* enclosing() const { return enclosing_; }

  const char* const name;

  /// Higher for a transform that started later, and so is nested further in. A storage with a
  /// lower epoch is older than the transform.
  const uint64_t level;

 private:
  const std::thread::id thread_ = std::this_thread::get_id();
  Transform* enclosing_;
  std::atomic<bool> returned_{false};
};

namespace detail {

struct Trace : pool::Pooled {
  enum class Role : uint8_t {
    result,    // Its value is its own.
    argument,  // It is differentiated by, and may not be written.
    alias,     // Its value is the caller's array, which has other names.
  };

  Trace(Transform& transform, Array value, Role role = Role::result)
      : transform(transform.shared_from_this()), value(std::move(value)), role(role) {}

  std::shared_ptr<Transform> transform;
  Array value;  // Laid out as the storage is, after any batch axis.
  Role role;
  Array tangent;               // `jvp`'s, laid out as the value is
  const void* slot = nullptr;  // `grad`'s, valid until it returns
};

}  // namespace detail

using detail::Trace;

inline Trace* trace_of(const Array& x) { return storage_of(x).trace; }
inline bool is_traced(const Array& x) { return trace_of(x) != nullptr; }

/// What a fast path asks of an array: that it is no tracer, is on the host and is contiguous.
inline bool is_plain_and_dense(const Array& x) {
  return (x.block()->flags & (Block::contiguous | Block::off_host)) == Block::contiguous &&
         !is_traced(x);
}

inline bool Transform::owns(const Array& x) const {
  return is_traced(x) && trace_of(x)->transform.get() == this;
}

/// A new storage that stands for `trace->value`, less its first `batch_axes` axes.
Array make_tracer(std::unique_ptr<Trace> trace, int batch_axes = 0);

/// How far into its storage an array starts, in elements.
inline int64_t storage_offset(const Array& x) {
  return (x.block()->data - storage_of(x).data) / x.itemsize();
}

/// The part of `whole` that `view` is of its own storage.
Array matching_part(const Array& whole, const Array& view);

/// A plain array with the elements of `x`. Nothing computed from it carries a gradient.
Array concrete(const char* operation, Array x);

/// The same for a person to look at. Under `vmap` it has all the rows.
Array inspect(const char* operation, Array x);

/// Throws if `x` is a tracer that may not be used here and now.
void check_usable(const char* operation, const Array& x);

/// Must precede handing `x`'s elements to the program in a way that would silently lose a gradient.
void before_read(const char* operation, const Array& x);

/// The same for handing out their address. It also throws if they are not on the host.
void before_export(const char* operation, const Array& x);

}  // namespace jiffy
