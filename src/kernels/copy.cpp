// Strided copies, fills and dtype conversions.
#include "core/bytes.h"
#include "kernels/install.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

template <class From, class To>
[[gnu::always_inline]] inline Stored<To> converted(Stored<From> value) {
  return convert<To>(static_cast<From>(value));
}

// Out of line and not vectorised: with 225 pairs of dtypes, code size is build time.
template <class From, class To>
[[gnu::noinline]] void copy_strided(const CopyProblem& problem) {
  const auto [to, from, rows, columns, out_row, out_column, in_row, in_column] = problem;
  for (int64_t row = 0; row < rows; ++row) {
    auto* out = static_cast<Stored<To>*>(to) + row * out_row;
    const auto* in = static_cast<const Stored<From>*>(from) + row * in_row;
    for (int64_t i = 0; i < columns; ++i) {
      out[i * out_column] = converted<From, To>(in[i * in_column]);
      asm volatile("");
    }
  }
}

template <class From, class To>
void copy(const CopyProblem& problem) {
  constexpr bool converts = !std::is_same_v<From, To>;
  const auto [to, from, rows, columns, out_row, out_column, in_row, in_column] = problem;
  const bool fills = !converts && in_column == 0;
  if (out_column != 1 || (in_column != 1 && !fills) || columns < 4) {
    return copy_strided<From, To>(problem);
  }
  for (int64_t row = 0; row < rows; ++row) {
    auto* __restrict out = static_cast<Stored<To>*>(to) + row * out_row;
    const auto* __restrict in = static_cast<const Stored<From>*>(from) + row * in_row;
    if constexpr (converts) {
      for (int64_t i = 0; i < columns; ++i) out[i] = converted<From, To>(in[i]);
    } else if (fills) {
      const To value = *in;
      for (int64_t i = 0; i < columns; ++i) out[i] = value;
    } else {
      copy_bytes(out, in, columns * int64_t{sizeof(To)});
    }
  }
}

// A copy within one dtype only moves bits, so one kernel serves each size.
template <class T>
using Bits = std::conditional_t<
    sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>,
    std::conditional_t<sizeof(T) == 4, uint32_t, std::conditional_t<sizeof(T) == 8, uint64_t, T>>>;

template <class From, class To>
inline constexpr bool is_pair_built = (is_built<From> && is_built<To>) ||
                                      (std::is_same_v<From, float> && Half<To>) ||
                                      (std::is_same_v<To, float> && sizeof(From) <= 2);

template <class From, class To>
inline constexpr bool is_rare = (ComplexNumber<From> ||
                                 ComplexNumber<To>)&&(dtype_of<From> < float32 ||
                                                      dtype_of<To> < float32);

}  // namespace

void install_copy(Table& table) {
  for_each_dtype([&]<class From>() {
    for_each_dtype([&]<class To>() {
      if constexpr (std::is_same_v<From, To>) {
        table.copy[slot<From>][slot<To>] = copy<Bits<From>, Bits<To>>;
      } else if constexpr (is_pair_built<From, To> && is_rare<From, To>) {
        table.copy[slot<From>][slot<To>] = copy_strided<From, To>;
      } else if constexpr (is_pair_built<From, To>) {
        table.copy[slot<From>][slot<To>] = copy<From, To>;
      }
    });
  });
}

}  // namespace jiffy::kernels::JIFFY_ISA
