// Turns each elementwise definition into a primitive, and gives the family its rules.
#include "primitives/elementwise.h"

#include "core/element_types.h"
#include "core/fail.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "ops/elementwise/elementwise.h"
#include "primitives/functions/all.h"

namespace jiffy::primitives {
namespace {

template <class F, class... Types>
constexpr uint32_t accepted_among() {
  return ((functions::accepts<F, Types> ? 1U << detail::ordinal(dtype_of<Types>) : 0U) | ...);
}

template <class F>
constexpr Elementwise describe(const char* name, ElementwiseFunction function) {
  constexpr uint32_t dtypes =
      accepted_among<F, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                     uint64_t, float, double, Complex<float>, Complex<double>>();
  Elementwise::Description description{name,          function, F::arity, F::rule, F::field,
                                       F::on_vectors, dtypes,   {},       {}};
  // Naming the instantiation for arrays is what compiles a derivative.
  if constexpr (requires { &F::template by_x<Array, Primals>; }) {
    description.partials[0] = &F::template by_x<Array, Primals>;
  }
  if constexpr (requires { &F::template by_y<Array, Primals>; }) {
    description.partials[1] = &F::template by_y<Array, Primals>;
  }
  if constexpr (requires { &F::template by_z<Array, Primals>; }) {
    description.partials[2] = &F::template by_z<Array, Primals>;
  }
  for (size_t i = 0; i < std::size(F::reads); ++i) description.reads[i] = F::reads[i];
  return Elementwise(description);
}

}  // namespace

#define JIFFY_DESCRIBE(name, Definition) \
  describe<functions::Definition>(#name, ElementwiseFunction::name),
constinit const Elementwise elementwise_members[] = {JIFFY_ELEMENTWISE_OPS(JIFFY_DESCRIBE)};
#undef JIFFY_DESCRIBE

ArrayType Elementwise::infer(const Call& call, int /*j*/) const {
  Shape shape;
  for (int i = 0; i < is.arity; ++i) shape = broadcast_shapes(shape, call.inputs[i].shape());
  const DType exact = result_dtype(params_of(call).computed);
  return {computed_as(call.dtype) == exact ? call.dtype : exact,
          broadcasts_to(shape, call.shape) ? call.shape : Dims(shape)};
}

Array Elementwise::batch(const Batch& batch) const {
  detail::SmallVector<Array, max_arity> inputs;
  for (int i = 0; i < is.arity; ++i) inputs.push_back(batch.aligned(i, batch.row.shape.size()));
  return batch.apply(inputs, batch.row.params);
}

Array Elementwise::push_forward(const Primals& at, int i, const Array& tangent) const {
  const DType result = at.output().dtype();
  // A rule may convert the other operands to its tangent's dtype.
  const bool widens = is_complex(result) && is.field == Field::as_operands;
  return is.partials[i](widens ? astype(tangent, result, false) : tangent, at);
}

void Elementwise::pull_back(Backward& call, const Array& cotangent) const {
  for (int i = 0; i < is.arity; ++i) {
    if (call.wants(i)) call.add(i, is.partials[i](cotangent, call));
  }
}

}  // namespace jiffy::primitives

void jiffy::functions::throw_fault(Fault fault) {
#define JIFFY_MESSAGE(name, message) message,
  static constexpr const char* messages[] = {JIFFY_FAULTS(JIFFY_MESSAGE)};
#undef JIFFY_MESSAGE
  fail<ValueError>(messages[static_cast<int>(fault)]);
}
