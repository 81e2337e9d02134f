// Draws, and what goes with them.
#include <bit>
#include <cmath>
#include <utility>

#include "backend/cpu/plan_table.h"
#include "backend/cpu/random/samplers.h"
#include "backend/cpu/random/variates.h"
#include "core/gil.h"

namespace jiffy::cpu {
namespace random {
namespace {

using primitives::Distribution;

// For `count` elements that each cost as much as `additions`.
int64_t weighted(int64_t count, int64_t additions) {
  return std::min(count, work_worth_unlocking) * additions;
}

struct AdvancePlan {
  using For = primitives::Advance;

  static void run(const CallOf<For>& call, const Array& out) {
    Ticket ticket = advance(call.inputs[0], call.params.count);
    for (int64_t row = 0; row * Ticket::words < out.size(); ++row, ++ticket.row) {
      elements_of<Ticket>(out)[row] = ticket;
    }
  }
};

template <class Variate, class... Types>
void fill(const Array& tickets, const Array& out, const Parameter<Types>&... parameters) {
  const bool narrows = out.dtype() == float32;
  for_each_share(tickets, out.size(), samples_per_task,
                 [&](const Ticket& ticket, int64_t first, int64_t begin, int64_t end) {
                   Variate variate(parameters[first + begin]...);
                   for_each_element(ticket, begin, end, [&](int64_t element, Bits& bits) {
                     const int64_t i = first + element;
                     if (element > begin && ((parameters[i] != parameters[i - 1]) || ...)) {
                       variate = Variate(parameters[i]...);
                     }
                     auto value = variate(bits);
                     if (narrows) {
                       elements_of<float>(out)[i] = static_cast<float>(value);
                     } else {
                       elements_of<decltype(value)>(out)[i] = value;
                     }
                   });
                 });
}

// Draws each element with a `Variate`, which is set up from that element's parameters. It is not
// inlined, so that a tiny standard draw does not pay for its frame.
template <class Variate, class... Types>
[[gnu::noinline]] void draw_variates(Inputs inputs, const Array& out) {
  [&]<size_t... Positions>(std::index_sequence<Positions...>) {
    fill<Variate>(inputs[0], out, Parameter<Types>(inputs[Positions + 1], out.shape())...);
  }
  (std::index_sequence_for<Types...>());
}

// Each class takes a binomial share of the trials that are left.
[[gnu::noinline]] void draw_multinomial(Inputs inputs, double rounding, const Array& out) {
  const int64_t classes = out.shape().back();
  const Parameter<int64_t> trials(inputs[1], out.shape());
  const Parameter<double> p(inputs[2], out.shape());
  const auto draw = [&](int64_t first, Bits& bits) {
    int64_t* counts = elements_of<int64_t>(out) + first;
    // The last class takes the rest, unless all that it would gain is the others' rounding.
    double rest = 1;
    for (int64_t i = 0; i < classes - 1; ++i) rest -= p[first + i];
    const double last = p[first + classes - 1];
    double from_here = std::abs(rest - last) <= rounding ? last : std::max(rest, 0.0);
    for (int64_t i = classes - 2; i >= 0; --i) {  // The shares wait where the counts will go.
      from_here += p[first + i];
      counts[i] = std::bit_cast<int64_t>(from_here > 0 ? p[first + i] / from_here : 0);
    }
    int64_t left = trials[first];
    for (int64_t i = 0; i < classes - 1; left -= counts[i++]) {
      counts[i] = left == 0 ? 0 : Binomial(left, std::bit_cast<double>(counts[i]))(bits);
    }
    counts[classes - 1] = left;
  };
  for_each_share(inputs[0], out.size() / classes, samples_per_task / 2 / classes,
                 [&](const Ticket& ticket, int64_t first, int64_t begin, int64_t end) {
                   for_each_element(ticket, begin, end, [&](int64_t element, Bits& bits) {
                     draw((first + element) * classes, bits);
                   });
                 });
}

struct DrawPlan {
  using For = primitives::Draw;

  static int64_t work(const CallOf<For>& call, const Array& out) {
    return weighted(out.size(), is_standard(call.primitive.distribution) ? 16 : 64);
  }

  static void run(const CallOf<For>& call, const Array& out) {
    const Inputs inputs = call.inputs;
    switch (call.primitive.distribution) {
      case Distribution::integers_between:
        return draw_variates<Between, int64_t, int64_t>(inputs, out);
      case Distribution::truncated_normal:
        return draw_variates<TruncatedNormal, double, double>(inputs, out);
      case Distribution::gamma:
        return draw_variates<Gamma, double>(inputs, out);
      case Distribution::log_gamma:
        return draw_variates<LogGamma, double>(inputs, out);
      case Distribution::poisson:
        return draw_variates<Poisson, double>(inputs, out);
      case Distribution::binomial:
        return draw_variates<Binomial, int64_t, double>(inputs, out);
      case Distribution::geometric:
        return draw_variates<Geometric, double>(inputs, out);
      case Distribution::negative_binomial:
        return draw_variates<NegativeBinomial, double, double>(inputs, out);
      case Distribution::permutation:
        return draw_permutations(inputs[0], call.params.population, out);
      case Distribution::multinomial:
        return draw_multinomial(inputs, call.params.rounding, out);
      default:
        return draw_standard(call.primitive.distribution, inputs[0], call.params, out);
    }
  }
};

struct PickPlan {
  using For = primitives::Pick;

  static int64_t work(const CallOf<For>& call, const Array& out) {
    return weighted(largest_size(call.inputs, {&out, 1}), call.params.replace ? 16 : 1);
  }

  static void run(const CallOf<For>& call, const Array& out) {
    if (call.params.replace) return pick_with_replacement(call.inputs[0], call.inputs[1], out);
    pick_without_replacement(call.inputs[0], call.inputs[1], out);
  }
};

struct GammaSlopePlan {
  using For = primitives::GammaSlope;

  static int64_t work(const CallOf<For>& /*call*/, const Array& out) {
    return weighted(out.size(), 256);
  }

  static void run(const CallOf<For>& call, const Array& out) {
    const Parameter<double> shapes(call.inputs[0], out.shape());
    const Parameter<double> draws(call.inputs[1], out.shape());
    parallel_ranges(out.size(), samples_per_task / 8, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        const double draw = draws[i];
        elements_of<double>(out)[i] = call.params.of_logarithm
                                          ? gamma_slope(shapes[i], std::exp(draw), draw)
                                          : gamma_slope(shapes[i], draw, std::log(draw)) * draw;
      }
    });
  }
};

}  // namespace
}  // namespace random

void add_random_plans(PlanTable& table) {
  table.add<random::AdvancePlan>();
  table.add<random::DrawPlan>();
  table.add<random::PickPlan>();
  table.add<random::GammaSlopePlan>();
}

}  // namespace jiffy::cpu
