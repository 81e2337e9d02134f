// Checks on values that work under every transform.
#pragma once

#include <cstring>

#include "core/batch.h"
#include "ops/strided.h"

namespace jiffy {

/// Throws unless every element of a bool array is true. It is an op, so `vmap` checks each row and
/// a compiled function each call, where reading the answer would fail or keep the function eager.
template <class Exception = ValueError>
class Requirement final : public Op {
 public:
  constexpr Requirement(const char* operation, const char* complaint)
      : Op(operation), complaint_(complaint) {}

  void operator()(const Array& holds) const { apply({*this, {&holds}, bool_, {}}); }

  void run(const Call& call, const Array& out) const override {
    Array spare;
    const Array& holds = dense(call.inputs[0], bool_, spare);
    if (std::memchr(bytes_of(holds), 0, holds.size()) != nullptr) {
      fail<Exception>(name, ": ", complaint_);
    }
    std::memset(bytes_of(out), 1, out.size());
  }

  bool may_fail(DType /*result*/) const override { return true; }
  Array batch(const Batch& batch) const override { return batch.apply({&batch.inputs[0], 1}, {}); }

 private:
  const char* complaint_;
};

}  // namespace jiffy
