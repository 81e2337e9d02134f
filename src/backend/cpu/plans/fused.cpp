// Fused groups, as chains of elementwise ops and row reductions that run tile by tile.
//
// The eager kernels do the work, so the bits are the same. What is saved is each op's set-up, and
// the memory traffic of the intermediate results, which stay in L1.
#include "primitives/fused.h"

#include "backend/cpu/along_axis.h"
#include "backend/cpu/kernels/table.h"
#include "backend/cpu/plan_table.h"
#include "compiler/iteration_space.h"
#include "core/scratch.h"
#include "primitives/elementwise.h"

namespace jiffy::cpu {
namespace {

using compiler::Extent;
using compiler::IterationSpace;

// A few tiles and the prefetched ones fit a 32 KiB L1. On a chain of ten ops over 4M floats, 512
// was level with this, and 256 and 2048 were slower.
constexpr int64_t tile_elements = 1024;

// Prefetching took 30% off that chain. Smaller arrays are likely to be in L2 already.
constexpr int64_t prefetch_size = int64_t{1} << 18;

constexpr size_t longest_chain = IterationSpace::most_nodes;

static_assert(IterationSpace::longest_row <= row_piece,
              "a row is one piece to the eager reduction");

class FusedChain {
 public:
  using For = primitives::Fused;

  FusedChain(const CallOf<For>& call, Outputs /*outputs*/);

  void run(const CallOf<For>& call, Outputs outputs) const {
    std::byte* bases[longest_chain * (max_arity + 2)];
    std::byte** next = bases;
    for (int i = 0; i < call.inputs.size(); ++i) *next++ = bytes_of(call.inputs[i]);
    for (const Array& out : outputs) *next++ = bytes_of(out);
    if (slot_count_ == 0 && size_ == tile_) return run_tile(bases, nullptr, 0, size_, false);
    run_tiles(bases);
  }

  static int64_t work(const CallOf<For>& call, Outputs /*outputs*/) {
    const std::vector<compiler::Node>& nodes = call.params.body->nodes;
    IterationSpace space;
    space.admit(nodes[0]);
    return space.size() * std::ssize(nodes);
  }

 private:
  struct Operand {
    int buffer;  // The call's inputs come first, then its outputs, and then what stays in tiles.
    int64_t offset;  // in bytes
    int64_t itemsize;
    Extent extent;
    int slot = -1;  // of the scratch memory, if it lives there
  };

  struct Link {
    kernels::ElementwiseLoop loop = nullptr;
    kernels::ReduceKernel reduce = nullptr;
    int arity = 0;
    Operand operands[max_arity + 1] = {};  // the output, and then the inputs
    bool goes_by_rows = false;
    unsigned scalars = 0;
  };

  static void choose_kernel(Link& link, const compiler::Node& node);
  void assign_slots(int first_local, int buffer_count);
  void find_streams();
  void prefetch(std::byte* const* bases, int64_t first, int64_t count) const;
  void run_tile(std::byte* const* bases, std::byte* scratch, int64_t first, int64_t count,
                bool prefetches) const;
  void run_tiles(std::byte* const* bases) const;

