// Which eigenvalues or singular values are too close together to determine their vectors.
#pragma once

#include "jiffy/array.h"

namespace jiffy::linalg {

/// Bool arrays with an element for each value.
struct Ties {
  Array near;   // Rounding would spoil the derivative of its vector.
  Array exact;  // It equals another, but for its last bits. Such a value is also in `near`.
};

/// What a value of 0 is tied with, besides other zeros.
enum class Zero : uint8_t {
  ordinary,
  kink,          // Its own negative, but only if it is exactly 0.
  undetermined,  // The zeros that go with the vectors of the longer side.
};

/// For the sorted values of a stack of matrices `x`, and square matrices with their vectors for
/// columns. The program sees both rounded to `shown`.
Ties find_ties(const Array& x, const Array& values, const Array& vectors, DType shown,
               Zero zero = Zero::ordinary);

/// How small a gap, as a fraction of the matrix's size, is lost in a decomposition's rounding.
double least_gap(DType computed);

}  // namespace jiffy::linalg
