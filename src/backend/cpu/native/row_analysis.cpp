#include "backend/cpu/native/row_analysis.h"

#include "primitives/arranging.h"
#include "primitives/control.h"
#include "primitives/indexing.h"
#include "primitives/norm_repair.h"
#include "primitives/reduction.h"
#include "primitives/softmax.h"

namespace jiffy::cpu::native {
namespace {

using compiler::Node;
using compiler::Storage;
using compiler::View;

// The code has an instruction for each of these, and is not cut into loops.
constexpr int64_t most_in_a_row = 64;
constexpr int64_t most_shared = 256;
constexpr int64_t most_products_in_a_row = 1280;

// Two vectors of rows hide each other's latency, if the carry leaves registers for that.
constexpr int64_t most_carried_for_two = 6;

// With little to compute, it is faster to read the rows of one step in the order of memory.
constexpr int64_t fewest_ops_to_go_across_memory = 16;
constexpr int64_t most_rows_in_cache = 64;

constexpr int none = -1;

struct Dependent {};

class Analyser {
 public:
  explicit Analyser(RowAnalysis& result) : result_(result), rows_(result.rows) {}

  void visit_control(const Node& node) {
    const bool is_loop = node.primitive->kind == PrimitiveKind::loop;
    const bool is_root = made_.empty();
    if (!is_loop) use(node.inputs()[0], none);
    for (size_t i = 0; i < node.output_count; ++i) {
      const int axis = first_axis(node.outputs()[i]);
      define(node.outputs()[i], axis);
      if (is_loop && !is_root) use(node.inputs()[i], axis);
    }
    for (const compiler::Region& region : node.regions) {
      enter(node, region);
      for (size_t i = 0; i < region.yields.size(); ++i)
        use(region.yields[i], first_axis(node.outputs()[i]));
    }
  }

  int64_t ops = 0;
  bool goes_across_memory = false;

 private:
  static void insist(bool holds) {
    if (!holds) throw Dependent();
  }

  void enter(const Node& node, const compiler::Region& region) {
    for (size_t i = 0; i < region.arguments.size(); ++i) {
      const View& home = node.home_of_argument(i);
      const Storage* argument = region.arguments[i]->storage;
      if (made_.contains(&home.storage())) made_.insert(argument);
      if (!has_rows(home)) continue;
      insist(home.size() == home.storage().layout->size);
      result_.row_sizes[argument] = home.size() / rows_;
    }
    for (const Node& inner : region.nodes) visit(inner);
  }

  bool has_rows(const View& x) const { return result_.row_sizes.contains(&x.storage()); }

  // The first that is longer than 1, if it is as long as there are rows.
  int first_axis(const View& x) const {
    int axis = 0;
    while (axis < x.shape().size() && x.shape()[axis] == 1) ++axis;
    return axis < x.shape().size() && x.shape()[axis] == rows_ ? axis : none;
  }

  // Of a view of a storage that has rows.
  int own_axis(const View& x) const {
    const int64_t size = result_.row_sizes.at(&x.storage());
    for (int axis = 0; axis < x.shape().size(); ++axis) {
      if (x.shape()[axis] != rows_ || x.layout->strides[axis] != size) continue;
      Shape one_row = x.shape();
      one_row[axis] = 1;
      const Reach reach(one_row, x.layout->strides);
      if (x.offset + reach.lowest >= 0 && x.offset + reach.highest < size) return axis;
    }
    throw Dependent();
  }

  // Each row of a node is to read or write only its own part of a view, along `axis`, or else all.
  void use(const View& x, int axis) {
    if (axis >= 0 && x.shape()[axis] == 1) axis = none;
    if (has_rows(x)) return insist(own_axis(x) == axis);
    if (axis >= 0) result_.cuts[&x] = axis;
  }

  void define(const View& x, int axis) {
    insist(x.size() > 0 && x.size() <= (axis >= 0 ? most_in_a_row * rows_ : most_shared));
    if (x.value->previous != nullptr) {
      insist(made_.contains(&x.storage()) && has_rows(x) == (axis >= 0));
      return use(x, axis);
    }
    made_.insert(&x.storage());
    if (axis >= 0) result_.row_sizes[&x.storage()] = x.size() / rows_;
  }

  // As broadcasting lines them up, where the view has `extra` axes more at its end.
  void use_aligned(const View& x, const View& out, int axis, int extra = 0) {
    const int own = axis - out.shape().size() + x.shape().size() - extra;
    use(x, axis >= 0 && own >= 0 ? own : none);
  }

  void use_reduced(const View& x, const View& out, int axis, AxisMask axes) {
    for (int i = 0; axis >= 0 && i <= axis && out.shape().size() < x.shape().size(); ++i) {
      if (contains(axes, i)) ++axis;
    }
    insist(axis < 0 || !contains(axes, axis));
    insist(x.size() <= most_shared * (axis >= 0 ? rows_ : 1));
    use(x, axis);
  }

  void visit_matmul(const Node& node, int axis) {
    const View& a = node.inputs()[0];
    const View& b = node.inputs()[1];
    const View& out = node.outputs()[0];
    insist(out.size() * a.shape().back() <= most_products_in_a_row * (axis >= 0 ? rows_ : 1));
    const int stack = std::max({a.shape().size(), b.shape().size(), 2}) - 2;
    for (const View* x : {&a, &b}) {
      const int last = x->shape().size() - 1;
      const bool is_its_side = last > 0 && axis == (x == &a ? stack : out.shape().size() - 1);
      const int in_stack = last > 1 && axis >= 0 && axis < stack ? axis - stack + last - 1 : none;
      use(*x, is_its_side ? last - (x == &a ? 1 : 0) : std::max(in_stack, none));
    }
  }

