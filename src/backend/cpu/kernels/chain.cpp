// A small interpreter over vector registers. Each step covers eight vectors, which pays for its
// dispatch, and the steps between a load and a store touch no memory but their other operand.
#include "backend/cpu/kernels/install.h"
#include "backend/cpu/kernels/vector_vocabulary.h"
#include "primitives/functions/all.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

constexpr int width = 8;

// Each step jumps straight to the next one's code. A switch in a loop takes three branches a step
// instead of one, and those cost more than the arithmetic.
template <class T>
[[gnu::flatten]] void run_chain(const ChainStep* steps, int64_t count) {
  using V = Vector<T>;
  static_assert(chain_granule % (width * lanes<T>) == 0);
  constexpr int vectors_per_line = 64 / sizeof(V);
  constexpr int ahead = 1024 / sizeof(V);
  // clang-format off
#define JIFFY_UNARY(name) &&name,
#define JIFFY_BINARY(name) &&name, &&name##_scalar, &&name##_reversed, &&name##_reversed_scalar,
  static const void* const code_of[] = {  // in the order of ChainCode
      &&end, &&load, &&load_scalar, &&store, &&prefetch,
      JIFFY_CHAIN_UNARY_OPS(JIFFY_UNARY) JIFFY_CHAIN_BINARY_OPS(JIFFY_BINARY)};
#undef JIFFY_UNARY
#undef JIFFY_BINARY

  // Named variables, since the compiler would keep an array in memory across the jumps.
  V a0(T{0}), a1(a0), a2(a0), a3(a0), a4(a0), a5(a0), a6(a0), a7(a0);
  const ChainStep* step = steps;
  int64_t first = 0;
#define JIFFY_STEP(label, statement)                                                              \
  label: {                                                                                        \
    [[maybe_unused]] T* const at = static_cast<T*>(step->operand) + first;                        \
    [[maybe_unused]] const T* const scalar = static_cast<T*>(step->operand);                      \
    const auto one = [&]([[maybe_unused]] V& a, [[maybe_unused]] int i) { statement; };           \
    one(a0, 0), one(a1, 1), one(a2, 2), one(a3, 3), one(a4, 4), one(a5, 5), one(a6, 6), one(a7, 7); \
  }                                                                                               \
  goto* code_of[static_cast<int>((++step)->code)];
#define JIFFY_OF(name) functions::DefinitionOf<ElementwiseFunction::name>::compute
#define JIFFY_VECTOR V::load_unaligned(at + i * lanes<T>)
#define JIFFY_UNARY(name) JIFFY_STEP(name, a = JIFFY_OF(name)(a))
#define JIFFY_BINARY(name)                                         \
  JIFFY_STEP(name, a = JIFFY_OF(name)(a, JIFFY_VECTOR))            \
  JIFFY_STEP(name##_scalar, a = JIFFY_OF(name)(a, V(*scalar)))     \
  JIFFY_STEP(name##_reversed, a = JIFFY_OF(name)(JIFFY_VECTOR, a)) \
  JIFFY_STEP(name##_reversed_scalar, a = JIFFY_OF(name)(V(*scalar), a))

  goto* code_of[static_cast<int>(step->code)];
  JIFFY_STEP(load, a = JIFFY_VECTOR)
  JIFFY_STEP(load_scalar, a = V(*scalar))
  JIFFY_STEP(store, a.store_unaligned(at + i * lanes<T>))
  JIFFY_STEP(prefetch, if (i % vectors_per_line == 0) __builtin_prefetch(at + (i + ahead) * lanes<T>))
  JIFFY_CHAIN_UNARY_OPS(JIFFY_UNARY)
  JIFFY_CHAIN_BINARY_OPS(JIFFY_BINARY)
end:
  first += width * lanes<T>;
  if (first < count) goto* code_of[static_cast<int>((step = steps)->code)];
    // clang-format on
#undef JIFFY_BINARY
#undef JIFFY_UNARY
#undef JIFFY_VECTOR
#undef JIFFY_OF
#undef JIFFY_STEP
}

}  // namespace

void install_chain(Table& table) {
  table.chain[slot<float>] = run_chain<float>;
  table.chain[slot<double>] = run_chain<double>;
}

}  // namespace jiffy::kernels::JIFFY_ISA
