// The matrix product's kernels against a naive loop, for the instruction set in use.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <new>
#include <random>
#include <string>
#include <type_traits>
#include <vector>

#include "backend/cpu/kernels/table.h"
#include "jiffy/runtime.h"

namespace jiffy::kernels {
namespace {

struct Sizes {
  int64_t m;
  int64_t n;
  int64_t k;
};

enum class Layout {
  rows,
  columns,
  padded_rows,
  padded_columns,
  scattered,
  reversed,
  one_row,
  one_column
};
constexpr int layout_count = 8;

std::array<int64_t, 2> strides_of(Layout layout, int64_t rows, int64_t columns) {
  switch (layout) {
    case Layout::rows:
      return {columns, 1};
    case Layout::columns:
      return {1, rows};
    case Layout::padded_rows:
      return {-(columns + 3), 1};
    case Layout::padded_columns:
      return {1, rows + 1};
    case Layout::scattered:
      return {2 * columns + 1, 2};
    case Layout::reversed:
      return {-1, -rows};
    case Layout::one_row:
      return {0, 1};
    case Layout::one_column:
      return {1, 0};
  }
  return {};
}

/// Memory between two pages that fault. Sanitizers do not see masked loads, but these do.
class Fenced {
 public:
  Fenced() {
    void* memory = mmap(nullptr, bytes + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    begin_ = static_cast<char*>(memory) + page_;
    mprotect(begin_, bytes, PROT_READ | PROT_WRITE);
  }
  ~Fenced() { munmap(begin_ - page_, bytes + 2 * page_); }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;

  /// `count` elements that touch the upper fence or the lower.
  template <class T>
  T* place(int64_t count, bool upper) const {
    return upper ? reinterpret_cast<T*>(begin_ + bytes) - count : reinterpret_cast<T*>(begin_);
  }

 private:
  static constexpr size_t bytes = 32 << 20;
  size_t page_ = sysconf(_SC_PAGESIZE);
  char* begin_;
};

template <class T>
T& element(const MatrixOperand& operand, int64_t row, int64_t column) {
  T* data = static_cast<T*>(const_cast<void*>(operand.data));
  return data[row * operand.row_stride + column * operand.column_stride];
}

template <class T>
class MatmulKernelTest : public testing::Test {
 protected:
  void TearDown() override { set_num_threads(threads_); }

  /// Floats are small integers, so that every order of summation gives the exact result.
  T draw() {
    if constexpr (std::is_same_v<T, bool>) return random_() % 4 == 0;
    if constexpr (std::is_floating_point_v<T>) return static_cast<T>(random_() >> 61) - 3;
    return static_cast<T>(random_());
  }

  Layout any_layout() { return static_cast<Layout>(random_() % layout_count); }

  MatrixOperand make_operand(const Fenced& memory, int64_t rows, int64_t columns, Layout layout) {
    const auto [row_stride, column_stride] = strides_of(layout, rows, columns);
    const int64_t down = (rows - 1) * row_stride;
    const int64_t across = (columns - 1) * column_stride;
    const int64_t span = std::abs(down) + std::abs(across) + 1;
    T* lowest = memory.place<T>(span, random_() % 4 != 0);
    std::fill_n(lowest, span,
                std::numeric_limits<T>::quiet_NaN());  // spoils a sum that reads a gap
    const MatrixOperand operand{lowest - std::min<int64_t>(down, 0) - std::min<int64_t>(across, 0),
                                row_stride, column_stride};
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        element<T>(operand, row, column) = draw();
    }
    return operand;
  }

  MatmulProblem make(Sizes sizes, Layout a, Layout b) {
    const auto [m, n, k] = sizes;
    return {m, n, k, make_operand(a_memory_, m, k, a), make_operand(b_memory_, k, n, b), nullptr};
  }

  static std::string describe(const MatmulProblem& problem) {
    const auto& [m, n, k, a, b, out] = problem;
    return (testing::Message() << "m " << m << ", n " << n << ", k " << k << ", strides ("
                               << a.row_stride << ", " << a.column_stride << ") and ("
                               << b.row_stride << ", " << b.column_stride << ")")
        .GetString();
  }

