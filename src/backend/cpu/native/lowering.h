// Turning a unit of a program into LLVM's text.
//
// The code gives the kernels' bits, so each lower_*.cpp follows the order in which its kernels add
// and compare. A node that none of them takes, and any rare case or error, goes to the node's plan.
#pragma once

#include <deque>
#include <map>

#include "backend/cpu/native/buffers.h"
#include "backend/cpu/native/frame.h"
#include "compiler/unit.h"
#include "primitives/elementwise_functions.h"

namespace jiffy::cpu::native {

using compiler::Node;
using compiler::View;

class RowSplit;

/// Adds a function of that name, and any that it needs, to a module.
void lower(const compiler::Unit& unit, const std::string& name, Module& module);

class Lowering {
 public:
  /// How the elements of each storage, by id, ended up in vectors when the unit was last lowered.
  struct Hints {
    std::map<int, Groups> of_whole;
    std::map<int, Groups> of_chunks;
  };

  Lowering(const compiler::Unit& unit, std::string name, Emitter& out, Hints& hints);
  void lower_unit(bool may_split);

  Ref ref(const View& view);

  /// How many elements of a dtype are worth straight-line code.
  int64_t most_unrolled(DType dtype) const;

  /// The same for one round of a loop over a larger array.
  int64_t tile_size(DType dtype) const { return int64_t{4} * packer.lanes_of(dtype); }

  /// Whether `apply` takes the function.
  bool can_apply(ElementwiseFunction function, DType computed);
  bool is_cheap(ElementwiseFunction function, DType computed);

  /// The operands have the dtypes that the function takes.
  Elements apply(ElementwiseFunction function, DType computed,
                 const std::vector<Elements>& operands);
  Reg multiply_add(Reg a, Reg b, Reg c);

  /// Converts and broadcasts. They may overlap only if they are small.
  void copy(const Ref& to, const Ref& from);

  /// Where the condition holds, the node's plan would throw.
  void fail_if(Reg condition, const Node& node);

  /// Where it holds, the node's plan makes its results anew.
  void redo_if(Reg condition, const Node& node);

  /// The length of the axis that a gather or a scatter picks from with its input `i`.
  Reg indexed_extent(const Node& node, int i, int64_t known);

  /// Calls a function of `Frame`, and leaves if it says to.
  void call_frame(size_t function_offset, std::initializer_list<Reg> arguments);

  /// Runs `code` on tiles, as `Buffers::for_each_tile` does, but on several threads.
  void share_tiles(const Refs& refs, int written, int axes, int64_t most,
                   const Buffers::TileCode& code);

  /// Whether nothing may be left to a plan, since only some rows are being computed.
  bool is_split() const { return split_ != nullptr; }
  const RowSplit* split() const { return split_; }

  Reg frame_field(size_t offset, Type type);

  /// For a fused group: its region's storages become those of its views, or stay in registers.
  void enter_group(const Node& group);
  void lower_nodes(std::span<const Node> nodes);

  /// Whether loads may be put off to the end of the region.
  bool is_in_region() const { return region_depth_ > 0; }

  /// A buffer of its own for memory at a given address.
  Ref borrow(Reg address, DType dtype, Dims shape);

  Emitter& out;
  Packer packer;
  Buffers buffers;

 private:
  friend class RowSplit;

  struct Binding {
    Buffer* buffer;
    int64_t offset = 0;
  };

  // The buffers that a loop or a branch changes, whose registers must agree where paths meet.
  class Changing;

  void begin_function(const std::string& name);
  const std::optional<compiler::scalar::Program>& program_for(ElementwiseFunction function,
                                                              DType computed);
  void find_memory_residents();
  Binding binding_of(const compiler::Storage& storage);
  Buffer& add_buffer(const compiler::Storage& storage);
  Ref whole(Buffer& buffer) const;
  std::function<Reg()> stack_room(int64_t bytes);
  void call_plan(const Node& node);
  bool try_lower(const Node& node);

  // These are in lower_control.cpp.
  void lower_loop(const Node& node, bool starts);
  void lower_branch(const Node& node);
  void lower_region(const compiler::Region& region, const Node& node, std::span<const View> given);
  Reg after_pause(Reg budget);

  const compiler::Unit& unit_;
  const std::string name_;
  Hints& all_hints_;
  std::map<int, Groups>* hints_ = &all_hints_.of_whole;
  std::deque<Buffer> buffers_;
  std::unordered_map<const compiler::Storage*, Binding> bindings_;
  std::set<const compiler::Storage*> memory_residents_;
  std::map<std::pair<ElementwiseFunction, DType>, std::optional<compiler::scalar::Program>>
      programs_;
  Reg budget_;  // of work, until the next pause
  int loop_depth_ = 0;
  int region_depth_ = 0;
  int function_count_ = 0;
  RowSplit* split_ = nullptr;
};

/// With more elements a plan's own set-up is lost in its work.
inline constexpr int64_t most_elements = 8192;

/// Whether machine code computes with such numbers itself.
inline bool is_native(DType dtype) {
  return !is_complex(dtype) && dtype != float16 && dtype != bfloat16;
}

// Each says whether it took the node, and otherwise has emitted nothing.
bool lower_copy(Lowering& to, const Node& node);
bool lower_elementwise(Lowering& to, const Node& node);
bool lower_fused(Lowering& to, const Node& node);
bool lower_concat(Lowering& to, const Node& node);
bool lower_triangle(Lowering& to, const Node& node);
bool lower_require(Lowering& to, const Node& node);
bool lower_require_range(Lowering& to, const Node& node);
bool lower_reduction(Lowering& to, const Node& node);
bool lower_softmax(Lowering& to, const Node& node);
bool lower_norm_repair(Lowering& to, const Node& node);
bool lower_matmul(Lowering& to, const Node& node);
bool lower_short_dots(Lowering& to, const Node& node);
bool lower_gather(Lowering& to, const Node& node);
bool lower_scatter(Lowering& to, const Node& node);
bool lower_linalg(Lowering& to, const Node& node);
bool lower_draw(Lowering& to, const Node& node);
bool lower_pop(Lowering& to, const Node& node);
bool lower_push(Lowering& to, const Node& node);

/// The elementwise node's function of operands that have any dtypes, as the node's own dtype.
Elements apply_node(Lowering& to, const Node& node, std::vector<Elements> operands);

bool can_reduce_rows(Lowering& to, const Node& node, int64_t length);

/// Of rows of `length` elements, by the row reduction that the node is.
Elements reduce_rows(Lowering& to, const Node& node, const Elements& rows, int64_t length);

}  // namespace jiffy::cpu::native
