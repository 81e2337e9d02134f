// Choosing among things, with or without weights and replacement, and putting them in order.
#include "core/element_types.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/random/generator.h"
#include "ops/random/parameters.h"

namespace jiffy::random {
namespace {

// Each line along the last axis is the start of a random order of `population` positions.
Array orders(const Array& state, Dims shape, int64_t population) {
  const primitives::Draw& draw = primitives::permutation_p;
  const Array ticket = reserve(state, checked_element_count(draw.name, shape, int64));
  return draw.bind({&ticket}, int64, shape, {.population = population});
}

Array pick(const Array& weights, const Array& fractions) {
  return primitives::categorical_p.bind({&weights, &fractions}, int64, fractions.shape(),
                                        {.replace = true});
}

// The entries of an array along an axis, or the integers below a number.
struct Population {
  Population(const char* operation, const Array& state, const Operand& from, int64_t given_axis) {
    if (!from.shape().empty()) {
      check_devices(operation, state, {from});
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
  check_devices(name, state_, {logits});
  const int along = checked_axis(name, axis, logits.ndim());
  const Array vectors = along == logits.ndim() - 1 ? logits : moveaxis(logits, {along}, {-1});
  const Shape size = fitted_shape(name, {batch_of_vectors(name, "logits", vectors)}, shape);
  const DType dtype = is_floating(logits.dtype()) ? computed_as(logits.dtype()) : float64;
  const Array wide = astype(vectors, dtype, false);
  const Array largest = max(wide, -1, true);
  check(name, "the largest logit", largest, finite);
  return pick(exp(wide - largest), random(size, float64));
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
  const Population population(name, state_, from, axis);
  if (p) {
    check_devices(name, state_, {*p});
    check_probabilities(*p, population.size);
  }
  if (count > population.size && (!replace || population.size == 0)) {
    fail<ValueError>(name, ": cannot choose ", count, " of ", population.size, " entries",
                     replace ? "" : " without replacement");
  }
  if (count == 0) return population.at(zeros(shape, int64, device_of(state_)));
  if (replace) {
    return population.at(p ? pick(*p, random(shape, float64))
                           : integers(0, population.size, shape));
  }
  if (!p) return population.at(reshape(orders(state_, {count}, population.size), shape));
  require(name, "p has fewer entries above zero than are to be chosen", sum(*p > 0) >= count);
  const Array waits = standard_exponential(p->shape(), float64);
  const Array winners =
      primitives::choice_p.bind({&*p, &waits}, {.replace = false, .count = count});
  return population.at(reshape(winners, shape));
}

Array Generator::permutation(const Operand& x, int64_t axis) const {
  const Population population("permutation", state_, x, axis);
  return population.at(orders(state_, {population.size}, population.size));
}

void Generator::shuffle(const Array& x, int64_t axis) const {
  checked_axis("shuffle", axis, x.ndim());
  if (!x.is_writable()) fail<ValueError>("shuffle: the array is read-only");
  overwrite("shuffle", x, permutation(x, axis));
}

Array Generator::permuted(const Array& x, std::optional<int64_t> axis) const {
  if (!axis) return reshape(permutation(reshape(x, {x.size()})), x.shape());
  const int along = checked_axis("permuted", *axis, x.ndim());
  check_devices("permuted", state_, {x});
  const Array lines = swapaxes(x, along, -1);
  const Array order = orders(state_, lines.shape(), lines.shape().back());
  return take_along_axis(x, swapaxes(order, along, -1), along);
}

}  // namespace jiffy::random