  std::vector<Link> links_;
  std::vector<Operand> streams_;  // the whole operands that are worth prefetching, each once
  int64_t size_ = 0;
  int64_t columns_ = 0;
  int64_t tile_ = 0;  // in elements; whole rows if there are rows
  int64_t slot_bytes_ = 0;
  int slot_count_ = 0;
};

FusedChain::FusedChain(const CallOf<For>& call, Outputs /*outputs*/) {
  const compiler::Region& body = *call.params.body;
  std::vector<const compiler::Storage*> buffers;
  for (const compiler::Value* argument : body.arguments) buffers.push_back(argument->storage);
  for (const compiler::View& yielded : body.yields) buffers.push_back(&yielded.storage());
  const auto first_local = static_cast<int>(buffers.size());
  const auto operand = [&](const compiler::View& view, Extent extent) {
    const auto buffer = std::ranges::find(buffers, &view.storage()) - buffers.begin();
    if (buffer == std::ssize(buffers)) buffers.push_back(&view.storage());
    const int64_t itemsize = itemsize_of(view.dtype());
    return Operand{static_cast<int>(buffer), view.offset * itemsize, itemsize, extent};
  };
  IterationSpace space;
  links_.reserve(body.nodes.size());
  for (const compiler::Node& node : body.nodes) {
    const compiler::Access access = space.admit(node).value();
    Link& link = links_.emplace_back(Link{.arity = static_cast<int>(node.input_count),
                                          .operands = {operand(node.outputs()[0], access.output)},
                                          .goes_by_rows = access.goes_by_rows,
                                          .scalars = access.scalars});
    for (int i = 0; i < link.arity; ++i) {
      link.operands[i + 1] = operand(node.inputs()[i], access.inputs[i]);
    }
    choose_kernel(link, node);
  }
  size_ = space.size();
  columns_ = space.columns();
  tile_ =
      std::min(size_, columns_ == 0 ? tile_elements
                                    : std::max<int64_t>(1, tile_elements / columns_) * columns_);
  assign_slots(first_local, static_cast<int>(buffers.size()));
  if (size_ >= prefetch_size) find_streams();
}

void FusedChain::choose_kernel(Link& link, const compiler::Node& node) {
  if (const auto* reduction = primitives::as<primitives::Reduction>(*node.primitive)) {
    link.reduce = kernels::reduce_kernel(reduction->is.kind, node.inputs()[0].dtype());
    return;
  }
  const auto function = static_cast<const primitives::Elementwise&>(*node.primitive).is.function;
  const DType dtype = node.params.as<primitives::ElementwiseParams>().computed;
  link.loop = kernels::elementwise_loop(function, dtype);
}

// Each result that stays in tiles has a slot from its first link to its last.
void FusedChain::assign_slots(int first_local, int buffer_count) {
  struct Local {
    const Link* last_link = nullptr;
    int slot = -1;
  };
  std::vector<Local> locals(buffer_count);
  for (const Link& link : links_) {
    for (int k = 0; k <= link.arity; ++k) locals[link.operands[k].buffer].last_link = &link;
  }
  std::vector<int> free_slots;
  for (Link& link : links_) {
    const std::span operands(link.operands, link.arity + 1);
    if (const int made = operands[0].buffer; made >= first_local && locals[made].slot < 0) {
      if (free_slots.empty()) free_slots.push_back(slot_count_++);
      locals[made].slot = free_slots.back();
      free_slots.pop_back();
      slot_bytes_ = std::max(slot_bytes_, (tile_ * operands[0].itemsize + 63) / 64 * 64);
    }
    for (Operand& operand : operands) operand.slot = locals[operand.buffer].slot;
    for (const Operand& operand : operands) {
      Local& local = locals[operand.buffer];
      if (local.last_link == &link && local.slot >= 0) {
        free_slots.push_back(std::exchange(local.slot, -1));
      }
    }
  }
}

void FusedChain::find_streams() {
  for (const Link& link : links_) {
    for (const Operand& operand : std::span(link.operands, link.arity + 1)) {
      const auto is_same = [&](const Operand& other) {
        return other.buffer == operand.buffer && other.offset == operand.offset;
      };
      if (streams_.size() < longest_chain && operand.slot < 0 && operand.extent == Extent::whole &&
          std::ranges::none_of(streams_, is_same)) {
        streams_.push_back(operand);
      }
    }
  }
}

void FusedChain::prefetch(std::byte* const* bases, int64_t first, int64_t count) const {
  for (const Operand& stream : streams_) {
    const std::byte* start = bases[stream.buffer] + stream.offset + first * stream.itemsize;
    for (int64_t at = 0; at < count * stream.itemsize; at += 64) __builtin_prefetch(start + at);
  }
}

// `first` and `count` are in elements of the whole matrix.
void FusedChain::run_tile(std::byte* const* bases, std::byte* scratch, int64_t first, int64_t count,
                          bool prefetches) const {
  const int64_t first_row = columns_ == 0 ? 0 : first / columns_;
  const int64_t rows = columns_ == 0 ? 1 : count / columns_;
  const auto address = [&](const Operand& operand) {
    const int64_t skipped = operand.extent == Extent::whole     ? first
                            : operand.extent == Extent::per_row ? first_row
                                                                : 0;
    return operand.slot >= 0 ? scratch + operand.slot * slot_bytes_
                             : bases[operand.buffer] + operand.offset + skipped * operand.itemsize;
  };
  // Memory would lie idle while the links work in L1, so each first asks for a part of the next
  // tile.
  const int64_t share = prefetches ? (count / std::ssize(links_) + 15) / 16 * 16 : 0;
  for (int64_t position = 0; position < std::ssize(links_); ++position) {
    const Link& link = links_[position];
    if (const int64_t fetched = position * share; prefetches && fetched < count) {
      prefetch(bases, first + count + fetched, std::min(share, count - fetched));
    }
    std::byte* at[max_arity + 1] = {};
    for (int i = 0; i <= link.arity; ++i) at[i] = address(link.operands[i]);
    const void* in[] = {at[1], at[2], at[3]};
    if (link.reduce != nullptr) {
      link.reduce({at[0], at[1], rows, columns_, 1, columns_, 1, 1});
    } else if (!link.goes_by_rows) {
      link.loop(at[0], in, link.operands[0].extent == Extent::whole ? count : rows, link.scalars);
    } else {
      int64_t steps[max_arity + 1] = {};
      for (int i = 0; i <= link.arity; ++i) {
        const Operand& operand = link.operands[i];
        steps[i] = operand.itemsize * (operand.extent == Extent::whole     ? columns_
                                       : operand.extent == Extent::per_row ? 1
                                                                           : 0);
      }
      for (int64_t row = 0; row < rows; ++row) {
        for (int i = 0; i < max_arity; ++i) in[i] = at[i + 1] + row * steps[i + 1];
        link.loop(at[0] + row * steps[0], in, columns_, link.scalars);
      }
    }
  }
}

void FusedChain::run_tiles(std::byte* const* bases) const {
  const int64_t grain =
      size_ <= cheap_grain ? size_ : std::max<int64_t>(1, cheap_grain / tile_) * tile_;
  parallel_ranges(size_, grain, [&](int64_t first, int64_t end) {
    const Scratch scratch(slot_count_ * slot_bytes_);
    for (; first < end; first += tile_) {
      const bool prefetches = !streams_.empty() && first + 2 * tile_ <= end;
      run_tile(bases, scratch.as<std::byte>(), first, std::min(tile_, end - first), prefetches);
    }
  });
}

}  // namespace

void add_fused_plans(PlanTable& table) { table.add<FusedChain>(); }

}  // namespace jiffy::cpu
