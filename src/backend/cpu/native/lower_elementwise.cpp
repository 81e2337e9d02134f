// Elementwise functions, fused groups of them, copies and checks.
#include "backend/cpu/native/columns.h"
#include "backend/cpu/native/lowering.h"
#include "compiler/iteration_space.h"
#include "core/storage.h"
#include "primitives/arranging.h"
#include "primitives/elementwise.h"
#include "primitives/require.h"

namespace jiffy::cpu::native {
namespace {

using compiler::Extent;
using primitives::Elementwise;

// Beyond so many a plan knows better how to transpose.
constexpr int64_t most_strided_elements = 1024;

const Elementwise& op_of(const Node& node) {
  return static_cast<const Elementwise&>(*node.primitive);
}
DType computed_by(const Node& node) {
  return node.params.as<primitives::ElementwiseParams>().computed;
}

// Whether the first view can be written from the others, which have its shape.
bool suits_code(const Lowering& to, const Refs& refs) {
  const Ref& target = refs[0];
  if (target.size() <= to.most_unrolled(target.buffer->dtype)) return true;
  bool is_strided = false;
  for (const Ref& x : refs) {
    const bool is_same = x.offset == target.offset && Dims(x.strides) == target.strides;
    if (x.buffer == target.buffer && !is_same) return false;
    is_strided |= x.strides[x.shape.size() - 1] != 0 && x.strides[x.shape.size() - 1] != 1;
  }
  return to.is_split() || target.size() <= (is_strided ? most_strided_elements : most_elements);
}

// A fused group as ops on tiles of one matrix.
class Group {
 public:
  Group(Lowering& to, const Node& node) : to_(to), body_(node.regions[0]) {
    compiler::IterationSpace space;
    for (const Node& inner : body_.nodes) accesses_.push_back(space.admit(inner).value());
    columns = std::max<int64_t>(space.columns(), 1);
    size = space.size();
    needs_whole_rows =
        std::ranges::count(accesses_, Extent::per_row, &compiler::Access::output) > 0;
  }

  void lower() {
    for (size_t k = 0; k < body_.nodes.size(); ++k) {
      const View& result = body_.nodes[k].outputs()[0];
      const auto is_its = [&](const View& x) { return &x.storage() == &result.storage(); };
      if (std::ranges::any_of(body_.yields, is_its)) position_of(result, accesses_[k].output);
    }
    const auto written = static_cast<int>(parts_.size());
    std::set<const compiler::Storage*> made;
    for (size_t k = 0; k < body_.nodes.size(); ++k) {
      const Node& node = body_.nodes[k];
      for (size_t i = 0; i < node.input_count; ++i) {
        if (!made.contains(&node.inputs()[i].storage()))
          position_of(node.inputs()[i], accesses_[k].inputs[i]);
      }
      made.insert(&node.outputs()[0].storage());
    }
    const int64_t tile = to_.tile_size(body_.nodes[0].inputs().back().dtype());
    to_.share_tiles(refs_, written, needs_whole_rows ? 1 : 2,
                    needs_whole_rows ? 2 * tile / columns : tile,
                    [&](const Refs& tiles) { return lower_tile(tiles, written), Reg(); });
  }

  int64_t size;
  int64_t columns;
  bool needs_whole_rows;

 private:
  struct Part {
    bool operator==(const Part& other) const = default;

    const compiler::Storage* storage;
    int64_t offset;
    Extent extent;
  };

  size_t position_of(const View& view, Extent extent) {
    const Part part{&view.storage(), view.offset, extent};
    const size_t position = std::ranges::find(parts_, part) - parts_.begin();
    if (position < parts_.size()) return position;
    Ref ref = to_.ref(view);
    ref.shape = {size / columns, columns};
    ref.strides = {extent == Extent::whole     ? columns
                   : extent == Extent::per_row ? 1
                                               : 0,
                   extent == Extent::whole || extent == Extent::per_column ? 1 : 0};
    parts_.push_back(part);
    refs_.push_back(std::move(ref));
    return position;
  }

  // Of a list with an element for each place of a tile, the first of each row.
  static Elements firsts(const Elements& all, int64_t width) {
    Elements some;
    for (size_t i = 0; i < all.size(); i += width) some.push_back(all[i]);
    return some;
  }

