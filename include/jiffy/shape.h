// Shapes, strides and axes.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "jiffy/detail/small_vector.h"

namespace jiffy {

/// The most dimensions an array may have.
inline constexpr int max_ndim = 64;

/// A shape, strides or a list of axes that owns its numbers.
using Shape = detail::SmallVector<int64_t, 8>;

/// The same, borrowed: what functions take and `Array::shape` returns. Like `std::string_view`,
/// it must not outlive what it was made from.
class Dims {
 public:
  using value_type = int64_t;
  using const_iterator = const int64_t*;

  constexpr Dims() = default;
  constexpr Dims(const int64_t* first, const int64_t* last)
      : data_(first), size_(static_cast<int>(last - first)) {}
  constexpr Dims(std::initializer_list<int64_t> dims) : Dims(dims.begin(), dims.end()) {}
  Dims(const Shape& dims) : Dims(dims.begin(), dims.end()) {}
  Dims(const std::vector<int64_t>& dims) : Dims(dims.data(), dims.data() + dims.size()) {}
  operator Shape() const { return {begin(), end()}; }

  constexpr int size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const int64_t* begin() const { return data_; }
  constexpr const int64_t* end() const { return data_ + size_; }
  constexpr int64_t operator[](int i) const { return data_[i]; }
  constexpr int64_t back() const { return data_[size_ - 1]; }

  /// The entries in [from, to).
  constexpr Dims slice(int from, int to) const { return {data_ + from, data_ + to}; }

  friend constexpr bool operator==(Dims a, Dims b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  const int64_t* data_ = nullptr;
  int size_ = 0;
};

/// The axes that an operation works on: one, several, or by default all. Negative axes count from
/// the end.
class Axes {
 public:
  Axes() : all_(true) {}
  template <std::integral T>
  requires(!std::same_as<T, bool>) Axes(T axis) { axes_.push_back(static_cast<int64_t>(axis)); }
  Axes(std::initializer_list<int64_t> axes) : axes_(axes) {}
  Axes(Shape axes) : axes_(std::move(axes)) {}

  bool is_all() const { return all_; }
  Dims list() const { return axes_; }

 private:
  Shape axes_;
  bool all_ = false;
};

/// The shape that arrays of these shapes broadcast to.
Shape broadcast_shapes(Dims a, Dims b);

}  // namespace jiffy
