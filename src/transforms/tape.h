// The record of a forward pass, and the backward pass over it.
//
// Cotangents belong to storages, as tracing does. A use of a view adds to the matching part of its
// storage's cotangent, and a write clears that part, both in place. So views need no rules, and a
// loop that reads or writes a few elements of a large array costs only what it touches.
#pragma once

#include <array>
#include <forward_list>
#include <span>
#include <vector>

#include "core/primitive.h"
#include "jiffy/transforms.h"
#include "transforms/arena.h"
#include "transforms/residuals.h"

namespace jiffy {

/// What a backward pass has popped or computed again.
struct Restored {
  const Array& value_of(const Snapshot& snapshot) const {
    return snapshot.is_retired() ? values.at(&snapshot) : snapshot.value();
  }

  Assembly::Values values;                         // of retired snapshots
  std::unordered_map<const Block*, Array> stacks;  // what stands for each that was emptied
};

/// A way to get back what a checkpoint has dropped.
class Recomputation {
 public:
  virtual ~Recomputation() = default;

  virtual void restore(Restored& restored) const = 0;
  virtual void drop(Restored& restored) const = 0;
};

class Tape {
 public:
  /// A traced storage.
  struct Slot {
    int64_t index;
    DType dtype;
    Device device;
    Dims shape;
  };

  /// An array that an op read or wrote.
  struct Use {
    Dims all_strides() const { return {strides, strides + shape.size()}; }

    const Slot* slot;  // null if it takes no cotangent
    Dims shape;
    const int64_t* strides;  // null if it is its whole storage
    int64_t offset;
    const Snapshot* value;  // null if no rule reads it
  };

  /// A call of a function with its own derivative.
  struct CustomCall {
    CustomVjp::Backward backward;
    std::vector<const Snapshot*> residuals;
    std::vector<Use> inputs;
    std::vector<Use> outputs;
    std::vector<std::pair<DType, Device>> output_kinds;
  };

  struct Node;

  /// The nodes of a body.
  struct Segment {
    const Node* last = nullptr;
    int64_t first_slot = 0;  // Those from here to `end_slot` are its own.
    int64_t end_slot = 0;
    std::vector<Use> inputs = {};  // the carry that a step is given
    std::vector<Use> outputs = {};
    Residuals residuals = {};
    bool has_staged_regions = false;  // Then it also pushes where the stack stood when it began.
  };

  /// A staged loop or branch, or code that only some rows of a vmap further out have taken. Any
  /// other loop or branch leaves just the nodes of its ops.
  struct Region {
    enum class Kind : uint8_t { loop, branch, rows };

    Kind kind = Kind::loop;
    const Snapshot* key = nullptr;  // how many steps it took, which branch, or which rows
    std::vector<Segment> segments = {};

    // The rest is for one that is staged.
    int64_t first_slot = 0;
    int64_t end_slot = 0;
    std::vector<Use> inputs = {};
    std::vector<Use> outputs = {};
    Array stack = {};
    const Snapshot* top = nullptr;  // where the stack stood when it ended
    std::shared_ptr<Stager> stager = {};
    bool is_in_loop = false;  // or is one
  };

  enum class Form : uint8_t {
    one_result,
    write,
    several_results,

    // These only mark a place.
    loop_start,  // of one that is in no other
    checkpoint_start,
    checkpoint_end,
  };

  struct Node {
    const Use& result() const { return results[0]; }

    const Node* previous;
    const Primitive* primitive;
    Params params;
    std::span<Use> inputs;
    std::span<Use> results;
    Form form;
    uint8_t looped_inputs =
        0;  // a bit for each of the first two that is older than all the loops round it

    // If any is set, it is all that there is to the node.
    const CustomCall* custom = nullptr;
    const Region* region = nullptr;
    const Recomputation* recomputation = nullptr;
  };

  Tape() = default;
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  const Slot* add_slot(const Array& storage);
  Use use_of(const Array& x, const Slot* slot);
  const Snapshot* save(const Array& x);

  /// A node whose uses are still to be filled in. It counts only once it is appended.
  Node* start_node(const Call& call, Form form, int result_count);
  void append(Node* node) { node->previous = std::exchange(last_node_, node); }

  void append(CustomCall call);
  void append(Region region);
  void mark(Form form, const Recomputation* recomputation = nullptr);

  /// Runs `code`, whose nodes go to `segment` and not to the tape itself.
  void record(Segment& segment, const std::function<void()>& code);

  int64_t slot_count() const { return slot_count_; }
  Snapshot* last_snapshot() const { return last_snapshot_; }
  const std::forward_list<CustomCall>& custom_calls() const { return custom_calls_; }

  /// Gives each argument's cotangent as a fresh array, from one for each output, or no array for
  /// zero.
  std::vector<Array> pull_back(std::span<const Array> cotangents) const;

  /// About the most elements of cotangents that `pull_back` holds at once.
  int64_t peak_elements() const;

  std::vector<const Slot*> arguments;
  std::vector<Use> outputs;
  bool has_control_flow = false;
  bool is_broken = false;  // by a staged body that wrote to its tracers, and then failed
  std::vector<std::weak_ptr<const Transform>> varying;  // those further out that trace an output

  const StackPlace* stack = nullptr;  // while a body is being staged
  int64_t staged_regions = 0;
  std::vector<Array> stacks;  // of its regions, unless a checkpoint has emptied them
  std::vector<std::unique_ptr<Recomputation>> recomputations;

 private:
  Dims keep(Dims dims);
  Node& append_bare(Form form);

  const uint64_t epoch_ = current_epoch;
  Arena arena_;
  std::forward_list<CustomCall> custom_calls_;
  std::forward_list<Region> regions_;
  int64_t slot_count_ = 0;
  const Node* last_node_ = nullptr;
  Snapshot* last_snapshot_ = nullptr;

  // By address. A weight that is used at every step of a loop is then saved once.
  std::array<const Snapshot*, 61> recent_snapshots_ = {};
};

}  // namespace jiffy
