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
#include "core/write_watcher.h"
#include "jiffy/transforms.h"
#include "transforms/arena.h"

namespace jiffy {

/// An array's elements as they were at one moment. They are copied only if they are about to be
/// overwritten, or at once if another library could overwrite them unseen.
class Snapshot final : public Watcher {
 public:
  /// `earlier`, if given, is a copied snapshot of the same elements.
  Snapshot(const Array& x, Snapshot* previous, const Snapshot* earlier);
  ~Snapshot() { stop_watching(); }

  const Array& value() const { return is_copied() ? copy_ : watched(); }
  bool is_copied() const { return copied_.load(std::memory_order_acquire); }

  Snapshot* const previous;

 private:
  bool before_change(const Array* target) override;

  Array copy_;
  std::atomic<bool> copied_{false};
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

  enum class Form : uint8_t { one_result, write, several_results };

  struct Node {
    const Use& result() const { return results[0]; }

    const Node* previous;
    const Primitive* primitive;
    Params params;
    std::span<Use> inputs;
    std::span<Use> results;
    Form form;
    const CustomCall* custom;  // if set, all that there is to the node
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
  const std::forward_list<CustomCall>& custom_calls() const { return custom_calls_; }

  /// Gives each argument's cotangent as a fresh array, from one for each output, or no array for
  /// zero.
  std::vector<Array> pull_back(std::span<const Array> cotangents) const;

  /// About the most elements of cotangents that `pull_back` holds at once.
  int64_t peak_elements() const;

  std::vector<const Slot*> arguments;
  std::vector<Use> outputs;

 private:
  Dims keep(Dims dims);

  const uint64_t epoch_ = current_epoch;
  Arena arena_;
  std::forward_list<CustomCall> custom_calls_;
  int64_t slot_count_ = 0;
  const Node* last_node_ = nullptr;
  Snapshot* last_snapshot_ = nullptr;

  // By address. A weight that is used at every step of a loop is then saved once.
  std::array<const Snapshot*, 61> recent_snapshots_ = {};
};

}  // namespace jiffy
