// Where an array's elements are.
#pragma once

#include <cstdint>

#include "jiffy/array.h"

namespace jiffy {

/// The host, or a number that `add_backend` gave out.
enum class Device : uint8_t { host };

inline bool is_on_host(const Array& x) { return (x.block()->flags & detail::Block::off_host) == 0; }

inline Device device_of(const Array& x) { return Device{x.block()->storage->device}; }

/// What its back end calls itself.
const char* name_of(Device device);

}  // namespace jiffy
