// Checking a distribution's parameters. All checks come before the draw, so a refusal draws
// nothing.
#pragma once

#include <initializer_list>
#include <limits>

#include "jiffy/array.h"
#include "primitives/require.h"

namespace jiffy::random {

using primitives::Domain;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double above_zero = std::numeric_limits<double>::denorm_min();
inline constexpr double largest_finite = std::numeric_limits<double>::max();

// As in NumPy, a float distribution answers NaN with NaN.
inline constexpr Domain not_negative = {"must not be negative", 0, infinity, true};
inline constexpr Domain positive_number = {"must be positive", above_zero, infinity, true};
inline constexpr Domain probability = {"must be from 0 to 1", 0, 1};

/// Throws ValueError unless all of `values` are in the domain. For an array it is an op, so it
/// reads no traced value, and a compiled function checks on every call. The texts and the domain
/// must be constants.
void check(const char* operation, const char* what, const Operand& values, const Domain& domain);

/// The same for bools, which must all be true.
void require(const char* operation, const char* complaint, const Array& holds);

/// The same, but it throws OverflowError.
void require_finite(const char* operation, const char* complaint, const Array& values);

void check_real(const char* operation, const Operand& parameter);

/// Throws unless a float draw can have this dtype.
void check_float(const char* operation, DType dtype);

/// `size`, to which `shapes` must broadcast, or what they broadcast to if it is empty.
Shape fitted_shape(const char* operation, std::initializer_list<Dims> shapes, Dims size);

/// Throws unless they can meet in a call with the generator's state.
void check_devices(const char* operation, const Array& state,
                   std::initializer_list<Operand> parameters);

/// `fitted_shape` for the parameters of a draw, which must be real and pass `check_devices`.
Shape draw_shape(const char* operation, const Array& state,
                 std::initializer_list<Operand> parameters, Dims size);

/// All but the last axis of a parameter that is a vector, or a batch of them.
Dims batch_of_vectors(const char* operation, const char* what, const Array& vectors);

Array as_array(const char* operation, const Operand& parameter, DType dtype = float64);

/// How far from 1 the sum of probabilities may be, given that they may have been rounded to float32
/// on their way to a wider dtype.
double rounding_of_total(DType dtype);

}  // namespace jiffy::random