  void lower_tile(const Refs& tiles, int written) {
    const int64_t width = tiles[0].shape[1];
    std::map<const compiler::Storage*, Elements> made;  // each for every place of the tile
    for (size_t k = 0; k < body_.nodes.size(); ++k) {
      const Node& node = body_.nodes[k];
      const bool is_reduction = node.primitive->kind == PrimitiveKind::reduction;
      const bool is_by_row = accesses_[k].output == Extent::per_row;
      std::vector<Elements> operands;
      for (size_t i = 0; i < node.input_count; ++i) {
        const View& x = node.inputs()[i];
        const auto found = made.find(&x.storage());
        operands.push_back(found != made.end()
                               ? found->second
                               : to_.buffers.read(tiles[position_of(x, accesses_[k].inputs[i])]));
        if (is_by_row && !is_reduction) operands.back() = firsts(operands.back(), width);
      }
      const Elements result = is_reduction ? reduce_rows(to_, node, operands[0], width)
                                           : apply_node(to_, node, std::move(operands));
      made[&node.outputs()[0].storage()] =
          to_.packer.loaded(is_by_row ? repeated(result, width) : result);
    }
    for (int i = 0; i < written; ++i) {
      const Elements& all = made.at(parts_[i].storage);
      const bool is_by_row = parts_[i].extent == Extent::per_row;
      to_.buffers.write(is_by_row ? tiles[i].without_axis(1) : tiles[i],
                        is_by_row ? firsts(all, width) : all);
    }
  }

