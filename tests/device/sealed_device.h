// A second device, for tests. The host cannot read its memory: an attempt ends the process.
//
// It sees only the back end interface, and needs no symbol of the library, so Python's tests can
// load it too. It computes with the CPU's plans, and unlocks its memory just for them.
#pragma once

#include <cstdint>

#include "core/backend.h"

namespace jiffy::test_device {

struct DeviceCounts {
  int64_t calls;  // run, eagerly or from a plan
  int64_t plans;  // prepared
  int64_t uploads;
  int64_t downloads;
  int64_t bytes_in_use;
};

extern "C" {

/// "sealed", which implements every primitive.
[[gnu::visibility("default")]] Backend* sealed_backend(Backend* host);

/// "bare", which has memory and implements none.
[[gnu::visibility("default")]] Backend* bare_backend(Backend* host);

/// For both together.
[[gnu::visibility("default")]] DeviceCounts* device_counts();
[[gnu::visibility("default")]] const void* last_allocation();
}

// For tests that link the library.

inline Device sealed_device() {
  static const Device device = add_backend(*sealed_backend(&host_backend));
  return device;
}

inline Device bare_device() {
  static const Device device = add_backend(*bare_backend(&host_backend));
  return device;
}

}  // namespace jiffy::test_device
