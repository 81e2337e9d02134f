// Giving a value that was found without derivatives better ones than its steps have.
#pragma once

#include "primitives/copy.h"

namespace jiffy::primitives {

/// Copies its first input, and is differentiable in its second. All the inputs are stacks with the
/// same leading axes.
class KnownValue : public Copy {
 public:
  constexpr explicit KnownValue(const char* name) : Copy(name) {}

  Array attach(Inputs inputs, const Params& params = {}) const {
    return apply({*this, inputs, inputs[0].dtype(), inputs[0].shape(), params});
  }

  bool differentiable(int i) const override { return i == 1; }
  Reads reads(int /*i*/) const override { return reads_y; }
  bool is_linear() const override { return false; }

  Array batch(const Batch& batch) const override {
    detail::SmallVector<Array, 6> inputs;
    for (int i = 0; i < batch.inputs.size(); ++i) inputs.push_back(batch.expanded(i));
    return batch.apply(inputs, batch.row.params);
  }

 protected:
  ~KnownValue() = default;
};

}  // namespace jiffy::primitives