  // `axis` is that of the values.
  void visit_indexing(const Node& node, const View& indexed, const View& values, int axis) {
    const int first = node.params.as<primitives::IndexingParams>().first_axis;
    const int count = static_cast<int>(node.input_count) - 1;
    const int end = first + values.shape().size() - indexed.shape().size() + count;
    const bool is_picked = axis >= first && axis < end;
    for (const View& x : node.inputs().subspan(1)) {
      use(x, is_picked ? std::max(axis - end + x.shape().size(), none) : none);
    }
    if (is_picked && has_rows(indexed)) {
      const int input = own_axis(indexed) - first + 1;
      insist(input >= 1 && input <= count);
      result_.picks_rows[&node] = input;
      return;
    }
    goes_across_memory |= axis >= end && !has_rows(indexed);
    use(indexed, axis < first ? axis : is_picked ? none : axis - end + first + count);
  }

  void visit_scatter(const Node& node) {
    const View& values = node.inputs()[0];
    const View& target = node.outputs()[0];
    const int axis = has_rows(values) ? own_axis(values) : first_axis(values);
    insist(made_.contains(&target.storage()) ? has_rows(target) == (axis >= 0)
                                             : node.primitive == &primitives::stack_p);
    use(values, axis);
    visit_indexing(node, target, values, axis);
  }

  void visit(const Node& node) {
    using enum PrimitiveKind;
    const PrimitiveKind kind = node.primitive->kind;
    if (primitives::is_control(*node.primitive)) return visit_control(node);
    if (kind == scatter) return visit_scatter(node);
    if (kind == fused) {
      enter(node, node.regions[0]);
      for (size_t i = 0; i < node.output_count; ++i) {
        const View& yielded = node.regions[0].yields[i];
        const View& out = node.outputs()[i];
        if (out.value->previous == nullptr)
          define(out, has_rows(yielded) ? own_axis(yielded) : none);
      }
      return;
    }
    const View& out = node.outputs()[0];
    const View& x = node.views[0];
    const int axis = has_rows(out)                    ? own_axis(out)
                     : out.value->previous != nullptr ? none
                                                      : first_axis(out);
    if (axis >= 0 && axis == first_axis(out)) result_.by_rows.insert(&node);
    ops += axis >= 0 ? out.size() / rows_ : 0;
    if (kind == gather) {
      visit_indexing(node, x, out, axis);
    } else if (kind == matmul) {
      visit_matmul(node, axis);
    } else if (kind == elementwise || kind == copy || kind == concat || kind == triangle) {
      insist(kind != concat || node.params.as<primitives::ConcatParams>().axis != axis);
      insist(kind != triangle || axis < out.shape().size() - 2);
      for (const View& input : node.inputs()) use_aligned(input, out, axis);
    } else if (kind == short_dots) {
      for (const View& input : node.inputs()) use_aligned(input, out, axis, 1);
    } else if (kind == require || kind == require_range) {
      use(x, axis >= 0 ? axis : has_rows(x) ? own_axis(x) : none);
    } else if (kind == reduction && is_across_rows(node) && out.size() == 1) {
      use(x, first_axis(x));
    } else if (kind == reduction) {
      use_reduced(x, out, axis, node.params.as<primitives::ReductionParams>().axes);
    } else if (kind == softmax) {
      use_reduced(x, out, axis, node.params.as<primitives::SoftmaxParams>().axes);
    } else if (kind == norm_repair) {
      use(node.inputs()[1], axis);
    } else {
      insist(kind == solve || kind == matrix_function || kind == decomposition);
      const int stack = std::max(x.shape().size(), node.inputs().back().shape().size()) - 2;
      insist(axis < stack);
      for (const View& input : node.inputs()) {
        use(input, axis < 0 ? none : std::max(axis - stack + input.shape().size() - 2, none));
      }
    }
    for (const View& result : node.outputs()) define(result, axis);
  }

  RowAnalysis& result_;
  const int64_t rows_;
  std::unordered_set<const Storage*> made_;
};

}  // namespace

bool is_across_rows(const Node& node) {
  return node.primitive == &primitives::in_any_row_p || node.primitive == &primitives::first_row_p;
}

std::optional<RowAnalysis> RowAnalysis::of(const Node& loop, int vector_bytes) {
  const View& largest = *std::ranges::max_element(loop.outputs(), {}, &View::size);
  if (largest.shape().empty()) return {};
  const int64_t rows = largest.shape()[0];
  const int64_t lanes = vector_bytes / std::clamp<int64_t>(itemsize_of(largest.dtype()), 4, 8);
  if (rows < lanes) return {};
  int64_t carried = 0;
  for (const View& x : loop.outputs()) carried += x.size() / rows;
  RowAnalysis result{rows,
                     rows >= 2 * lanes && carried <= most_carried_for_two ? 2 * lanes : lanes};
  Analyser analyser(result);
  try {
    analyser.visit_control(loop);
  } catch (const Dependent&) {
    return {};
  }
  // Each chunk would then wait out the latency of its few ops, which side by side they share.
  const bool is_light = analyser.ops < fewest_ops_to_go_across_memory;
  if (is_light && (rows <= most_rows_in_cache ? carried == 1 : analyser.goes_across_memory))
    return {};
  return result;
}

}  // namespace jiffy::cpu::native
