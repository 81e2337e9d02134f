// One use of a primitive, and `apply`, through which every one passes.
#pragma once

#include <span>

#include "core/device.h"
#include "core/params.h"
#include "core/storage.h"

namespace jiffy {

class Primitive;

/// The arrays that a primitive reads, borrowed from the caller.
class Inputs {
 public:
  using List = detail::SmallVector<const Array*, 6>;

  Inputs() = default;
  Inputs(const Array* const* first, int count) : first_(first), count_(count) {}
  Inputs(std::initializer_list<const Array*> arrays)
      : Inputs(arrays.begin(), static_cast<int>(arrays.size())) {}
  Inputs(const List& arrays) : Inputs(arrays.data(), arrays.size()) {}

  static List list_of(std::span<const Array> arrays) {
    List list;
    for (const Array& x : arrays) list.push_back(&x);
    return list;
  }

  int size() const { return count_; }
  const Array& operator[](int i) const { return *first_[i]; }

 private:
  const Array* const* first_ = nullptr;
  int count_ = 0;
};

/// The arrays that it writes: its fresh results, which are contiguous, or the target of a write.
using Outputs = std::span<const Array>;

using Results = detail::SmallVector<Array, 4>;

/// One checked use of a primitive. It borrows everything.
struct Call {
  /// The same call on other arrays of the same types.
  Call with(Inputs others) const { return {primitive, others, dtype, shape, params, device}; }

  const Primitive& primitive;
  Inputs inputs;
  DType dtype;  // of the result. Several results have theirs from `Primitive::infer`.
  Dims shape;
  Params params = {};
  Device device = Device::host;  // of the results, unless an input is off the host
};

/// Runs a call into a fresh array, or hands it to the innermost transform that traces an input.
Array apply(const Call& call);

/// The same on an existing array of the call's shape and dtype.
void apply_in_place(const Call& call, const Array& target);

/// The same for a primitive with several results.
Results apply_all(const Call& call);

}  // namespace jiffy