  Lowering& to_;
  const compiler::Region& body_;
  std::vector<compiler::Access> accesses_;
  std::vector<Part> parts_;  // what it writes to memory, and then what it only reads
  Refs refs_;
};

// Fails unless `holds` is true of each element, and then gives true.
bool lower_check(Lowering& to, const Node& node, const Packer::Function& holds) {
  const Ref x = to.ref(node.inputs()[0]);
  if (x.size() > to.most_unrolled(x.buffer->dtype)) return false;
  const Elements all = to.buffers.read(x);
  Reg fails;
  for (const Reg vector : to.packer.pack(all, to.packer.in_order(x.size(), x.buffer->dtype))) {
    fails = to.out.either(fails, to.out.negation(holds({&vector, 1})));
  }
  to.fail_if(fails, node);
  const Ref result = to.ref(node.outputs()[0]);
  to.buffers.write(result, to.packer.filled(result.size(), 1, bool_));
  return true;
}

}  // namespace

Elements apply_node(Lowering& to, const Node& node, std::vector<Elements> operands) {
  const Elementwise& op = op_of(node);
  for (int i = 0; i < op.is.arity; ++i) {
    operands[i] = to.packer.converted(operands[i], op.operand_dtype(computed_by(node), i + 1));
  }
  return to.packer.converted(to.apply(op.is.function, computed_by(node), operands),
                             node.outputs()[0].dtype());
}

bool lower_elementwise(Lowering& to, const Node& node) {
  if (!to.can_apply(op_of(node).is.function, computed_by(node))) return false;
  Refs refs = {to.ref(node.outputs()[0])};
  for (const View& x : node.inputs()) refs.push_back(to.ref(x).broadcast_to(refs[0].shape));
  if (!to.is_split()) merge_axes(refs);
  if (!suits_code(to, refs)) return false;
  const int64_t size = refs[0].size();
  // A kernel has a shorter way for ordinary values.
  if (size > to.most_unrolled(refs[0].buffer->dtype) &&
      !to.is_cheap(op_of(node).is.function, computed_by(node))) {
    return false;
  }
  const int64_t most =
      size <= to.most_unrolled(refs[0].buffer->dtype) ? size : to.tile_size(computed_by(node));
  to.buffers.for_each_tile(refs, 1, refs[0].shape.size(), most, [&](const Refs& tiles) {
    std::vector<Elements> operands;
    for (const Ref& x : std::span(tiles).subspan(1)) operands.push_back(to.buffers.read(x));
    to.buffers.write(tiles[0], apply_node(to, node, std::move(operands)));
    return Reg();
  });
  return true;
}

bool lower_fused(Lowering& to, const Node& node) {
  const std::vector<Node>& nodes = node.regions[0].nodes;
  Group group(to, node);
  int64_t most = INT64_MAX;
  for (const Node& inner : nodes) {
    if (!std::ranges::all_of(inner.views, is_native, &View::dtype) ||
        (inner.primitive->kind == PrimitiveKind::elementwise
             ? !to.can_apply(op_of(inner).is.function, computed_by(inner))
             : !can_reduce_rows(to, inner, group.columns))) {
      return false;
    }
    for (const View& x : inner.views) most = std::min(most, to.most_unrolled(x.dtype()));
  }
  to.enter_group(node);
  if (group.size <= most || to.is_split()) {
    to.lower_nodes(nodes);
  } else {
    group.lower();
  }
  return true;
}

bool lower_copy(Lowering& to, const Node& node) {
  const Ref target = to.ref(node.outputs()[0]);
  const Ref source = to.ref(node.inputs()[0]);
  Refs refs = {target, source.broadcast_to(target.shape)};
  merge_axes(refs);
  if (!suits_code(to, refs)) return false;
  to.copy(target, source);
  return true;
}

bool lower_concat(Lowering& to, const Node& node) {
  const int axis = node.params.as<primitives::ConcatParams>().axis;
  const Ref result = to.ref(node.outputs()[0]);
  const bool is_small = result.size() <= to.most_unrolled(result.buffer->dtype);
  if (!is_small && !to.is_split() && (result.size() > most_elements || node.input_count > 16)) {
    return false;
  }
  const Ref positions{nullptr, 0, result.shape, contiguous_strides(result.shape)};
  Elements all(is_small ? result.size() : 0);
  int64_t first = 0;
  for (const View& x : node.inputs()) {
    const Ref source = to.ref(x);
    const int64_t count = source.shape[axis];
    if (is_small) {
      const Elements some = to.packer.converted(to.buffers.read(source), result.buffer->dtype);
      const std::vector<int64_t> places = positions.sliced(axis, first, count).offsets();
      for (size_t i = 0; i < some.size(); ++i) all[places[i]] = some[i];
    } else {
      to.copy(result.sliced(axis, first, count), source);
    }
    first += count;
  }
  if (is_small) to.buffers.write(result, all);
  return true;
}

bool lower_triangle(Lowering& to, const Node& node) {
  const Ref result = to.ref(node.outputs()[0]);
  if (result.size() > to.most_unrolled(result.buffer->dtype)) return false;
  const bool keeps_left = static_cast<const primitives::Triangle&>(*node.primitive).keeps_left;
  const int64_t boundary = node.params.as<primitives::TriangleParams>().boundary;
  const int64_t columns = result.shape[result.shape.size() - 1];
  const int64_t rows = result.shape[result.shape.size() - 2];
  Elements all = to.buffers.read(to.ref(node.inputs()[0]));
  const Element zero = to.packer.filled(1, 0, result.buffer->dtype)[0];
  for (int64_t i = 0; i < result.size(); ++i) {
    if ((i % columns < i / columns % rows + boundary) != keeps_left) all[i] = zero;
  }
  to.buffers.write(result, all);
  return true;
}

bool lower_require(Lowering& to, const Node& node) {
  return lower_check(to, node, [&](std::span<const Reg> x) { return to.out.convert(x[0], bool_); });
}

bool lower_require_range(Lowering& to, const Node& node) {
  const primitives::Domain& domain =
      *node.params.as<primitives::RequireRangeParams>().constraint.domain;
  Emitter& out = to.out;
  return lower_check(to, node, [&](std::span<const Reg> given) {
    const Reg x = out.convert(given[0], float64);
    const Reg is_within =
        out.compute(Opcode::bit_and, out.compute(Opcode::less_equal, x, domain.highest),
                    out.compute(Opcode::less_equal, out.number(domain.lowest, out.type_of(x)), x));
    return domain.has_nan ? out.either(is_within, out.compute(Opcode::not_equal, x, x)) : is_within;
  });
}

}  // namespace jiffy::cpu::native
