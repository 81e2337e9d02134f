// The manual's C++ fragments. tests/python/test_docs.py checks that the pages quote them exactly.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <iostream>

#include "values.h"

// These tests stand outside the namespace jiffy, as a reader's code does.
namespace {

using jiffy::Values;

// The fragments name files in the current folder.
class Manual : public testing::Test {
 protected:
  Manual() {
    std::filesystem::create_directory(folder_);
    std::filesystem::current_path(folder_);
  }
  ~Manual() override {
    std::filesystem::current_path(previous_);
    std::filesystem::remove_all(folder_);
  }

 private:
  const std::filesystem::path previous_ = std::filesystem::current_path();
  const std::filesystem::path folder_ =
      testing::TempDir() + "jiffy-manual-" + std::to_string(getpid());
};

TEST_F(Manual, Files) {
  jiffy::save("x.npy", jiffy::arange(3));
  jiffy::Array x = jiffy::load("x.npy", jiffy::MapMode::read_only);
  jiffy::save_safetensors("net.safetensors", {.arrays = {{"x", x}}, .metadata = {{"step", "100"}}});

  EXPECT_EQ(values_of(x), Values({0, 1, 2}));
  EXPECT_EQ(jiffy::load_safetensors("net.safetensors").arrays.size(), 1U);
}

TEST_F(Manual, Profiling) {
  const auto train = [] { return exp(jiffy::ones({4})); };
  testing::internal::CaptureStdout();

  jiffy::Profile profile;
  train();
  const jiffy::ProfileReport report = profile.stop();
  for (const jiffy::ProfileRow& row : report.rows)
    std::cout << row.op << ' ' << row.kernel_seconds << '\n';

  EXPECT_TRUE(testing::internal::GetCapturedStdout().starts_with("exp "));
}

TEST_F(Manual, Ragged) {
  const jiffy::Array lengths = jiffy::array({2, 1});
  const auto sequences = jiffy::Ragged::from_lengths(jiffy::ones({3, 2}), lengths);
  const jiffy::Array padded = sequences.to_padded(NAN);
  const jiffy::Array w = jiffy::full({2, 1}, 50.0F);  // tanh is then 1.
  const jiffy::Array v = jiffy::ones({1});

  const jiffy::RowFunction pool = [&](const jiffy::Rows& x) {
    const jiffy::Row h = tanh(matmul(x[0], w));
    return jiffy::Rows{matmul(softmax(matmul(h, v)), h)};
  };
  const auto pooled = std::get<jiffy::Array>(vmap(pool)({sequences})[0]);
  const auto same = std::get<jiffy::Array>(vmap(mask(pool))({padded, lengths})[0]);

  EXPECT_EQ(values_of(pooled), Values({1, 1}));
  EXPECT_EQ(values_of(same), Values({1, 1}));
}

TEST_F(Manual, Training) {
  const jiffy::Array x = jiffy::array({1.0F, 2.0F});
  const jiffy::Array y = 3 * x;

  const jiffy::Arrays parameters = {jiffy::zeros({})};
  jiffy::optim::SGD optimizer(parameters, {.momentum = 0.5}, jiffy::optim::cosine_decay(0.1, 100));
  const auto loss = [&](const jiffy::Arrays& p) { return mean(square(p[0] * x - y)); };
  for (int step = 0; step < 100; ++step) {
    const auto [value, gradients] = jiffy::value_and_grad(loss)(parameters);
    optimizer.step(gradients);
  }

  EXPECT_NEAR(parameters[0].item<float>(), 3, 1e-4);
}

}  // namespace
