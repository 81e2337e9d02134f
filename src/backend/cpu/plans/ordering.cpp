// Sorting, selecting and searching, and the statistics that place values among others.
#include "primitives/ordering.h"

#include <cmath>
#include <cstring>
#include <optional>

#include "backend/cpu/kernels/ordering/search.h"
#include "backend/cpu/kernels/ordering/sort_rows.h"
#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"
#include "core/gil.h"
#include "core/promotion.h"
#include "primitives/statistics.h"

namespace jiffy::cpu {
namespace {

namespace order = kernels::order;

// For a contiguous array.
order::Elements all_elements(const Array& x) { return {bytes_of(x), x.dtype(), x.size()}; }

order::Rows rows_in(const Array& dense_array, int64_t length) {
  return {bytes_of(dense_array), dense_array.dtype(), dense_array.size() / length, length};
}

int64_t size_after(const Array& x, int axis) {
  return element_count(x.shape().slice(axis + 1, x.ndim()));
}

Array with_axis_last(const Array& x, int axis) {
  Shape shape = x.shape();
  Shape strides = x.strides();
  for (Shape* dims : {&shape, &strides}) {
    std::rotate(dims->begin() + axis, dims->begin() + axis + 1, dims->end());
  }
  return make_view(x, 0, shape, strides);
}

// Sorting an element takes as long as copying a dozen.
int64_t work_of_sorting(const Array& x) { return std::min(x.size(), work_worth_unlocking) * 12; }

struct SortPlan {
  using For = primitives::Sort;

  static void run(const CallOf<For>& call, const Array& out) {
    const Array& x = call.inputs[0];
    const int axis = call.params.axis;
    if (size_after(x, axis) == 1) return arrange(call, x, out);
    // Two transpositions, which go tile by tile, cost far less than sorting across cache lines.
    const Array target = with_axis_last(out, axis);
    const Array arranged = allocate(call.primitive.name, out.dtype(), target.shape());
    arrange(call, with_axis_last(x, axis), arranged);
    copy_elements(target, arranged);
  }

  static int64_t work(const CallOf<For>& call, const Array& /*out*/) {
    return work_of_sorting(call.inputs[0]);
  }

 private:
  static void arrange(const CallOf<For>& call, const Array& lanes, const Array& out) {
    const auto [axis, arrangement, k] = call.params;
    Array spare;
    const order::Rows rows =
        rows_in(dense(lanes, lanes.dtype(), spare), call.inputs[0].shape()[axis]);
    if (!call.primitive.locates) return arrange_values(rows, arrangement, k, bytes_of(out));
    arrange_positions(rows, arrangement, k, elements_of<int64_t>(out));
  }
};

struct TakeSortedPlan {
  using For = primitives::TakeSorted;

  static void run(const CallOf<For>& call, const Array& out) {
    const Array& x = call.inputs[0];
    const int axis = call.params.axis;
    const int64_t inner = size_after(x, axis);
    Array spares[2];
    pick_values(rows_in(dense(x, x.dtype(), spares[0]), x.shape()[axis] * inner), inner,
                elements_of<int64_t>(dense(call.inputs[1], int64, spares[1])), out.shape()[axis],
                bytes_of(out));
  }

  static int64_t work(const CallOf<For>& /*call*/, const Array& out) { return out.size(); }
};

struct OrderStatisticsPlan {
  using For = primitives::OrderStatistics;

  static void run(const CallOf<For>& call, const Array& out) {
    const Array& x = call.inputs[0];
    const int64_t length = x.shape().back();
    const Array ranks = allocate(call.primitive.name, int64, out.shape());
    copy_elements(ranks, call.inputs[1]);
    // They come from the caller's q, which another thread may have changed since it was checked.
    const std::span list(elements_of<int64_t>(ranks), ranks.size());
    for (int64_t& rank : list) rank = std::clamp<int64_t>(rank, 0, length - 1);
    Array spare;
    select_values(rows_in(dense(x, x.dtype(), spare), length), list.data(), out.shape().back(),
                  bytes_of(out));
  }

  static int64_t work(const CallOf<For>& call, const Array& /*out*/) {
    return work_of_sorting(call.inputs[0]);
  }
};

// A real dtype that holds every value of both, if there is one.
std::optional<DType> exact_common_dtype(DType a, DType b) {
  if (is_complex(a) || is_complex(b)) return {};
  if (is_floating(a) == is_floating(b)) {
    const DType common = promote_types(a, b);
    return is_floating(common) == is_floating(a) ? std::optional(common) : std::nullopt;
  }
  return itemsize_of(is_floating(a) ? b : a) < 8 ? std::optional(float64) : std::nullopt;
}

order::Haystack in_place(const Array& vector) {
  return {all_elements(vector), vector.strides()[0]};
}

// The operands of a search for many needles, in the form that is fastest.
class DenseOperands {
 public:
  DenseOperands(const Array& sorted, const Array& sought) {
    const std::optional<DType> common = exact_common_dtype(sorted.dtype(), sought.dtype());
    haystack = all_elements(dense(sorted, common.value_or(sorted.dtype()), spares_[0]));
    needles = all_elements(dense(sought, common.value_or(sought.dtype()), spares_[1]));
  }

  order::Elements haystack;
  order::Elements needles;

 private:
  Array spares_[2];
};

struct SearchPlan {
  using For = primitives::Search;

