// Running a chain of elementwise ops and row reductions tile by tile.
//
// The eager kernels do the work, so the bits are the same. What is saved is each op's set-up, and
// the memory traffic of the intermediate results, which stay in L1. A run of common float ops goes
// further, and keeps them in registers (kernels/chain.h).
#pragma once

#include <functional>
#include <optional>

#include "backend/cpu/kernels/table.h"
#include "transforms/compile/listing.h"

namespace jiffy::compiler {

class FusedChain {
 public:
  /// Takes an instruction if it fits after those taken so far.
  bool try_add(const Listing& listing, const Instruction& instruction);

  /// Keeps in tiles the results that `is_needed_later` says nobody else reads, and returns them.
  std::vector<int> finish(const std::function<bool(int buffer)>& is_needed_later);

  /// `bases` has the address of each buffer.
  void run(std::byte* const* bases) const;

  int64_t work() const { return size_ * std::ssize(links_); }

 private:
  // The chain works on a matrix. An operand covers all of it, or has one element for each row, for
  // each column, or in all.
  enum class Extent : uint8_t { whole, per_row, per_column, single };

  struct Operand {
    int buffer;
    int64_t offset;  // in bytes
    int64_t itemsize;
    Extent extent;
    int slot = -1;  // of the scratch memory, if it lives there
  };

  struct RegisterStep {
    kernels::ChainCode code;
    Operand operand;
  };

  struct Link {
    kernels::ElementwiseLoop loop = nullptr;
    kernels::ReduceKernel reduce = nullptr;
    int arity = 0;
    Operand operands[max_arity + 1] = {};  // the output, and then the inputs
    bool makes_output = false;
    bool goes_by_rows = false;
    unsigned scalars = 0;

    kernels::ChainKernel chain = nullptr;  // set if that kernel can do it, as `code`
    kernels::ChainCode code = {};
    int run_length = 0;  // how many links, from this one, `run` stands for
    std::vector<RegisterStep> run = {};
  };

  struct Domain {
    int64_t size;
    int64_t columns;  // 0 while no link needs rows
  };

  static std::optional<Link> elementwise_link(const Listing& listing,
                                              const Instruction& instruction, Domain& domain);
  static std::optional<Link> reduction_link(const Listing& listing, const Instruction& instruction,
                                            Domain& domain);
  static std::optional<kernels::ChainCode> chain_code(ElementwiseFunction op);
  bool needs_store(size_t link, size_t run_end) const;
  void form_register_runs();
  bool conflicts(const Link& link) const;
  void run_tile(std::byte* const* bases, std::byte* scratch, int64_t first, int64_t count,
                bool prefetches) const;
  void prefetch(std::byte* const* bases, int64_t first, int64_t count) const;

  std::vector<Link> links_;
  std::vector<Operand> streams_;  // the whole operands that are worth prefetching, each once
  int64_t size_ = 0;
  int64_t columns_ = 0;
  int64_t tile_ = 0;  // in elements; whole rows if there are rows
  int64_t slot_bytes_ = 0;
  int slot_count_ = 0;
};

}  // namespace jiffy::compiler
