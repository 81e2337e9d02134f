// What the plans of the draws call, and what those functions share.
#pragma once

#include <algorithm>

#include "backend/cpu/random/bits.h"
#include "backend/cpu/strided.h"
#include "core/generator_state.h"

namespace jiffy::cpu::random {

/// Takes `count` positions from a generator's state.
inline Ticket advance(const Array& state_array, int64_t count) {
  GeneratorState& state = *elements_of<GeneratorState>(state_array);
  if (state.is_inherited()) state = GeneratorState::start({}, 0);
  return {state.key, __atomic_fetch_add(&state.position, count, __ATOMIC_RELAXED), 0};
}

// standard.cpp
void draw_standard(primitives::Distribution distribution, const Array& state,
                   const primitives::DrawParams& params, const Array& out);

// choosing.cpp
void draw_permutations(const Array& tickets, int64_t population, const Array& out);
void pick_with_replacement(const Array& weights, const Array& fractions, const Array& out);
void pick_without_replacement(const Array& weights, const Array& waits, const Array& out);

/// A thread's share: about 20 us of rejection sampling.
inline constexpr int64_t samples_per_task = 2048;

/// A parameter's value for each element of a draw, in row-major order. `T` is double or int64_t.
template <class T>
class Parameter {
 public:
  Parameter(const Array& values, Dims shape) : step_(values.size() == 1 ? 0 : 1) {
    const Dims needed = step_ == 0 ? values.shape() : shape;
    if (values.dtype() != dtype_of<T> || !values.is_contiguous() ||
        values.size() != element_count(needed)) {
      spare_ = allocate("random", dtype_of<T>, needed);
      copy_elements(spare_, values);
    }
    data_ = elements_of<T>(spare_.defined() ? spare_ : values);
  }

  T operator[](int64_t i) const { return data_[i * step_]; }

 private:
  Array spare_;
  const T* data_;
  int64_t step_;
};

/// Calls `body(ticket, first, begin, end)` on threads until `count` items are covered, of which the
/// tickets have equal shares. The items from `first + begin` to `first + end` are that ticket's
/// from `begin` to `end`.
template <class Body>
void for_each_share(const Array& ticket_array, int64_t count, int64_t grain, const Body& body) {
  Array spare;
  const auto* tickets = elements_of<const Ticket>(dense(ticket_array, uint64, spare));
  const int64_t per_row = count / (ticket_array.size() / Ticket::words);
  parallel_ranges(count, std::max<int64_t>(grain, 1), [&](int64_t item, int64_t end) {
    for (int64_t row = item / per_row; item < end; item = ++row * per_row) {
      const int64_t first = row * per_row;
      body(tickets[row], first, item - first, std::min(end - first, per_row));
    }
  });
}

}  // namespace jiffy::cpu::random
