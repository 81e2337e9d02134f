#include "ops/transfers.h"

#include <cstring>

#include "core/backend.h"
#include "core/element_access.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "primitives/copy.h"

namespace jiffy {

Array to_device(const Array& x, Device device) {
  if (device_of(x) == device) return x;
  const Array dense = x.is_contiguous() ? x : copy(x);
  return primitives::transfer_p.bind({&dense}, x.dtype(), x.shape(), {device_of(x)}, device);
}

Array moved_beside(const Array& x, const Array& indices) {
  const bool moves = is_on_host(indices) && storage_of(indices).ndim > 0;
  return moves ? to_device(indices, device_of(x)) : indices;
}

Array scalar_array(const char* operation, const Scalar& value, DType dtype) {
  Array result(new_storage(dtype, {}, itemsize_of(dtype)));
  store_scalar(operation, value, dtype, bytes_of(result));
  note_made(result);
  return result;
}

Array staging_array(const char* operation, DType dtype, Dims shape) {
  Array result = allocate(operation, dtype, shape);
  note_made(result);
  return result;
}

void stage_bytes(const Array& staged, const void* bytes, Dims shape, Dims strides) {
  if (staged.size() == 0) return;
  const auto bytes_at = [&](const void* first, Dims steps) {
    const Array start = wrap_foreign(const_cast<void*>(first), uint8, {}, {}, true,
                                     std::make_unique<ForeignMemory>());
    return make_view(start, 0, shape, steps);
  };
  const Array from = bytes_at(bytes, strides);
  const Array to = bytes_at(bytes_of(staged), contiguous_strides(shape));
  host_backend.run({primitives::copy_p, {&from}, uint8, shape}, {&to, 1});
}

Array upload(const char* operation, const void* elements, DType dtype, Dims shape, Device device) {
  Array result = allocate_on(device, operation, dtype, shape);
  if (result.size() > 0) {
    backend_of(device).upload(bytes_of(result), static_cast<const std::byte*>(elements),
                              static_cast<size_t>(result.size() * result.itemsize()));
  }
  note_made(result);
  return result;
}

Array download(const char* operation, const Array& x, DType dtype) {
  const Array plain = concrete(operation, x);
  const bool is_ready = plain.is_contiguous() && plain.dtype() == dtype;
  return to_device(is_ready ? plain : astype(plain, dtype), Device::host);
}

std::string download_bytes(const Array& x) {
  std::string bytes(static_cast<size_t>(x.size() * x.itemsize()), '\0');
  if (bytes.empty()) return bytes;
  backend_of(device_of(x))
      .download(reinterpret_cast<std::byte*>(bytes.data()), bytes_of(x), bytes.size());
  return bytes;
}

int64_t download_choice(const Array& x) {
  alignas(8) std::byte room[sizeof(int64_t)];
  const std::byte* element = is_on_host(x) ? bytes_of(x) : room;
  if (!is_on_host(x)) backend_of(device_of(x)).download(room, bytes_of(x), x.itemsize());
  return x.dtype() == bool_ ? int64_t{*element != std::byte{0}}
                            : *reinterpret_cast<const int64_t*>(element);
}

bool have_same_bits(const Array& a, const Array& b) {
  const Array first = to_device(a, Device::host);
  const Array second = to_device(b, Device::host);
  return std::memcmp(bytes_of(first), bytes_of(second), a.size() * a.itemsize()) == 0;
}

}  // namespace jiffy
