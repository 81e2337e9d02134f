#include "primitives/copy.h"

#include "jiffy/creation.h"
#include "ops/copy.h"
#include "ops/transfers.h"

namespace jiffy::primitives {

ArrayType Copy::infer(const Call& call, int /*j*/) const {
  const Dims from = call.inputs[0].shape();
  return {call.dtype, broadcasts_to(from, call.shape) ? call.shape : from};
}

Array Copy::batch(const Batch& batch) const {
  const Array rows = batch.aligned(0, batch.row.shape.size());
  return batch.apply({&rows, 1}, {});
}

void Assign::pull_back(Backward& call, const Array& cotangent) const {
  const Array written = call.wants(0) ? copy(cotangent) : Array();
  overwrite(name, cotangent, 0);
  if (call.wants(0)) call.add(0, written);
}

void Assign::batch_in_place(const Batch& batch, const Array& target) const {
  overwrite(name, target, batch.aligned(0, batch.row.shape.size()));
}

ArrayType Transfer::infer(const Call& call, int /*j*/) const {
  return {call.inputs[0].dtype(), call.inputs[0].shape()};
}

void Transfer::pull_back(Backward& call, const Array& cotangent) const {
  call.add(0, to_device(cotangent, params_of(call).from));
}

Array Transfer::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  return to_device(tangent, device_of(at.output()));
}

Array Transfer::batch(const Batch& batch) const {
  return to_device(batch.inputs[0], batch.row.device);
}

}  // namespace jiffy::primitives