  /// Runs the kernel on an output with guard bytes on one side and a fence on the other.
  const T* run(MatmulProblem problem) {
    constexpr int64_t guard_size = 64;
    const int64_t size = problem.m * problem.n;
    const bool upper = random_() % 2 == 0;
    T* memory = out_memory_.place<T>(size + guard_size, upper);
    std::memset(memory, 0x5A, (size + guard_size) * sizeof(T));
    problem.out = upper ? memory + guard_size : memory;
    table.matmul[detail::ordinal(dtype_of<T>)](problem);
    const auto* guard = reinterpret_cast<const char*>(upper ? memory : memory + size);
    constexpr int64_t guard_bytes = guard_size * sizeof(T);
    EXPECT_EQ(std::count(guard, guard + guard_bytes, 0x5A), guard_bytes) << describe(problem);
    return static_cast<const T*>(problem.out);
  }

  static T reference(const MatmulProblem& problem, int64_t row, int64_t column) {
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
    Wide sum = 0;
    for (int64_t term = 0; term < problem.k; ++term) {
      sum += static_cast<Wide>(element<T>(problem.a, row, term)) *
             static_cast<Wide>(element<T>(problem.b, term, column));
    }
    return static_cast<T>(sum);
  }

  testing::AssertionResult is_right(const MatmulProblem& problem) {
    const T* out = run(problem);
    for (int64_t row = 0; row < problem.m; ++row) {
      for (int64_t column = 0; column < problem.n; ++column) {
        const T actual = *out++;
        const T expected = reference(problem, row, column);
        if (actual == expected || (std::isnan(actual) && std::isnan(expected))) continue;
        return testing::AssertionFailure() << describe(problem) << ": (" << row << ", " << column
                                           << ") is " << +actual << ", not " << +expected;
      }
    }
    return testing::AssertionSuccess();
  }

  std::mt19937_64 random_{1};

