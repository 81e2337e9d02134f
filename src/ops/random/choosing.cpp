// Choosing among things, with or without weights and replacement, and putting them in order.
#include <algorithm>
#include <bit>
#include <numeric>

#include "core/batch.h"
#include "core/element.h"
#include "core/op.h"
#include "core/scratch.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/manipulation.h"
#include "jiffy/random.h"
#include "jiffy/reductions.h"
#include "ops/copy.h"
#include "ops/random/parameters.h"
#include "ops/random/ticketed.h"

namespace jiffy::random {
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

// Each line along the last axis is the start of a random order of `params[0]` positions, by Fisher
// and Yates's swaps. The time and memory follow the length of the line.
class OrderOp final : public TicketedOp {
 public:
  constexpr OrderOp() : TicketedOp("permutation") {}

  Array operator()(const Array& state, Dims shape, int64_t population) const {
    const Array ticket = reserve(state, checked_element_count(name, shape, int64));
    return apply({*this, {&ticket}, int64, shape, {population}});
  }

  void run(const Call& call, const Array& out) const override {
    const int64_t length = out.shape().back();
    for_each_share(call, out.size() / length, 2 * samples_per_task / length,
                   [&](const Ticket& ticket, int64_t first, int64_t line, int64_t end) {
                     for (; line < end; ++line) {
                       fill({ticket.key, ticket.position + line * length, ticket.row},
                            elements_of<int64_t>(out) + (first + line) * length, length,
                            call.params[0]);
                     }
                   });
  }

