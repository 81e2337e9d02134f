// Code outside the library, as a step of a program.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

struct HostCallbackParams {
  std::array<int64_t, 3> arguments;
  static constexpr std::array names = {"arguments"};
};

/// `compile` records it, and calls it again at each replay. The result's type is the call's.
class HostCallback : public Family<PrimitiveKind::host_callback, HostCallbackParams> {
 public:
  using Family::Family;

  /// The arrays are plain and on the host, and the GIL may be released. It calls no op.
  virtual void call_back(const Call& call, const Array& out) const = 0;

  ArrayType infer(const Call& call, int /*j*/) const override { return {call.dtype, call.shape}; }

 protected:
  ~HostCallback() = default;
};

}  // namespace jiffy::primitives
