// A vector that needs no heap for its first few elements.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <new>
#include <utility>

namespace jiffy::detail {

template <class T, int InlineCapacity>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the buffer
  SmallVector(std::initializer_list<T> items) : SmallVector(items.begin(), items.end()) {}
  SmallVector(const T* first, const T* last) { append(first, last); }
  SmallVector(const SmallVector& other) : SmallVector(other.begin(), other.end()) {}
  SmallVector(SmallVector&& other) noexcept { take(other); }
  [[gnu::always_inline]] ~SmallVector() { destroy(); }

  SmallVector& operator=(SmallVector other) noexcept {
    reset();
    take(other);
    return *this;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::ptrdiff_t i) { return data_[i]; }
  const T& operator[](std::ptrdiff_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }

  void push_back(T item) {
    if (size_ == capacity_) [[unlikely]] {
      grow();
    }
    std::construct_at(data_ + size_, std::move(item));
    ++size_;
  }

  /// The range must not lie in this vector.
  void append(const T* first, const T* last) {
    while (last - first > capacity_ - size_) grow();
    T* to = end();
    size_ += static_cast<int>(last - first);
    for (; first != last; ++first) std::construct_at(to++, *first);
  }

  /// Appends copies of `item` until there are `count` elements.
  void pad_to(int count, T item) {  // NOLINT(*-param): it may be one of the elements.
    while (size_ < count) push_back(item);
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(buffer_); }

  [[gnu::always_inline]] void destroy() noexcept {
    std::destroy_n(data_, size_);
    if (data_ != inline_data()) [[unlikely]] {
      std::allocator<T>().deallocate(data_, static_cast<std::size_t>(capacity_));
    }
  }

  void reset() noexcept {
    destroy();
    data_ = inline_data();
    size_ = 0;
    capacity_ = InlineCapacity;
  }

  void take(SmallVector& other) noexcept {
    if (other.data_ == other.inline_data()) {
      for (; size_ < other.size_; ++size_) std::construct_at(end(), std::move(other[size_]));
    } else {
      data_ = std::exchange(other.data_, other.inline_data());
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, InlineCapacity);
    }
  }

  [[gnu::noinline]] void grow() {
    if (capacity_ >= 1 << 30) throw std::bad_alloc();
    const int size = size_;
    const int capacity = capacity_ * 2;
    T* larger = std::allocator<T>().allocate(static_cast<std::size_t>(capacity));
    std::uninitialized_move_n(data_, size, larger);
    reset();
    data_ = larger;
    size_ = size;
    capacity_ = capacity;
  }

  T* data_ = inline_data();
  int size_ = 0;
  int capacity_ = InlineCapacity;
  alignas(T) std::byte buffer_[sizeof(T[InlineCapacity])];
};

}  // namespace jiffy::detail
