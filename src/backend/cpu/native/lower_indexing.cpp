// Gathers and scatters, and the stack of residuals.
#include "backend/cpu/native/row_split.h"
#include "core/byte_stack.h"
#include "primitives/control.h"
#include "primitives/indexing.h"

namespace jiffy::cpu::native {
namespace {

constexpr int64_t most_unrolled_picks = 16;

// A gather's or a scatter's arrays, with the axes of the indices first.
class Picking {
 public:
  Picking(Lowering& to, const Node& node, const View& indexed, const View& picked)
      : to_(to), node_(node), indexed_(to.ref(indexed)) {
    const int first = node.params.as<primitives::IndexingParams>().first_axis;
    const int count = static_cast<int>(node.input_count) - 1;
    const Ref values = to.ref(picked);
    axes = values.shape.size() - indexed_.shape.size() + count;
    Shape order;
    for (int axis = 0; axis < values.shape.size(); ++axis) order.push_back(axis);
    std::rotate(order.begin(), order.begin() + first, order.begin() + first + axes);
    refs = {values.permuted(order)};
    for (int i = 1; i <= count; ++i) {
      refs.push_back(to.ref(node.inputs()[i]).broadcast_to(Dims(refs[0].shape).slice(0, axes)));
      extents_.push_back(indexed_.shape[first]);
      strides_.push_back(indexed_.strides[first]);
      indexed_ = indexed_.without_axis(first);
    }
    picks = element_count(Dims(refs[0].shape).slice(0, axes));
  }

  int64_t each() const { return indexed_.size(); }

  /// What each position of the indices picks. It first fails unless all are in range.
  Refs locate(const Refs& tiles) const {
    Emitter& out = to_.out;
    Refs places(tiles[1].size(), indexed_);
    Reg is_outside;
    for (int i = 0; i < extents_.size(); ++i) {
      const RowSplit* split =
          to_.is_split() && to_.split()->picks_rows(node_, i + 1) ? to_.split() : nullptr;
      const Reg extent = split != nullptr ? out.integer(extents_[i])
                                          : to_.indexed_extent(node_, i + 1, extents_[i]);
      const bool may_be_negative = tiles[i + 1].buffer->dtype != uint64;
      const Elements indices = to_.buffers.read(tiles[i + 1]);
      for (size_t p = 0; p < places.size(); ++p) {
        Reg index = out.convert(to_.packer.pack({indices[p]}), int64);
        if (split != nullptr) {  // A row of another chunk is out of range.
          index = out.compute(Opcode::subtract, index, split->first_row);
        } else if (may_be_negative) {
          index = out.select(out.compute(Opcode::less, index, 0),
                             out.compute(Opcode::add, index, extent), index);
        }
        // Writes from several rows to one would have to come in order.
        if (split != nullptr && node_.primitive->kind == PrimitiveKind::scatter) {
          const int64_t row = static_cast<int64_t>(p) * extents_[i] / std::ssize(places);
          is_outside =
              out.either(is_outside, out.compute(Opcode::not_equal, index, out.integer(row)));
          index = out.integer(row);
        }
        is_outside =
            out.either(is_outside, out.compute(Opcode::less_equal, out.convert(extent, uint64),
                                               out.convert(index, uint64)));
        places[p] = to_.buffers.advanced(places[p], index, strides_[i]);
      }
    }
    to_.fail_if(is_outside, node_);
    return places;
  }

  /// The part of the values for one position.
  Ref values_at(const Ref& tile, int64_t position) const {
    Ref part = tile;
    for (int axis = axes - 1; axis >= 0; --axis) {
      part = part.sliced(axis, position % tile.shape[axis], 1).without_axis(axis);
      position /= tile.shape[axis];
    }
    return part;
  }

  Refs refs;  // the values, and then the indices
  int axes;
  int64_t picks;

 private:
  Lowering& to_;
  const Node& node_;
  Ref indexed_;  // less the indexed axes
  Shape extents_;
  Shape strides_;
};

struct StackTop {
  StackTop(Lowering& to, const Node& node)
      : to(to),
        stack(*to.ref(node.inputs()[primitives::StackInput::stack]).buffer),
        cursor(to.ref(node.inputs()[primitives::StackInput::position])),
        position(to.packer.pack(to.buffers.read(cursor))) {}

