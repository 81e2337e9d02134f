#include "backend/cpu/native/row_split.h"

#include "core/control.h"

namespace jiffy::cpu::native {
namespace {

// The chunks leave the last carry in the frame's room, where its array `i` starts here.
int64_t offset_in_room(const Node& loop, size_t i) {
  int64_t offset = 0;
  for (const View& x : loop.outputs().first(i)) offset += divide_up(x.storage().bytes(), 64) * 64;
  return offset;
}

}  // namespace

void RowSplit::adapt(Buffer& buffer, const compiler::Storage& storage) const {
  if (to_.unit_.use_of(storage).is_input) return;
  if (const auto size = analysis.row_sizes.find(&storage); size != analysis.row_sizes.end()) {
    buffer.highest = analysis.chunk * size->second - 1;
    buffer.rows = analysis.chunk;
  }
  buffer.address = to_.stack_room((buffer.highest + 1) * itemsize_of(buffer.dtype));
  buffer.suits_registers = is_native(buffer.dtype) && !to_.memory_residents_.contains(&storage);
  buffer.writes_through = false;
}

Ref RowSplit::rows_of(Ref whole, const View& view) const {
  if (const auto size = analysis.row_sizes.find(&view.storage());
      size != analysis.row_sizes.end()) {
    for (int axis = 0; axis < whole.shape.size(); ++axis) {
      if (whole.shape[axis] == analysis.rows && whole.strides[axis] == size->second)
        whole.shape[axis] = analysis.chunk;
    }
    return whole;
  }
  const auto cut = analysis.cuts.find(&view);
  if (cut == analysis.cuts.end()) return whole;
  const int axis = cut->second;
  return to_.buffers.advanced(whole.sliced(axis, 0, analysis.chunk), first_row,
                              whole.strides[axis]);
}

void RowSplit::start(const Node& node) const {
  to_.packer.rows_in_lanes = analysis.by_rows.contains(&node) ? analysis.chunk : 1;
}

bool RowSplit::picks_rows(const Node& node, int i) const {
  const auto found = analysis.picks_rows.find(&node);
  return found != analysis.picks_rows.end() && found->second == i;
}

Ref RowSplit::place_in_room(const Node& loop, size_t i, Stamp stamp) const {
  Emitter& out = to_.out;
  const Reg room =
      out.load(Type::address(), out.advance(out.parameter(0), offsetof(Frame, room)), stamp);
  return to_.borrow(out.advance(room, offset_in_room(loop, i)), loop.outputs()[i].dtype(),
                    loop.outputs()[i].shape());
}

// The last chunk is moved back to fit, and so does some rows a second time.
void RowSplit::lower_chunk(const Node& loop, const Refs& carry) {
  Emitter& out = to_.out;
  const Reg start = out.compute(Opcode::multiply, out.load({int64}, out.parameter(1), {0, 0}),
                                out.integer(analysis.chunk));
  const Reg last = out.integer(analysis.rows - analysis.chunk);
  first_row = analysis.rows == analysis.chunk
                  ? last
                  : out.select(out.compute(Opcode::less, last, start), last, start);
  const auto our_part = [&](const Ref& whole, size_t i) {
    if (!analysis.row_sizes.contains(&loop.outputs()[i].storage())) return whole;
    const auto axis =
        static_cast<int>(std::ranges::find(whole.shape, analysis.rows) - whole.shape.begin());
    return to_.buffers.advanced(whole.sliced(axis, 0, analysis.chunk), first_row,
                                whole.strides[axis]);
  };
  for (size_t i = 0; i < carry.size(); ++i)
    to_.copy(to_.ref(loop.outputs()[i]), our_part(carry[i], i));
  to_.lower_loop(loop, false);
  for (size_t i = 0; i < carry.size(); ++i) {
    to_.copy(our_part(place_in_room(loop, i, {0, 0}), i), to_.ref(loop.outputs()[i]));
  }
}

void RowSplit::lower(Lowering& to, const Node& loop, const RowAnalysis& analysis) {
  Emitter& out = to.out;
  RowSplit split(to, analysis);
  Refs carry;
  for (const View& x : loop.outputs()) {
    Buffer& buffer = to.add_buffer(x.storage());
    buffer.suits_registers = false;
    carry.push_back({&buffer, 0, x.shape(), x.layout->strides});
  }
  const std::string name = to.name_ + ".rows";
  {
    const Override<RowSplit*> splitting(to.split_, &split);
    const Override bindings(to.bindings_, {});
    const Override budget(to.budget_, to.budget_);
    const Override is_whole(to.buffers.cuts_tiles, false);
    const Override rows(to.packer.rows_in_lanes, 1);
    const Override hints(to.hints_, &to.all_hints_.of_chunks);
    to.begin_function(name);
    split.lower_chunk(loop, carry);
    out.end_function();
  }
  const Regs arguments = {out.parameter(0), out.function_address(name),
                          out.integer(divide_up(analysis.rows, analysis.chunk)),
                          out.integer(offset_in_room(loop, loop.output_count))};
  const Reg status = out.call(to.frame_field(offsetof(Frame, split), Type::address()), arguments);
  out.leave_if(out.compute(Opcode::equal, status, Frame::failed), [&] { return status; });
  out.leave_if(out.compute(Opcode::equal, status, 0), [&] {
    for (size_t i = 0; i < carry.size(); ++i)
      to.copy(carry[i], split.place_in_room(loop, i, out.stamp()));
    return status;
  });
}

}  // namespace jiffy::cpu::native
