#include "backend/cpu/lapack/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>

#include "core/fail.h"
#include "core/out_of_memory.h"
#include "core/process_exit.h"

namespace jiffy::kernels::lapack {
namespace {

struct Names {
  const char* real;
  const char* complex;
};

// In the order of `Routine`.
constexpr Names routine_names[] = {{"getrf", "getrf"}, {"trsm", "trsm"},   {"potrf", "potrf"},
                                   {"geqrf", "geqrf"}, {"orgqr", "ungqr"}, {"syevd", "heevd"},
                                   {"gesdd", "gesdd"}, {"geev", "geev"},   {"gemm", "gemm"},
                                   {"gemv", "gemv"}};

// Where cmake/openblas.cmake installs our copy, from the folder of the extension module.
#ifdef __APPLE__
constexpr auto bundled_path = "/_openblas/libjiffy_openblas.dylib";
constexpr const char* system_names[] = {"libopenblas.dylib", "liblapack.dylib"};
#else
constexpr auto bundled_path = "/_openblas/libjiffy_openblas.so";
constexpr const char* system_names[] = {"libopenblas.so.0", "liblapack.so.3"};
#endif

struct Library {
  void* routines[std::size(routine_names)][4];
  int (*get_threads)();  // Both are null unless it is OpenBLAS.
  void (*set_threads)(int);
  bool is_ours;
};

// Our copy must call its own functions, even if another library has put their names into the
// global scope, as importing scipy_openblas32 does. The sanitizers forbid asking for that.
#if defined(RTLD_DEEPBIND) && !defined(JIFFY_NO_POOLS)
constexpr int own_symbols_first = RTLD_DEEPBIND;
#else
constexpr int own_symbols_first = 0;
#endif

// As it loads, OpenBLAS starts a spinning thread for every further CPU that the loading thread may
// use. Its environment variable would prevent that too, but other threads and libraries read it.
class ConfinedToOneCpu {
#ifdef __linux__
 public:
  ConfinedToOneCpu() {
    const int cpu = sched_getcpu();
    if (cpu < 0 || sched_getaffinity(0, sizeof allowed_, &allowed_) != 0) return;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    is_confined_ = sched_setaffinity(0, sizeof one, &one) == 0;
  }
  ~ConfinedToOneCpu() {
    if (is_confined_) sched_setaffinity(0, sizeof allowed_, &allowed_);
  }

 private:
  cpu_set_t allowed_;
  bool is_confined_ = false;
#endif
};

class Search {
 public:
  Library run() {
    if (const char* chosen = std::getenv("JIFFY_LAPACK"); chosen != nullptr && *chosen != '\0') {
      if (try_shared(chosen)) return library_;
      fail<Error>("linalg: cannot use the library that JIFFY_LAPACK names:", failures_);
    }
    Dl_info self;
    if (dladdr(routine_names, &self) != 0 && self.dli_fname[0] == '/') {
      const std::string path = self.dli_fname;
      if (try_private(path.substr(0, path.rfind('/')) + bundled_path)) return library_;
    }
#ifdef JIFFY_BUILT_OPENBLAS
    if (try_private(JIFFY_BUILT_OPENBLAS)) return library_;
#endif
    for (const char* name : system_names) {
      if (try_shared(name)) return library_;
    }
    fail<Error>(
        "linalg: this needs LAPACK, and none was found. Install OpenBLAS, or set JIFFY_LAPACK to "
        "the path of a LAPACK with 32-bit integers. The attempts:",
        failures_);
  }

 private:
  bool try_private(const std::string& path) {
    [[maybe_unused]] const ConfinedToOneCpu confined;
    if (!try_open(path.c_str(), own_symbols_first)) return false;
    if (library_.set_threads != nullptr) library_.set_threads(1);
    library_.is_ours = true;
    map_first_buffer();
    return true;
  }

  // A factorisation takes a buffer whatever its size, and OpenBLAS keeps that for later calls.
  void map_first_buffer() const {
    using Getrf = void (*)(const int*, const int*, float*, const int*, int*, int*);
    const int one = 1;
    float matrix = 1;
    int pivot = 0;
    int info = 0;
    reinterpret_cast<Getrf>(library_.routines[static_cast<int>(Routine::getrf)][0])(
        &one, &one, &matrix, &one, &pivot, &info);
  }

  bool try_shared(const char* path) { return try_open(path, 0); }

  bool try_open(const char* path, int flags) {
    void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL | flags);
    if (handle == nullptr) {
      failures_ += join({"\n  ", dlerror()});
      return false;
    }
    const char* prefix = dlsym(handle, "scipy_dgetrf_") != nullptr ? "scipy_" : "";
    const auto find = [&](const std::string& name) {
      return dlsym(handle, join({prefix, name}).c_str());
    };
    for (size_t routine = 0; routine < std::size(routine_names); ++routine) {
      for (int type = 0; type < 4; ++type) {
        const Names& names = routine_names[routine];
        const std::string name = join(
            {std::string_view("sdcz").substr(type, 1), type < 2 ? names.real : names.complex, "_"});
        library_.routines[routine][type] = find(name);
        if (library_.routines[routine][type] != nullptr) continue;
        failures_ += join({"\n  ", path, ": it has no ", name});
        dlclose(handle);
        return false;
      }
    }
    library_.get_threads = reinterpret_cast<int (*)()>(find("openblas_get_num_threads"));
    library_.set_threads = reinterpret_cast<void (*)(int)>(find("openblas_set_num_threads"));
    return true;
  }

