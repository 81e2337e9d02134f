// Hands OpenBLAS the matrix products that it does better. It runs on one thread, on tiles that
// follow from the shape alone, so the bits do not depend on the number of threads.
#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>

#include "backend/cpu/kernels/matmul_adapters/adapters.h"
#include "backend/cpu/kernels/table.h"
#include "backend/cpu/lapack/routines.h"
#include "core/element_types.h"
#include "core/parallel.h"

namespace jiffy::kernels {
namespace {

using lapack::Routine;
using linalg::transposed;

// How BLAS, whose matrices are column-major, sees the transpose of an operand.
struct Layout {
  char operation;
  int leading;
};

std::optional<Layout> layout_of(const MatrixOperand& x, int64_t rows, int64_t columns) {
  const auto fits = [](int64_t leading, int64_t least) {
    return leading >= least && leading <= INT_MAX;
  };
  const int64_t row_stride = rows == 1 ? columns : x.row_stride;
  const int64_t column_stride = columns == 1 ? rows : x.column_stride;
  if ((columns == 1 || column_stride == 1) && fits(row_stride, columns)) {
    return Layout{'N', static_cast<int>(row_stride)};
  }
  if ((rows == 1 || row_stride == 1) && fits(column_stride, rows)) {
    return Layout{'T', static_cast<int>(column_stride)};
  }
  return std::nullopt;
}

template <class T>
void multiply_tile(const MatmulProblem& tile, Layout a, Layout b, int out_stride) {
  const auto m = static_cast<int>(tile.m);
  const auto n = static_cast<int>(tile.n);
  const auto k = static_cast<int>(tile.k);
  const auto* left = static_cast<const T*>(tile.a.data);
  const auto* right = static_cast<const T*>(tile.b.data);
  auto* out = static_cast<T*>(tile.out);
  const T one = linalg::from_parts<T>(1, 0);
  const T zero{};
  if (m == 1) {
    const bool is_plain = b.operation == 'N';
    std::fill_n(out, n, zero);  // Some versions scale what is there, NaN included.
    return lapack::call<T>(Routine::gemv, b.operation, is_plain ? n : k, is_plain ? k : n, one,
                           right, b.leading, left, a.operation == 'N' ? 1 : a.leading, one, out, 1);
  }
  lapack::call<T>(Routine::gemm, b.operation, a.operation, n, m, k, one, right, b.leading, left,
                  a.leading, zero, out, out_stride);
}

double work_of(int64_t m, int64_t n, int64_t k) {
  return static_cast<double>(m * n) * static_cast<double>(k);
}

// Each tile packs its operands anew. With AVX2 in float32, sides of 512 were level with OpenBLAS's
// own threads, and sides of 256 were 6% slower, so tiles shrink only to give threads work.
constexpr int64_t tile_side = 512;

// `cost` is that of a multiplication, in float32's.
bool should_halve(const Cuts& rows, const Cuts& columns, int64_t k, double cost) {
  const int64_t tiles = rows.count * columns.count;
  const int64_t side = std::max(rows.size, columns.size);
  const double work = work_of(rows.size + 8, columns.size, k) * cost;  // Reading counts as 8 rows.
  if (side < 4 * Cuts::unit || work < (1 << 20)) return false;
  return tiles == 1 || (tiles < 4 && work >= (1 << 25)) || (tiles < 16 && side > tile_side * 3 / 4);
}

// Whether `b` is the transpose of `a`. Mirroring changes OpenBLAS's bits, and `compile` removes
// copies, so a copy must count too. Other operands nearly always differ in their first bytes.
bool is_own_transpose(const MatmulProblem& problem, Layout left, int64_t itemsize) {
  const auto& [m, n, k, a, b, out] = problem;
  if (m != n || a.row_stride != b.column_stride || a.column_stride != b.row_stride) return false;
  const bool by_rows = left.operation == 'N';
  for (int64_t line = 0; line < (by_rows ? m : k) && a.data != b.data; ++line) {
    const int64_t start = line * (by_rows ? a.row_stride : a.column_stride) * itemsize;
    if (std::memcmp(static_cast<const char*>(a.data) + start,
                    static_cast<const char*>(b.data) + start, (by_rows ? k : m) * itemsize) != 0) {
      return false;
    }
  }
  return true;
}

template <class T>
bool try_openblas(const MatmulProblem& problem) {
  const auto& [m, n, k, a, b, out] = problem;
  if (n == 1 && m > 1) {  // The transpose lies in the same memory.
    return try_openblas<T>({1, m, k, transposed(b), transposed(a), out});
  }
  const std::optional<Layout> left = layout_of(a, m, k);
  const std::optional<Layout> right = layout_of(b, k, n);
  if (!left || !right || std::max(n, k) > INT_MAX || !lapack::has_openblas()) return false;
  Cuts rows(m, tile_side);
  Cuts columns(n, m == 1 ? 8 * tile_side : tile_side);
  // Then only the tiles on and above the diagonal are multiplied.
  const bool is_symmetric = m >= tile_side && is_own_transpose(problem, *left, sizeof(T));
  while (should_halve(rows, columns, k, sizeof(T) / (ComplexNumber<T> ? 2.0 : 4.0))) {
    Cuts& longer = rows.size >= columns.size ? rows : columns;
    longer = {longer.length, (longer.size + 1) / 2};
    if (is_symmetric) columns = rows;
  }
  parallel_for(rows.count * columns.count, [&](int64_t tile) {
    const int64_t i = tile / columns.count;
    const int64_t j = tile % columns.count;
    if (is_symmetric && i > j) return;
    const int64_t row = i * rows.size;
    const int64_t column = j * columns.size;
    const auto at = [&](int64_t down, int64_t across) {
      return static_cast<T*>(problem.out) + down * problem.n + across;
    };
    multiply_tile<T>(
        {rows.size_of(i), columns.size_of(j), problem.k, part_from(problem.a, row, 0, sizeof(T)),
         part_from(problem.b, 0, column, sizeof(T)), at(row, column)},
        *left, *right, static_cast<int>(problem.n));
    if (!is_symmetric || i == j) return;
    copy_kernel(dtype_of<T>, dtype_of<T>)({at(column, row), at(row, column), columns.size_of(j),
                                           rows.size_of(i), problem.n, 1, 1, problem.n});
  });
  return true;
}

// Which products to hand over. docs/matmul.md has the measurements.
using Rule = bool (*)(const MatmulProblem&);

// Our kernels cut a long sum into slices, which keeps it accurate and gives threads work.
bool is_long_sum(const MatmulProblem& problem) {
  return problem.k > 1 << 14 && problem.m * problem.n <= 1 << 12;
}

template <int64_t Side, int64_t Work>
bool is_at_least(const MatmulProblem& problem) {
  const auto& [m, n, k, a, b, out] = problem;
  return std::min({m, n, k}) >= Side && work_of(m, n, k) >= Work && !is_long_sum(problem);
}

// With AVX2, OpenBLAS gains only on whole tiles, and there must be enough for the threads.
bool makes_whole_tiles(const MatmulProblem& problem) {
  return is_at_least<tile_side, 0>(problem) && problem.m * problem.n >= 16 * tile_side * tile_side;
}

// Our complex kernel expands `b`, which many rows repay only if it is narrow.
bool suits_complex(const MatmulProblem& problem) {
  const auto& [m, n, k, a, b, out] = problem;
  if (m <= 8) return n >= 8 && n * k >= 1 << 10 && !is_long_sum(problem);
  return n > 16 && is_at_least<8, 1 << 17>(problem);
}

constinit Rule rule_for_reals = nullptr;

template <class T>
void hand_over(MatmulKernels& kernels, Rule rule) {
  static constinit MatmulKernel own = nullptr;
  static constinit Rule suits = nullptr;
  MatmulKernel& entry = kernels[detail::ordinal(dtype_of<T>)];
  own = entry;
  suits = rule;
  entry = [](const MatmulProblem& problem) {
    if (!suits(problem) || !try_openblas<T>(problem)) own(problem);
  };
}

}  // namespace

bool suits_openblas(const MatmulProblem& problem) {
  return rule_for_reals != nullptr && rule_for_reals(problem);
}

void install_openblas_matmul(MatmulKernels& kernels, const char* instruction_set) {
  const char* const variable = std::getenv("JIFFY_MATMUL");
  const std::string_view wanted = variable == nullptr ? "" : variable;
  if (wanted == "own") return;
  Rule for_reals = makes_whole_tiles;
  Rule for_complex = suits_complex;
  if (wanted == "openblas") {
    for_reals = for_complex = [](const MatmulProblem& problem) { return !is_long_sum(problem); };
  } else if (std::string_view(instruction_set) == "avx512") {
    for_reals = [](const MatmulProblem&) { return false; };
  } else if (std::string_view(instruction_set) != "avx2") {
#ifdef __x86_64__
    for_reals = is_at_least<8, 1 << 15>;
#else
    for_reals = is_at_least<tile_side / 2, 1 << 27>;
#endif
  }
  if (!wanted.empty() && wanted != "openblas") {
    std::fprintf(stderr, "jiffy: ignoring JIFFY_MATMUL=%s: the choices are own and openblas\n",
                 variable);
  }
  rule_for_reals = for_reals;
  hand_over<Complex<float>>(kernels, for_complex);
  hand_over<Complex<double>>(kernels, for_complex);
  hand_over<float>(kernels, for_reals);
  hand_over<double>(kernels, for_reals);
}

}  // namespace jiffy::kernels
