// The family of ops that give a value, found without derivatives, better ones than its steps have.
#pragma once

#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/op.h"

namespace jiffy {

/// It returns a copy of its second input, and is differentiable in its first. All the inputs are
/// stacks with the same leading axes.
class KnownValueOp : public Op {
 public:
  using Op::Op;

  void run(const Call& call, const Array& out) const override {
    copy_elements(out, call.inputs[1]);
  }

  bool differentiable(int i) const override { return i == 0; }
  Reads reads(int /*i*/) const override { return reads_x; }

  Array batch(const Batch& batch) const override {
    detail::SmallVector<Array, 3> inputs;
    for (int i = 0; i < batch.inputs.size(); ++i) inputs.push_back(batch.expanded(i));
    return batch.apply(inputs, batch.row.params);
  }

 protected:
  ~KnownValueOp() = default;
};

}  // namespace jiffy
