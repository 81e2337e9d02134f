// Reading and writing through integer arrays, and finding positions.
#pragma once

#include "primitives/family.h"

namespace jiffy::primitives {

struct IndexingParams {
  int first_axis;
  AxisMask named_axes;  // the indexed axes as the user knows them, for error messages
  static constexpr std::array names = {"first_axis", "named_axes"};
};

/// What `Gather` and `Scatter` share. Input 0 holds values. The others are arrays of any integer
/// dtype, which broadcast together, and index one axis each from `first_axis` on. A negative index
/// counts from the end, and one out of range raises IndexError.
template <PrimitiveKind Kind>
class Indexing : public Family<Kind, IndexingParams> {
 public:
  using Family<Kind, IndexingParams>::Family;

  bool runs_when_empty() const override { return true; }
  bool may_fail(DType /*result*/) const override { return true; }
  bool is_linear() const override { return true; }
  bool differentiable(int i) const override { return i == 0; }
  Reads reads(int /*i*/) const override { return reads_y | reads_rest; }

 protected:
  ~Indexing() = default;
};

/// The shape that the inputs after the first broadcast to. Throws IndexError if there is none.
Shape broadcast_index_shape(Inputs inputs);

/// `indexed`, with that shape in place of the axes that they index.
Shape gathered_shape(Dims indexed, Inputs inputs, int first_axis);

/// The entries of input 0 that the indices pick, in the `gathered_shape`.
class Gather final : public Indexing<PrimitiveKind::gather> {
 public:
  using Indexing::Indexing;

  ArrayType infer(const Call& call, int j) const override;
  void pull_back(Backward& call, const Array& cotangent) const override;
  Array batch(const Batch& batch) const override;
};

/// Writes input 0, which has the target's dtype and its `gathered_shape`, where `Gather` would
/// read. Any input may overlap the target. Nothing is written if an index is out of range.
class Scatter final : public Indexing<PrimitiveKind::scatter> {
 public:
  /// What becomes of the values for one place, which come in the indices' row-major order.
  enum class Combine : uint8_t {
    last,  // The last one replaces what was there.
    add,   // Each is added in turn. Half precision is added up in float32, and rounded once.
  };

  constexpr Scatter(const char* name, Combine combine) : Indexing(name), combine(combine) {}

  ArrayType infer(const Call& call, int j) const override;
  void pull_back(Backward& call, const Array& cotangent) const override;
  void batch_in_place(const Batch& batch, const Array& target) const override;

  const Combine combine;
};

enum class OutOfRange : uint8_t { raise, wrap, clip };

constexpr const char* name_of(OutOfRange mode) {
  return mode == OutOfRange::raise ? "raise" : mode == OutOfRange::wrap ? "wrap" : "clip";
}

struct BoundIndexParams {
  int64_t size;
  OutOfRange mode;
  static constexpr std::array names = {"size", "mode"};
};

/// Integers or bools as int64 positions in [0, size). One outside is refused, taken modulo `size`
/// or moved to the nearer end, as `mode` says. With a size of 0 all are refused.
class BoundIndex final : public Family<PrimitiveKind::bound_index, BoundIndexParams> {
 public:
  constexpr BoundIndex(const char* name, bool takes_subscripts)
      : Family(name), takes_subscripts(takes_subscripts) {}

  /// What a back end calls for the first index that it refuses.
  [[noreturn]] void refuse(const MessagePart& index, int64_t size) const;

  ArrayType infer(const Call& call, int j) const override;
  bool may_fail(DType /*result*/) const override { return true; }
  Array batch(const Batch& batch) const override;

  /// Whether, in mode `raise`, an index from -size to -1 counts from the end.
  const bool takes_subscripts;
};

struct NonzeroParams {
  int64_t count;
  static constexpr std::array names = {"count"};
};

/// The coordinates of the first `count` nonzero elements in row-major order: an int64 vector for
/// each axis, of which there is at least one. If there are fewer elements, as when another thread
/// has written since they were counted, the rest are zeros. So they are always in range.
class Nonzero final : public Family<PrimitiveKind::nonzero, NonzeroParams> {
 public:
  using Family::Family;

  ArrayType infer(const Call& call, int j) const override;
  int result_count(const Call& call) const override { return call.inputs[0].ndim(); }
};

inline constexpr Gather gather_p("index");
inline constexpr Scatter scatter_p("assignment", Scatter::Combine::last);
inline constexpr Scatter stack_p("scan",
                                 Scatter::Combine::last);  // to an array that only `scan` sees
inline constexpr Scatter scatter_add_p("scatter_add", Scatter::Combine::add);
inline constexpr BoundIndex put_index_p("put", true);
inline constexpr BoundIndex choose_index_p("choose", false);
inline constexpr BoundIndex unravel_index_p("unravel_index", false);
inline constexpr BoundIndex ravel_index_p("ravel_multi_index", false);
inline constexpr Nonzero nonzero_p("nonzero");

}  // namespace jiffy::primitives

/// As in `primitives/copy.h`. None of these is given a tracer.
namespace jiffy::fast_path {

/// Each takes the element `offset` elements from the first.
Array try_read_element(const Array& x, int64_t offset);  // a copy, or no array
bool try_write_element(const Array& x, int64_t offset, const Scalar& value);

/// Counts and finds in one reading of `x`, at any size. `coordinates` has a place for each axis, or
/// just one for positions in the flattened array.
bool try_nonzero(const Array& x, std::span<Array> coordinates);

}  // namespace jiffy::fast_path
