// Weak float64, through the C++ API.
#include <gtest/gtest.h>
#include <jiffy/jiffy.h>

namespace jiffy {
namespace {

// A stray built-in comparison would tell them apart, and send a weak array to the wrong kernel.
static_assert(weak_float64 == float64 && !(weak_float64 != float64));
static_assert(weak_float64 <= float64 && weak_float64 < complex64 && !(weak_float64 > float64));
static_assert(!identical(weak_float64, float64) && is_floating(weak_float64));

TEST(Weak, PromotionIsALattice) {
  std::vector<DType> all = {weak_float64, weak_complex128};
  for (int i = 0; i < detail::dtype_count; ++i) all.push_back(static_cast<DType>(i));
  for (const DType a : all) {
    for (const DType b : all) {
      EXPECT_TRUE(identical(promote_types(a, b), promote_types(b, a)));
      for (const DType c : all) {
        EXPECT_TRUE(
            identical(promote_types(promote_types(a, b), c), promote_types(a, promote_types(b, c))))
            << name_of(a) << " " << name_of(b) << " " << name_of(c);
      }
    }
  }
}

TEST(Weak, KeepsItsDigitsAndWidensNothing) {
  const Array seconds = array<int64_t>({1'700'000'000'123}) / 1000;
  EXPECT_TRUE(is_weak(seconds.dtype()));
  EXPECT_EQ(seconds.data<double>()[0], 1'700'000'000.123);
  EXPECT_TRUE(identical((seconds * ones({1})).dtype(), float32));
  EXPECT_TRUE(identical(astype(seconds, float64, false).dtype(), float64));
}

TEST(Weak, NumbersStillMakeFloat32) {
  const random::Generator rng(0);
  for (const Array& x : {array(1.5), full({2}, 1.5), arange(1.5), rng.normal(sqrt(2), 1.5)})
    EXPECT_TRUE(identical(x.dtype(), float32));
  EXPECT_TRUE(identical(rng.normal(zeros({2}, float64), 1.5).dtype(), float64));
}

}  // namespace
}  // namespace jiffy
