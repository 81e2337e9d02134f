// Turns each elementwise definition into loops.
#include <utility>

#include "backend/cpu/kernels/install.h"
#include "backend/cpu/kernels/vector_vocabulary.h"
#include "primitives/functions/all.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

using functions::accepts, functions::evaluate, functions::InputType, functions::takes_vectors;

// One input of a loop: contiguous elements, or one value for all positions.
template <class T, bool IsScalar>
struct Source {
  explicit Source(const void* from) : data(static_cast<const Stored<T>*>(from)) {}
  T element(int64_t i) const { return static_cast<T>(data[i]); }
  auto vector(int64_t i) const { return Vector<T>::load_unaligned(data + i); }
  auto partial(int64_t i, int64_t count) const { return load_partial(data + i, count); }
  const Stored<T>* data;
};

template <class T>
struct Source<T, true> {
  explicit Source(const void* from) : value(static_cast<T>(*static_cast<const Stored<T>*>(from))) {}
  T element(int64_t) const { return value; }
  auto vector(int64_t) const { return Vector<T>(value); }
  auto partial(int64_t, int64_t) const { return Vector<T>(value); }
  T value;
};

template <class F, class T, class... Sources>
[[gnu::always_inline]] inline void sweep(void* destination, int64_t count, Sources... sources) {
  if constexpr (takes_vectors<F, T>) {
    auto* out = static_cast<T*>(destination);
    int64_t i = 0;
    for (; i + lanes<T> <= count; i += lanes<T>) {
      evaluate<F>(sources.vector(i)...).store_unaligned(out + i);
    }
    if (const int64_t rest = count - i; rest > 0) {
      store_partial(out + i, evaluate<F>(sources.partial(i, rest)...), rest);
    }
  } else {
    auto* out = static_cast<Stored<decltype(evaluate<F>(sources.element(0)...))>*>(destination);
    // No overlap test is needed: `out` is an input exactly or not at all.
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < count; ++i) out[i] = evaluate<F>(sources.element(i)...);
  }
}

// Picks the loop for the pattern of scalar inputs, one input at a time.
template <class F, class T, bool AllScalar = true, class... Sources>
[[gnu::always_inline]] inline void choose_sweep(void* out, const void* const* in, int64_t count,
                                                unsigned scalars, Sources... sources) {
  constexpr int next = sizeof...(Sources);
  if constexpr (next == F::arity) {
    sweep<F, T>(out, count, sources...);
  } else {
    using Input = InputType<F, T, next>;
    if constexpr (!AllScalar || next + 1 < F::arity) {
      if (((scalars >> next) & 1) != 0) {
        return choose_sweep<F, T, AllScalar>(out, in, count, scalars, sources...,
                                             Source<Input, true>(in[next]));
      }
    }
    choose_sweep<F, T, false>(out, in, count, scalars, sources..., Source<Input, false>(in[next]));
  }
}

// Left to itself, GCC runs out of its allowance for inlining in a file of this size.
template <class F, class T>
[[gnu::flatten]] void loop(void* out, const void* const* in, int64_t count, unsigned scalars) {
  choose_sweep<F, T>(out, in, count, scalars);
}

template <class F>
void install_function(Table::ByDType<ElementwiseLoop>& loops) {
  for_each_dtype([&]<class T>() {
    if constexpr (is_built<T> && !Half<T>) {
      if constexpr (accepts<F, T>) {
        loops[slot<T>] = loop<F, T>;
      }
    }
  });
}

}  // namespace

void install_elementwise(Table& table) {
  table.fuses_multiply_add = Vectors::fuses_multiply_add();
  table.vector_bytes = sizeof(Vector<float>);
#define JIFFY_INSTALL(name, Definition)    \
  install_function<functions::Definition>( \
      table.elementwise[static_cast<int>(ElementwiseFunction::name)]);
  JIFFY_ELEMENTWISE_OPS(JIFFY_INSTALL)
#undef JIFFY_INSTALL
}

}  // namespace jiffy::kernels::JIFFY_ISA
