// Making arrays, and copying between them.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "jiffy/array.h"

namespace jiffy {

/// An array whose elements are not set.
Array empty(Dims shape, DType dtype = float32);
Array zeros(Dims shape, DType dtype = float32);
Array ones(Dims shape, DType dtype = float32);

/// `value`, broadcast to `shape`. By default the dtype is an array's own, or a number's with floats
/// in single precision.
Array full(Dims shape, const Operand& value, std::optional<DType> dtype = {});

Array empty_like(const Array& x, std::optional<DType> dtype = {});
Array zeros_like(const Array& x, std::optional<DType> dtype = {});
Array ones_like(const Array& x, std::optional<DType> dtype = {});
Array full_like(const Array& x, const Operand& value, std::optional<DType> dtype = {});

/// Steps from `start` up to but excluding `stop`; from 0 to `start` if there is no `stop`.
/// The dtype is int64 by default, or float32 if any argument is a float. The `item` of a float64
/// array makes it weak float64.
Array arange(Scalar start, std::optional<Scalar> stop = {}, Scalar step = 1,
             std::optional<DType> dtype = {});

/// `count` evenly spaced values from `start` to `stop`.
Array linspace(double start, double stop, int64_t count, DType dtype = float32,
               bool endpoint = true);

/// A matrix with ones on one diagonal: the main one, or one above (positive) or below it.
Array eye(int64_t rows, std::optional<int64_t> columns = {}, int64_t diagonal = 0,
          DType dtype = float32);

/// A 0-d array.
Array array(Scalar value, std::optional<DType> dtype = {});

/// A vector that holds a copy of `values`, in the dtype of `T`.
template <class T>
Array array(std::initializer_list<T> values);
template <class T>
Array array(const std::vector<T>& values);

/// An array over the caller's memory, without a copy. `release` is called once, when the last view
/// of it is gone, and must not throw. Strides count elements; none means row-major.
Array from_buffer(void* data, DType dtype, Dims shape, Dims strides, std::function<void()> release,
                  bool writable = true);

/// A contiguous copy.
Array copy(const Array& x);

/// A copy through which no gradient flows.
Array stop_gradient(const Array& x);

/// `x` converted to `dtype`. With `copy` false, `x` itself if it has that dtype already.
Array astype(const Array& x, DType dtype, bool copy = true);

/// Broadcasts `source` into `destination`. Refuses to write floats into integers.
void copyto(const Array& destination, const Operand& source);

namespace detail {

template <class T, class Range>
Array array_from_range(const Range& values) {
  Array result = empty({static_cast<int64_t>(values.size())}, dtype_of<T>);
  T* out = result.mutable_data<T>();
  for (const T value : values) *out++ = value;
  return result;
}

}  // namespace detail

template <class T>
Array array(std::initializer_list<T> values) {
  return detail::array_from_range<T>(values);
}

template <class T>
Array array(const std::vector<T>& values) {
  return detail::array_from_range<T>(values);
}

}  // namespace jiffy
