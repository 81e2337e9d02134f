// Which nodes can run in one loop: the rule that fusion follows, and that back ends rely on.
#pragma once

#include <optional>

#include "compiler/ir.h"
#include "primitives/elementwise_functions.h"

namespace jiffy::compiler {

/// How much of the iteration space an operand covers: all of it, or it has one element for each
/// row, for each column, or in all.
enum class Extent : uint8_t { whole, per_row, per_column, single };

/// How a node goes through its operands, each of which is contiguous.
struct Access {
  Extent output;
  Extent inputs[max_arity] = {};
  unsigned scalars = 0;       // a bit for each input that is one number wherever the node runs
  bool goes_by_rows = false;  // since an input repeats along the rows or the columns
};

/// A matrix that some elementwise nodes and row reductions all go through. The first node gives its
/// size, and the first to need rows gives their length.
class IterationSpace {
 public:
  /// The limits of a group. They bound a back end's scratch memory, and the time to fuse.
  static constexpr int64_t longest_row = 4096;
  static constexpr int most_nodes = 64;

  /// Takes a node if it fits after those taken so far. After a refusal the space is of no use.
  std::optional<Access> admit(const Node& node);

  int64_t size() const { return size_; }

  /// 0 while no node needs rows.
  int64_t columns() const { return columns_; }

 private:
  // What is known of a storage that the nodes use.
  struct Use {
    const Storage* storage;
    int64_t offset;
    Extent extent;
    bool is_written = false;
    bool is_aligned = true;  // whether all its uses have that offset and extent
  };

  std::optional<Access> elementwise_access(const Node& node);
  std::optional<Access> reduction_access(const Node& node);
  bool require_columns(int64_t columns);
  bool add_use(const View& view, Extent extent, bool writes);

  int64_t size_ = 0;
  int64_t columns_ = 0;
  int node_count_ = 0;
  Device device_ = Device::host;
  detail::SmallVector<Use, 16> uses_;
};

}  // namespace jiffy::compiler