 private:
  static void fill(const Ticket& ticket, int64_t* line, int64_t length, int64_t population) {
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

  template <class Range>
  static void shuffle_start(const Ticket& ticket, Range& range, int64_t length,
                            int64_t population) {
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
};

// Its inputs are vectors of weights, float32 or float64, whose other axes broadcast to the result,
// and a fraction in [0, 1) for each draw. It finds the first position at which the running total
// passes that fraction of the whole, where the weight therefore cannot be zero.
class PickOp final : public Op {
 public:
  constexpr PickOp() : Op("categorical") {}

  Array operator()(const Array& weights, const Array& fractions) const {
    return apply({*this, {&weights, &fractions}, int64, fractions.shape()});
  }

  int64_t work(const Call& call, const Array& out) const override {
    return std::min(Op::work(call, out), work_worth_unlocking) * 16;
  }

  void run(const Call& call, const Array& out) const override {
    if (call.inputs[0].dtype() == float32) return pick<float>(call, out);
    pick<double>(call, out);
  }

  Array batch(const Batch& batch) const override {
    return (*this)(batch.aligned(0, batch.row.shape.size() + 1), batch.expanded(1));
  }

 private:
  template <class T>
  static void pick(const Call& call, const Array& out) {
    Array spare;
    const Array& weights = dense(call.inputs[0], dtype_of<T>, spare);
    const int64_t classes = weights.shape().back();
    const int64_t vectors = weights.size() / classes;
    const Parameter<double> fractions(call.inputs[1], out.shape());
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
};

// Its inputs are vectors of weights and of standard exponentials, of one shape. Each entry waits
// for its exponential over its weight, and the first to finish are draws without replacement.
class RaceOp final : public Op {
 public:
  constexpr RaceOp() : Op("choice") {}

  void run(const Call& call, const Array& out) const override {
    const Dims shape = call.inputs[0].shape();
    const Parameter<double> weights(call.inputs[0], shape);
    const Parameter<double> waits(call.inputs[1], shape);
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
          const double weight = weights[race * entries + i];
          // Scaled so that no positive weight, however small, overflows to tie with a zero.
          const double time = weight > 0 ? waits[race * entries + i] * 0x1p-100 / weight : infinity;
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

  Array batch(const Batch& batch) const override {
    const Array inputs[] = {batch.expanded(0), batch.expanded(1)};
    return batch.apply(inputs, {});
  }

 private:
  using Finish = std::pair<double, int64_t>;
};

constexpr OrderOp order_op;
constexpr PickOp pick_op;
constexpr RaceOp race_op;

// The entries of an array along an axis, or the integers below a number.
struct Population {
  Population(const char* operation, const Operand& from, int64_t given_axis) {
    if (!from.shape().empty()) {
      entries = &from.array();
      axis = checked_axis(operation, given_axis, entries->ndim());
      size = entries->shape()[axis];
      return;
    }
    const Scalar count = from.is_array() ? from.array().item() : from.scalar();
    if (!is_integer(count.dtype()) || !count.fits<int64_t>() || count.as<int64_t>() < 0) {
      fail<ValueError>(operation, ": expected an array with an axis, or an integer from 0 to ",
                       "2**63 - 1, got ", count.as<double>());
    }
    size = count.as<int64_t>();
  }

  Array at(const Array& positions) const {
    return entries != nullptr ? take(*entries, positions, axis) : positions;
  }

  const Array* entries = nullptr;
  int axis = 0;
  int64_t size;
};

void check_probabilities(const Array& p, int64_t entries) {
  static constexpr Domain weight = {"must not be negative or NaN", 0, infinity};
  // NumPy's allowance for float32, since float64 probabilities have often been float32 before.
  static constexpr Domain one = {"must be 1", 1 - 3.5e-4, 1 + 3.5e-4};
  static constexpr Domain half_precision_one = {"must be 1", 1 - 0x1p-5, 1 + 0x1p-5};
  check_real("choice", p);
  if (p.ndim() != 1 || p.size() != entries) {
    fail<ValueError>("choice: p has shape ", p.shape(), ", but there are ", entries, " entries");
  }
  check("choice", "p", p, weight);
  check("choice", "the sum of p", sum(p),
        computed_as(p.dtype()) == p.dtype() ? one : half_precision_one);
}

}  // namespace

Array Generator::categorical(const Array& logits, int64_t axis, Dims shape) const {
  constexpr auto name = "categorical";
  static constexpr Domain finite = {"must be finite", -largest_finite, largest_finite};
  const int along = checked_axis(name, axis, logits.ndim());
  const Array vectors = along == logits.ndim() - 1 ? logits : moveaxis(logits, {along}, {-1});
  const Shape size = fitted_shape(name, {batch_of_vectors(name, "logits", vectors)}, shape);
  const DType dtype = is_floating(logits.dtype()) ? computed_as(logits.dtype()) : float64;
  const Array wide = astype(vectors, dtype, false);
  const Array largest = max(wide, -1, true);
  check(name, "the largest logit", largest, finite);
  return pick_op(exp(wide - largest), random(size, float64));
}

Array Generator::choice(const Operand& from, Dims shape, bool replace,
                        const std::optional<Array>& p, int64_t axis) const {
  constexpr auto name = "choice";
  const int64_t count = checked_element_count(name, shape, int64);
  // A count that is an array, as a replay buffer's may be, need not be read.
  if (from.is_array() && from.shape().empty() && is_integer(from.dtype()) && replace && !p &&
      count > 0) {
    require(name, "there is nothing to choose from", from.array() > 0);
    return integers(0, from, shape);
  }
  const Population population(name, from, axis);
  if (p) check_probabilities(*p, population.size);
  if (count > population.size && (!replace || population.size == 0)) {
    fail<ValueError>(name, ": cannot choose ", count, " of ", population.size, " entries",
                     replace ? "" : " without replacement");
  }
  if (count == 0) return population.at(zeros(shape, int64));
  if (replace) {
    return population.at(p ? pick_op(*p, random(shape, float64))
                           : integers(0, population.size, shape));
  }
  if (!p) return population.at(reshape(order_op(state_, {count}, population.size), shape));
  require(name, "p has fewer entries above zero than are to be chosen", sum(*p > 0) >= count);
  const Array waits = standard_exponential(p->shape(), float64);
  return population.at(reshape(apply({race_op, {&*p, &waits}, int64, {count}}), shape));
}

Array Generator::permutation(const Operand& x, int64_t axis) const {
  const Population population("permutation", x, axis);
  return population.at(order_op(state_, {population.size}, population.size));
}

void Generator::shuffle(const Array& x, int64_t axis) const {
  checked_axis("shuffle", axis, x.ndim());
  if (!x.is_writable()) fail<ValueError>("shuffle: the array is read-only");
  overwrite("shuffle", x, permutation(x, axis));
}

Array Generator::permuted(const Array& x, std::optional<int64_t> axis) const {
  if (!axis) return reshape(permutation(reshape(x, {x.size()})), x.shape());
  const int along = checked_axis("permuted", *axis, x.ndim());
  const Array lines = swapaxes(x, along, -1);
  const Array order = order_op(state_, lines.shape(), lines.shape().back());
  return take_along_axis(x, swapaxes(order, along, -1), along);
}

}  // namespace jiffy::random
