// The interface of the kernel that runs several elementwise ops in one pass.
#pragma once

#include <cstdint>

// The ops that it knows. It gives the same bits as their own loops.
#define JIFFY_CHAIN_UNARY_OPS(X) \
  X(abs) X(exp) X(log) X(negative) X(relu) X(sigmoid) X(square) X(tanh)
#define JIFFY_CHAIN_BINARY_OPS(X) X(add) X(divide) X(maximum) X(minimum) X(multiply) X(subtract)

namespace jiffy::kernels {

/// A step works on an accumulator, which stays in registers from one step to the next.
enum class ChainCode : uint8_t {
  end,
  load,
  load_scalar,
  store,
  prefetch,  // of the elements that later rounds will reach
#define JIFFY_ENUMERATE(name) name,
  JIFFY_CHAIN_UNARY_OPS(JIFFY_ENUMERATE)
#undef JIFFY_ENUMERATE
// The accumulator is the left operand, unless reversed.
#define JIFFY_ENUMERATE(name) name, name##_scalar, name##_reversed, name##_reversed_scalar,
      JIFFY_CHAIN_BINARY_OPS(JIFFY_ENUMERATE)
#undef JIFFY_ENUMERATE
};

struct ChainStep {
  ChainCode code;
  void* operand;  // contiguous elements, or one value
};

/// A count must be a positive multiple of this.
inline constexpr int64_t chain_granule = 128;

using ChainKernel = void (*)(const ChainStep* steps, int64_t count);

}  // namespace jiffy::kernels
