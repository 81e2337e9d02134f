// The direct convolution: a few rows' sums stay in registers while the terms go by. Each sum is in
// the order of the terms, so its place in a tile cannot change its bits.
#include "backend/cpu/kernels/convolution.h"

#include "backend/cpu/kernels/install.h"
#include "backend/cpu/kernels/matmul_tiles.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

// Fills some columns of some rows with tiles of `Rows` x `Vectors`. A last tile with too few rows
// repeats one, and does not store it again. When `Partial`, the columns end in a tile's last
// vector.
template <class T, bool Shared, int Rows, int Vectors, bool Partial = false>
[[gnu::noinline]] void fill_gathered(const GatheredProduct& product, Range rows, Range columns) {
  const int64_t last_lanes = columns.end - columns.begin - (Vectors - 1) * lanes<T>;
  const auto load = [last_lanes](const T* start, int vector) {
    const T* const from = start + vector * lanes<T>;
    return Partial && vector == Vectors - 1 ? load_partial(from, last_lanes)
                                            : Vector<T>::load_unaligned(from);
  };
  for (int64_t row = rows.begin; row < rows.end; row += Rows) {
    const Place* const places = product.rows + row;
    const int64_t last = rows.end - row - 1;
    for (int64_t column = columns.begin; column < columns.end; column += Vectors * lanes<T>) {
      const T* const a = static_cast<const T*>(product.a) + (Shared ? 0 : column);
      const T* const b = opaque(static_cast<const T*>(product.b) + column);
      const T* starts[Rows];
      if (last >= Rows - 1) [[likely]] {
        unrolled<Rows>([&](int i) { starts[i] = opaque(a + places[i].in_a); });
      } else {
        unrolled<Rows>([&](int i) { starts[i] = opaque(a + places[smaller(i, last)].in_a); });
      }
      Vector<T> sums[Rows][Vectors];
      unrolled<Rows>([&](int i) { unrolled<Vectors>([&](int j) { sums[i][j] = T{0}; }); });

      const Place* term = product.terms;
      const Place* const end = term + product.term_count;
      do {
        Vector<T> right[Vectors];
        unrolled<Vectors>([&](int j) {
          const T* const from = b + term->in_other;
          right[j] = Shared ? Vector<T>::load_unaligned(from + j * lanes<T>) : load(from, j);
        });
        unrolled<Rows>([&](int i) {
          const T* const from = starts[i] + term->in_a;
          unrolled<Vectors>([&](int j) {
            const Vector<T> left = Shared ? Vector<T>(*from) : load(from, j);
            sums[i][j] = xsimd::fma(left, right[j], sums[i][j]);
          });
        });
      } while (++term != end);

      T* const out = static_cast<T*>(product.out) + column;
      const bool accumulate = product.accumulate;
      unrolled<Rows>([&](int i) {
        if (i > last) return;
        T* const to = out + places[i].in_other;
        if (accumulate) unrolled<Vectors>([&](int j) { sums[i][j] += load(to, j); });
        unrolled<Vectors>([&](int j) {
          T* const vector = to + j * lanes<T>;
          if (Partial && j == Vectors - 1) return store_partial(vector, sums[i][j], last_lanes);
          sums[i][j].store_unaligned(vector);
        });
      });
    }
  }
}

// Fills as many whole tiles of `Vectors` as there are from `column` on, or the one `Partial` tile
// that is left. Returns where they end.
template <class T, bool Shared, int Vectors, bool Partial = false>
int64_t fill_columns(const GatheredProduct& product, int64_t column) {
  const Range columns = {column, product.columns & (Partial ? -1 : -(Vectors * lanes<T>))};
  if (columns.begin >= columns.end) return column;
  // Two FMA units with a latency of four need eight independent sums, so no tile has fewer.
  const int64_t count = product.row_count;
  if constexpr (Vectors == 1) {
    fill_gathered<T, Shared, 8, 1, Partial>(product, {0, count}, columns);
  } else {
    const int64_t rest = count % tile_rows;
    const int64_t in_low_tiles = rest == 5 ? 0 : rest == 1 || rest == 2 ? rest + tile_rows : rest;
    const int64_t cut = larger(count - in_low_tiles, 0);
    if (cut > 0) fill_gathered<T, Shared, tile_rows, Vectors, Partial>(product, {0, cut}, columns);
    if (cut < count) fill_gathered<T, Shared, 4, Vectors, Partial>(product, {cut, count}, columns);
  }
  return columns.end;
}

constexpr int widest = tile_vectors(tile_rows);

template <class T, bool Shared>
void multiply_gathered(const GatheredProduct& product) {
  int64_t column = fill_columns<T, Shared, widest>(product, 0);
  // A shared tile of one vector waits on its loads, so what nearly fills a wider tile goes in one.
  const auto fill_nearly_whole = [&]<int Vectors>() {
    if constexpr (Shared) {
      if (product.columns - column <= (Vectors - 1) * lanes<T>) return;
      column = fill_columns<T, true, Vectors, true>(product, column);
    }
  };
  fill_nearly_whole.template operator()<widest>();
  if constexpr (widest > 2) {
    column = fill_columns<T, Shared, 2>(product, column);
    fill_nearly_whole.template operator()<2>();
  }
  column = fill_columns<T, Shared, 1>(product, column);
  fill_columns<T, Shared, 1, true>(product, column);
}

constexpr int line_tile = Lines::tile_pixels;

// Without this, GCC lets a sum wander from register to register, and then to the stack.
template <class T>
[[gnu::always_inline]] inline Vector<T> settled(Vector<T> sum) {
  auto value = sum.data;
#ifdef __x86_64__
  asm volatile("" : "+v"(value));
#endif
  return value;
}

