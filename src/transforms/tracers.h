// What the transforms share: their rules for arguments and writes, and the lifetime of a run.
#pragma once

#include <forward_list>
#include <memory>
#include <thread>

#include "core/transform.h"
#include "core/write_watcher.h"

namespace jiffy {

using Arrays = std::vector<Array>;

/// A transform whose tracers may be used while this lives.
template <class T>
class Running {
 public:
  template <class... Arguments>
  explicit Running(Arguments&&... arguments)
      : transform_(std::make_shared<T>(std::forward<Arguments>(arguments)...)) {}
  ~Running() { transform_->mark_returned(); }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

  T* operator->() const { return transform_.get(); }
  T& operator*() const { return *transform_; }

 private:
  std::shared_ptr<T> transform_;
};

/// Whether the elements behind `x` can be written without its watchers being told.
bool can_change_unseen(const Array& x);

/// The arguments that a transform differentiates by, which must keep their values.
class DifferentiatedArguments {
 public:
  explicit DifferentiatedArguments(const char* transform) : transform_(transform) {}

  /// Returns a contiguous array of the same values, and refuses writes to them from now on.
  Array hold(const Array& x);

 private:
  class Guard final : public Watcher {
   public:
    Guard(const Array& x, const char* transform);
    ~Guard() { stop_watching(); }

   private:
    bool before_change(const Array* target) override;

    const char* transform_;
    const std::thread::id thread_ = std::this_thread::get_id();
    const uint64_t forks_;  // how many had led to this process
  };

  const char* transform_;
  std::forward_list<Guard> guards_;
};

[[noreturn]] void refuse_write_to_argument(const char* transform);

/// Makes a storage, and so all its views, a tracer, because a traced value is being written to it.
/// `make_trace` gets the storage's array, and must copy it with an ordinary op, so that any
/// transform further out goes on tracing the value. It may be called after the caller has returned.
void adopt(const Transform& transform, const char* operation, const Array& target,
           const std::function<std::unique_ptr<Trace>(const Array&)>& make_trace);

/// A call with one transform's tracers replaced by their values.
class Unwrapped {
 public:
  Unwrapped(const Transform& transform, const Call& call);

  Call call() const { return original_.with(inputs_); }
  Inputs inputs() const { return inputs_; }

  /// Whether one of those tracers is an input that the op can be differentiated by.
  bool is_differentiated() const { return is_differentiated_; }
  Reads reads() const { return reads_; }

 private:
  const Call& original_;
  Inputs::List inputs_;
  detail::SmallVector<Array, 6> views_;
  bool is_differentiated_ = false;
  Reads reads_ = reads_nothing;
};

/// Whether nothing else can see a write to `x`, or is kept alive by it.
bool is_exclusive(const Array& x);

}  // namespace jiffy
