// Parts of the core that no single op shows.
#include <gtest/gtest.h>

#include <memory>
#include <new>

#include "core/transform.h"
#include "core/write_barrier.h"
#include "values.h"

namespace jiffy {
namespace {

class Unstartable final : public Transform {
 public:
  Unstartable() : Transform("unstartable") { throw std::bad_alloc(); }

  Array apply(const Call& /*call*/) override { return {}; }
  void apply_in_place(const Call& /*call*/, const Array& /*target*/) override {}
  Results apply_all(const Call& /*call*/) override { return {}; }
  Arrays apply_custom(const CustomVjp& /*custom*/, const Arrays& inputs) override { return inputs; }
};

TEST(Core, ATransformThatFailsToStartIsForgotten) {
  EXPECT_THROW(Unstartable(), std::bad_alloc);
  EXPECT_EQ(thread_state.innermost, nullptr);
}

TEST(Core, ScopesMayEndInAnyOrder) {
  const Array older = zeros({2});
  auto outer = std::make_unique<WriteBarrier>(nullptr, nullptr);
  auto middle = std::make_unique<WriteBarrier>("refused", nullptr);
  auto inner = std::make_unique<WriteBarrier>(nullptr, nullptr);
  EXPECT_THROW(older += 1, TransformError);
  middle.reset();
  older += 1;
  EXPECT_TRUE(outer->has_written());
  outer.reset();
  EXPECT_EQ(thread_state.write_barrier, inner.get());
  inner.reset();
  EXPECT_EQ(thread_state.write_barrier, nullptr);
}

TEST(Core, AWriteBarrierWindsAGeneratorBothWays) {
  const random::Generator generator(5, 10);
  WriteBarrier write_barrier(nullptr, nullptr);
  generator.random({40});
  write_barrier.rewind();
  EXPECT_EQ(generator.position(), 10U);
  generator.random({4});
  write_barrier.wind_forward();
  EXPECT_EQ(generator.position(), 20U);
  EXPECT_EQ(generator.seed(), 5U);
}

TEST(Core, ALongChainOfForeignOwnersIsFreedWhole) {
  constexpr int length = 50'000;
  float memory = 0;
  int releases = 0;
  Array last;
  for (int i = 0; i < length; ++i) {
    last = from_buffer(&memory, float32, {}, {}, [&releases, before = last] { ++releases; });
  }
  EXPECT_EQ(releases, 0);
  last = Array();
  EXPECT_EQ(releases, length);
}

TEST(Core, AShapeIsPaddedWithItsOwnEntry) {
  Shape shape;
  shape.pad_to(9, 7);
  shape.pad_to(100, shape[0]);
  EXPECT_EQ(Dims(shape), Dims(std::vector<int64_t>(100, 7)));
}

}  // namespace
}  // namespace jiffy
