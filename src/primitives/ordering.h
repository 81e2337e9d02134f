// Sorting, selecting and searching.
//
// They take every dtype, and share one order: -0.0 equals 0.0, NaN comes last in either direction,
// and complex numbers go by real part and then imaginary part. Every result is defined without
// reference to an algorithm.
#pragma once

#include "primitives/family.h"
#include "primitives/ordering_kinds.h"

namespace jiffy::primitives {

struct SortParams {
  int axis;
  Arrangement arrangement;
  int64_t k = 0;
  static constexpr std::array names = {"axis", "arrangement", "k"};
};

/// Rearranges each lane along the axis. It gives the elements, or if it `locates` their int64
/// positions in the lane. Only that one takes `Arrangement::largest`.
class Sort final : public Family<PrimitiveKind::sort, SortParams> {
 public:
  constexpr Sort(const char* name, bool locates) : Family(name), locates(locates) {}

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int /*i*/) const override { return !locates; }
  Reads reads(int /*i*/) const override { return reads_x; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;

  const bool locates;
};

struct TakeSortedParams {
  int axis;
  static constexpr std::array names = {"axis"};
};

/// `take_along_axis`, for positions that a sort has just made. So they are int64, have the array's
/// other extents, and need no check.
class TakeSorted final : public Family<PrimitiveKind::take_sorted, TakeSortedParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int i) const override { return i == 0; }
  Reads reads(int /*i*/) const override { return reads_y; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;
};

/// The elements that a sort of a real array along its last axis, which is not empty, would put at
/// some ranks. A zero loses its sign. The int64 ranks lie along the second input's last axis, whose
/// others broadcast to the first's. They are clamped to the lane.
class OrderStatistics final : public Family<PrimitiveKind::order_statistics> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  bool differentiable(int i) const override { return i == 0; }
  Reads reads(int /*i*/) const override { return reads_xy; }
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array push_forward(const Primals& at, int i, const Array& tangent) const override;
  Array batch(const Batch& batch) const override;
};

struct SearchParams {
  SearchSide side = SearchSide::left;
  bool invert = false;  // for `Answer::membership`
  static constexpr std::array names = {"side", "invert"};
};

/// Looks each element of its second input up in the first, an ascending vector. Their dtypes may
/// differ, and are compared exactly. For `Answer::place` a third input may hold the positions that
/// sort the vector; meeting one that is out of bounds is a ValueError.
class Search final : public Family<PrimitiveKind::search, SearchParams> {
 public:
  enum class Answer : uint8_t {
    place,          // An int64 count, by the side. Arbitrary, but in range, if it is not sorted.
    ascending_bin,  // The same, and it refuses a vector that does not ascend.
    monotonic_bin,  // The same, but for one that descends it counts from the other end.
    membership,     // Whether it equals an element, as a bool. NaN equals nothing.
  };

  constexpr Search(const char* name, Answer answer) : Family(name), answer(answer) {}

  bool checks_order() const {
    return answer == Answer::ascending_bin || answer == Answer::monotonic_bin;
  }

  /// What a back end calls when a check fails.
  [[noreturn]] void refuse_order() const;
  [[noreturn]] void refuse_sorter(int64_t size) const;

  ArrayType infer(const Call& call, int j) const override;
  bool may_fail(DType /*result*/) const override { return answer != Answer::membership; }
  bool runs_when_empty() const override { return checks_order(); }
  Array batch(const Batch& batch) const override;

  const Answer answer;
};

inline constexpr Sort sort_p("sort", false);
inline constexpr Sort argsort_p("argsort", true);
inline constexpr TakeSorted take_sorted_p("take_along_axis");
inline constexpr OrderStatistics order_statistics_p("quantile");
inline constexpr Search searchsorted_p("searchsorted", Search::Answer::place);
inline constexpr Search histogram_bins_p("histogram", Search::Answer::ascending_bin);
inline constexpr Search digitize_p("digitize", Search::Answer::monotonic_bin);
inline constexpr Search isin_p("isin", Search::Answer::membership);

}  // namespace jiffy::primitives
