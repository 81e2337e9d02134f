// Random orders, and positions chosen by weights.
#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "backend/cpu/random/samplers.h"
#include "core/scratch.h"

namespace jiffy::cpu::random {
namespace {

// The list 0, 1, 2, ... of any length, which stores only the entries that are asked for.
class SparseRange {
 public:
  explicit SparseRange(int64_t most_entries)
      : size_(std::bit_ceil(static_cast<uint64_t>(most_entries) * 2)),
        memory_(size_ * sizeof(Entry)) {
    std::fill_n(memory_.as<Entry>(), size_, Entry{-1, 0});
  }

  int64_t& operator[](int64_t position) const {
    constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    uint64_t slot = position * golden_ratio >> (64 - std::countr_zero(size_));
    for (;; slot = (slot + 1) & (size_ - 1)) {
      Entry& entry = memory_.as<Entry>()[slot];
      if (entry.position < 0) entry = {position, position};
      if (entry.position == position) return entry.value;
    }
  }

 private:
  struct Entry {
    int64_t position;
    int64_t value;
  };

  uint64_t size_;
  Scratch memory_;
};

// By Fisher and Yates's swaps.
template <class Range>
void shuffle_start(const Ticket& ticket, Range& range, int64_t length, int64_t population) {
  // A tile's partners are found first, so that their cache misses overlap.
  int64_t partners[tile_blocks];
  for (int64_t begin = 0; begin < length; begin += tile_blocks) {
    const int64_t end = std::min(begin + tile_blocks, length);
    for_each_element(ticket, begin, end, [&](int64_t i, Bits& bits) {
      partners[i - begin] = i + static_cast<int64_t>(bits.up_to(population - 1 - i));
    });
    for (int64_t i = begin; i < end; ++i) std::swap(range[i], range[partners[i - begin]]);
  }
}

// The time and memory follow the length of the line.
void fill_order(const Ticket& ticket, int64_t* line, int64_t length, int64_t population) {
  if (population / 8 > length) {
    const SparseRange range(2 * length);
    shuffle_start(ticket, range, length, population);
    for (int64_t i = 0; i < length; ++i) line[i] = range[i];
    return;
  }
  const Scratch longer(population > length ? population * sizeof(int64_t) : 0);
  int64_t* range = population > length ? longer.as<int64_t>() : line;
  std::iota(range, range + population, 0);
  shuffle_start(ticket, range, length, population);
  if (range != line) std::copy_n(range, length, line);
}

template <class T>
void pick(const Array& given, const Array& noise, const Array& out) {
  Array spare;
  const Array& weights = dense(given, dtype_of<T>, spare);
  const int64_t classes = weights.shape().back();
  const int64_t vectors = weights.size() / classes;
  const Parameter<double> fractions(noise, out.shape());
  auto* picks = elements_of<int64_t>(out);
  const auto add_up = [&](int64_t vector, double* totals) {
    const T* terms = elements_of<T>(weights) + vector * classes;
    double total = 0;
    for (int64_t i = 0; i < classes; ++i) totals[i] = total += terms[i];
  };
  const auto search = [&](const double* totals, int64_t draw) {
    const double target = fractions[draw] * totals[classes - 1];
    int64_t first = 0;
    for (int64_t count = classes; count > 1; count -= count / 2) {
      first += count / 2 * static_cast<int64_t>(totals[first + count / 2 - 1] <= target);
    }
    picks[draw] = first;
  };
  const int64_t grain = std::max<int64_t>(cheap_grain / 2 / (classes + 8), 1);
  if (vectors == out.size()) {
    return parallel_ranges(vectors, grain, [&](int64_t i, int64_t end) {
      const Scratch totals(classes * sizeof(double));
      for (; i < end; ++i) {
        add_up(i, totals.as<double>());
        search(totals.as<double>(), i);
      }
    });
  }
  const Scratch totals(weights.size() * sizeof(double));
  parallel_ranges(vectors, grain, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) add_up(i, totals.as<double>() + i * classes);
  });
  const Array numbers =
      allocate("categorical", int64, weights.shape().slice(0, weights.ndim() - 1));
  std::iota(elements_of<int64_t>(numbers), elements_of<int64_t>(numbers) + vectors, 0);
  const Parameter<int64_t> vector_of(numbers, out.shape());
  parallel_ranges(out.size(), samples_per_task, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) search(totals.as<double>() + vector_of[i] * classes, i);
  });
}

}  // namespace

void draw_permutations(const Array& tickets, int64_t population, const Array& out) {
  const int64_t length = out.shape().back();
  for_each_share(tickets, out.size() / length, 2 * samples_per_task / length,
                 [&](const Ticket& ticket, int64_t first, int64_t line, int64_t end) {
                   for (; line < end; ++line) {
                     fill_order({ticket.key, ticket.position + line * length, ticket.row},
                                elements_of<int64_t>(out) + (first + line) * length, length,
                                population);
                   }
                 });
}

void pick_with_replacement(const Array& weights, const Array& fractions, const Array& out) {
  if (weights.dtype() == float32) return pick<float>(weights, fractions, out);
  pick<double>(weights, fractions, out);
}

void pick_without_replacement(const Array& weights, const Array& waits, const Array& out) {
  using Finish = std::pair<double, int64_t>;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Dims shape = weights.shape();
  const Parameter<double> weight_of(weights, shape);
  const Parameter<double> wait_of(waits, shape);
  const int64_t entries = shape.back();
  const int64_t winners = out.shape().back();
  const int64_t grain = std::max<int64_t>(samples_per_task / entries, 1);
  parallel_ranges(out.size() / winners, grain, [&](int64_t race, int64_t end) {
    // The best so far are thinned out whenever there are twice as many as are needed.
    const Scratch memory(2 * winners * sizeof(Finish));
    Finish* const best = memory.as<Finish>();
    for (; race < end; ++race) {
      int64_t count = 0;
      double to_beat = infinity;
      for (int64_t i = 0; i < entries; ++i) {
        const double weight = weight_of[race * entries + i];
        // Scaled so that no positive weight, however small, overflows to tie with a zero.
        const double time = weight > 0 ? wait_of[race * entries + i] * 0x1p-100 / weight : infinity;
        if (time > to_beat) continue;
        best[count++] = {time, i};
        if (count < 2 * winners) continue;
        std::nth_element(best, best + winners - 1, best + count);
        to_beat = best[winners - 1].first;
        count = winners;
      }
      std::sort(best, best + count);
      for (int64_t i = 0; i < winners; ++i) {
        elements_of<int64_t>(out)[race * winners + i] = best[i].second;
      }
    }
  });
}

}  // namespace jiffy::cpu::random
