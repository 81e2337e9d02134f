#include "sealed_device.h"

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "primitives/catalogue.h"

namespace jiffy::test_device {
namespace {

void require(bool holds, const char* subject, const char* complaint) {
  if (holds) return;
  std::fprintf(stderr, "sealed device: %s: %s\n", subject, complaint);
  std::abort();
}

class Memory {
 public:
  /// The memory can be read while one of these lives.
  class Unlocked {
   public:
    explicit Unlocked(Memory& memory) : memory_(memory), lock_(memory.mutex_) {
      memory_.protect(PROT_READ | PROT_WRITE);
    }
    ~Unlocked() { memory_.protect(PROT_NONE); }
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;

   private:
    Memory& memory_;
    std::lock_guard<std::mutex> lock_;
  };

  std::byte* allocate(size_t bytes) {
    const std::lock_guard lock(mutex_);
    std::vector<std::byte*>& spare = spare_[rounded(bytes)];
    if (spare.empty()) {
      if (rounded(bytes) > capacity - used_) throw std::bad_alloc();
      spare.push_back(first_ + std::exchange(used_, used_ + rounded(bytes)));
    }
    last = spare.back();
    spare.pop_back();
    counts.bytes_in_use += static_cast<int64_t>(bytes);
    return last;
  }

  void release(std::byte* memory, size_t bytes) {
    const std::lock_guard lock(mutex_);
    spare_[rounded(bytes)].push_back(memory);
    counts.bytes_in_use -= static_cast<int64_t>(bytes);
  }

  bool holds(const std::byte* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(first_) < capacity;
  }

  DeviceCounts counts = {};
  std::byte* last = nullptr;

 private:
  static constexpr size_t capacity = size_t{1} << 30;

  static size_t rounded(size_t bytes) { return pool::class_bytes(pool::class_of(bytes)); }

  void protect(int access) { require(mprotect(first_, used_, access) == 0, "mprotect", "failed"); }

  std::byte* first_ = static_cast<std::byte*>(
      mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  size_t used_ = 0;
  std::map<size_t, std::vector<std::byte*>> spare_;
  std::mutex mutex_;
};

// Never destroyed, since arrays may outlive any static object.
Memory& memory() {
  static auto* const instance = new Memory;
  return *instance;
}

class SealedPlan final : public Plan {
 public:
  explicit SealedPlan(std::unique_ptr<Plan> on_host) : on_host_(std::move(on_host)) {}

  void run(const Call& call, Outputs outputs) const override {
    const auto is_here = [](const Array& x) {
      return !is_on_host(x) && (x.size() == 0 || memory().holds(x.block()->data));
    };
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Array& x = call.inputs[i];
      require(is_here(x) || is_host_scalar(x), call.primitive.name, "an input is elsewhere");
    }
    for (const Array& out : outputs) {
      require(is_here(out), call.primitive.name, "an output is elsewhere");
    }
    const Memory::Unlocked unlocked(memory());
    ++memory().counts.calls;
    on_host_->run(call, outputs);
  }

 private:
  std::unique_ptr<Plan> on_host_;
};

class SealedBackend final : public Backend {
 public:
  SealedBackend(Backend& host, bool is_bare) : host_(host), is_bare_(is_bare) {}

  const char* name() const override { return is_bare_ ? "bare" : "sealed"; }

  std::byte* allocate(size_t bytes) override { return memory().allocate(bytes); }
  void release(std::byte* at, size_t bytes) noexcept override { memory().release(at, bytes); }

  void upload(std::byte* to, const std::byte* host, size_t bytes) override {
    require(memory().holds(to) && !memory().holds(host), "upload", "wrong direction");
    const Memory::Unlocked unlocked(memory());
    ++memory().counts.uploads;
    std::memcpy(to, host, bytes);
  }

  void download(std::byte* host, const std::byte* from, size_t bytes) override {
    require(memory().holds(from) && !memory().holds(host), "download", "wrong direction");
    const Memory::Unlocked unlocked(memory());
    ++memory().counts.downloads;
    std::memcpy(host, from, bytes);
  }

  bool implements(const Call& call, Outputs /*outputs*/) override {
    return !is_bare_ && call.primitive.kind != PrimitiveKind::host_callback;
  }

  // The memory stays locked, so a plan that looked at an element would be caught.
  std::unique_ptr<Plan> prepare(const Call& call, Outputs outputs) override {
    require(implements(call, outputs), call.primitive.name, "it is not implemented");
    ++memory().counts.plans;
    return std::make_unique<SealedPlan>(host_.prepare(call, outputs));
  }

  int64_t work(const Call& call, Outputs outputs) override { return host_.work(call, outputs); }

 private:
  Backend& host_;
  bool is_bare_;
};

}  // namespace

Backend* sealed_backend(Backend* host) {
  static SealedBackend backend(*host, false);
  return &backend;
}

Backend* bare_backend(Backend* host) {
  static SealedBackend backend(*host, true);
  return &backend;
}

DeviceCounts* device_counts() { return &memory().counts; }
const void* last_allocation() { return memory().last; }

}  // namespace jiffy::test_device
