// Loops and branches.
#include <ranges>

#include "backend/cpu/native/changing.h"
#include "compiler/pacer.h"
#include "core/control.h"
#include "primitives/control.h"

namespace jiffy::cpu::native {
namespace {

// A loop's step reads a larger array from memory, where it can broadcast an element as it loads it.
constexpr size_t most_held_elements = 16;

// The plans that it calls count their own work.
int64_t work_of(const compiler::Region& region) {
  int64_t work = 8;
  for (const Node& node : region.nodes) {
    work += 2;
    if (node.output_count > 0 && node.primitive->kind != PrimitiveKind::scatter) {
      work += std::min<int64_t>(node.outputs()[0].size(), 1 << 16);
    }
    if (node.primitive->kind == PrimitiveKind::loop) continue;
    for (const compiler::Region& inner : node.regions) work += work_of(inner);
  }
  return work;
}

}  // namespace

Lowering::Changing::Changing(Lowering& to, const Node& node) : to_(to), budget_(to.budget_) {
  for (size_t i = 0; i < node.views.size(); ++i) {
    Buffer* buffer = to.binding_of(node.views[i].storage()).buffer;
    auto member = std::ranges::find(members_, buffer, &Member::buffer);
    if (member == members_.end()) member = members_.insert(member, {buffer, *buffer, false, false});
    if (i < node.input_count) continue;
    member->is_written = true;
    member->is_output = node.views[i].value->previous == nullptr;
  }
}

Regs Lowering::Changing::pack() {
  Regs regs;
  for (Member& member : members_) {
    Buffer& buffer = *member.buffer;
    if (!member.is_written) continue;
    if (!buffer.suits_registers) {
      to_.buffers.flush(buffer);
      continue;
    }
    const Elements elements = to_.buffers.read(to_.whole(buffer));
    if (member.groups.empty()) {
      const auto hint = to_.hints_->find(buffer.id);
      const Override rows(to_.packer.rows_in_lanes, buffer.rows);
      member.groups = hint != to_.hints_->end()
                          ? hint->second
                          : to_.packer.in_order(std::ssize(elements), buffer.dtype);
    }
    const std::optional<Groups> own = to_.packer.as_they_lie(elements);
    if (own && own->size() <= std::max<size_t>(4, 2 * member.groups.size()))
      (*to_.hints_)[buffer.id] = *own;
    const Regs vectors = to_.packer.pack(elements, member.groups);
    regs.insert(regs.end(), vectors.begin(), vectors.end());
  }
  regs.push_back(to_.budget_);
  return regs;
}

void Lowering::Changing::unpack(const Regs& regs) {
  std::span<const Reg> rest = regs;
  for (const Member& member : members_) {
    Buffer& buffer = *member.buffer;
    if (!member.is_written) {
      buffer = member.before;
      continue;
    }
    to_.buffers.forget(buffer);
    if (!buffer.suits_registers) continue;
    buffer.lanes = Packer::unpack(rest.first(member.groups.size()), member.groups);
    buffer.is_in_memory = buffer.writes_through;
    rest = rest.subspan(member.groups.size());
  }
  to_.budget_ = rest[0];
}

void Lowering::Changing::rewind() {
  for (const Member& member : members_) {
    const bool writes_through = member.buffer->writes_through;
    *member.buffer = member.before;
    member.buffer->writes_through = writes_through;
  }
  to_.budget_ = budget_;
}

void Lowering::Changing::hold_outputs() {
  for (const Member& member : members_) {
    if (member.is_output) member.buffer->writes_through = false;
  }
}

void Lowering::Changing::finish() {
  for (const Member& member : members_) {
    member.buffer->writes_through = member.before.writes_through;
    if (member.is_output && member.before.writes_through) to_.buffers.flush(*member.buffer);
  }
}

void Lowering::Changing::settle_unchanged() {
  for (Member& member : members_) {
    if (member.is_written) continue;
    to_.buffers.flush(*member.buffer);
    if (member.buffer->lanes.size() > most_held_elements) to_.buffers.forget(*member.buffer);
    member.before = *member.buffer;
  }
}

void Lowering::Changing::reload_unchanged() {
  for (Member& member : members_) {
    if (!member.is_written) member.before.stamp = to_.out.stamp();
  }
}

Reg Lowering::after_pause(Reg budget) {
  const Emitter::Arm arms[] = {[&] { return Regs{budget}; },
                               [&] {
                                 call_frame(offsetof(Frame, pause), {});
                                 return Regs{out.integer(compiler::Pacer::interval)};
                               }};
  return out.choose(out.compute(Opcode::less, budget, 0), arms, Emitter::Odds::rare)[0];
}

// It leaves what the region yields in the node's outputs.
void Lowering::lower_region(const compiler::Region& region, const Node& node,
                            std::span<const View> given) {
  std::vector<std::pair<Buffer*, bool>> were_lasting;
  for (size_t i = 0; i < given.size(); ++i) {
    const Binding outer = binding_of(given[i].storage());
    bindings_[region.arguments[i]->storage] = {outer.buffer, outer.offset + given[i].offset};
    const auto is_its = [&](const View& x) { return &x.storage() == &given[i].storage(); };
    were_lasting.emplace_back(outer.buffer, outer.buffer->is_lasting);
    outer.buffer->is_lasting = std::ranges::none_of(node.results(), is_its);
  }
  ++region_depth_;
  lower_nodes(region.nodes);
  --region_depth_;
  for (size_t i = 0; i < region.yields.size(); ++i) {
    const Ref to = ref(node.outputs()[i]);
    const Ref from = ref(region.yields[i]);
    if (to.buffer->suits_registers || !from.buffer->is_in_memory) {
      copy(to, from);
      continue;
    }
    // The memory plan may have put it there.
    const Emitter::Arm arms[] = {[&] { return Regs(); },
                                 [&] {
                                   copy(to, from);
                                   return Regs();
                                 }};
    out.choose(out.compute(Opcode::not_equal, to.buffer->address(), from.buffer->address()), arms);
    buffers.forget(*to.buffer);
  }
  for (const auto& [buffer, was] : were_lasting | std::views::reverse) buffer->is_lasting = was;
}

// Unless it `starts`, its carry is in its outputs already.
void Lowering::lower_loop(const Node& node, bool starts) {
  const Override<int> inside(loop_depth_, loop_depth_ + 1);
  Changing changing(*this, node);
  changing.hold_outputs();
  std::vector<View> given(node.inputs().begin(), node.inputs().end());
  for (size_t i = 0; i < node.output_count; ++i) {
    if (starts) copy(ref(node.outputs()[i]), ref(node.inputs()[i]));
    given[i] = node.outputs()[i];
  }
  changing.settle_unchanged();
  const auto with_condition = [&] {
    Regs regs = changing.pack();
    regs.push_back(packer.pack(buffers.read(ref(given[0]))));
    return regs;
  };
  // The last two of the registers are the budget and the condition.
  const auto holds = [](const Regs& now) { return now.back(); };
  const auto step = [&](const Regs& now) {
    changing.unpack(now);
    lower_region(node.regions[0], node, given);
    budget_ = out.compute(Opcode::subtract, budget_, out.integer(work_of(node.regions[0])));
    return with_condition();
  };
  const auto paused = [&](Regs now) {
    now.end()[-2] = after_pause(now.end()[-2]);
    return now;
  };
  const auto has_time = [&](const Regs& now) {
    return out.compute(Opcode::bit_and, now.back(),
                       out.compute(Opcode::less_equal, out.integer(0), now.end()[-2]));
  };
  // After a pause the outermost reads its inputs again, which another thread may set to stop it.
  const bool reloads = loop_depth_ == 1 && !is_split();
  changing.unpack(out.repeat(with_condition(), holds, [&](const Regs& now) {
    if (reloads) changing.reload_unchanged();
    return paused(reloads ? out.repeat(now, has_time, step) : step(now));
  }));
  changing.finish();
}

void Lowering::lower_branch(const Node& node) {
  const Reg selector = packer.pack(buffers.read(ref(node.inputs()[0])));
  Changing changing(*this, node);
  changing.hold_outputs();
  std::vector<Emitter::Arm> arms;
  for (const compiler::Region& region : node.regions) {
    arms.emplace_back([&] {
      changing.rewind();
      lower_region(region, node, node.inputs().subspan(1));
      return changing.pack();
    });
  }
  changing.unpack(out.choose(selector, arms));
  changing.finish();
}

void Lowering::redo_if(Reg condition, const Node& node) {
  if (!condition) return;
  if (is_split()) return fail_if(condition, node);
  Changing changing(*this, node);
  const Emitter::Arm arms[] = {[&] { return changing.pack(); },
                               [&] {
                                 changing.rewind();
                                 call_plan(node);
                                 return changing.pack();
                               }};
  // The usual path keeps its vectors as they are.
  for (const View& result : node.results()) {
    const Buffer& buffer = *binding_of(result.storage()).buffer;
    if (const auto own = packer.as_they_lie(buffer.lanes); own && !own->empty())
      (*hints_)[buffer.id] = *own;
  }
  changing.unpack(out.choose(out.in_any_lane(condition), arms, Emitter::Odds::rare));
}

}  // namespace jiffy::cpu::native
