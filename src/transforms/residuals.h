// What one step of a staged loop, or a staged branch, keeps for the backward pass.
#pragma once

#include <unordered_map>

#include "core/transform.h"
#include "transforms/snapshot.h"

namespace jiffy {

/// A `ByteStack`'s handle, and a 0-d int64 position in it.
struct StackPlace {
  void push(const Array& x) const;
  Array pop(DType dtype, Dims shape) const;

  Array stack;
  Array position;
};

/// The snapshots of a dry run whose values differ from one run of its body to the next.
class Residuals {
 public:
  using Values = std::unordered_map<const Snapshot*, Array>;

  /// Pushes those from `last` back to `before`, which are then no longer watched.
  void push(Snapshot* last, const Snapshot* before, const StackPlace& place);

  /// Gives each the value that it had in the last run not yet popped.
  void pop(const StackPlace& place, Values& values) const;

 private:
  // A plain array's type, or the parts of a tracer.
  struct Structure {
    DType dtype;
    Shape shape;
    std::optional<std::string> bytes = {};  // of a small constant, which is not pushed
    std::shared_ptr<Transform> transform = {};
    std::vector<Structure> parts = {};
  };

  // Whole storages are kept, since the strides of a view can decide the last bits of an op on it.
  struct Part {
    const Snapshot* snapshot;
    size_t storage;
    int64_t offset;
    Shape shape;
    Shape strides;
  };

  static Structure push_whole(const Array& x, const StackPlace& place);
  static Array pop_whole(const Structure& structure, const StackPlace& place);

  std::vector<Structure> storages_;
  std::vector<Part> parts_;
};

}  // namespace jiffy
