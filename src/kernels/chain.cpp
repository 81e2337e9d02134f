// A small interpreter over vector registers. Each step covers eight vectors, which pays for its
// dispatch, and the steps between a load and a store touch no memory but their other operand.
#include "kernels/install.h"
#include "kernels/math.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

constexpr int width = 8;

// The vector forms of the definitions in functions/.
template <class T>
struct Ops {
  using V = Vector<T>;
  static V abs(V x) { return xsimd::abs(x); }
  static V exp(V x) { return math::exp(x); }
  static V log(V x) { return math::log(x); }
  static V negative(V x) { return x ^ V(T(-0.0)); }
  static V relu(V x) { return xsimd::select(x <= V(T{0}), V(T{0}), x); }
  static V sigmoid(V x) { return math::sigmoid(x); }
  static V square(V x) { return x * x; }
  static V tanh(V x) { return math::tanh(x); }
  static V add(V x, V y) { return x + y; }
  static V divide(V x, V y) { return math::detail::divide(x, y); }
  static V maximum(V x, V y) { return xsimd::select((x > y) | (x != x), x, y); }
  static V minimum(V x, V y) { return xsimd::select((x < y) | (x != x), x, y); }
  static V multiply(V x, V y) { return x * y; }
  static V subtract(V x, V y) { return x - y; }
};

template <class T>
[[gnu::flatten]] void run_chain(const ChainStep* steps, int step_count, int64_t count) {
  using V = Vector<T>;
  static_assert(chain_granule % (width * lanes<T>) == 0);
  constexpr int vectors_per_line = 64 / sizeof(V);
  constexpr int ahead = 1024 / sizeof(V);
  // Named variables, since the compiler would keep an array in memory across the switch.
  V a0(T{0}), a1(a0), a2(a0), a3(a0), a4(a0), a5(a0), a6(a0), a7(a0);
#define JIFFY_EACH(statement)                                                           \
  {                                                                                     \
    const auto one = [&](V& a, [[maybe_unused]] int i) { statement; };                  \
    one(a0, 0), one(a1, 1), one(a2, 2), one(a3, 3), one(a4, 4), one(a5, 5), one(a6, 6), \
        one(a7, 7);                                                                     \
  }                                                                                     \
  break
  for (int64_t first = 0; first < count; first += width * lanes<T>) {
    for (const ChainStep* step = steps; step != steps + step_count; ++step) {
      auto* const operand = static_cast<T*>(step->operand);
      const auto at = [&](int i) { return operand + first + i * lanes<T>; };
      const auto vector = [&](int i) { return V::load_unaligned(at(i)); };
      // clang-format off
      switch (step->code) {
        case ChainCode::load: JIFFY_EACH(a = vector(i));
        case ChainCode::load_scalar: JIFFY_EACH(a = V(*operand));
        case ChainCode::store: JIFFY_EACH(a.store_unaligned(at(i)));
        case ChainCode::prefetch:
          for (int i = 0; i < width; i += vectors_per_line) __builtin_prefetch(at(i + ahead));
          break;
#define JIFFY_CASE(name) case ChainCode::name: JIFFY_EACH(a = Ops<T>::name(a));
        JIFFY_CHAIN_UNARY_OPS(JIFFY_CASE)
#undef JIFFY_CASE
#define JIFFY_CASE(name)                                                                   \
        case ChainCode::name: JIFFY_EACH(a = Ops<T>::name(a, vector(i)));                  \
        case ChainCode::name##_scalar: JIFFY_EACH(a = Ops<T>::name(a, V(*operand)));       \
        case ChainCode::name##_reversed: JIFFY_EACH(a = Ops<T>::name(vector(i), a));       \
        case ChainCode::name##_reversed_scalar: JIFFY_EACH(a = Ops<T>::name(V(*operand), a));
        JIFFY_CHAIN_BINARY_OPS(JIFFY_CASE)
#undef JIFFY_CASE
      }
      // clang-format on
    }
  }
#undef JIFFY_EACH
}

}  // namespace

void install_chain(Table& table) {
  table.chain[slot<float>] = run_chain<float>;
  table.chain[slot<double>] = run_chain<double>;
}

}  // namespace jiffy::kernels::JIFFY_ISA
