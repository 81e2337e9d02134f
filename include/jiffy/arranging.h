// Diagonals and triangles, repeating, splitting, stacking and padding. They follow NumPy.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "jiffy/array.h"

namespace jiffy {

// Diagonal 0 is the main one, and a positive one lies above it.

/// A copy with zeros above, or below, diagonal `k` of the last two axes. A vector stands for the
/// square matrix that has it in every row.
Array tril(const Array& x, int64_t k = 0);
Array triu(const Array& x, int64_t k = 0);

/// Ones on and below diagonal `k`, and zeros above it.
Array tri(int64_t rows, std::optional<int64_t> columns = {}, int64_t k = 0, DType dtype = float32);

/// A read-only view without the two axes, and with their diagonal as a last axis.
Array diagonal(const Array& x, int64_t offset = 0, int64_t axis1 = 0, int64_t axis2 = 1);

/// The sum of that diagonal, in the dtype that `sum` would give.
Array trace(const Array& x, int64_t offset = 0, int64_t axis1 = 0, int64_t axis2 = 1,
            std::optional<DType> dtype = {});

/// A matrix with the elements of `x` on diagonal `k`.
Array diagflat(const Array& x, int64_t k = 0);

/// `diagflat` of a vector, and `diagonal` of a matrix.
Array diag(const Array& x, int64_t k = 0);

/// Writes `values`, repeated if they are too few, where all indices are equal. With `wrap`, the
/// diagonal of a tall matrix starts again after skipping a row.
void fill_diagonal(const Array& x, const Operand& values, bool wrap = false);

/// Read-only views in the shape that all broadcast to. An array of that shape stays as it is.
std::vector<Array> broadcast_arrays(std::span<const Array> arrays);

/// Each entry along an axis, or of the flattened array, several times in a row. There is one count
/// for all entries, or one for each.
Array repeat(const Array& x, int64_t count, std::optional<int64_t> axis = {});
Array repeat(const Array& x, Dims counts, std::optional<int64_t> axis = {});

/// The whole of `x`, repeated along each axis. The shorter of the shape and the counts gets leading
/// ones.
Array tile(const Array& x, Dims counts);

/// A copy of any size, filled with the elements in row-major order, which start again when they run
/// out. Zeros if there are none.
Array resize(const Array& x, Dims shape);

/// A copy with the entries moved towards the end; those that fall off come back at the start.
/// Without axes it rolls the flattened array, and keeps the shape.
Array roll(const Array& x, Dims shifts, std::optional<Dims> axes = {});

// The functions down to `rot90` return views.

/// The entries along an axis. Those of a vector are 0-d copies.
std::vector<Array> unstack(const Array& x, int64_t axis = 0);

/// Equal parts. The count must divide the length.
std::vector<Array> split(const Array& x, int64_t count, int64_t axis = 0);

/// Parts whose lengths differ by 1 at most, the longer ones first.
std::vector<Array> array_split(const Array& x, int64_t count, int64_t axis = 0);

/// The parts before, between and after `positions`, which are read as a slice's bounds are.
std::vector<Array> split_at(const Array& x, Dims positions, int64_t axis = 0);

/// A vector of length n takes the shape (1, n), or (1, n, 1). A matrix gets a last axis.
Array atleast_1d(const Array& x);
Array atleast_2d(const Array& x);
Array atleast_3d(const Array& x);

/// Quarter turns, in the direction from the first axis to the second.
Array rot90(const Array& x, int64_t turns = 1, int64_t axis1 = 0, int64_t axis2 = 1);

/// Join along axis 0 after `atleast_2d`, along axis 1 (0 for vectors) after `atleast_1d`, along
/// axis 2 after `atleast_3d`, and along axis 1 with vectors as columns.
Array vstack(std::span<const Array> arrays);
Array hstack(std::span<const Array> arrays);
Array dstack(std::span<const Array> arrays);
Array column_stack(std::span<const Array> arrays);

/// An array, a number, or a list of these, nested to any depth.
struct Blocks {
  Blocks(Array x) : array(std::move(x)) {}
  Blocks(Scalar value) : number(value) {}
  template <class T>
  requires std::is_arithmetic_v<T> Blocks(T value) : number(value) {}
  Blocks(std::initializer_list<Blocks> items) : list(items) {}
  explicit Blocks(std::vector<Blocks> items) : list(std::move(items)) {}

  Array array;
  std::optional<Scalar> number;
  std::vector<Blocks> list;
};

/// Joins the innermost lists along the last axis, those around them along the one before, and so
/// on: `block({{a, b}, {c, d}})`. Blocks with too few axes get leading ones.
Array block(const Blocks& blocks);

/// What `pad` puts beside `a b c`.
enum class PadMode : uint8_t {
  constant,
  edge,         // a a | a b c | c c
  reflect,      // c b | a b c | b a
  symmetric,    // b a | a b c | c b
  wrap,         // b c | a b c | a b
  linear_ramp,  // even steps from the edge to a given value
  maximum,
  minimum,
  mean,
  median,
};

struct PadOptions {
  PadMode mode = PadMode::constant;

  /// The constants, or the ends of the ramps: broadcast to (ndim, 2). Zero if there is no array.
  Array values = {};

  /// How many entries at the start and at the end of each axis a statistic is taken of: one length
  /// for all axes, or one for each. All entries by default.
  Shape sampled_before = {};
  Shape sampled_after = {};

  /// Whether a reflection is also turned upside down about the edge's value.
  bool odd = false;
};

/// A copy with borders. Each list holds one width for all axes, or one for each. Axes are padded in
/// order, so a corner comes from the last.
Array pad(const Array& x, Dims before, Dims after, const PadOptions& options = {});

}  // namespace jiffy
