#include "binding/exchange/borrow_and_lend.h"

#include <bit>

#include "core/element_access.h"
#include "core/thread_state.h"
#include "io/stream.h"
#include "ops/transfers.h"

namespace jiffy::python {
namespace {

// Byte by byte, along one more axis, since no kernel may touch a misaligned element.
Array copy_foreign(const ForeignElements& elements) {
  note_read("asarray of misaligned or big-endian data");
  Array result = allocate("asarray", elements.dtype, elements.shape);
  const Shape shape = concatenated(elements.shape, {result.itemsize()});
  Shape strides = contiguous_strides(shape);
  if (elements.byte_strides != nullptr) {
    std::copy_n(elements.byte_strides, result.ndim(), strides.begin());
  }
  stage_bytes(result, elements.data, shape, strides);
  if (elements.is_big_endian) io::swap_bytes(result);
  return result;
}

}  // namespace

Array import_elements(const ForeignElements& elements, std::unique_ptr<ForeignMemory> owner,
                      bool* copied) {
  const auto& [data, dtype, shape, byte_strides, writable, is_big_endian] = elements;
  const bool is_empty = checked_element_count("asarray", shape, dtype) == 0;
  const auto itemsize = static_cast<uint64_t>(itemsize_of(dtype));
  uint64_t stray_bits = reinterpret_cast<uintptr_t>(data) & (alignment_of(dtype) - 1);
  Shape strides = byte_strides != nullptr ? Shape(shape) : contiguous_strides(shape);
  for (int i = 0; byte_strides != nullptr && i < shape.size(); ++i) {
    const int64_t stride = shape[i] > 1 ? byte_strides[i] : 0;
    strides[i] = stride >> std::countr_zero(itemsize);
    stray_bits |= static_cast<uint64_t>(stride) & (itemsize - 1);
  }
  if (is_empty || (stray_bits == 0 && !is_big_endian)) {
    return wrap_foreign(data, dtype, shape, strides, writable, std::move(owner));
  }
  *copied = true;
  return copy_foreign(elements);
}

// A bit that no count reaches, so that it can be set any number of times.
void lend_for_good(const Array& x) {
  const Loan loan(x);
  storage_of(x).exports |= 1U << 31;
}

Array lend_as(const Array& x, DType dtype, Dims shape, Dims strides) {
  return wrap_foreign(bytes_of(x), dtype, shape, strides, x.is_writable(),
                      std::make_unique<Loan>(x));
}

}  // namespace jiffy::python