  // It is read afresh, since a push may have moved the memory.
  Reg field(size_t offset, Type type) const {
    return to.out.load(type, to.out.advance(stack.address(), static_cast<int64_t>(offset)),
                       to.out.stamp());
  }

  Ref at(Reg place, const View& like) const {
    const Reg memory = field(offsetof(ByteStack, memory), Type::address());
    return to.borrow(to.out.advance(memory, place), like.dtype(), like.shape());
  }

  Reg move(int64_t bytes) const {
    const Reg moved = to.out.compute(Opcode::add, position, to.out.integer(bytes));
    to.buffers.write(cursor, {{moved}});
    return moved;
  }

  Lowering& to;
  Buffer& stack;
  Ref cursor;
  Reg position;
};

}  // namespace

bool lower_gather(Lowering& to, const Node& node) {
  const View& result = node.outputs()[0];
  if (result.size() == 0 || node.inputs()[0].size() == 0 ||
      (result.size() > most_elements && !to.is_split())) {
    return false;
  }
  const Picking picking(to, node, node.inputs()[0], result);
  const int64_t unrolled = to.most_unrolled(result.dtype());
  to.buffers.flush(*to.ref(node.inputs()[0]).buffer);
  const int64_t most = std::min(most_unrolled_picks, unrolled / picking.each());
  to.buffers.for_each_tile(picking.refs, 1, picking.axes, most, [&](const Refs& tiles) {
    const Refs places = picking.locate(tiles);
    if (picking.each() > unrolled) return to.copy(picking.values_at(tiles[0], 0), places[0]), Reg();
    Elements all;
    for (const Ref& place : places)
      std::ranges::copy(to.buffers.read(place), std::back_inserter(all));
    to.buffers.write(tiles[0], all);
    return Reg();
  });
  return true;
}

bool lower_scatter(Lowering& to, const Node& node) {
  const View& values = node.inputs()[0];
  const View& target = node.outputs()[0];
  const auto is_target = [&](const View& x) { return &x.storage() == &target.storage(); };
  if (values.size() == 0 || target.size() == 0 || std::ranges::any_of(node.inputs(), is_target) ||
      (values.size() > most_elements && !to.is_split())) {
    return false;
  }
  const Picking picking(to, node, target, values);
  const DType dtype = target.dtype();
  const bool adds = node.primitive == &primitives::scatter_add_p;
  const bool is_small = picking.picks * picking.each() <= 2 * to.most_unrolled(dtype);
  if (picking.picks > (is_small ? 4 * most_unrolled_picks : 1)) return false;
  const Refs places = picking.locate(picking.refs);
  for (int64_t p = 0; p < picking.picks; ++p) {
    const Refs refs = {places[p], picking.values_at(picking.refs[0], p)};
    to.buffers.for_each_tile(
        refs, 1, refs[0].shape.size(), is_small ? refs[0].size() : to.tile_size(dtype),
        [&](const Refs& tiles) {
          Elements given = to.buffers.read(tiles[1]);
          if (adds)
            given = to.apply(ElementwiseFunction::add, dtype, {to.buffers.read(tiles[0]), given});
          to.buffers.write(tiles[0], given);
          return Reg();
        });
  }
  return true;
}

bool lower_push(Lowering& to, const Node& node) {
  const View& value = node.inputs()[primitives::StackInput::value];
  if (value.size() > most_elements || to.is_split()) return false;
  const StackTop top(to, node);
  const Reg end = top.move(value.size() * itemsize_of(value.dtype()));
  const Emitter::Arm arms[] = {[] { return Regs(); },
                               [&] {
                                 to.call_frame(offsetof(Frame, grow), {top.stack.address(), end});
                                 return Regs();
                               }};
  const Reg capacity = top.field(offsetof(ByteStack, capacity), {int64});
  to.out.choose(to.out.compute(Opcode::less, capacity, end), arms, Emitter::Odds::rare);
  to.copy(top.at(top.position, value), to.ref(value));
  return true;
}

bool lower_pop(Lowering& to, const Node& node) {
  const View& result = node.outputs()[0];
  if (result.size() > most_elements || to.is_split()) return false;
  const StackTop top(to, node);
  const Ref kept = top.at(top.move(-result.size() * itemsize_of(result.dtype())), result);
  kept.buffer->is_lasting = to.is_in_region();  // A stack is pushed only before it is popped.
  to.copy(to.ref(result), kept);
  return true;
}

}  // namespace jiffy::cpu::native