// Adds `Taps` neighbouring taps of every term. They meet mostly the same elements, loaded once.
template <bool Shared, int Taps, class T>
[[gnu::always_inline]] inline void add_taps(const GatheredProduct& product, const Lines& lines,
                                            const T* a, const T* b, Vector<T>* sums) {
  const int64_t pair_step = opaque(2 * lines.a_step);
  const Place* term = product.terms;
  const Place* const end = term + product.term_count;
  do {
    Vector<T> right[Taps];
    const T* const weights = opaque(b + term->in_other);
    unrolled<Taps>(
        [&](int t) { right[t] = Vector<T>::load_unaligned(weights + t * lines.b_step); });
    const T* from = a + term->in_a;
    unrolled<line_tile + Taps - 1>([&](int i) {
      if (i % 2 == 0) from = opaque(i == 0 ? from : from + pair_step);
      const T* const element = from + i % 2 * lines.a_step;
      const Vector<T> left = Shared ? Vector<T>(*element) : Vector<T>::load_unaligned(element);
      unrolled<Taps>([&](int t) {
        if (i >= t && i - t < line_tile)
          sums[i - t] = settled(xsimd::fma(left, right[t], sums[i - t]));
      });
    });
  } while (++term != end);
}

// Sets or adds to the first `count` lanes of some pixels.
template <class T>
[[gnu::noinline]] void store_pixels(T* to, int64_t step, const Vector<T>* sums, Range pixels,
                                    int64_t count, bool accumulate) {
  for (int64_t i = pixels.begin; i < pixels.end; ++i) {
    T* const pixel = to + i * step;
    store_partial(pixel, accumulate ? sums[i] + load_partial(pixel, count) : sums[i], count);
  }
}

// Fills a vector of columns for a tile of pixels, but for the first `done` of them.
template <class T, bool Shared>
[[gnu::always_inline]] inline void fill_line_tile(const GatheredProduct& product,
                                                  const Lines& lines, Place start, int64_t column,
                                                  int64_t done) {
  Vector<T> sums[line_tile];
  unrolled<line_tile>([&](int i) { sums[i] = T{0}; });
  const T* a = static_cast<const T*>(product.a) + start.in_a + (Shared ? 0 : column);
  const T* b = static_cast<const T*>(product.b) + column;
  int64_t taps = lines.taps;
  for (; taps >= 3; taps -= 3, a += 3 * lines.a_step, b += 3 * lines.b_step) {
    add_taps<Shared, 3>(product, lines, a, b, sums);
  }
  if (taps == 2) add_taps<Shared, 2>(product, lines, a, b, sums);
  if (taps == 1) add_taps<Shared, 1>(product, lines, a, b, sums);

  T* to = static_cast<T*>(product.out) + start.in_other + column;
  const int64_t count = Shared ? product.columns : lanes<T>;
  if (product.accumulate || count < lanes<T>) [[unlikely]] {
    Vector<T> copies[line_tile];
    unrolled<line_tile>([&](int i) { copies[i] = sums[i]; });
    return store_pixels(to, lines.out_step, copies, {done, line_tile}, count, product.accumulate);
  }
  unrolled<line_tile>([&](int i) {
    sums[i].store_unaligned(to);
    to = opaque(to + lines.out_step);
  });
}

// A separate `fill_gathered`, or one with a single vector of columns, loads from `a` for each
// multiplication, and waits for the loads. This makes under half as many.
template <class T, bool Shared>
void multiply_sliding(const GatheredProduct& given_product, const Lines& given_lines) {
  const GatheredProduct product = given_product;
  const Lines lines = given_lines;
  for (const Place* row = product.rows; row != product.rows + product.row_count; ++row) {
    for (int64_t next = 0; next < lines.pixels; next += line_tile) {
      const int64_t first = smaller(next, lines.pixels - line_tile);  // The last is moved back.
      const Place start = {row->in_a + first * lines.a_step,
                           row->in_other + first * lines.out_step};
      for (int64_t column = 0; column < (Shared ? 1 : product.columns); column += lanes<T>) {
        fill_line_tile<T, Shared>(product, lines, start, column, next - first);
      }
    }
  }
}

template <class T>
[[gnu::noinline]] void unpack(const MatrixOperand& from, int64_t rows, int64_t columns, void* to,
                              int64_t to_stride) {
  copy_block<T>({static_cast<const T*>(from.data), from.row_stride, from.column_stride}, rows,
                columns, static_cast<T*>(to), to_stride);
}

template <class T>
void pack(const MatrixOperand& from, int64_t rows, int64_t columns, void* to, int64_t to_stride) {
  const int64_t whole = columns & -lanes<T>;
  const bool by_rows = from.column_stride == 1;
  for (int64_t row = 0; row < rows && whole < columns; ++row) {
    const T* const rest = static_cast<const T*>(from.data) + row * from.row_stride + whole;
    const Vector<T> last = by_rows ? load_partial(rest, columns - whole) : Vector<T>(T{0});
    last.store_unaligned(static_cast<T*>(to) + row * to_stride + whole);
  }
  unpack<T>(from, rows, by_rows ? whole : columns, to, to_stride);
}

template <class T>
constexpr ConvolutionKernels convolution_kernels = {lanes<T>,
                                                    lanes<T>* widest,
                                                    multiply_gathered<T, true>,
                                                    multiply_gathered<T, false>,
                                                    multiply_sliding<T, true>,
                                                    multiply_sliding<T, false>,
                                                    pack<T>,
                                                    unpack<T>};

}  // namespace

void install_convolution(Table& table) {
  table.convolution[slot<float>] = &convolution_kernels<float>;
  table.convolution[slot<double>] = &convolution_kernels<double>;
}

}  // namespace jiffy::kernels::JIFFY_ISA
