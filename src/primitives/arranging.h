// Putting elements in other places, where neither a view nor a gather would be as fast.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

struct ConcatParams {
  int axis;
  static constexpr std::array names = {"axis"};
};

/// Its inputs one after another along an axis, converted to the dtype that they promote to. The
/// shape rule throws unless they agree along the other axes.
class Concat final : public Family<PrimitiveKind::concat, ConcatParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return true; }
  bool is_linear() const override { return true; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array batch(const Batch& batch) const override;
};

struct RepeatParams {
  int axis;
  int64_t total;
  static constexpr std::array names = {"axis", "total"};
};

/// Each entry of input 0 along an axis, as often as its count in the vector of input 1 says. The
/// counts are int64 or bool, are not negative, and add up to `total`. Nothing checks that, so no
/// program may have a name for them.
class Repeat final : public Family<PrimitiveKind::repeat, RepeatParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int i) const override { return i == 0; }
  bool is_linear() const override { return true; }
  Reads reads(int /*i*/) const override { return reads_y; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array batch(const Batch& batch) const override;
};

struct TriangleParams {
  int64_t boundary;  // from minus the number of rows to the number of columns
  static constexpr std::array names = {"boundary"};
};

/// A copy with zeros on one side of a diagonal of the last two axes. In row i, the columns before
/// i + `boundary` are the left side.
class Triangle final : public Family<PrimitiveKind::triangle, TriangleParams> {
 public:
  constexpr Triangle(const char* name, bool keeps_left) : Family(name), keeps_left(keeps_left) {}

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return true; }
  bool is_linear() const override { return true; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array batch(const Batch& batch) const override;

  const bool keeps_left;
};

inline constexpr Concat concat_p("concat");
inline constexpr Repeat repeat_p("repeat");
inline constexpr Triangle tril_p("tril", true);
inline constexpr Triangle triu_p("triu", false);

}  // namespace jiffy::primitives
