#include "binding/stack_room.h"

#include <pthread.h>

#include <algorithm>
#include <cstdint>

#include "binding/python.h"

namespace jiffy::python {
namespace {

// The last part of a stack, which is kept for the ops that the innermost call runs.
struct Reserve {
  uintptr_t start = 0;
  size_t bytes = 0;
  bool is_known = false;
};

// It is empty if the system does not say where the stack is.
Reserve find_reserve() {
  void* lowest = nullptr;
  size_t size = 0;
#ifdef __APPLE__
  size = pthread_get_stacksize_np(pthread_self());
  lowest = static_cast<std::byte*>(pthread_get_stackaddr_np(pthread_self())) - size;
#else
  if (pthread_attr_t attributes; pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
  }
#endif
  return {reinterpret_cast<uintptr_t>(lowest), std::min(size / 2, size_t{512} << 10), true};
}

constinit thread_local Reserve this_threads;

}  // namespace

void check_stack_room() {
  Reserve& reserve = this_threads;
  if (!reserve.is_known) reserve = find_reserve();
  // Some other stack, such as a coroutine's, lies outside the reserve and is not checked.
  if (reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - reserve.start < reserve.bytes) {
    PyErr_SetString(PyExc_RecursionError, "maximum recursion depth exceeded in a transform");
    throw PythonError();
  }
}

}  // namespace jiffy::python
