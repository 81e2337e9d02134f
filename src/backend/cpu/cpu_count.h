// How many threads the user, or else the system, gives this process.
#pragma once

#include <optional>
#include <string>

namespace jiffy {

inline constexpr int max_threads = 1024;

/// JIFFY_NUM_THREADS, or OMP_NUM_THREADS, or else the CPUs that the process may keep busy.
int default_thread_count() noexcept;

/// The tightest CPU quota of the process's control groups and their ancestors, rounded up to whole
/// CPUs. `root` is put before every path that it reads.
std::optional<int> cpu_quota(const std::string& root = "");

}  // namespace jiffy
