// The thread pool, and arrays shared between threads.
#include "core/parallel.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "values.h"

namespace jiffy {
namespace {

class Threads : public testing::Test {
  void SetUp() override { set_num_threads(3); }
  void TearDown() override { set_num_threads(original_); }
  int original_ = get_num_threads();
};

template <class Body>
void on_threads(int count, const Body& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
}

TEST_F(Threads, EveryTaskRunsOnce) {
  for (int64_t count = 0; count < 2000; ++count) {
    std::vector<int> runs(count % 9);
    parallel_for(count % 9, [&](int64_t i) { ++runs[i]; });
    ASSERT_EQ(runs, std::vector<int>(count % 9, 1));
  }
}

// It would never end if the three tasks did not run at once.
TEST_F(Threads, WorkersJoinIn) {
  std::atomic<int> arrived{0};
  parallel_for(3, [&](int64_t) {
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 3);
}

TEST_F(Threads, CallsNestAndOverlap) {
  std::atomic<int> total{0};
  on_threads(4, [&](int) {
    for (int round = 0; round < 50; ++round) {
      parallel_for(5, [&](int64_t) { parallel_for(4, [&](int64_t) { ++total; }); });
    }
  });
  EXPECT_EQ(total, 4 * 50 * 5 * 4);
}

TEST_F(Threads, AnExceptionReachesTheCaller) {
  const auto fails = [](int64_t i) {
    if (i == 7) throw ValueError("seven");
  };
  EXPECT_THROW(parallel_for(20, fails), ValueError);
  EXPECT_NO_THROW(parallel_for(7, fails));
}

TEST_F(Threads, SameBitsForAnyCount) {
  const auto compute = [] {
    const Array x = random::Generator(0).standard_normal({517, 1031});
    return values_of(concat({sum(exp(x), 0), mean(x, 1), sum(x, {}, true)}, std::nullopt));
  };
  const Values expected = compute();
  for (const int count : {1, 2, 5}) {
    set_num_threads(count);
    EXPECT_EQ(compute(), expected) << count;
  }
}

TEST_F(Threads, GradientsOfSharedWeights) {
  const Array weights = array({1.0F, 2.0F});
  on_threads(4, [&](int scale) {
    const auto gradient = grad([&](const Array& w) { return sum(w * weights * w * scale); });
    for (int i = 0; i < 500; ++i) {
      ASSERT_EQ(values_of(gradient(weights)), Values({2.0 * scale, 8.0 * scale}));
    }
  });
}

}  // namespace
}  // namespace jiffy
