// The thread pool.
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "backend/cpu/core_sharing.h"
#include "backend/cpu/cpu_count.h"
#include "core/fail.h"
#include "core/out_of_memory.h"
#include "core/parallel.h"
#include "core/spin.h"
#include "jiffy/runtime.h"

namespace jiffy {
namespace {

constexpr int max_shares = 64;  // Further threads double up.

// A worker polls this long for the next job before it sleeps. Waking a sleeper takes 30-60 us in
// a virtual machine, more than the jobs of a small training step. Those come about 50 us apart, or
// 500 us round the serial steps of a recurrence.
constexpr std::chrono::microseconds polling_time{1000};

// While it polls, it offers its core this often. That is how it learns that others want it.
constexpr std::chrono::microseconds yielding_interval{50};

int current_cpu() {
#ifdef __linux__
  return sched_getcpu();
#else
  return -1;
#endif
}

// Linux often starts or wakes a thread on the waker's processor, and has left the two sharing it
// for a tenth of a second while another was idle.
void move_off([[maybe_unused]] int cpu) {
#ifdef __linux__
  cpu_set_t allowed;
  if (cpu < 0 || sched_getcpu() != cpu || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof others, &others) == 0) {
    sched_setaffinity(0, sizeof allowed, &allowed);
  }
#endif
}

std::atomic<int> chosen_thread_count{0};  // 0 until first asked for

// Serves one job at a time. The caller opens the job, takes tasks like any worker, and waits only
// for the workers that joined, so one that is slow to wake delays nothing.
//
// Each thread starts on a share of its own, and then helps with the others'. So from one op to the
// next it meets the same part of an array, which is still in its cache. Every other job goes
// through a share backwards, to begin where the last one ended: that took 3-15% off arrays of 0.5
// to 4 MB.
class Pool {
 public:
  bool try_run(int64_t count, Task task, const void* context, int threads) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    const int helpers = static_cast<int>(std::min<int64_t>(threads, count)) - 1;
    callers_cpu_.store(current_cpu(), std::memory_order_relaxed);
    start_workers(helpers);
    const int shares = std::min(helpers + 1, max_shares);
    job_ = {task, context, shares, (jobs_opened_ & 1) != 0};
    for (int64_t i = 0, first = 0; i < shares; ++i) {
      const int64_t size = count / shares + (i < count % shares ? 1 : 0);
      shares_[i].taken.store(0, std::memory_order_relaxed);
      shares_[i].size = size;
      shares_[i].first = std::exchange(first, first + size);
    }
    helpers_.store(helpers, std::memory_order_relaxed);
    open_job_.store(++jobs_opened_);
    if (sleepers_.load() > 0) {
      const std::lock_guard lock(mutex_);
      wake_.notify_all();
    }
    take_tasks(0);
    open_job_.store(0);
    spin_until([&] { return joined_.load() == 0; });
    const std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  void start_workers(int wanted) {
    if (workers_ >= wanted) return;
    sigset_t all;  // Workers inherit a full mask, so signals reach the program's own threads.
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    try {
      for (; workers_ < wanted; ++workers_) std::thread(&Pool::serve, this, workers_).detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The system refuses more threads. Those that exist share the tasks.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  struct Share;

  // A short task costs more to move to another core's cache than to wait for.
  static void let_owner_finish(const Share& share) {
    const auto is_on_last = [&] {
      const int64_t taken = share.taken.load(std::memory_order_relaxed);
      return taken > 0 && taken == share.size - 1;
    };
    if (!is_on_last()) return;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(4);
    while (is_on_last() && std::chrono::steady_clock::now() < deadline) cpu_pause();
  }

  void take_tasks(int thread) {
    for (int turn = 0; turn < job_.shares; ++turn) {
      Share& share = shares_[(thread + turn) % job_.shares];
      if (turn > 0) let_owner_finish(share);
      while (share.taken.load(std::memory_order_relaxed) < share.size) {
        const int64_t i = share.taken.fetch_add(1, std::memory_order_relaxed);
        if (i < share.size) run_task(share.first + (job_.is_backward ? share.size - 1 - i : i));
      }
    }
  }

  void run_task(int64_t index) {
    try {
      job_.task(job_.context, index);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
  }

  uint64_t wait_for_job(int worker, uint64_t last_job, CoreSharing& sharing) {
    uint64_t job = 0;
    const auto wanted = [&] {
      job = open_job_.load();
      return job > last_job && worker < helpers_.load(std::memory_order_relaxed);
    };
    for (;;) {
      auto now = std::chrono::steady_clock::now();
      const auto deadline = now + polling_time;
      for (auto yielded = now; now < deadline; now = std::chrono::steady_clock::now()) {
        sharing.rest_if_shared(now);
        for (int i = 0; i < 32; ++i) {
          if (wanted()) return job;
          cpu_pause();
        }
        move_off(callers_cpu_.load(std::memory_order_relaxed));
        if (now - yielded < yielding_interval) continue;
        yielded = now;
        std::this_thread::yield();
      }
      // A wake-up that comes too late for its job still starts a spell of polling. Otherwise a
      // run of jobs that are each shorter than a wake-up would never be joined.
      std::unique_lock lock(mutex_);
      ++sleepers_;
      while (!wanted()) {
        wake_.wait(lock);
        if (worker < helpers_.load(std::memory_order_relaxed)) break;
      }
      --sleepers_;
      lock.unlock();
      sharing.skip(std::chrono::steady_clock::now() - now);
      move_off(callers_cpu_.load(std::memory_order_relaxed));
    }
  }

  [[noreturn]] void serve(int worker) {
    move_off(callers_cpu_.load(std::memory_order_relaxed));
    bool can_throw = false;
    CoreSharing sharing;
    for (uint64_t job = 0;;) {
      job = wait_for_job(worker, job, sharing);
      can_throw = can_throw || prepare_to_throw();
      if (!can_throw) continue;
      ++joined_;
      // The job may have closed before we were counted.
      if (open_job_.load() == job) take_tasks(worker + 1);
      --joined_;
    }
  }

  struct Job {
    Task task;
    const void* context;
    int shares;
    bool is_backward;
  };

  struct alignas(64) Share {
    std::atomic<int64_t> taken{0};
    int64_t first = 0;
    int64_t size = 0;
  };

  Share shares_[max_shares];
  alignas(64) std::atomic<uint64_t> open_job_{0};  // the job's serial number, or 0
  std::atomic<int> helpers_{0};
  Job job_{};
  alignas(64) std::atomic<int> joined_{0};
  alignas(64) std::atomic<bool> busy_{false};
  std::atomic<int> sleepers_{0};
  std::atomic<int> callers_cpu_{-1};
  uint64_t jobs_opened_ = 0;
  int workers_ = 0;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable wake_;
};

// Never destroyed: its workers outlive `main`. A forked child has none of them, so it abandons
// the parent's pool and starts its own.
std::atomic<Pool*> current_pool{nullptr};
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { current_pool.store(nullptr); });

// Null if there is no memory for one.
Pool* the_pool() {
  Pool* existing = current_pool.load(std::memory_order_acquire);
  if (existing != nullptr) return existing;
  auto* fresh = new (std::nothrow) Pool;
  if (current_pool.compare_exchange_strong(existing, fresh)) return fresh;
  delete fresh;
  return existing;
}

}  // namespace

int thread_count() noexcept {
  if (int count = chosen_thread_count.load(std::memory_order_relaxed); count == 0) {
    // Another thread may choose meanwhile.
    chosen_thread_count.compare_exchange_strong(count, default_thread_count());
  }
  return chosen_thread_count.load(std::memory_order_relaxed);
}

int get_num_threads() { return thread_count(); }

void set_num_threads(int64_t count) {
  if (count < 1 || count > max_threads) {
    fail<ValueError>("set_num_threads: expected a number from 1 to ", max_threads, ", got ", count);
  }
  chosen_thread_count.store(static_cast<int>(count));
}

void run_tasks(int64_t count, Task task, const void* context) {
  const int threads = thread_count();
  Pool* pool = threads > 1 && count > 1 ? the_pool() : nullptr;
  if (pool != nullptr && pool->try_run(count, task, context, threads)) return;
  for (int64_t i = 0; i < count; ++i) task(context, i);
}

}  // namespace jiffy
