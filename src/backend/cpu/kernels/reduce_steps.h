// Runs the elementwise functions of a reduction's definition on elements and on vectors.
#pragma once

#include "backend/cpu/kernels/reduce_rows.h"
#include "primitives/functions/reductions.h"

namespace jiffy::kernels::JIFFY_ISA {

template <class F>
concept Chooses = std::same_as<F, functions::Maximum> || std::same_as<F, functions::Minimum>;

template <class F, class T>
[[gnu::always_inline]] inline T on_elements(T x, std::same_as<T> auto... others) {
  if constexpr (functions::takes_vectors<F, T>) {
    return F::compute(Vector<T>(x), Vector<T>(others)...).first();
  } else {
    return static_cast<T>(F::compute(x, others...));
  }
}

template <class Batch>
struct Spilled {
  explicit Spilled(Batch x) { x.store_unaligned(lane); }
  typename Batch::value_type lane[Batch::size];
};

/// On a vector of floats, of any width. A function with no vector form goes lane by lane.
template <class F, class Batch>
[[gnu::always_inline]] inline Batch on_vectors(Batch x, std::same_as<Batch> auto... others) {
  using T = typename Batch::value_type;
  constexpr bool is_widest = std::same_as<Batch, Vector<T>>;
  if constexpr (std::same_as<F, functions::Add>) {
    return (x + ... + others);
  } else if constexpr (std::same_as<F, functions::Multiply>) {
    return (x * ... * others);
  } else if constexpr (std::same_as<F, functions::Square>) {
    return x * x;
  } else if constexpr (Chooses<F> && is_widest) {  // All bits set is a NaN too.
    return (std::same_as<F, functions::Maximum> ? xsimd::max(x, others...)
                                                : xsimd::min(x, others...)) |
           xsimd::bitwise_cast(unordered<T>(x, others...));
  } else if constexpr (F::on_vectors && is_widest) {
    return F::compute(x, others...);
  } else {
    const auto by_lane = [](const auto&... inputs) {
      T results[Batch::size];
      for (size_t i = 0; i < Batch::size; ++i) results[i] = on_elements<F>(inputs.lane[i]...);
      return Batch::load_unaligned(results);
    };
    return by_lane(Spilled(x), Spilled(others)...);
  }
}

/// A fold whose running results are of type `Value`. The kernels are templates on this.
template <class Combine, class Term, class Value>
struct Steps {
  using Result = Stored<Value>;
  using Rest = Steps<Combine, void, Value>;  // what combines partial results

  static constexpr bool chooses = Chooses<Combine>;
  static constexpr bool is_extreme = chooses && std::is_void_v<Term>;
  static constexpr bool is_largest = std::same_as<Combine, functions::Maximum>;

  [[gnu::always_inline]] static auto term(auto x) {
    if constexpr (std::is_void_v<Term>) {
      return x;
    } else {
      return apply<Term>(x);
    }
  }
  [[gnu::always_inline]] static auto combine(auto a, auto b) { return apply<Combine>(a, b); }
  static auto beats(auto a, auto b) { return is_largest ? a > b : a < b; }

 private:
  template <class F, class X>
  [[gnu::always_inline]] static X apply(X x, auto... others) {
    if constexpr (!std::same_as<X, Result>) {
      return on_vectors<F>(x, others...);
    } else if constexpr (Chooses<F>) {  // Bools are vectorised best as bytes.
      return F::compute(others..., x);  // Of two zeros it keeps the earlier, as vectors do.
    } else {
      return on_elements<F>(static_cast<Value>(x), static_cast<Value>(others)...);
    }
  }
};

}  // namespace jiffy::kernels::JIFFY_ISA
