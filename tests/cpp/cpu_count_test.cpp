// CPU quotas, read from a made-up /proc and /sys.
#include "backend/cpu/cpu_count.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace jiffy {
namespace {

class Quota : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << "\n";
  }

  std::optional<int> quota() const { return cpu_quota(root_); }

 private:
  void TearDown() override { std::filesystem::remove_all(root_); }

  std::string root_ = testing::TempDir() + "jiffy_quota_" + std::to_string(getpid());
};

TEST_F(Quota, ThereMayBeNone) {
  EXPECT_EQ(quota(), std::nullopt);
  write("/proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw");
  write("/proc/self/cgroup", "0::/");
  write("/sys/fs/cgroup/cpu.max", "max 100000");
  EXPECT_EQ(quota(), std::nullopt);
  write("/sys/fs/cgroup/cpu.max", "10000 100000");
  EXPECT_EQ(quota(), 1);
}

TEST_F(Quota, TheTightestAncestorCounts) {
  write("/proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  write("/proc/self/cgroup", "0::/pods/one/task");
  write("/sys/fs/cgroup/pods/cpu.max", "800000 100000");
  write("/sys/fs/cgroup/pods/one/cpu.max", "250000 100000");
  write("/sys/fs/cgroup/pods/one/task/cpu.max", "max 100000");
  write("/sys/fs/cgroup/pods/two/cpu.max", "100000 100000");
  EXPECT_EQ(quota(), 3);
}

TEST_F(Quota, Version1MountedFromTheContainerDown) {
  write("/proc/self/mountinfo",
        "31 25 0:27 /my\\040box /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "32 25 0:28 /my\\040box /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct");
  write("/proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/my box/job\n0::/");
  const std::string top = "/sys/fs/cgroup/cpu,cpuacct";
  for (const std::string& folder : {top, top + "/job"}) {
    write(folder + "/cpu.cfs_quota_us", "-1");
    write(folder + "/cpu.cfs_period_us", "50000");
  }
  EXPECT_EQ(quota(), std::nullopt);
  write(top + "/cpu.cfs_quota_us", "200000");
  EXPECT_EQ(quota(), 4);
  write(top + "/job/cpu.cfs_quota_us", "100000");
  EXPECT_EQ(quota(), 2);
}

}  // namespace
}  // namespace jiffy
