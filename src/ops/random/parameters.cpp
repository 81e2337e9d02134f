#include "ops/random/parameters.h"

#include "core/backend.h"
#include "ops/arranging/axes_and_operands.h"

namespace jiffy::random {
namespace {

constexpr Domain all_true = {nullptr, 1, 1};
constexpr Domain finite = {nullptr, -largest_finite, largest_finite, false, true};

void include_shape(const char* operation, Shape& shape, Dims other) {
  if (!other.empty() && !broadcast_with(shape, other)) {
    fail<ValueError>(operation, ": cannot broadcast shapes ", shape, " and ", other);
  }
}

Shape fitted_to(const char* operation, Shape shape, Dims size) {
  if (!size.empty()) {
    if (!broadcasts_to(shape, size)) {
      fail<ValueError>(operation, ": parameters of shape ", shape, " do not fit size ", size);
    }
    shape = size;
  }
  checked_element_count(operation, shape, float64);
  return shape;
}

}  // namespace

void check(const char* operation, const char* what, const Operand& values, const Domain& domain) {
  const primitives::Constraint constraint = {operation, what, &domain};
  if (values.is_array()) {
    primitives::require_range_p.bind({&values.array()}, bool_, {}, {constraint});
  } else if (const auto value = values.scalar().as<double>(); !domain.contains(value)) {
    constraint.refuse(value);
  }
}

void require(const char* operation, const char* complaint, const Array& holds) {
  check(operation, complaint, holds, all_true);
}

void require_finite(const char* operation, const char* complaint, const Array& values) {
  check(operation, complaint, values, finite);
}

void check_real(const char* operation, const Operand& parameter) {
  if (is_complex(parameter.dtype())) {
    fail<TypeError>(operation, ": the parameters must be real, got ", parameter.dtype());
  }
}

void check_float(const char* operation, DType dtype) {
  if (dtype != float32 && dtype != float64) {
    fail<TypeError>(operation, ": cannot draw dtype ", dtype);
  }
}

Shape fitted_shape(const char* operation, std::initializer_list<Dims> shapes, Dims size) {
  Shape shape;
  for (const Dims other : shapes) include_shape(operation, shape, other);
  return fitted_to(operation, std::move(shape), size);
}

void check_devices(const char* operation, const Array& state,
                   std::initializer_list<Operand> parameters) {
  for (const Operand& parameter : parameters) {
    if (parameter.is_array()) check_readable_on(operation, parameter.array(), device_of(state));
  }
}

Shape draw_shape(const char* operation, const Array& state,
                 std::initializer_list<Operand> parameters, Dims size) {
  check_devices(operation, state, parameters);
  Shape shape;
  for (const Operand& parameter : parameters) {
    check_real(operation, parameter);
    include_shape(operation, shape, parameter.shape());
  }
  return fitted_to(operation, std::move(shape), size);
}

Dims batch_of_vectors(const char* operation, const char* what, const Array& vectors) {
  check_real(operation, vectors);
  if (vectors.ndim() == 0 || vectors.shape().back() == 0) {
    fail<ValueError>(operation, ": ", what, " needs a last axis that is not empty, but has shape ",
                     vectors.shape());
  }
  return vectors.shape().slice(0, vectors.ndim() - 1);
}

Array as_array(const char* operation, const Operand& parameter, DType dtype) {
  return arranging::array_of(operation, parameter, dtype);
}

double rounding_of_total(DType dtype) {
  return dtype == bfloat16 ? 0x1p-6 : dtype == float16 ? 0x1p-9 : 0x1p-17;
}

}  // namespace jiffy::random