  Library library_{};
  std::string failures_;
};

bool can_map(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

// Callers take buffers from a table in OpenBLAS that is sized for the threads it was built for.
constexpr int most_inside = 64;

// Our OpenBLAS maps one of these as it loads, and one more whenever a call finds none free. It ends
// the process if it cannot.
constexpr size_t buffer_bytes = size_t{32} << 20;

// Whether there is room for more buffers. Asking takes 4 microseconds, so a yes stands a moment.
class Room {
 public:
  bool has_room_for(int buffers) {
    const auto now = std::chrono::steady_clock::now();
    if (buffers <= buffers_ && now - checked_at_ < std::chrono::milliseconds(1)) return true;
    buffers_ = can_map(buffers * buffer_bytes + buffer_bytes / 4) ? buffers : 0;
    checked_at_ = now;
    return buffers_ > 0;
  }

 private:
  int buffers_ = 0;
  std::chrono::steady_clock::time_point checked_at_;
};

// Counts the threads that are inside the library, or loading it.
class Gate {
 public:
  // With no memory for a buffer each, callers take turns.
  void enter(const Library& lapack) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] {
      if (closures_ > 0 || inside_ == most_inside) return false;
      return inside_ == 0 || !lapack.is_ours || room_.has_room_for(inside_);
    });
    // The program may share a system's OpenBLAS, so that gets its threads back between our calls.
    if (inside_++ == 0 && lapack.get_threads != nullptr) {
      their_threads_ = lapack.get_threads();
      if (their_threads_ != 1) lapack.set_threads(1);
    }
  }

  void leave(const Library& lapack) {
    const std::lock_guard lock(mutex_);
    if (--inside_ == 0 && their_threads_ != 1) lapack.set_threads(their_threads_);
    changed_.notify_all();
  }

  void begin_load() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closures_ == 0 && !is_loading_; });
    is_loading_ = true;
  }

  void end_load() {
    const std::lock_guard lock(mutex_);
    is_loading_ = false;
    changed_.notify_all();
  }

  void close() {
    std::unique_lock lock(mutex_);
    ++closures_;
    changed_.wait(lock, [&] { return inside_ == 0; });
    // Not for ever: the library registers a fork handler, for which some C libraries make it wait
    // until this one has returned.
    changed_.wait_for(lock, std::chrono::seconds(5), [&] { return !is_loading_; });
  }

  void reopen() {
    const std::lock_guard lock(mutex_);
    --closures_;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Room room_;
  bool is_loading_ = false;
  int inside_ = 0;
  int closures_ = 0;
  int their_threads_ = 1;
};

// Never destroyed, as threads may outlive `main`. A fork waits until nobody is inside, or the child
// could inherit it half loaded or with a lock held. The child leaves the old waiters behind.
Gate*& gate() {
  static Gate* current = [] {
    pthread_atfork([] { gate()->close(); }, [] { gate()->reopen(); }, [] { gate() = new Gate; });
    return new Gate;
  }();
  return current;
}

// Made as the program starts, so that no fork can interrupt the making.
[[maybe_unused]] const Gate* const first_gate = gate();

// Without it, a library that is there would seem missing, and another would give other bits. Ours
// and the Fortran runtime take about 30 MiB, and then two buffers. This is never called inside the
// gate, since a fork may be holding the cache while it waits there.
void require_room_to_load() {
  constexpr size_t bytes = (size_t{48} << 20) + 2 * buffer_bytes;
  if (can_map(bytes)) return;
  give_back_cached_memory();
  if (!can_map(bytes)) fail<MemoryError>("cannot allocate the memory that LAPACK works in");
}

std::atomic<const Library*> loaded_library{nullptr};

const Library& library() {
  if (const Library* existing = loaded_library.load(std::memory_order_acquire)) return *existing;
  require_room_to_load();
  gate()->begin_load();
  const auto end_load = [](Gate* entered) { entered->end_load(); };
  const std::unique_ptr<Gate, decltype(end_load)> loading(gate(), end_load);
  if (loaded_library == nullptr) loaded_library = new Library(Search().run());
  return *loaded_library;
}

}  // namespace

void load() { library(); }

bool has_openblas() {
  static constinit std::atomic<bool> is_missing{false};
  if (is_missing.load(std::memory_order_relaxed)) return false;
  try {
    return library().set_threads != nullptr;
  } catch (const MemoryError&) {
    throw;
  } catch (const Error&) {
    is_missing.store(true, std::memory_order_relaxed);
    return false;
  }
}

Turn::Turn() {
  const Library& lapack = library();
  gate()->enter(lapack);
}

Turn::~Turn() { gate()->leave(*loaded_library.load(std::memory_order_acquire)); }

void* Turn::address(Routine routine, int type) const {
  return library().routines[static_cast<int>(routine)][type];
}

}  // namespace jiffy::kernels::lapack

void jiffy::prepare_for_exit() { kernels::lapack::gate()->close(); }
