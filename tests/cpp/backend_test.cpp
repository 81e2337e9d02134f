// The back end interface, from C++.
#include "core/backend.h"

#include <gtest/gtest.h>

#include "../device/sealed_device.h"
#include "jiffy/jiffy.h"
#include "ops/creation.h"
#include "ops/random/generator.h"
#include "ops/transfers.h"
#include "primitives/control.h"
#include "primitives/reduction.h"

namespace jiffy {
namespace {

struct OfKind final : Primitive {
  using Primitive::Primitive;
  ArrayType infer(const Call& call, int /*j*/) const override { return {call.dtype, call.shape}; }
  std::string describe(const Params& /*params*/) const override { return {}; }
};

TEST(Backend, TheCpuImplementsTheWholeCatalogue) {
  const Array out = zeros({});
  for (int number = 0; number < static_cast<int>(PrimitiveKind::count); ++number) {
    const OfKind primitive(static_cast<PrimitiveKind>(number), "any");
    if (primitive.kind == PrimitiveKind::transfer || primitives::is_control(primitive)) continue;
    EXPECT_TRUE(host_backend.implements({primitive, {}, float32, {}}, {&out, 1})) << number;
  }
}

TEST(Backend, AModelIsDrawnAndTrainedOnADeviceWithoutADownload) {
  const auto train = [](Device device) {
    const random::Generator generator = to_device(random::Generator(3), device);
    const Array weight = generator.normal(0, 1, {5});
    optim::SGD optimizer({weight}, {}, optim::exponential_decay(0.5, 0.9));
    for (const double momentum : {0.0, 0.9, 0.9}) {
      optimizer.set_options({.momentum = momentum});
      optimizer.step(Arrays{generator.gamma(2, 1, {5})});
    }
    return weight;
  };
  const Device device = test_device::sealed_device();
  const int64_t downloads = test_device::device_counts()->downloads;
  const Array weight = train(device);
  EXPECT_EQ(test_device::device_counts()->downloads, downloads);
  EXPECT_EQ(device_of(weight), device);
  EXPECT_TRUE(have_same_bits(weight, train(Device::host)));
}

TEST(Backend, ArraysAreMadeOnADeviceWithoutATransfer) {
  const Device device = test_device::sealed_device();
  const int64_t uploads = test_device::device_counts()->uploads;
  const std::pair<Array, Array> pairs[] = {
      {zeros({2, 3}, int32, device), zeros({2, 3}, int32)},
      {full({3}, 2.5, float16, device), full({3}, 2.5, float16)},
      {eye(2, 3, 1, float64, device), eye(2, 3, 1, float64)},
      {iota(5, device), arange(5)},
      {arange(0.5, 3, 0.75, float32, device), arange(0.5, 3, 0.75)}};
  EXPECT_EQ(test_device::device_counts()->uploads, uploads);
  for (const auto& [made, expected] : pairs) {
    EXPECT_EQ(device_of(made), device);
    EXPECT_EQ(repr(to_device(made, Device::host)), repr(expected));
  }
}

TEST(Backend, APlanServesOtherArraysOfTheSameTypes) {
  for (const Device device :
       {Device::host, test_device::sealed_device(), test_device::bare_device()}) {
    const Array first = reshape(iota(6, device), {2, 3});
    const Array second = first * 10;
    const Array out = empty({2}, int64, device);
    const primitives::ReductionParams along_rows{0b10, int64, false};
    const auto plan = prepare({primitives::sum_p, {&first}, int64, {2}, along_rows}, {&out, 1});
    plan->run({primitives::sum_p, {&second}, int64, {2}, along_rows}, {&out, 1});
    EXPECT_EQ(to_string(to_device(out, Device::host)), "[ 30 120]");
  }
}

TEST(Params, AreComparedByTheirBitsAndPrintedByName) {
  using primitives::ReductionParams;
  EXPECT_EQ(Params(ReductionParams{5, float32, true}), Params(ReductionParams{5, float32, true}));
  EXPECT_NE(Params(ReductionParams{5, float32, true}), Params(ReductionParams{5, float64, true}));
  EXPECT_EQ(primitives::sum_p.describe(ReductionParams{5, float32, true}),
            "axes=(0, 2), computed=float32, keepdims=true");
}

}  // namespace
}  // namespace jiffy
