// Loops on the host's threads, for the CPU back end, which has the pool, and for files and
// conversions.
#pragma once

#include <cstdint>

namespace jiffy {

/// About 5 us of the cheapest work: the least that is worth handing to another thread.
inline constexpr int64_t cheap_grain = int64_t{1} << 15;

/// How many threads `parallel_for` may use, the caller included.
int thread_count() noexcept;

using Task = void (*)(const void* context, int64_t index);
void run_tasks(int64_t count, Task task, const void* context);

/// Calls `body(i)` for each i in [0, count), in any order, on the caller and the pool's workers.
/// The caller runs them all when the pool is serving another call, so calls may nest. The first
/// exception thrown by a task is rethrown once every task has finished.
///
/// A result must not depend on which thread ran a task, nor on `thread_count()`.
template <class Body>
void parallel_for(int64_t count, const Body& body) {
  if (count == 1) return body(int64_t{0});
  run_tasks(
      count, [](const void* context, int64_t i) { (*static_cast<const Body*>(context))(i); },
      &body);
}

/// Calls `body(begin, end)` over [0, count) in pieces of `grain`.
template <class Body>
void parallel_ranges(int64_t count, int64_t grain, const Body& body) {
  if (count <= grain) return body(int64_t{0}, count);
  parallel_for((count + grain - 1) / grain, [&](int64_t piece) {
    const int64_t begin = piece * grain;
    body(begin, count - begin < grain ? count : begin + grain);
  });
}

}  // namespace jiffy
