// The family of reductions and prefix scans. functions/reductions.h defines the members.
#pragma once

#include <optional>

#include "primitives/elementwise_functions.h"
#include "primitives/family.h"
#include "primitives/reduction_kinds.h"
#include "primitives/segments.h"

namespace jiffy::primitives {

struct ReductionParams {
  AxisMask axes;
  DType computed;  // The input is read as this, which is never half precision.
  bool keepdims;
  static constexpr std::array names = {"axes", "computed", "keepdims"};
};

/// A past reduction, along axes or in segments, as its derivative sees it. A group is the elements
/// that went into one result. Every array here, and the derivative's `g`, broadcasts against `x`.
class Reduced {
 public:
  virtual const Array& x() const = 0;
  virtual Array output() const = 0;

  /// The sum of `y`, which has the shape of `x`, over each group.
  virtual Array total(const Array& y) const = 0;

  /// For each element, the product of the rest of its group.
  virtual Array product_of_others() const = 0;

 protected:
  ~Reduced() = default;
};

/// A reduction applies `term` to each element, and joins those along the axes with `combine`, in an
/// order that depends only on the input's layout. A scan joins them in turn along its one axis, and
/// keeps each result; it carries float32 in float64. For the others, see `locates`.
class Reduction final : public Family<PrimitiveKind::reduction, ReductionParams> {
 public:
  /// `g` times the derivative by each element.
  using Derivative = Array (*)(const Array& g, const Reduced& at);

  /// What its definition says.
  struct Description {
    const char* name;
    ReductionKind kind;
    ElementwiseFunction combine;
    std::optional<ElementwiseFunction> term;
    std::optional<int> identity;
    DTypeRule rule;
    bool widens;
    uint32_t dtypes;  // a bit, by ordinal, for each that may be `computed`
    Derivative derivative;
    Reads reads;
    const char* doc;  // null if it is private
    const char* alias;
    const char* standard_name;
    const char* standard_doc;
  };

  constexpr explicit Reduction(const Description& description)
      : Family(description.name), is(description), in_segments(*this, description.name) {}

  /// The parameter `computed` for an input of this dtype. Throws TypeError if there is none.
  DType computed_for(DType input) const {
    const DType dtype = input == float16 || input == bfloat16 ? float32 : input;
    return computes_in(dtype) ? dtype : converted_for(input);
  }

  /// The identity, or 0 if there is none, as an element of `dtype`.
  Scalar identity_in(DType dtype) const;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int i) const override;
  Reads reads(int i) const override;
  void pull_back(Backward& call, const Array& cotangent) const override;
  bool is_linear() const override { return is.combine == ElementwiseFunction::add && !is.term; }
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;

  /// The rules of a scan that is not linear, at an input `x` that is not empty.
  Array scan_cotangent(const Array& x, int64_t axis, const Array& g) const;
  Array scan_tangent(const Array& x, int64_t axis, const Array& tangent) const;

  const Description is;
  const SegmentReduction in_segments;

 private:
  bool computes_in(DType dtype) const { return (is.dtypes >> detail::ordinal(dtype) & 1) != 0; }
  DType converted_for(DType input) const;
};

#define JIFFY_DECLARE(name, Definition) extern constinit const Reduction name##_p;
JIFFY_REDUCTIONS_AND_SCANS(JIFFY_DECLARE)
#undef JIFFY_DECLARE

/// `any` and `argmax`, of which rows of a vmap are active (transforms/row_mask.h).
extern constinit const Reduction in_any_row_p, first_row_p;

/// By kind.
extern constinit const Reduction* const reductions[static_cast<int>(ReductionKind::count)];

}  // namespace jiffy::primitives

namespace jiffy {

DType reduced_dtype(ReductionKind kind, DType computed);

Shape reduced_shape(Dims shape, AxisMask axes, bool keepdims);

/// How many elements go into each result.
int64_t reduced_count(Dims shape, AxisMask axes);

/// A result of a past reduction along `axes`, or its cotangent, with those axes put back.
Array with_reduced_axes(const Array& result, const Primals& at, AxisMask axes);

/// For each element, the product of the others along `axes`.
Array product_of_others(const Array& x, AxisMask axes);

}  // namespace jiffy
