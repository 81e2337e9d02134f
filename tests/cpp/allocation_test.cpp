// A warm small op must not touch the heap, and the pools must be bounded.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <new>
#include <thread>

#include "core/memory_pool.h"
#include "values.h"

#ifndef JIFFY_NO_POOLS  // A sanitizer brings its own `new`, and the pools are off.

namespace {
std::atomic<int64_t> calls_of_new{0};
}

[[gnu::noinline]] void* operator new(size_t bytes) {
  ++calls_of_new;
  if (void* memory = std::malloc(bytes == 0 ? 1 : bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace jiffy {
namespace {

// The library gets memory through `new`, or through the pools, which count their own requests.
int64_t heap_allocations() { return calls_of_new + memory_stats().system_allocations; }

int64_t allocations_when_warm(const std::function<void()>& op) {
  op();
  const int64_t before = heap_allocations();
  for (int i = 0; i < 100; ++i) op();
  return heap_allocations() - before;
}

TEST(Allocation, TheCounterSeesBothKinds) {
  EXPECT_EQ(allocations_when_warm([] { EXPECT_EQ(nonzero(ones({2})).size(), 1U); }), 100);
  EXPECT_EQ(allocations_when_warm([] { empty({int64_t{513} << 20}, uint8); }), 100);
}

TEST(Allocation, NoneForAWarmSmallOp) {
  const Array a = ones({8});
  const Array b = ones({8});
  const Array m = ones({8, 8});
  const Array x = ones({1, 4});
  const Array w = ones({4, 128});
  const Array i = arange(4);
  const Array column = zeros({8, 1}, int64);
  const random::Generator rng(0);
  optim::AdamW optimiser({a});
#define EXPECT_NO_ALLOCATION(op) EXPECT_EQ(allocations_when_warm([&] { op; }), 0) << #op
  EXPECT_NO_ALLOCATION(a + b);
  EXPECT_NO_ALLOCATION(a * 2.0);
  EXPECT_NO_ALLOCATION(a += b);
  EXPECT_NO_ALLOCATION(exp(a));
  EXPECT_NO_ALLOCATION(maximum(a, b));
  EXPECT_NO_ALLOCATION(where(a > b, a, b));
  EXPECT_NO_ALLOCATION(m + a);
  EXPECT_NO_ALLOCATION(transpose(m) * column);
  EXPECT_NO_ALLOCATION(sum(a));
  EXPECT_NO_ALLOCATION(mean(m, 1));
  EXPECT_NO_ALLOCATION(argmax(a).item());
  EXPECT_NO_ALLOCATION(matmul(x, w));
  EXPECT_NO_ALLOCATION(matmul(m, transpose(m)));
  EXPECT_NO_ALLOCATION(index(m, {i}));
  EXPECT_NO_ALLOCATION(index(a, {Slice{1, 5}}));
  EXPECT_NO_ALLOCATION(assign(m, {i, 0}, 1));
  EXPECT_NO_ALLOCATION(take_along_axis(m, column));
  EXPECT_NO_ALLOCATION(reshape(m, {64}));
  EXPECT_NO_ALLOCATION(concat({a, b}));
  EXPECT_NO_ALLOCATION(zeros({8}));
  EXPECT_NO_ALLOCATION(array({1.0F, 2.0F, 3.0F, 4.0F}));
  EXPECT_NO_ALLOCATION(copyto(b, a));
  EXPECT_NO_ALLOCATION(rng.integers(0, 10, {32}));
  EXPECT_NO_ALLOCATION(optimiser.step({&b, 1}));
#undef EXPECT_NO_ALLOCATION
}

TEST(Allocation, NoneForAReusedLargeSize) {
  const Array x = ones({1000, 1031});
  EXPECT_EQ(allocations_when_warm([&] { x + x; }), 0);
}

TEST(Allocation, CachesAreBounded) {
  const int64_t before = memory_stats().reserved_bytes;
  {
    std::vector<Array> many(200'000);
    for (Array& x : many) x = empty({8});
  }
  EXPECT_LE(memory_stats().reserved_bytes - before, 2 << 20);
  for (int64_t megabytes = 1; megabytes < 400; ++megabytes) empty({megabytes << 20}, uint8);
  EXPECT_LE(memory_stats().reserved_bytes - before, 514 << 20);
}

TEST(Allocation, AThreadReturnsItsCacheWhenItEnds) {
  const int64_t before = memory_stats().reserved_bytes;
  std::thread([] { exp(ones({1000})); }).join();
  EXPECT_EQ(memory_stats().reserved_bytes, before);
}

TEST(Allocation, EverySizeFitsItsClassTightly) {
  for (size_t bytes = 1; bytes < size_t{1} << 62; bytes += bytes / 37 + 1) {
    const uint8_t size_class = pool::class_of(bytes);
    ASSERT_GE(pool::class_bytes(size_class), bytes);
    ASSERT_TRUE(size_class == 0 || pool::class_bytes(size_class - 1) < bytes) << bytes;
    ASSERT_EQ(pool::class_bytes(size_class) % pool::alignment, 0U);
  }
}

}  // namespace
}  // namespace jiffy

#endif
