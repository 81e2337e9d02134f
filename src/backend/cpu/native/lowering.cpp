#include "backend/cpu/native/lowering.h"

#include <cstring>

#include "backend/cpu/kernels/table.h"
#include "backend/cpu/native/row_split.h"
#include "compiler/pacer.h"
#include "compiler/scalar/elementwise.h"
#include "core/parallel.h"
#include "core/storage.h"
#include "jiffy/runtime.h"
#include "primitives/control.h"

namespace jiffy::cpu::native {
namespace {

using compiler::Storage;

// Arrays of so many vectors stay in registers, or in LLVM's spill slots. Outside a loop, compiling
// more would take longer than it could save.
constexpr int64_t vectors_in_a_loop = 32;
constexpr int64_t vectors_elsewhere = 8;

// A function with no more instructions is cheap.
constexpr size_t cheap_instructions = 8;

// It may use what the kernels use, and no more.
std::string target_attributes() {
  const std::string_view set = instruction_set();
  const char* features = set == "avx512" ? "+avx512f,+avx512cd,+avx512dq,+avx512bw,+avx512vl,+fma"
                         : set == "avx2" ? "+avx2,+fma"
                                         : "+sse2";
  return join({R"("target-cpu"="x86-64" "tune-cpu"="generic" "target-features"=")", features,
               R"(" "prefer-vector-width"="512" "min-legal-vector-width"="512")"});
}

// Whether its in-place writes can go to registers.
bool writes_in_registers(const Node& node) {
  using enum PrimitiveKind;
  const PrimitiveKind kind = node.primitive->kind;
  return kind == copy || kind == elementwise || kind == fused || kind == push || kind == pop ||
         kind == norm_gradient_repair || primitives::is_control(*node.primitive);
}

}  // namespace

// The second time, each loop carries its arrays in the vectors that its step leaves them in.
void lower(const compiler::Unit& unit, const std::string& name, Module& module) {
  const auto twice = [&](bool may_split) {
    Lowering::Hints hints;
    Emitter rehearsal;
    Lowering(unit, name, rehearsal, hints).lower_unit(may_split);
    Emitter out;
    Lowering(unit, name, out, hints).lower_unit(may_split);
    module.add(out.module());
  };
  try {
    twice(true);
  } catch (const CannotSplit&) {
    twice(false);
  }
}

Lowering::Lowering(const compiler::Unit& unit, std::string name, Emitter& out, Hints& hints)
    : out(out),
      packer(out, kernels::table.vector_bytes),
      buffers(out, packer),
      unit_(unit),
      name_(std::move(name)),
      all_hints_(hints) {}

void Lowering::begin_function(const std::string& name) {
  out.begin_function(name, 2, target_attributes());
  budget_ = out.integer(compiler::Pacer::interval);
}

void Lowering::lower_unit(bool may_split) {
  find_memory_residents();
  begin_function(name_);
  const std::span<const Node> nodes = unit_.graph.body.nodes;
  if (unit_.resumes_loop) {
    const auto analysis = RowAnalysis::of(nodes[0], kernels::table.vector_bytes);
    if (analysis && may_split) RowSplit::lower(*this, nodes[0], *analysis);
    lower_loop(nodes[0], false);
  } else {
    lower_nodes(nodes);
  }
  out.end_function();
}

// Those that would only be copied to and from memory at each step.
void Lowering::find_memory_residents() {
  std::unordered_map<const Storage*, const Storage*> outer;
  const auto root_of = [&](const Storage* storage) {
    while (outer.contains(storage)) storage = outer[storage];
    return storage;
  };
  for (const Node* node : unit_.index.nodes) {
    for (const compiler::Region& region : node->regions) {
      for (size_t i = 0; i < region.arguments.size(); ++i) {
        outer[region.arguments[i]->storage] = &node->home_of_argument(i).storage();
      }
    }
    for (const View& result : node->results()) {
      if (result.value->previous != nullptr && !writes_in_registers(*node)) {
        memory_residents_.insert(root_of(&result.storage()));
      }
    }
  }
}

int64_t Lowering::most_unrolled(DType dtype) const {
  if (is_split()) return INT32_MAX;  // The analysis has set the limits.
  return (loop_depth_ > 0 ? vectors_in_a_loop : vectors_elsewhere) * packer.lanes_of(dtype);
}

Reg Lowering::frame_field(size_t offset, Type type) {
  return out.load(type, out.advance(out.parameter(0), static_cast<int64_t>(offset)), {0, 0});
}

std::function<Reg()> Lowering::stack_room(int64_t bytes) {
  return [this, bytes, room = std::make_shared<Reg>()] {
    return *room = *room ? *room : out.reserve_stack(bytes);
  };
}

Buffer& Lowering::add_buffer(const Storage& storage) {
  const compiler::Layout& layout = *storage.layout;
  const Reach reach(layout.shape, layout.strides);
  Buffer& buffer = buffers_.emplace_back(
      Buffer{storage.dtype, reach.lowest, reach.highest, {}, out.stamp(), storage.id});
  const auto slot = unit_.index.slots.find(&storage);
  if (slot == unit_.index.slots.end()) {  // It is inside a fused group.
    buffer.address = stack_room(storage.bytes());
  } else {
    const compiler::UnitIndex::Slot& first = unit_.index.storages[slot->second];
    const int64_t past =
        unit_.index.nodes[first.node]->views[first.view].offset * itemsize_of(storage.dtype);
    buffer.address = [this, past, offset = slot->second * int64_t{sizeof(void*)}] {
      const Reg table = frame_field(offsetof(Frame, addresses), Type::address());
      const Reg field = out.load(Type::address(), out.advance(table, offset), {0, 0});
      return out.advance(out.load(Type::address(), field, {0, 0}), -past);
    };
  }
  const compiler::Unit::Use use = unit_.use_of(storage);
  buffer.writes_through = use.is_seen_outside;
  if (use.is_input) buffer.stamp.depth = 0;
  buffer.suits_registers =
      is_native(storage.dtype) && layout.is_contiguous && layout.size > 0 && !use.is_open_ended &&
      layout.size <= (is_split() ? vectors_in_a_loop : most_unrolled(storage.dtype)) &&
      !memory_residents_.contains(&storage);
  const int64_t item = itemsize_of(storage.dtype);
  for (size_t at = 0; at < use.constant.size() && is_native(storage.dtype); at += item) {
    uint64_t bits = 0;
    std::memcpy(&bits, use.constant.data() + at, item);
    buffer.lanes.push_back(
        {out.constant(storage.dtype, storage.dtype == bool_ ? bits != 0 : bits)});
  }
  return buffer;
}

Lowering::Binding Lowering::binding_of(const Storage& storage) {
  const auto found = bindings_.find(&storage);
  if (found != bindings_.end()) return found->second;
  Buffer& buffer = add_buffer(storage);
  if (split_ != nullptr) split_->adapt(buffer, storage);
  return bindings_[&storage] = {&buffer};
}

Ref Lowering::whole(Buffer& buffer) const { return {&buffer, 0, {buffer.highest + 1}, {1}}; }

Ref Lowering::ref(const View& view) {
  const Binding binding = binding_of(view.storage());
  Ref result{binding.buffer, binding.offset + view.offset, view.shape(), view.layout->strides};
  return split_ != nullptr ? split_->rows_of(std::move(result), view) : result;
}

Ref Lowering::borrow(Reg address, DType dtype, Dims shape) {
  Buffer& buffer = buffers_.emplace_back(
      Buffer{dtype, 0, element_count(shape) - 1, [=] { return address; }, out.stamp()});
  return {&buffer, 0, shape, contiguous_strides(shape)};
}

void Lowering::enter_group(const Node& group) {
  const compiler::Region& body = group.regions[0];
  const auto bind = [&](const Storage& inner, const View& outer) {
    const Binding binding = binding_of(outer.storage());
    bindings_[&inner] = {binding.buffer, binding.offset + outer.offset};
  };
  for (size_t i = 0; i < body.arguments.size(); ++i)
    bind(*body.arguments[i]->storage, group.inputs()[i]);
  for (size_t i = 0; i < body.yields.size(); ++i)
    bind(body.yields[i].storage(), group.outputs()[i]);
}

const std::optional<compiler::scalar::Program>& Lowering::program_for(ElementwiseFunction function,
                                                                      DType computed) {
  const auto [at, is_new] = programs_.try_emplace({function, strong_dtype_of(computed)});
  if (is_new) {
    compiler::scalar::Program program = compiler::scalar::elementwise_program(
        function, computed, {kernels::table.fuses_multiply_add});
    const auto is_plain = [](const compiler::scalar::Instruction& x) {
      return !is_control(x.opcode) && is_native(x.type);
    };
    if (program.results.size() == 1 && std::ranges::all_of(program.instructions, is_plain)) {
      at->second = std::move(program);
    }
  }
  return at->second;
}

bool Lowering::can_apply(ElementwiseFunction function, DType computed) {
  return is_native(computed) && program_for(function, computed).has_value();
}

bool Lowering::is_cheap(ElementwiseFunction function, DType computed) {
  return program_for(function, computed).value().instructions.size() <= cheap_instructions;
}

Elements Lowering::apply(ElementwiseFunction function, DType computed,
                         const std::vector<Elements>& operands) {
  const compiler::scalar::Program& program = program_for(function, computed).value();
  return packer.map(
      operands, [&](std::span<const Reg> x) { return out.run(program, x); },
      is_cheap(function, computed));
}

Reg Lowering::multiply_add(Reg a, Reg b, Reg c) {
  if (kernels::table.fuses_multiply_add) return out.compute(Opcode::fused_multiply_add, a, b, c);
  return out.compute(Opcode::add, out.compute(Opcode::multiply, a, b), c);
}

void Lowering::copy(const Ref& to, const Ref& from) {
  if (to.size() == 0) return;
  Refs refs = {to, from.broadcast_to(to.shape)};
  if (!is_native(to.buffer->dtype)) {  // A carry, whose bytes will do.
    if (is_split()) throw CannotSplit();
    const int64_t words = itemsize_of(to.buffer->dtype) / 2;
    for (Ref& x : refs) {
      Ref raw = borrow(x.buffer->address(), uint16, {(x.buffer->highest + 1) * words});
      raw.buffer->lowest = x.buffer->lowest * words;
      x = x.with_axis(x.shape.size(), words);
      for (int64_t& stride : x.strides) stride *= words;
      x.strides.back() = 1;
      x = {raw.buffer, x.offset * words, x.shape, x.strides};
    }
  }
  const DType dtype = refs[0].buffer->dtype;
  if (!is_split()) merge_axes(refs);
  const int64_t most = refs[0].size() <= most_unrolled(dtype) ? refs[0].size() : tile_size(dtype);
  buffers.for_each_tile(refs, 1, refs[0].shape.size(), most, [&](const Refs& tiles) {
    buffers.write(tiles[0], packer.converted(buffers.read(tiles[1]), dtype));
    return Reg();
  });
}

Reg Lowering::indexed_extent(const Node& node, int i, int64_t known) {
  const auto found = unit_.index.open_ends.find(&node);
  if (i != 1 || found == unit_.index.open_ends.end()) return out.integer(known);
  const Reg table = frame_field(offsetof(Frame, extents), Type::address());
  return out.load({int64}, out.advance(table, found->second * int64_t{sizeof(int64_t)}), {0, 0});
}

void Lowering::call_frame(size_t function_offset, std::initializer_list<Reg> arguments) {
  Regs all = {out.parameter(0)};
  all.insert(all.end(), arguments);
  const Reg status = out.call(frame_field(function_offset, Type::address()), all);
  out.leave_if(out.compute(Opcode::not_equal, status, 0), [&] { return status; });
}

void Lowering::call_plan(const Node& node) {
  if (is_split()) throw CannotSplit();
  const std::span<const View> views = node.views;
  for (const View& x : views) buffers.flush(*binding_of(x.storage()).buffer);
  call_frame(offsetof(Frame, run_node), {out.integer(unit_.index.numbers.at(&node))});
  for (const View& x : node.results()) buffers.forget(*binding_of(x.storage()).buffer);
}

void Lowering::fail_if(Reg condition, const Node& node) {
  out.leave_if(condition, [&] {
    if (!is_split()) {
      std::vector<std::pair<Buffer*, Buffer>> before;
      for (const View& x : node.views) {
        Buffer* buffer = binding_of(x.storage()).buffer;
        before.emplace_back(buffer, *buffer);
      }
      call_plan(node);
      for (const auto& [buffer, state] : before) *buffer = state;
    }
    return out.constant(int32, Frame::gave_up);
  });
}

void Lowering::share_tiles(const Refs& refs, int written, int axes, int64_t most,
                           const Buffers::TileCode& code) {
  const Dims shape = refs[0].shape;
  const int64_t inner = element_count(shape.slice(1, shape.size()));
  const int64_t rows = std::max<int64_t>(cheap_grain / inner, 1);
  const int64_t tasks = shape[0] / rows;
  const auto run = [&](int64_t first, int64_t count, Reg task) {
    Refs parts;
    for (const Ref& x : refs) {
      const Ref part = x.sliced(0, first, count);
      parts.push_back(task ? buffers.advanced(part, task, rows * x.strides[0]) : part);
    }
    if (count > 0) buffers.for_each_tile(parts, written, axes, most, code);
  };
  if (shape[0] <= rows) return run(0, shape[0], {});
  const auto forget_all = [&] {
    for (const Ref& x : refs) buffers.forget(*x.buffer);
  };
  for (const Ref& x : refs) buffers.flush(*x.buffer);
  const std::string name = join({name_, ".", ++function_count_});
  const Reg budget = budget_;
  begin_function(name);
  forget_all();
  const Reg task = out.load({int64}, out.parameter(1), {0, 0});
  const Emitter::Arm arms[] = {[&] { return run(0, rows, task), Regs(); },
                               [&] { return run(tasks * rows, shape[0] % rows, {}), Regs(); }};
  out.choose(out.compute(Opcode::equal, task, out.integer(tasks)), arms);
  out.end_function();
  budget_ = budget;
  forget_all();
  call_frame(offsetof(Frame, share),
             {out.function_address(name), out.integer(divide_up(shape[0], rows))});
}

bool Lowering::try_lower(const Node& node) {
  using enum PrimitiveKind;
  const PrimitiveKind kind = node.primitive->kind;
  if (kind == loop && !is_split() && RowAnalysis::of(node, kernels::table.vector_bytes)) {
    return false;  // It has code of its own.
  }
  if (kind == loop) return lower_loop(node, true), true;
  if (kind == branch) return lower_branch(node), true;
  const auto has_elements = [](const View& x) { return x.size() > 0; };
  if (std::ranges::none_of(node.outputs(), has_elements) && !node.primitive->runs_when_empty()) {
    return true;
  }
  if (!std::ranges::all_of(node.views, is_native, &View::dtype)) return false;
  // clang-format off
  switch (kind) {
    case PrimitiveKind::copy: return lower_copy(*this, node);
    case elementwise: return lower_elementwise(*this, node);
    case fused: return lower_fused(*this, node);
    case concat: return lower_concat(*this, node);
    case triangle: return lower_triangle(*this, node);
    case require: return lower_require(*this, node);
    case require_range: return lower_require_range(*this, node);
    case reduction: return lower_reduction(*this, node);
    case softmax: return lower_softmax(*this, node);
    case norm_repair: return lower_norm_repair(*this, node);
    case matmul: return lower_matmul(*this, node);
    case short_dots: return lower_short_dots(*this, node);
    case gather: return lower_gather(*this, node);
    case scatter: return lower_scatter(*this, node);
    case solve: case matrix_function: case decomposition: return lower_linalg(*this, node);
    case draw: return lower_draw(*this, node);
    case push: return lower_push(*this, node);
    case pop: return lower_pop(*this, node);
    default: return false;
  }
  // clang-format on
}

void Lowering::lower_nodes(std::span<const Node> nodes) {
  for (const Node& node : nodes) {
    if (split_ != nullptr) split_->start(node);
    if (!try_lower(node)) call_plan(node);
  }
}

}  // namespace jiffy::cpu::native
