// Files through the public C++ API. Python's tests cover the formats in depth.
#include "jiffy/files.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>

#include "values.h"

namespace jiffy {
namespace {

class Files : public testing::Test {
 protected:
  Files() { std::filesystem::create_directory(folder); }
  ~Files() override { std::filesystem::remove_all(folder); }

  const std::string folder = testing::TempDir() + "jiffy-test-" + std::to_string(getpid());
  const std::string path = folder + "/x";
};

TEST_F(Files, NpyRoundTripsAndMaps) {
  save(path, transpose(reshape(arange(6), {2, 3})));
  copyto(index(load(path, MapMode::read_write), {0}), 9);
  const Array x = load(path);
  EXPECT_EQ(x.shape(), Dims({3, 2}));
  EXPECT_EQ(values_of(x), Values({9, 9, 1, 4, 2, 5}));
  EXPECT_FALSE(load(path, MapMode::read_only).is_writable());
}

TEST_F(Files, SafetensorsRoundTrips) {
  save_safetensors(path, {{{"mask", ones({1}, bool_)}, {"w", arange(3)}}, {{"step", "7"}}});
  const Safetensors found = load_safetensors(path);
  ASSERT_EQ(found.arrays.size(), 2);
  EXPECT_EQ(found.arrays[1].first, "w");
  EXPECT_EQ(values_of(found.arrays[1].second), Values({0, 1, 2}));
  EXPECT_EQ(found.metadata.at(0).second, "7");
}

TEST_F(Files, FailuresThrowAndKeepTheOldFile) {
  try {
    load(path);
    ADD_FAILURE() << "there is no such file";
  } catch (const FileError& error) {
    EXPECT_EQ(error.code, ENOENT);
  }
  save(path, arange(2));
  EXPECT_THROW(save_safetensors(path, {{{"\xff", arange(1)}}}), ValueError);
  EXPECT_THROW(load_safetensors(path), ValueError);
  EXPECT_EQ(values_of(load(path)), Values({0, 1}));
}

// While it lives, no file can grow past 4 KiB.
class FullDisk {
 public:
  FullDisk() {
    getrlimit(RLIMIT_FSIZE, &usual_);
    const rlimit small = {4096, usual_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &usual_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit usual_ = {};
  void (*handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};

TEST_F(Files, AFullDiskKeepsTheOldFileAndLeavesNothingElse) {
  save(path, arange(2));
  {
    const FullDisk full;
    EXPECT_THROW(save(path, ones({10'000})), FileError);
    EXPECT_THROW(save_safetensors(path, {{{"x", ones({10'000})}}}), FileError);
  }
  EXPECT_EQ(values_of(load(path)), Values({0, 1}));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(Files, MetadataThatWouldNotLoadIsNotSaved) {
  Safetensors contents;
  contents.metadata.resize(2'000'001);
  try {
    save_safetensors(path, contents);
    ADD_FAILURE() << "it is over the limit";
  } catch (const ValueError& error) {
    EXPECT_TRUE(std::string(error.what()).ends_with("limit of 2000000 entries"));
  }
}

}  // namespace
}  // namespace jiffy
