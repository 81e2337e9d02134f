// Where an array's elements are.
#pragma once

#include <cstdint>

#include "jiffy/array.h"

namespace jiffy {

/// The host, or a number that `add_backend` gave out.
enum class Device : uint8_t { host };

inline bool is_on_host(const Array& x) { return (x.block()->flags & detail::Block::off_host) == 0; }

inline Device device_of(const Array& x) { return Device{x.block()->storage->device}; }

/// Whether a call on any device may read such an array: it is on the host, and is empty or has one
/// element, however often repeated. A number in an expression is one.
inline bool is_host_scalar(Device device, Dims shape, Dims strides) {
  bool varies = false;
  bool is_empty = false;
  for (int axis = 0; axis < shape.size(); ++axis) {
    varies |= shape[axis] > 1 && strides[axis] != 0;
    is_empty |= shape[axis] == 0;
  }
  return device == Device::host && (is_empty || !varies);
}

inline bool is_host_scalar(const Array& x) {
  return is_host_scalar(device_of(x), x.shape(), x.strides());
}

/// What its back end calls itself.
const char* name_of(Device device);

}  // namespace jiffy
