// Strided copies, fills and dtype conversions.
//
// Layouts are dealt with once for each size of element, and conversions once for each pair of
// dtypes, on contiguous runs. A copy that needs both passes through a buffer.
#include "backend/cpu/copy_bytes.h"
#include "backend/cpu/kernels/half_vectors.h"
#include "backend/cpu/kernels/install.h"
#include "backend/cpu/kernels/transpose.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

// A copy within one dtype only moves bits, so one kernel serves each size.
template <class T>
using Bits = std::conditional_t<
    sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>,
    std::conditional_t<sizeof(T) == 4, uint32_t, std::conditional_t<sizeof(T) == 8, uint64_t, T>>>;

CopyProblem transposed(const CopyProblem& problem) {
  const auto [to, from, rows, columns, out_row, out_column, in_row, in_column] = problem;
  return {to, from, columns, rows, out_column, out_row, in_column, in_row};
}

// The output's rows and the input's columns are contiguous, and both are at least a square long.
// The last squares overlap their neighbours.
template <class T>
[[gnu::noinline]] void move_transposing(const CopyProblem& problem) {
  constexpr int64_t side = Square<T>::side;
  // Each column is too short a run for the processor to fetch ahead by itself.
  constexpr int64_t columns_ahead = 16;
  const auto [to, from, rows, columns, out_row, out_column, in_row, in_column] = problem;
  for (int64_t next = 0; next < columns; next += side) {
    const int64_t column = smaller(next, columns - side);
    auto* out = static_cast<T*>(to) + column;
    const auto* in = static_cast<const T*>(from) + column * in_column;
    if (column + columns_ahead + side <= columns) {
      for (int64_t i = columns_ahead; i < columns_ahead + side; ++i) {
        for (int64_t row = 0; row < rows; row += 4 * side) {
          __builtin_prefetch(in + i * in_column + row);
        }
      }
    }
    for (int64_t down = 0; down < rows; down += side) {
      const int64_t row = smaller(down, rows - side);
      Square<T> square;
      square.load(in + row, in_column);
      square.transpose();
      square.store(out + row * out_row, out_row);
    }
  }
}

// With the step a constant, the compiler vectorises it.
template <class T, int Step>
void gather_row(T* __restrict out, const T* __restrict in, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = in[i * Step];
}

template <class T>
void move(const CopyProblem& problem) {
  const auto [to, from, rows, columns, out_row, out_column, in_row, in_column] = problem;
  if constexpr (sizeof(T) <= 8) {
    if (rows >= Square<T>::side && columns >= Square<T>::side) {
      if (out_column == 1 && in_row == 1 && in_column != 0 && in_column != 1) {
        return move_transposing<T>(problem);
      }
      if (out_row == 1 && in_column == 1 && in_row != 0) {
        return move_transposing<T>(transposed(problem));
      }
    }
  }
  if (columns < 4 && rows > 8) {
    constexpr int64_t band = 256;  // rows, which stay in L1 from one column to the next
    for (int64_t row = 0; row < rows; row += band) {
      move<T>({static_cast<T*>(to) + row * out_row, static_cast<const T*>(from) + row * in_row,
               columns, smaller(band, rows - row), out_column, out_row, in_column, in_row});
    }
    return;
  }
  const bool is_run = out_column == 1 && columns >= 4;
  for (int64_t row = 0; row < rows; ++row) {
    auto* __restrict out = static_cast<T*>(to) + row * out_row;
    const auto* __restrict in = static_cast<const T*>(from) + row * in_row;
    if (is_run && in_column == 1) {
      copy_bytes(out, in, columns * int64_t{sizeof(T)});
    } else if (is_run && in_column == 0) {
      gather_row<T, 0>(out, in, columns);
    } else if (is_run && in_column == 2) {
      gather_row<T, 2>(out, in, columns);
    } else if (is_run && in_column == -1) {
      gather_row<T, -1>(out, in, columns);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) {
        out[i * out_column] = in[i * in_column];
        asm volatile("");  // Vectors that are filled lane by lane would be slower.
      }
    }
  }
}

constexpr int64_t buffered_elements = 512;

using Converter = void (*)(void* out, const void* in, int64_t count);

template <class From, class To>
inline constexpr bool is_rare = (ComplexNumber<From> ||
                                 ComplexNumber<To>)&&(dtype_of<From> < float32 ||
                                                      dtype_of<To> < float32);

template <class From>
[[gnu::noinline]] void prepare_to_narrow(float* __restrict out, const Stored<From>* __restrict in,
                                         int64_t count) {
  if constexpr (Half<From>) {
    widen(out, in, count);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = before_narrowing(static_cast<From>(in[i]));
  }
}

// AVX2 converts between floats and 64-bit integers only one at a time. Most values fit 32 bits.
template <class From, class To>
inline constexpr bool prefers_int32 =
#if defined(__AVX2__) && !defined(__AVX512F__)
    (std::is_floating_point_v<From> && std::is_same_v<To, int64_t>) ||
    (std::is_same_v<From, int64_t> && std::is_floating_point_v<To>);
