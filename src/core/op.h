// LEGACY: an op with its CPU loop attached. Deleted once every one is a primitive.
#pragma once

#include "core/elements.h"
#include "core/gil.h"
#include "core/primitive.h"

namespace jiffy {

class Op : public Primitive {
 public:
  constexpr explicit Op(const char* name) : Primitive(PrimitiveKind{0}, name) {}
  ArrayType infer(const Call& call, int) const override { return {call.dtype, call.shape}; }
  std::string describe(const Params&) const override { return {}; }
  virtual void run(const Call& call, const Array& out) const = 0;
  virtual int64_t work(const Call& call, const Array& out) const;

 protected:
  ~Op() = default;
};

}  // namespace jiffy
