// The mark of a gradient whose parameter the loss did not use: where PyTorch has None.
//
// It is a flag on a storage, which then counts as unused while all its elements are zero. So a
// write through another library ends it too, although nobody is told. Where only a replay or a
// device can know, as after averaging over ranks, the gradient is a view, and one more element of
// its storage says whether it was used.
#pragma once

#include <span>

#include "core/storage.h"

namespace jiffy {

namespace primitives {
class Elementwise;
}

inline bool is_marked(const Array& x) { return storage_of(x).is_marked; }

/// For an array that was just made, and whose storage holds nothing else.
inline void mark_unused(const Array& x) { storage_of(x).is_marked = true; }

/// For a marked array: a 0-d bool that says whether it counts as a gradient after all.
Array usage_of(const Array& x);

/// This reads the elements of a marked array, which a recording cannot follow.
inline bool is_unused(const Array& x) { return is_marked(x) && !usage_of(x).item<bool>(); }

/// `x` or a copy, which is unused if it is zero and the 0-d bool `usage` is false.
Array unused_unless(const Array& usage, const Array& x);

/// Made just before a result is computed from `sources`. The result is unused if they all were, and
/// it is zero.
class UnusedSources {
 public:
  explicit UnusedSources(std::span<const Array> sources);

  Array pass_to(Array result) const;

 private:
  bool are_marked_;
  Array usage_;  // none if a source is a tracer
  uint64_t start_ = 0;
};

/// `astype`, for a copy that takes the place of `x`.
Array copy_with_mark(const Array& x, DType dtype);

/// Runs `op(x, y, &out)` on a marked `out`. Scaling it, or adding another unused gradient, keeps
/// the mark, and any other write ends it.
void update_marked(const primitives::Elementwise& op, const Operand& x, const Operand& y,
                   const Array& out);

}  // namespace jiffy