#else
    false;
#endif

// Returns how many it converted: it stops at the first piece with a value that does not fit.
template <class From, class To>
int64_t convert_through_int32(To* __restrict out, const From* __restrict in, int64_t count) {
  constexpr int64_t piece = 64;
  int64_t done = 0;
  for (; done + piece <= count; done += piece) {
    int32_t overflows = 0;
    for (int64_t i = done; i < done + piece; ++i) {
      const auto narrowed = convert<int32_t>(in[i]);
      overflows |= std::is_integral_v<From> ? narrowed != in[i] : narrowed == INT32_MIN;
      out[i] = static_cast<To>(narrowed);
    }
    if (overflows != 0) break;
  }
  return done;
}

template <class From, class To>
[[gnu::noinline]] void convert_run(void* to, const void* from, int64_t count) {
  auto* __restrict out = static_cast<Stored<To>*>(to);
  const auto* __restrict in = static_cast<const Stored<From>*>(from);
  if constexpr (Half<From> && std::is_same_v<To, float>) {
    widen(out, in, count);
  } else if constexpr (std::is_same_v<From, float> && Half<To>) {
    narrow(out, in, count);
  } else if constexpr (Half<From> || Half<To>) {
    float buffer[buffered_elements];
    for (int64_t done = 0; done < count; done += buffered_elements) {
      const int64_t part = smaller(buffered_elements, count - done);
      if constexpr (Half<To>) {
        prepare_to_narrow<From>(buffer, in + done, part);
      } else {
        convert_run<From, float>(buffer, in + done, part);
      }
      convert_run<float, To>(out + done, buffer, part);
    }
  } else {
    int64_t i = 0;
    if constexpr (prefers_int32<From, To>) i = convert_through_int32(out, in, count);
    for (; i < count; ++i) {
      out[i] = convert<To>(static_cast<From>(in[i]));
      // Not vectorised: with 225 pairs of dtypes, code size is build time.
      if constexpr (is_rare<From, To>) asm volatile("");
    }
  }
}

struct Side {
  CopyKernel move;
  int64_t itemsize;
};

[[gnu::noinline]] void convert_any_layout(const CopyProblem& problem, Converter converter,
                                          Side source, Side target) {
  const auto [to, from, rows, columns, out_row, out_column, in_row, in_column] = problem;
  const auto out = [&, to = to](int64_t i) { return static_cast<char*>(to) + i * target.itemsize; };
  const auto in = [&, from = from](int64_t i) {
    return static_cast<const char*>(from) + i * source.itemsize;
  };
  if (rows == 1 && columns == 1) return converter(to, from, 1);
  if (out_column == 1 && in_column == 1 && (columns >= 16 || rows == 1)) {
    for (int64_t row = 0; row < rows; ++row)
      converter(out(row * out_row), in(row * in_row), columns);
    return;
  }
  alignas(64) char before[buffered_elements * 16];
  alignas(64) char after[buffered_elements * 16];
  // A transposition needs enough rows for its squares.
  const bool transposes = rows > 1 && (in_row == 1 || out_row == 1);
  const int64_t width = smaller(columns, transposes ? 32 : buffered_elements);
  for (int64_t row = 0, band = buffered_elements / width; row < rows; row += band) {
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t down = smaller(band, rows - row);
      const int64_t across = smaller(width, columns - column);
      const char* first = in(row * in_row + column * in_column);
      char* result = out(row * out_row + column * out_column);
      if (in_column != 1 || (down > 1 && in_row != across)) {
        source.move({before, first, down, across, across, 1, in_row, in_column});
        first = before;
      }
      const bool lands_flat = out_column == 1 && (down == 1 || out_row == across);
      converter(lands_flat ? result : after, first, down * across);
      if (!lands_flat) target.move({result, after, down, across, out_row, out_column, across, 1});
    }
  }
}

template <class From, class To>
void copy(const CopyProblem& problem) {
  convert_any_layout(problem, convert_run<From, To>, {move<Bits<From>>, sizeof(From)},
                     {move<Bits<To>>, sizeof(To)});
}

template <class T>
inline constexpr bool is_common = is_built<T> || Half<T>;

template <class From, class To>
inline constexpr bool is_pair_built = (is_common<From> && is_common<To>) ||
                                      (std::is_same_v<To, float> && sizeof(From) <= 2) ||
                                      (std::is_same_v<From, float> && sizeof(To) <= 2);

}  // namespace

void install_copy(Table& table) {
  for_each_dtype([&]<class From>() {
    for_each_dtype([&]<class To>() {
      if constexpr (std::is_same_v<From, To>) {
        table.copy[slot<From>][slot<To>] = move<Bits<From>>;
      } else if constexpr (is_pair_built<From, To>) {
        table.copy[slot<From>][slot<To>] = copy<From, To>;
      }
    });
  });
}

}  // namespace jiffy::kernels::JIFFY_ISA