  static void run(const CallOf<For>& call, const Array& out) {
    const For& search = call.primitive;
    const Array& vector = call.inputs[0];
    if (search.answer == For::Answer::membership) {
      const DenseOperands operands(vector, call.inputs[1]);
      return find_members(operands.haystack, operands.needles, call.params.invert,
                          elements_of<uint8_t>(out));
    }
    if (!search.checks_order() || is_ascending(in_place(vector))) {
      return search_in(vector, call, out);
    }
    const int64_t stride = vector.strides()[0];
    const Array reversed =
        make_view(vector, (vector.size() - 1) * stride, vector.shape(), {-stride});
    if (search.answer == For::Answer::ascending_bin || !is_ascending(in_place(reversed))) {
      search.refuse_order();
    }
    search_in(reversed, call, out);
    for (int64_t& bin : std::span(elements_of<int64_t>(out), out.size())) bin = vector.size() - bin;
  }

  static int64_t work(const CallOf<For>& call, const Array& out) {
    const int64_t length = call.inputs[0].size();
    const int64_t read = order::is_worth_probing(length, out.size()) ? 0 : length;
    return std::max(read, std::min(out.size(), work_worth_unlocking) * 32);
  }

 private:
  static void search_in(const Array& vector, const CallOf<For>& call, const Array& out) {
    const Array& needles = call.inputs[1];
    const SearchSide side = call.params.side;
    auto* places = elements_of<int64_t>(out);
    const bool has_sorter = call.inputs.size() > 2;
    if (!has_sorter && !order::is_worth_probing(vector.size(), needles.size())) {
      const DenseOperands operands(vector, needles);
      search({operands.haystack}, operands.needles, side, places);
      return;
    }
    Array spares[2];
    order::Haystack haystack = in_place(vector);
    if (has_sorter) haystack.sorter = elements_of<int64_t>(dense(call.inputs[2], int64, spares[0]));
    if (!search(haystack, all_elements(dense(needles, needles.dtype(), spares[1])), side, places)) {
      call.primitive.refuse_sorter(vector.size());
    }
  }
};

struct BincountPlan {
  using For = primitives::Bincount;

  static void run(const CallOf<For>& call, const Array& out) {
    std::memset(bytes_of(out), 0, out.size() * out.itemsize());
    if (call.inputs.size() == 1) return add_up<uint64_t>(call, out, [](int64_t) { return 1; });
    Array spare;
    const Array& weights = dense(call.inputs[1], out.dtype(), spare);
    if (out.dtype() == float64) {
      add_up<double>(call, out, [at = elements_of<double>(weights)](int64_t i) { return at[i]; });
    } else {
      add_up<uint64_t>(call, out,
                       [at = elements_of<uint64_t>(weights)](int64_t i) { return at[i]; });
    }
  }

 private:
  template <class Sum, class Weight>
  static void add_up(const CallOf<For>& call, const Array& out, const Weight& weight) {
    Array spare;
    const auto* bins = elements_of<const uint64_t>(dense(call.inputs[0], int64, spare));
    const int64_t count = call.inputs[0].size();
    const auto first = static_cast<uint64_t>(call.params.first);
    const auto length = static_cast<uint64_t>(out.size());
    auto* sums = elements_of<Sum>(out);
    for (int64_t i = 0; i < count; ++i) {
      // Read once, since another thread may write to it after the check.
      const uint64_t bin = __atomic_load_n(bins + i, __ATOMIC_RELAXED) - first;
      if (bin < length) sums[bin] += weight(i);
    }
  }
};

// `passed` of the points are not above `x`.
double value_at(double x, const double* xp, const double* fp, int64_t count, int64_t passed) {
  if (std::isnan(x)) return x;
  if (passed == 0) return fp[0];
  const int64_t i = passed - 1;
  if (passed == count || x == xp[i] || fp[i] == fp[i + 1]) return fp[i];
  const double slope = (fp[i + 1] - fp[i]) / (xp[i + 1] - xp[i]);
  const double from_left = slope * (x - xp[i]) + fp[i];
  // An infinite end may give an answer from one side only.
  return std::isnan(from_left) ? slope * (x - xp[i + 1]) + fp[i + 1] : from_left;
}

struct InterpolationPlan {
  using For = primitives::Interpolation;

  static void run(const CallOf<For>& call, const Array& out) {
    const char* name = call.primitive.name;
    Array spares[3];
    const Array& x = dense(call.inputs[0], float64, spares[0]);
    const Array& xp = dense(call.inputs[1], float64, spares[1]);
    const Array& fp = dense(call.inputs[2], float64, spares[2]);
    const Array passed = allocate(name, int64, out.shape());
    search({all_elements(xp)}, all_elements(x), SearchSide::right, elements_of<int64_t>(passed));
    const Array values = out.dtype() == float64 ? out : allocate(name, float64, out.shape());
    parallel_ranges(out.size(), cheap_grain / 4, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        elements_of<double>(values)[i] =
            value_at(elements_of<double>(x)[i], elements_of<double>(xp), elements_of<double>(fp),
                     xp.size(), elements_of<int64_t>(passed)[i]);
      }
    });
    if (out.dtype() != float64) copy_elements(out, values);
  }
};

}  // namespace

void add_ordering_plans(PlanTable& table) {
  table.add<SortPlan>();
  table.add<TakeSortedPlan>();
  table.add<OrderStatisticsPlan>();
  table.add<SearchPlan>();
  table.add<BincountPlan>();
  table.add<InterpolationPlan>();
}

}  // namespace jiffy::cpu
