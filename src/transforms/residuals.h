// What one step of a staged loop, or a staged branch, keeps for the backward pass.
#pragma once

#include "transforms/assembly.h"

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
  /// Pushes those from `last` back to `before`, which are then retired.
  void push(Snapshot* last, const Snapshot* before, const StackPlace& place);

  /// Gives each the value that it had in the last run not yet popped.
  void pop(const StackPlace& place, Assembly::Values& values) const;

 private:
  struct Pushed {
    DType dtype;
    Shape shape;
    std::optional<std::string> bytes = {};  // of a small constant, which is not on the stack
  };

  Assembly assembly_;
  std::vector<Pushed> pushed_;
};

}  // namespace jiffy
