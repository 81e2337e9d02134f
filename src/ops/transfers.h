// Explicit transfers: the only ways for code above the back ends to give or read elements.
#pragma once

#include <span>
#include <string>

#include "core/device.h"
#include "core/fail.h"
#include "jiffy/array.h"

namespace jiffy {

/// `x` if it is on `device`, and otherwise a copy there. Every transform goes through it.
Array to_device(const Array& x, Device device);

/// Indices or the like, on the device of `x` if they were on the host. A 0-d array need not move.
Array moved_beside(const Array& x, const Array& indices);

/// A 0-d array on the host, which an op on any device takes as a number. `operation` names the
/// caller if the value does not fit.
Array scalar_array(const char* operation, const Scalar& value, DType dtype);

/// A new array on the host, all of whose elements the caller writes before any op sees it. Never
/// write so into the result of an op, even of `empty`: a compiled function would not repeat it.
Array staging_array(const char* operation, DType dtype, Dims shape);

/// Fills such an array from bytes in the host's memory, which need no alignment. The shape and the
/// strides count bytes.
void stage_bytes(const Array& staged, const void* bytes, Dims shape, Dims strides);

/// A new array with a copy of `elements`, which are of `dtype` and in row-major order.
Array upload(const char* operation, const void* elements, DType dtype, Dims shape, Device device);

template <class T>
Array upload(const char* operation, std::span<const T> elements, Device device) {
  return upload(operation, elements.data(), dtype_of<T>, {std::ssize(elements)}, device);
}

/// The same, without a copy on the host: `fill` is given a `std::span<T>` to write.
template <class T, class Fill>
Array upload_from(const char* operation, Dims shape, Device device, const Fill& fill) {
  const Array staged = staging_array(operation, dtype_of<T>, shape);
  fill(std::span(reinterpret_cast<T*>(staged.block()->data), static_cast<size_t>(staged.size())));
  return to_device(staged, device);
}

/// A plain, contiguous array on the host with the elements of `x`, converted to `dtype`. It may be
/// `x` itself. No gradient flows through it, `vmap` refuses it, and `compile` stays eager.
Array download(const char* operation, const Array& x, DType dtype);

/// The elements of a contiguous array that the library made on the host and that never changes,
/// such as a Ragged's offsets. Like a shape, they are known, so `compile` is not told of a read.
template <class T>
std::span<const T> known_elements(const Array& x) {
  if (!is_on_host(x))
    fail<Error>("the elements of an array on ", name_of(device_of(x)), " are not known");
  return {reinterpret_cast<const T*>(x.block()->data), static_cast<size_t>(x.size())};
}

/// The bytes of a plain, contiguous array. No recording or transform hears of the read.
std::string download_bytes(const Array& x);

/// The same for a 0-d bool or int64.
int64_t download_choice(const Array& x);

/// Whether two plain, contiguous arrays of one dtype and size hold the same bits.
bool have_same_bits(const Array& a, const Array& b);

/// `download`, as a range of `T`.
template <class T>
class Downloaded {
 public:
  Downloaded(const char* operation, const Array& x) : array_(download(operation, x, dtype_of<T>)) {}

  int64_t size() const { return array_.size(); }
  const T* begin() const { return reinterpret_cast<const T*>(array_.block()->data); }
  const T* end() const { return begin() + size(); }
  const T& operator[](int64_t i) const { return begin()[i]; }

 private:
  Array array_;
};

}  // namespace jiffy
