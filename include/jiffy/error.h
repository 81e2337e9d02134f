// The exceptions that Jiffy throws. Python raises the exception of the same name.
#pragma once

#include <stdexcept>

namespace jiffy {

/// The base of them all. An operation that throws leaves its operands unchanged.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Shapes that do not fit, or another argument of the right type with a wrong value.
struct ValueError : Error {
  using Error::Error;
};

/// A dtype that the operation does not take.
struct TypeError : Error {
  using Error::Error;
};

/// An index out of range, or of the wrong kind.
struct IndexError : Error {
  using Error::Error;
};

/// An axis out of range.
struct AxisError : ValueError {
  using ValueError::ValueError;
};

/// A matrix that is singular or not positive definite, or a factorisation that did not converge.
struct LinAlgError : ValueError {
  using ValueError::ValueError;
};

/// A scalar that does not fit the array's dtype.
struct OverflowError : Error {
  using Error::Error;
};

/// The system refused an allocation.
struct MemoryError : Error {
  using Error::Error;
};

/// Something that a transform such as `grad` cannot do correctly. The message gives the remedy.
struct TransformError : Error {
  using Error::Error;
};

}  // namespace jiffy
