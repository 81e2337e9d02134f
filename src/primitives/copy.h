// Copies: on one device, and between two.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

/// Broadcasts its one input to the call's shape, and converts it to the call's dtype. The two may
/// overlap. A subclass may give the values another derivative, and further inputs for its rules,
/// which a back end ignores.
class Copy : public Family<PrimitiveKind::copy> {
 public:
  constexpr explicit Copy(const char* name, bool passes_gradient = true)
      : Family(name), passes_gradient_(passes_gradient) {}

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return passes_gradient_; }
  void pull_back(Backward& call, const Array& cotangent) const override { call.add(0, cotangent); }
  bool is_linear() const override { return true; }
  Array batch(const Batch& batch) const override;

 private:
  bool passes_gradient_;
};

/// The same into an existing array, whose old contents then no longer matter.
class Assign final : public Copy {
 public:
  using Copy::Copy;

  void pull_back(Backward& call, const Array& cotangent) const override;
  void batch_in_place(const Batch& batch, const Array& target) const override;
};

struct TransferParams {
  Device from;
  static constexpr std::array names = {"from"};
};

/// Copies a contiguous array to the call's device, which is another.
class Transfer final : public Family<PrimitiveKind::transfer, TransferParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool is_transfer() const override { return true; }
  bool differentiable(int /*i*/) const override { return true; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;
};

inline constexpr Copy copy_p("copy");
inline constexpr Copy fill_p("full");
inline constexpr Copy stop_gradient_p("stop_gradient", false);
inline constexpr Assign assign_p("assignment");
inline constexpr Transfer transfer_p("transfer");

}  // namespace jiffy::primitives

/// Ways round `apply` for small, plain arrays on the host, which the CPU back end defines. Each
/// does nothing, and says so, in any other case or if something must see the call.
namespace jiffy::fast_path {

bool try_assign(const char* operation, const Array& target, const Array& source);

/// This takes any size, since fresh pages need not be touched to hold zeros.
bool try_zeros(Dims shape, DType dtype, Array& result);

bool try_full(const char* operation, Dims shape, DType dtype, const Scalar& value, Array& result);

}  // namespace jiffy::fast_path
