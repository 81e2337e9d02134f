// Times the probe kernels for `jiffy bench`, on threads of their own: a limit must not include the
// pool's costs.
#include "core/probes.h"

#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

#include "backend/cpu/kernels/table.h"
#include "core/fail.h"
#include "core/scratch.h"

namespace jiffy {
namespace {

using Clock = std::chrono::steady_clock;

// The seconds from when every thread has finished `prepare(thread)` until all have done `work`.
template <class Prepare, class Work>
double time_together(int64_t threads, const Prepare& prepare, const Work& work) {
  std::atomic<int64_t> preparing = threads;
  Clock::time_point start;
  const auto take_part = [&](int64_t thread) {
    prepare(thread);
    const Clock::time_point now = Clock::now();
    if (--preparing == 0) start = now;
    while (preparing > 0) std::this_thread::yield();
    work(thread);
  };
  std::vector<std::thread> others;
  try {
    for (int64_t thread = 1; thread < threads; ++thread) others.emplace_back(take_part, thread);
  } catch (...) {
    preparing = 0;
    for (std::thread& other : others) other.join();
    throw;
  }
  take_part(0);
  for (std::thread& other : others) other.join();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void check_count(const char* name, int64_t count, int64_t least, int64_t most) {
  if (count < least || count > most) {
    fail<ValueError>("probe: ", name, " must be from ", least, " to ", most, ", got ", count);
  }
}

constexpr int64_t most_threads = 1024;
constexpr int64_t most_work = int64_t{1} << 40;

int64_t rounded_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

}  // namespace

double probe_memory(int64_t read, int64_t written, bool streams, int64_t threads, int64_t passes) {
  check_count("read", read, 1, most_work);
  check_count("written", written, 0, most_work);
  check_count("threads", threads, 1, most_threads);
  check_count("passes", passes, 1, most_work);
  const int64_t in = rounded_up(read, threads * kernels::probe_unit) / threads;
  const int64_t out = rounded_up(written, threads * kernels::probe_unit) / threads;
  // A whole number of pages apart, no load seems to depend on the store before it.
  const int64_t gap = rounded_up(in, 4096);
  const int64_t part = gap + rounded_up(out, 4096);
  const Scratch memory(part * threads);
  const auto style = streams ? kernels::ProbeStyle::streams : kernels::ProbeStyle::plain;
  const auto pass = [&](int64_t thread) {
    std::byte* from = memory.as<std::byte>() + thread * part;
    kernels::table.probes.memory(from + gap, out, from, in, style);
  };
  const double seconds = time_together(
      threads,
      [&](int64_t thread) {
        std::memset(memory.as<std::byte>() + thread * part, 1, part);
        pass(thread);
      },
      [&](int64_t thread) {
        for (int64_t i = 0; i < passes; ++i) pass(thread);
      });
  return static_cast<double>((in + out) * threads) * static_cast<double>(passes) / seconds;
}

double probe_multiply_adds(DType dtype, int64_t threads, int64_t count) {
  if (dtype != float32 && dtype != float64) {
    fail<TypeError>("probe: expected float32 or float64, got ", dtype);
  }
  check_count("threads", threads, 1, most_threads);
  check_count("count", count, 1, most_work);
  const kernels::ProbeKernels& probes = kernels::table.probes;
  const auto probe = dtype == float32 ? probes.float32_multiply_adds : probes.float64_multiply_adds;
  std::atomic<int64_t> done = 0;
  const double seconds = time_together(
      threads, [&](int64_t /*thread*/) { probe(count / 8); },
      [&](int64_t /*thread*/) { done += probe(count); });
  return static_cast<double>(done) / seconds;
}

}  // namespace jiffy
