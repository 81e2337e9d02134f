// The array type.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "jiffy/detail/block.h"
#include "jiffy/dtype.h"
#include "jiffy/scalar.h"
#include "jiffy/shape.h"

namespace jiffy {

class Array;

namespace detail {

// See core/handle_watch.h.
enum class HandleEvent : uint8_t { takes, gives_up, ends };
extern constinit std::atomic<int> watched_storages;
[[gnu::cold]] void report_handle(const Array* handle, const Block* block,
                                 HandleEvent event) noexcept;
[[gnu::cold]] void report_swap(const Array* a, const Block* in_a, const Array* b,
                               const Block* in_b) noexcept;

}  // namespace detail

/// A strided, n-dimensional array. It is a handle, like a Python name: copying it shares the
/// elements (`copy` duplicates them), and `const` does not protect them.
class Array {
 public:
  /// No array. It may only be assigned to, destroyed, or asked whether it is `defined`.
  Array() = default;
  Array(const Array& other) noexcept : block_(other.block_) {
    if (block_ != nullptr) detail::retain(block_);
    report(detail::HandleEvent::takes);
  }
  Array(Array&& other) noexcept { swap(other); }
  // Not for a temporary: `index(x, {0}) = y` would rebind it, and write nothing.
  Array& operator=(Array other) & noexcept {
    swap(other);
    return *this;
  }
  ~Array() {
    if (block_ == nullptr) return;
    report(detail::HandleEvent::ends);
    detail::release(block_);
  }

  bool defined() const { return block_ != nullptr; }
  DType dtype() const { return block_->dtype; }
  int ndim() const { return block_->ndim; }
  int64_t size() const { return block_->size; }
  int64_t itemsize() const { return itemsize_of(dtype()); }
  Dims shape() const { return {block_->shape(), block_->strides()}; }

  /// The step along each axis, in elements.
  Dims strides() const { return {block_->strides(), block_->strides() + ndim()}; }

  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const { return (block_->flags & detail::Block::contiguous) != 0; }
  bool is_writable() const { return (block_->flags & detail::Block::writable) != 0; }

  /// The value of an array of one element. No gradient flows through it.
  Scalar item() const;
  template <class T>
  T item() const {
    const Scalar value = item();
    if constexpr (is_integer(dtype_of<T>)) {
      if (!value.fits<T>()) refuse_item(value, dtype_of<T>);
    }
    return value.as<T>();
  }

  /// The first element's address; mind the strides. `T` must match the dtype, and the array must
  /// not be traced.
  template <class T>
  const T* data() const {
    return static_cast<const T*>(checked_data(dtype_of<T>, false));
  }

  /// The same, for writing. Ask again after any call of `vjp` that used the array: the request is
  /// what tells a pullback to keep the old values.
  template <class T>
  T* mutable_data() const {
    return static_cast<T*>(checked_data(dtype_of<T>, true));
  }

  // For the library's own use. Takes over one reference.
  explicit Array(detail::Block* block) noexcept : block_(block) {
    report(detail::HandleEvent::takes);
  }
  detail::Block* block() const { return block_; }

 private:
  // A compiled function notices when a variable lets go of an array that it captured.
  static bool is_any_watched() {
#ifdef JIFFY_UNWATCHED_HANDLES
    return false;
#else
    return __builtin_expect(detail::watched_storages.load(std::memory_order_relaxed), 0) != 0;
#endif
  }
  void report(detail::HandleEvent event) const noexcept {
    if (is_any_watched()) detail::report_handle(this, block_, event);
  }
  void swap(Array& other) noexcept {
    if (is_any_watched()) detail::report_swap(this, block_, &other, other.block_);
    std::swap(block_, other.block_);
  }

  [[noreturn]] static void refuse_item(const Scalar& value, DType dtype);
  void* checked_data(DType expected, bool writing) const;

  detail::Block* block_ = nullptr;
};

using Arrays = std::vector<Array>;

/// An argument that may be an array or a scalar. It borrows the array, so use it only as a
/// parameter.
class Operand {
 public:
  Operand(const Array& array) : array_(&array) {}
  Operand(Scalar scalar) : scalar_(scalar) {}
  template <class T>
  requires std::is_arithmetic_v<T> || detail::StandardComplex<T> Operand(T value)
      : scalar_(value) {}

  bool is_array() const { return array_ != nullptr; }
  const Array& array() const { return *array_; }
  const Scalar& scalar() const { return scalar_; }
  DType dtype() const { return is_array() ? array_->dtype() : scalar_.dtype(); }
  Dims shape() const { return is_array() ? array_->shape() : Dims(); }

 private:
  const Array* array_ = nullptr;
  Scalar scalar_;
};

/// The elements as NumPy's `str` shows them: `[1. 2.]`.
std::string to_string(const Array& x);

/// With the type and dtype: `Array([1., 2.], dtype=float32)`.
std::string repr(const Array& x);

std::ostream& operator<<(std::ostream& stream, const Array& x);

}  // namespace jiffy
