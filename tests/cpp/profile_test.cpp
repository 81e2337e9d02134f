// The profiler's arithmetic, on a clock that the tests move.
#include <gtest/gtest.h>

#include <cmath>
#include <optional>
#include <thread>

#include "core/profiler.h"
#include "primitives/host_callback.h"
#include "values.h"

namespace jiffy {
namespace {

int64_t now = 0;
constexpr int64_t reading_cost = 25;

struct WaitParams {
  static constexpr std::array<std::string_view, 1> names = {"nanoseconds"};
  int64_t nanoseconds;
};

// Takes as many nanoseconds as its parameter says, or throws after 40.
class Wait final : public primitives::HostCallback {
 public:
  constexpr Wait() : HostCallback("wait") {}

  void call_back(Inputs /*inputs*/, const Params& params, const Array& /*out*/) const override {
    const int64_t nanoseconds = params.as<WaitParams>().nanoseconds;
    now += nanoseconds < 0 ? 40 : nanoseconds;
    if (nanoseconds < 0) throw ValueError("wait");
  }

  std::string describe(const Params& params) const override {
    return describe_fields(params.as<WaitParams>());
  }
};

constexpr Wait wait_p;

void wait_for(int64_t nanoseconds, Dims shape = {2}) {
  apply({wait_p, {}, float32, shape, WaitParams{nanoseconds}});
}

int64_t in_ns(double seconds) { return std::llround(seconds * 1e9); }

class Profiling : public testing::Test {
  void SetUp() override {
    profiler::read_clock = [] { return now += reading_cost; };
  }
  void TearDown() override {
    profiler::read_clock = original_;
    EXPECT_FALSE(is_hooked());
  }
  int64_t (*original_)() = profiler::read_clock;
};

TEST_F(Profiling, TimeGoesToItsOwnerAndTheClocksCostToNobody) {
  Profile profile;
  const int64_t start = now;
  now += 1000;
  {
    const profiler::Turn visit("composite");
    now += 7;
    wait_for(100);
    now += 11;
    wait_for(200, {3});
    now += 13;
  }
  now += 2000;
  const ProfileReport report = profile.stop();
  ASSERT_EQ(report.rows.size(), 2);
  EXPECT_EQ(in_ns(report.rows[0].kernel_seconds), 100);
  EXPECT_EQ(in_ns(report.rows[0].overhead_seconds), 7);
  EXPECT_EQ(in_ns(report.rows[1].kernel_seconds), 200);
  EXPECT_EQ(in_ns(report.rows[1].overhead_seconds), 11 + 13);
  EXPECT_EQ(report.rows[1].bytes, 12);
  EXPECT_EQ(in_ns(report.outside_seconds), 3000);
  // The last reading comes after the end.
  EXPECT_EQ(in_ns(report.profiler_seconds), now - reading_cost - start - 3331);
  ASSERT_EQ(report.events.size(), 2);
  EXPECT_EQ(in_ns(report.events[0].start_seconds), 1007);
  EXPECT_EQ(in_ns(report.events[1].start_seconds), 1118);
  EXPECT_EQ(in_ns(report.events[1].seconds), 200);
}

TEST_F(Profiling, ACallbackIsTheHostsTime) {
  Profile profile;
  {
    const profiler::Turn visit("transform");
    now += 5;
    {
      const profiler::Turn callback;
      now += 500;
    }
    now += 6;
  }
  const ProfileReport report = profile.stop();
  ASSERT_EQ(report.rows.size(), 1);
  EXPECT_FALSE(report.rows[0].is_op);
  EXPECT_EQ(report.rows[0].calls, 1);
  EXPECT_EQ(in_ns(report.rows[0].overhead_seconds), 11);
  EXPECT_EQ(in_ns(report.outside_seconds), 500);
}

TEST_F(Profiling, AKernelThatThrowsIsOverhead) {
  Profile profile;
  {
    const profiler::Turn visit("failing");
    EXPECT_THROW(wait_for(-1), ValueError);
  }
  wait_for(9);
  const ProfileReport report = profile.stop();
  ASSERT_EQ(report.rows.size(), 2);
  EXPECT_EQ(report.rows[0].op, "failing");
  EXPECT_EQ(in_ns(report.rows[0].overhead_seconds), 40);
  EXPECT_EQ(in_ns(report.rows[1].kernel_seconds), 9);
}

TEST_F(Profiling, ProfilesOverlapInAnyOrder) {
  Profile first;
  wait_for(1);
  Profile second;
  wait_for(10);
  EXPECT_EQ(in_ns(first.stop().rows.at(0).kernel_seconds), 11);
  wait_for(100);
  const ProfileReport report = second.stop();
  EXPECT_EQ(in_ns(report.rows.at(0).kernel_seconds), 110);
  EXPECT_EQ(in_ns(report.events.at(0).start_seconds), 0);
  EXPECT_THROW(second.stop(), Error);
}

TEST_F(Profiling, AnotherThreadCanDestroyOneButNotStopIt) {
  std::optional<Profile> profile(std::in_place);
  std::thread([&] {
    EXPECT_THROW(profile->stop(), Error);
    profile.reset();
  }).join();
  wait_for(1);
  EXPECT_FALSE(is_profiled());
}

TEST_F(Profiling, GradientsAreLabelledAndUnchanged) {
  const Array x = array({1.0F, 2.0F});
  Profile profile;
  const Array slope = grad([](const Array& w) { return sum(w * w); })(x);
  const ProfileReport report = profile.stop();
  EXPECT_EQ(values_of(slope), Values({2, 4}));
  EXPECT_EQ(report.rows.front().op, "multiply");
  EXPECT_FALSE(report.rows.front().is_backward);
  EXPECT_TRUE(report.rows.back().is_backward);
}

}  // namespace
}  // namespace jiffy
