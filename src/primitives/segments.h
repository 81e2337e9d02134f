// Primitives that work along the first axis of an array, in segments.
//
// Their last input marks the segments out. It is a contiguous int64 vector of offsets that start at
// 0, never decrease and end at the length of that axis. Segment i is from offset i to offset i + 1.
// No transform traces it, and a back end need not check it.
#pragma once

#include <array>
#include <string_view>

#include "primitives/family.h"

namespace jiffy::primitives {

class Reduction;

struct SegmentReductionParams {
  DType computed;  // as for the dense one
  static constexpr std::array names = {"computed"};
};

/// Does in each segment what `dense` does along the first axis of a whole array. A reduction gives
/// an entry for each segment, which for an empty one is the identity, or 0 if there is none.
///
/// Each `Reduction` holds its own as `in_segments`. Its derivative is the dense one's. Those of
/// products, and of scans that are not linear, read the offsets and take one segment at a time.
class SegmentReduction final
    : public Family<PrimitiveKind::segment_reduction, SegmentReductionParams> {
 public:
  constexpr SegmentReduction(const Reduction& dense, std::string_view dense_name)
      : Family(static_cast<const char*>(full_name_)), dense(dense) {
    char* next = full_name_ + std::string_view("segment_").size();
    for (const char letter : dense_name.substr(0, longest_name)) *next++ = letter;
  }

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int i) const override;
  Reads reads(int i) const override;
  void pull_back(Backward& call, const Array& cotangent) const override;
  bool is_linear() const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;

  const Reduction& dense;

 private:
  static constexpr size_t longest_name = 31;

  char full_name_[sizeof "segment_" + longest_name] = "segment_";
};

/// Copies entries of its first input's first axis.
class SegmentCopy final : public Family<PrimitiveKind::segment_copy> {
 public:
  enum class Pattern : uint8_t {
    broadcast,  // Entry i fills segment i. The result's length is the call's.
    flip,       // Each segment is reversed.
    // These two have a permutation, `order`, in place of the offsets.
    permute,    // result[i] = x[order[i]]
    unpermute,  // result[order[i]] = x[i]
  };

  constexpr SegmentCopy(const char* name, Pattern pattern) : Family(name), pattern(pattern) {}

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int i) const override { return i == 0; }
  Reads reads(int /*i*/) const override { return reads_y; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  bool is_linear() const override { return true; }
  Array batch(const Batch& batch) const override;

  /// With `length` entries in the result.
  Array operator()(const Array& x, const Array& offsets, int64_t length) const;

  const Pattern pattern;
};

/// The sum of weights[i] * values[i, j] * per_row[segment of i, j] is linear in each of its three
/// parts. A member gives the derivative by one part from the other two, so each one's transposes
/// are the other members. The inputs are those two, in this order, and the offsets. They are
/// converted to their common dtype, which is float32 or float64.
class SegmentProduct final : public Family<PrimitiveKind::segment_product> {
 public:
  enum class Part : uint8_t { weights, values, per_row };

  constexpr SegmentProduct(const char* name, Part result) : Family(name), result(result) {}

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int i) const override { return i < 2; }
  Reads reads(int i) const override { return (i == 0 ? reads_y : reads_x) | reads_rest; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;

  const Part result;
};

inline constexpr SegmentCopy segment_broadcast_p("segment_broadcast",
                                                 SegmentCopy::Pattern::broadcast);
inline constexpr SegmentCopy segment_flip_p("segment_flip", SegmentCopy::Pattern::flip);
inline constexpr SegmentCopy permute_p("permute", SegmentCopy::Pattern::permute);
inline constexpr SegmentCopy unpermute_p("unpermute", SegmentCopy::Pattern::unpermute);

inline constexpr SegmentProduct segment_dot_p("segment_dot", SegmentProduct::Part::weights);
inline constexpr SegmentProduct segment_outer_p("segment_outer", SegmentProduct::Part::values);
inline constexpr SegmentProduct segment_weighted_sum_p("segment_weighted_sum",
                                                       SegmentProduct::Part::per_row);

}  // namespace jiffy::primitives
