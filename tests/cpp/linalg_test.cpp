// The C++ spellings of linear algebra. The Python tests check the values in depth.
#include "jiffy/linalg.h"

#include <gtest/gtest.h>

#include "jiffy/jiffy.h"

namespace jiffy {
namespace {

double distance(const Array& a, const Array& b) { return linalg::norm(a - b).item<double>(); }

TEST(Linalg, SolvesAndMeasures) {
  const Array a = reshape(array({2.0, 1.0, 0.0, 2.0}), {2, 2});
  const Array b = array({4.0, 4.0});
  EXPECT_EQ(distance(linalg::solve(a, b), array({1.0, 2.0})), 0);
  EXPECT_EQ(distance(linalg::solve_triangular(a, b, linalg::Triangle::lower), b / 2), 0);
  EXPECT_EQ(linalg::norm(a, 1).item<double>(), 3);
  EXPECT_EQ(linalg::matrix_norm(a, linalg::frobenius).item<double>(), 3);
  EXPECT_THROW(linalg::inv(zeros({2, 2})), LinAlgError);
}

TEST(Linalg, DecomposesWithLapack) {
  const Array a = reshape(arange(12.0, {}, 1, float64), {4, 3});
  try {
    linalg::svdvals(a);
  } catch (const Error& error) {
    if (std::string(error.what()).find("none was found") == std::string::npos) throw;
    GTEST_SKIP() << error.what();
  }
  const auto [u, s, vh] = linalg::svd(a, false);
  EXPECT_LT(distance(matmul(u * s, vh), a), 1e-13);
  EXPECT_EQ(linalg::matrix_rank(a, 1e-9).item<int>(), 2);
}

}  // namespace
}  // namespace jiffy
