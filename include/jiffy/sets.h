// Distinct elements, and arrays as sets. Values come out in ascending order.
//
// Except in `isin`, the data decides the result's shape. `vmap` refuses that, and a compiled
// function that does it runs eagerly.
#pragma once

#include <optional>

#include "jiffy/array.h"

namespace jiffy {

/// A part that was not asked for is not `defined`.
struct Unique {
  Array values;
  Array indices;          // where each value first occurs
  Array inverse_indices;  // for each element, the position of its value
  Array counts;
};

struct UniqueOptions {
  bool indices = false;
  bool inverse_indices = false;
  bool counts = false;
  std::optional<int64_t> axis = {};  // Compares whole slices along it, instead of elements.
  bool equal_nan = true;             // Whether NaN elements count as one. Slices with NaN never do.
};

Unique unique(const Array& x, const UniqueOptions& options = {});

/// In these, each NaN is distinct.
Unique unique_all(const Array& x);
Unique unique_counts(const Array& x);
Unique unique_inverse(const Array& x);
Array unique_values(const Array& x);

/// Whether each of `elements` equals one of `members`, or with `invert` none of them.
Array isin(const Operand& elements, const Operand& members, bool invert = false);

struct Intersection {
  Array values;
  Array x_indices;  // where each value first occurs in the flattened array
  Array y_indices;
};

Array intersect1d(const Array& x, const Array& y);
Intersection intersect1d_with_indices(const Array& x, const Array& y);
Array union1d(const Array& x, const Array& y);
Array setxor1d(const Array& x, const Array& y);

/// The values of `x` that are not in `y`. With `assume_unique` they stay in their order.
Array setdiff1d(const Array& x, const Array& y, bool assume_unique = false);

}  // namespace jiffy
