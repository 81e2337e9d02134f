#include "transforms/compile/fusion.h"

#include <algorithm>
#include <map>

#include "backend/cpu/lanes.h"
#include "core/scratch.h"
#include "ops/reduction/axes.h"
#include "primitives/elementwise.h"

namespace jiffy::compiler {
namespace {

// A few tiles and the prefetched ones fit a 32 KiB L1. On a chain of ten ops over 4M floats, 512
// was level with this, and 256 and 2048 were slower.
constexpr int64_t tile_elements = 1024;

// Prefetching took 30% off that chain. Smaller arrays are likely to be in L2 already.
constexpr int64_t prefetch_size = int64_t{1} << 18;

// A row must fit a tile's scratch memory, and be one piece to the eager reduction.
constexpr int64_t longest_row = row_piece;

// It bounds the scratch memory, and the time to check a link against the others.
constexpr size_t longest_chain = 64;

// The size of `shape` if it spans the first (or the last) axes of `full` and is 1 in the rest, or
// 0.
int64_t spanned(Dims shape, Dims full, bool leading) {
  int64_t count = 1;
  const int64_t size = element_count(shape);
  for (int i = 0; i < full.size() && count < size; ++i) {
    const int axis = leading ? i : full.size() - 1 - i;
    const int own = axis - (full.size() - shape.size());
    if ((own < 0 ? 1 : shape[own]) != full[axis]) return 0;
    count *= full[axis];
  }
  return count;
}

bool require_columns(int64_t& columns, int64_t wanted) {
  if (wanted < 2 || wanted > longest_row || (columns != 0 && columns != wanted)) return false;
  columns = wanted;
  return true;
}

}  // namespace

std::optional<FusedChain::Link> FusedChain::elementwise_link(const Listing& listing,
                                                             const Instruction& instruction,
                                                             Domain& domain) {
  const auto* op = primitives::as<primitives::Elementwise>(*instruction.op);
  const auto dtype = instruction.params.as<primitives::ElementwiseParams>().computed;
  if (op == nullptr || op->may_fail(dtype)) return {};
  const int64_t size = instruction.out.size();
  if (domain.size == 0) domain.size = size;
  const bool on_rows = size != domain.size;
  if (on_rows && size * domain.columns != domain.size) return {};

  Link link{.loop = kernels::elementwise_loop(op->is.function, dtype), .arity = op->is.arity};
  for (int i = 0; i <= link.arity; ++i) {
    const Place& place = i == 0 ? instruction.out : instruction.inputs[i - 1];
    const DType stored = listing.buffers[place.buffer].dtype;
    if (stored != op->operand_dtype(dtype, i) || !place.is_contiguous()) return {};
    Extent extent = on_rows ? Extent::per_row : Extent::whole;
    if (place.size() == size) {
      // It moves with the output.
    } else if (place.size() == 1) {
      extent = domain.columns == domain.size ? Extent::per_row : Extent::single;
      link.scalars |= 1U << (i - 1);
    } else if (!on_rows && spanned(place.shape, instruction.out.shape, false) != 0) {
      if (!require_columns(domain.columns, place.size())) return {};
      extent = Extent::per_column;
      link.goes_by_rows = true;
    } else if (!on_rows && spanned(place.shape, instruction.out.shape, true) != 0) {
      if (!require_columns(domain.columns, size / place.size())) return {};
      extent = Extent::per_row;
      link.scalars |= 1U << (i - 1);
      link.goes_by_rows = true;
    } else {
      return {};
    }
    link.operands[i] = {place.buffer, place.offset * itemsize_of(stored), itemsize_of(stored),
                        extent};
  }
  if (link.scalars == (1U << link.arity) - 1) return {};
  if (link.goes_by_rows && !kernels::is_worth_rows(size, domain.columns)) return {};
  const auto is_flat = [](const Operand& x) {
    return x.extent == Extent::whole || x.extent == Extent::single;
  };
  const std::optional<kernels::ChainCode> code = chain_code(op->is.function);
  if (code && std::all_of(link.operands, link.operands + link.arity + 1, is_flat)) {
    link.chain = kernels::table.chain[detail::ordinal(dtype)];
    link.code = *code;
  }
  return link;
}

std::optional<FusedChain::Link> FusedChain::reduction_link(const Listing& listing,
                                                           const Instruction& instruction,
                                                           Domain& domain) {
  const auto* op = primitives::as<primitives::Reduction>(*instruction.op);
  if (op == nullptr || is_scan(op->is.kind)) return {};
  const Place& in = instruction.inputs[0];
  const Place& out = instruction.out;
  if (!in.is_contiguous() || in.size() == 0 || (domain.size != 0 && domain.size != in.size()))
    return {};
  domain.size = in.size();
  // The reduced axes must be the last ones.
  const auto axes = instruction.params.as<primitives::ReductionParams>().axes;
  const Shape reduced = list_axes(axes);
  if (reduced.empty() || reduced[0] != in.shape.size() - reduced.size()) return {};
  if (!require_columns(domain.columns, in.size() / out.size())) return {};
  const DType from = listing.buffers[in.buffer].dtype;
  const DType to = listing.buffers[out.buffer].dtype;
  if (from != instruction.params.as<primitives::ReductionParams>().computed) return {};
  return Link{
      .reduce = kernels::reduce_kernel(op->is.kind, from),
      .arity = 1,
      .operands = {{out.buffer, 0, itemsize_of(to), Extent::per_row},
                   {in.buffer, in.offset * itemsize_of(from), itemsize_of(from), Extent::whole}}};
}

// A tile sees only its own part of a buffer that the chain writes. So all uses of one must line up.
bool FusedChain::conflicts(const Link& link) const {
  const auto clashes = [](const Link& writer, const Link& user) {
    const Operand& written = writer.operands[0];
    return std::any_of(user.operands, user.operands + user.arity + 1, [&](const Operand& used) {
      return used.buffer == written.buffer &&
             (used.offset != written.offset || used.extent != written.extent);
    });
  };
  return clashes(link, link) || std::ranges::any_of(links_, [&](const Link& other) {
           return clashes(link, other) || clashes(other, link);
         });
}

bool FusedChain::try_add(const Listing& listing, const Instruction& instruction) {
  if (instruction.out.size() == 0 || links_.size() == longest_chain) return false;
  Domain domain{size_, columns_};
  std::optional<Link> link = elementwise_link(listing, instruction, domain);
  if (!link) link = reduction_link(listing, instruction, domain = {size_, columns_});
  if (!link || conflicts(*link)) return false;
  link->makes_output = !instruction.in_place;
  links_.push_back(*link);
  size_ = domain.size;
  columns_ = domain.columns;
  return true;
}

std::vector<int> FusedChain::finish(const std::function<bool(int)>& is_needed_later) {
  tile_ =
      std::min(size_, columns_ == 0 ? tile_elements
                                    : std::max<int64_t>(1, tile_elements / columns_) * columns_);
  std::map<int, size_t> last_link;
  for (size_t i = 0; i < links_.size(); ++i) {
    for (int k = 0; k <= links_[i].arity; ++k) last_link[links_[i].operands[k].buffer] = i;
  }
  std::vector<int> local_buffers;
  std::map<int, int> slots;  // of the live ones
  std::vector<int> free_slots;
  for (size_t i = 0; i < links_.size(); ++i) {
    const std::span operands(links_[i].operands, links_[i].arity + 1);
    if (const int made = operands[0].buffer; links_[i].makes_output && !is_needed_later(made)) {
      if (free_slots.empty()) free_slots.push_back(slot_count_++);
      slots[made] = free_slots.back();
      free_slots.pop_back();
      local_buffers.push_back(made);
      slot_bytes_ = std::max(slot_bytes_, (tile_ * operands[0].itemsize + 63) / 64 * 64);
    }
    for (Operand& operand : operands) {
      if (slots.contains(operand.buffer)) operand.slot = slots[operand.buffer];
    }
    for (const Operand& operand : operands) {
      if (last_link[operand.buffer] == i && slots.erase(operand.buffer) != 0)
        free_slots.push_back(operand.slot);
    }
  }
  for (const Link& link : links_) {
    for (const Operand& operand : std::span(link.operands, link.arity + 1)) {
      const auto is_same = [&](const Operand& other) {
        return other.buffer == operand.buffer && other.offset == operand.offset;
      };
      if (size_ >= prefetch_size && streams_.size() < longest_chain && operand.slot < 0 &&
          operand.extent == Extent::whole && std::ranges::none_of(streams_, is_same))
        streams_.push_back(operand);
    }
  }
  form_register_runs();
  return local_buffers;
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
    if (link.run_length > 0 && count % kernels::chain_granule == 0) {
      kernels::ChainStep steps[4 * longest_chain + 1];
      for (size_t i = 0; i < link.run.size(); ++i)
        steps[i] = {link.run[i].code, address(link.run[i].operand)};
      steps[link.run.size()] = {kernels::ChainCode::end, nullptr};
      link.chain(steps, count);
      position += link.run_length - 1;
      continue;
    }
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

void FusedChain::run(std::byte* const* bases) const {
  if (slot_count_ == 0 && size_ == tile_) return run_tile(bases, nullptr, 0, size_, false);
  const int64_t grain =
      size_ <= cheap_grain ? size_ : std::max<int64_t>(1, cheap_grain / tile_) * tile_;
  parallel_ranges(size_, grain, [&](int64_t first, int64_t end) {
    const Scratch scratch(slot_count_ * slot_bytes_);
    for (; first < end; first += tile_) {
      const bool prefetches = !streams_.empty() && links_.size() > 1 && first + 2 * tile_ <= end;
      run_tile(bases, scratch.as<std::byte>(), first, std::min(tile_, end - first), prefetches);
    }
  });
}

}  // namespace jiffy::compiler