 private:
  Fenced a_memory_;
  Fenced b_memory_;
  Fenced out_memory_;
  int threads_ = get_num_threads();
};

template <class T>
using FloatMatmulKernelTest = MatmulKernelTest<T>;

using AllTypes = testing::Types<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t,
                                uint32_t, uint64_t, float, double>;
using FloatTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(MatmulKernelTest, AllTypes);
TYPED_TEST_SUITE(FloatMatmulKernelTest, FloatTypes);

constexpr Layout dense_layouts[] = {Layout::rows, Layout::columns};

// Between them, and with the dense layouts, these cross every threshold of blocking and threading.
constexpr Sizes large_sizes[] = {
    {101, 131, 263},  // several blocks of rows and of terms, both operands packed
    {25, 701, 150},   // several blocks of columns
    {3, 1203, 301},   // few rows: `b` is streamed, or the dot products are threaded
    {1, 517, 1031},   // vector by matrix
    {1031, 1, 517},   // matrix by vector
    {4133, 3, 37},    // a narrow output, transposed in several pieces
    {21, 3, 4501},    // dot products in several runs of terms
    {2, 3, 40001},    // slices
    {17, 33, 2201},   // slices of a deep product with a small output
    {1, 1, 300007},   // slices of slices
    {523, 517, 1},    // an outer product
};

TYPED_TEST(MatmulKernelTest, MatchesANaiveLoopInEveryLayout) {
  for (const Sizes sizes : {Sizes{1, 1, 1},
                            {3, 3, 3},
                            {1, 37, 19},
                            {37, 1, 19},
                            {2, 19, 70},
                            {35, 3, 70},
                            {13, 35, 9}}) {
    for (int a = 0; a < layout_count; ++a) {
      for (int b = 0; b < layout_count; ++b) {
        ASSERT_TRUE(this->is_right(this->make(sizes, Layout(a), Layout(b))));
      }
    }
  }
}

TYPED_TEST(MatmulKernelTest, MatchesANaiveLoopAcrossBlocks) {
  for (const Sizes sizes : {Sizes{67, 41, 150}, {3, 1100, 90}}) {
    for (const Layout b : dense_layouts) {
      ASSERT_TRUE(this->is_right(this->make(sizes, Layout::rows, b)));
    }
  }
}

TYPED_TEST(FloatMatmulKernelTest, FillsEveryShapeOfTile) {
  for (int64_t m = 1; m <= 14; ++m) {
    for (int64_t n = 1; n <= 145; ++n) {
      for (const Layout b : dense_layouts) {
        ASSERT_TRUE(this->is_right(this->make({m, n, 1 + (m + n) % 6}, this->any_layout(), b)));
      }
    }
  }
}

TYPED_TEST(FloatMatmulKernelTest, MatchesANaiveLoopAtRandomSizes) {
  const auto size = [&](int doublings) {  // spread evenly over the orders of magnitude
    const uint64_t limit = 2U << this->random_() % doublings;
    return static_cast<int64_t>(1 + this->random_() % limit);
  };
  for (int trial = 0; trial < 3000; ++trial) {
    const Sizes sizes{size(6), size(6), size(9)};
    const Layout a = this->any_layout();
    ASSERT_TRUE(this->is_right(this->make(sizes, a, this->any_layout())));
  }
}

TYPED_TEST(FloatMatmulKernelTest, MatchesANaiveLoopAtLargeSizes) {
  for (const Sizes sizes : large_sizes) {
    for (const Layout a : dense_layouts) {
      for (const Layout b : dense_layouts) ASSERT_TRUE(this->is_right(this->make(sizes, a, b)));
    }
    ASSERT_TRUE(this->is_right(this->make(sizes, Layout::scattered, Layout::reversed)));
  }
}

TYPED_TEST(FloatMatmulKernelTest, SpreadsInfinityAndNanOnlyAlongTheirRowOrColumn) {
  using Limits = std::numeric_limits<TypeParam>;
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(this->random_() % limit); };
  for (int trial = 0; trial < 1000; ++trial) {
    const Sizes sizes{1 + below(20), 1 + below(20), 1 + below(70)};
    const MatmulProblem problem =
        this->make(sizes, dense_layouts[trial % 2], dense_layouts[trial / 2 % 2]);
    element<TypeParam>(problem.a, below(sizes.m), sizes.k - 1) = Limits::infinity();
    element<TypeParam>(problem.b, below(sizes.k), sizes.n - 1) =
        trial % 3 == 0 ? Limits::quiet_NaN() : -Limits::infinity();
    ASSERT_TRUE(this->is_right(problem));
  }
}

TYPED_TEST(FloatMatmulKernelTest, KeepsLongSumsAccurate) {
  // One running float32 sum would stop growing half way through.
  constexpr int64_t k = 1 << 25;
  const TypeParam one = 1;
  const TypeParam tenth = 0.1F;
  EXPECT_EQ(*this->run({1, 1, k, {&one, 0, 0}, {&one, 0, 0}, nullptr}), k);
  EXPECT_NEAR(*this->run({1, 1, k, {&one, 0, 0}, {&tenth, 0, 0}, nullptr}) / k, tenth, 1e-6);
}

TYPED_TEST(FloatMatmulKernelTest, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const Sizes sizes : large_sizes) {
    for (int layouts = 0; layouts < 4; ++layouts) {
      const MatmulProblem problem =
          this->make(sizes, dense_layouts[layouts / 2], dense_layouts[layouts % 2]);
      for (int64_t row = 0; row < sizes.m; ++row) {  // Sevenths make the order of a sum matter.
        for (int64_t term = 0; term < sizes.k; ++term)
          element<TypeParam>(problem.a, row, term) /= 7;
      }
      set_num_threads(1);
      const TypeParam* out = this->run(problem);
      const std::vector<TypeParam> expected(out, out + sizes.m * sizes.n);
      for (const int threads : {2, 3, 7}) {
        set_num_threads(threads);
        EXPECT_EQ(std::memcmp(this->run(problem), expected.data(), expected.size() * sizeof *out),
                  0)
            << this->describe(problem) << ", " << threads << " threads";
      }
    }
  }
}

}  // namespace
}  // namespace jiffy::kernels
