#include "ops/random/parameters.h"

#include <algorithm>
#include <bit>

#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/op.h"
#include "jiffy/creation.h"
#include "ops/arranging/support.h"

namespace jiffy::random {
namespace {

constexpr Domain all_true = {nullptr, 1, 1};
constexpr Domain finite = {nullptr, -largest_finite, largest_finite};

[[noreturn]] void refuse(const char* operation, const char* what, const Domain& domain,
                         double value) {
  if (&domain == &finite) fail<OverflowError>(operation, ": ", what);
  if (&domain == &all_true) fail<ValueError>(operation, ": ", what);
  fail<ValueError>(operation, ": ", what, " ", domain.requirement, ", got ", value);
}

// Its parameters are the addresses of the operation's name, of the input's, and of the domain.
class CheckOp final : public Op {
 public:
  constexpr CheckOp() : Op("check_parameter") {}

  bool may_fail(DType /*result*/) const override { return true; }

  void run(const Call& call, const Array& out) const override {
    std::fill_n(elements_of<uint8_t>(out), out.size(), 1);
    if (call.inputs[0].dtype() == float32) return scan<float>(call);
    scan<double>(call);
  }

  Array batch(const Batch& batch) const override {
    return batch.apply({&batch.inputs[0], 1}, batch.row.params);
  }

 private:
  template <class T>
  static void scan(const Call& call) {
    const Domain& domain = *std::bit_cast<const Domain*>(call.params[2]);
    Array spare;
    const T* values = elements_of<T>(dense(call.inputs[0], dtype_of<T>, spare));
    const T* end = values + call.inputs[0].size();
    const T* stray = std::find_if(values, end, [domain](T x) { return !domain.contains(x); });
    if (stray == end) return;
    refuse(std::bit_cast<const char*>(call.params[0]), std::bit_cast<const char*>(call.params[1]),
           domain, *stray);
  }
};

constexpr CheckOp check_op;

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
  if (!values.is_array()) {
    const auto value = values.scalar().as<double>();
    if (!domain.contains(value)) refuse(operation, what, domain, value);
    return;
  }
  const Params params = {std::bit_cast<int64_t>(operation), std::bit_cast<int64_t>(what),
                         std::bit_cast<int64_t>(&domain)};
  apply({check_op, {&values.array()}, bool_, {}, params});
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

Shape draw_shape(const char* operation, std::initializer_list<Operand> parameters, Dims size) {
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
