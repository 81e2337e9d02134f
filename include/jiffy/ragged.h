// Rows of different lengths, stored without padding.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "jiffy/array.h"
#include "jiffy/detail/reduction_list.h"
#include "jiffy/indexing.h"
#include "jiffy/printing.h"

namespace jiffy {

namespace detail {
struct Checked {};
}  // namespace detail

/// An array of shape (rows, ragged, features...). Row i is `values[offsets[i]:offsets[i + 1]]`, as
/// in Arrow's lists. Like an Array it is a handle to its values; its offsets never change.
class Ragged {
 public:
  /// Shares `values`, less any that lie before the first offset or after the last.
  Ragged(const Array& values, const Array& offsets);
  static Ragged from_lengths(const Array& values, const Array& lengths);

  /// These two copy.
  static Ragged from_list(std::span<const Array> rows);
  static Ragged from_padded(const Array& padded, const Array& lengths);

  /// The rows filled up to `length`, which is the longest row's by default.
  Array to_padded(const Operand& fill = 0, std::optional<int64_t> length = {}) const;

  /// All the rows end to end, with shape (elements, features...).
  const Array& values() const { return values_; }

  /// Read-only int64, starting at 0. Like a shape, they are always on the host.
  const Array& offsets() const { return offsets_; }
  Array lengths() const;

  /// Other values in the same rows.
  Ragged with_values(Array values) const;

  int64_t row_count() const { return offsets_.size() - 1; }
  int ndim() const { return values_.ndim() + 1; }
  DType dtype() const { return values_.dtype(); }
  Dims features() const { return values_.shape().slice(1, values_.ndim()); }

  /// A view of one row.
  Array operator[](int64_t row) const;

  /// Some rows: a view for a slice with step 1, and otherwise a copy. An array holds positions, or
  /// is a mask.
  Ragged operator[](const Slice& rows) const;
  Ragged operator[](const Array& rows) const;

  /// The element at each of `positions` in the matching one of `rows`. The two broadcast.
  Array at(const Array& rows, const Array& positions) const;

  /// Each row's element at `position`, which counts from its end if negative.
  Array each_at(int64_t position) const;
  Array first() const { return each_at(0); }
  Array last() const { return each_at(-1); }

  /// A slice of each row.
  Ragged each_slice(const Slice& slice) const;

  /// The elements for which `mask`, of shape (rows, ragged), is true.
  Ragged filter(const Ragged& mask) const;

  // For the library's own use. The offsets are sound, and nothing else can write to them.
  Ragged(detail::Checked /*unused*/, Array values, const Array& offsets);

 private:
  Array values_;
  Array offsets_;
};

std::string repr(const Ragged& x, const PrintOptions& options = {});
std::ostream& operator<<(std::ostream& stream, const Ragged& x);

// The elementwise functions and operators take a Ragged too. A dense operand broadcasts as if the
// ragged axis were there, so it must have length 1 on it: (rows, 1, features) is a value per row.

// Each reduction's axes must include the ragged one, axis 1. For a reduction of the features alone,
// write `x.with_values(sum(x.values(), -1))`.

#define JIFFY_DECLARE(name, Definition) \
  Array name(const Ragged& x, const Axes& axes = {}, bool keepdims = false);
JIFFY_TOTALS(JIFFY_DECLARE)
#undef JIFFY_DECLARE

Array any(const Ragged& x, const Axes& axes = {}, bool keepdims = false);
Array all(const Ragged& x, const Axes& axes = {}, bool keepdims = false);
Array logsumexp(const Ragged& x, const Axes& axes = {}, bool keepdims = false);

/// NaN for an empty row.
Array mean(const Ragged& x, const Axes& axes = {}, bool keepdims = false);
Array var(const Ragged& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Array stddev(const Ragged& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);

/// An empty row is an error, unless there is an identity, or an `initial` value to start from.
#define JIFFY_DECLARE(name, Definition)                                     \
  Array name(const Ragged& x, const Axes& axes = {}, bool keepdims = false, \
             const std::optional<Operand>& initial = {});
JIFFY_REDUCTIONS(JIFFY_DECLARE)
#undef JIFFY_DECLARE

/// Positions within each row. Over several axes they count through those in row-major order.
Array argmax(const Ragged& x, const Axes& axes = {}, bool keepdims = false);
Array argmin(const Ragged& x, const Axes& axes = {}, bool keepdims = false);

/// Along the ragged axis or a feature.
Ragged softmax(const Ragged& x, int64_t axis = -1);
Ragged log_softmax(const Ragged& x, int64_t axis = -1);
#define JIFFY_DECLARE(name, Definition) Ragged name(const Ragged& x, int64_t axis);
JIFFY_SCANS(JIFFY_DECLARE)
#undef JIFFY_DECLARE

Ragged flip(const Ragged& x, const Axes& axes = {});

/// Axis 0 appends rows, and axis 1 joins each row to its partners.
Ragged concat(std::span<const Ragged> parts, int64_t axis = 0);

/// The last feature axis times a vector or a matrix.
Ragged matmul(const Ragged& x, const Array& y);

/// An embedding lookup: the entries along the table's first axis.
Ragged take(const Array& table, const Ragged& indices);

}  // namespace jiffy
