// From operands to a call: the fast path, and the general rules for shapes and dtypes.
#include "ops/elementwise/family.h"

#include <algorithm>
#include <limits>

#include "core/batch.h"
#include "core/element.h"
#include "core/profiler.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "core/watcher.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "kernels/table.h"
#include "ops/copy.h"
#include "ops/training/unused.h"

namespace jiffy {
namespace {

using kernels::DTypeRule;
using kernels::max_arity;
using Operands = std::span<const Operand* const>;

bool is_dense_and_plain(const Array& x) { return x.is_contiguous() && !is_traced(x); }

// Puts a scalar in `element`, if it adopts `dtype` without fuss.
[[gnu::always_inline]] inline bool store_immediate(const Scalar& value, DType dtype,
                                                   void* element) {
  if (is_complex(value.dtype()) && !is_complex(dtype)) return false;
  if (dtype == float32) {
    *static_cast<float*>(element) = value.as<float>();
  } else if (dtype == float64) {
    *static_cast<double*>(element) = value.as<double>();
  } else if (category_of(value.dtype()) <= category_of(dtype) && fits(value, dtype) &&
             (!value.has_own_width() || value.dtype() == dtype)) {
    store_scalar("", value, dtype, element);
  } else {
    return false;
  }
  return true;
}

// The common case: small, plain, contiguous arrays of one dtype and shape, and scalars. It goes
// straight to the kernel. Returns false, having done nothing, in any other case.
template <bool IsProfiled, int Arity>
[[gnu::always_inline]] inline bool try_fast_path(const ElementwiseOp& op,
                                                 const Operand* const (&operands)[Arity],
                                                 const Array* out, Array& result) {
  const int first_value = Arity == 3 && op.is.rule == DTypeRule::selection ? 1 : 0;
  const Array* model = nullptr;  // the array that gives the shape
  const Array* typical = nullptr;
#pragma GCC unroll 3
  for (int i = 0; i < Arity; ++i) {
    if (!operands[i]->is_array()) continue;
    const Array& x = operands[i]->array();
    if (model == nullptr || model->ndim() == 0) model = &x;
    if (i >= first_value) typical = &x;
  }
  if (typical == nullptr || (IsProfiled ? bars_short_cuts() : is_hooked()) ||
      model->size() > ElementwiseOp::small_size)
    return false;
  const DType dtype = typical->dtype();
  // There is no loop for a dtype that the op would first promote.
  const kernels::ElementwiseLoop loop = kernels::elementwise_loop(op.is.kernel, dtype);
  if (loop == nullptr) return false;

  const void* in[Arity];
  alignas(8) std::byte immediates[Arity][max_itemsize];
  unsigned scalars = 0;
#pragma GCC unroll 3
  for (int i = 0; i < Arity; ++i) {
    const DType wanted = i < first_value ? bool_ : dtype;
    if (!operands[i]->is_array()) {
      if (!store_immediate(operands[i]->scalar(), wanted, immediates[i])) return false;
      in[i] = immediates[i];
      scalars |= 1U << i;
      continue;
    }
    const Array& x = operands[i]->array();
    if (!identical(x.dtype(), wanted) || !is_dense_and_plain(x)) return false;
    if (&x != model && x.shape() != model->shape()) {
      if (x.ndim() != 0) return false;
      scalars |= 1U << i;
    }
    if (out != nullptr && x.block() != out->block() && may_overlap(x, *out)) return false;
    in[i] = bytes_of(x);
  }

  const DType result_dtype = op.result_dtype(dtype);
  const auto run_into = [&](const Array& target) {
    const auto kernel = [&] { loop(bytes_of(target), in, model->size(), scalars); };
    if constexpr (IsProfiled) {
      profiler::time_kernel(kernel, [&] {
        profiler::Work work{op.name, result_dtype, target.shape()};
        for (const Operand* operand : operands) work.add_input(operand->shape());
        return work;
      });
    } else {
      kernel();
    }
    return true;
  };
  if (out == nullptr) {
    const int64_t bytes = model->size() * itemsize_of(result_dtype);
    result = Array(new_storage(result_dtype, model->shape(), bytes));
    return run_into(result);
  }
  if (out->dtype() != result_dtype || !is_dense_and_plain(*out)) return false;
  if (out->shape() != model->shape()) return false;
  before_write(op.name, *out);
  return run_into(*out);
}

// A profile times a copy of the fast path, so the original pays nothing for it.
[[gnu::noinline]] bool try_profiled_fast_path(const ElementwiseOp& op, Operands x, const Array* out,
                                              Array& result) {
  if (x.size() == 1) return try_fast_path<true>(op, {x[0]}, out, result);
  if (x.size() == 2) return try_fast_path<true>(op, {x[0], x[1]}, out, result);
  return try_fast_path<true>(op, {x[0], x[1], x[2]}, out, result);
}

// In `x * sqrt(2)` the weak value can go the fast way, as the number that it stands for.
bool try_weak_as_number(const ElementwiseOp& op, Operands x, const Array* out, Array& result) {
  if (x.size() != 2 || out != nullptr || is_hooked()) return false;
  for (int i = 0; i < 2; ++i) {
    const Operand& weak = *x[i];
    const Operand& other = *x[1 - i];
    if (!identical(weak.dtype(), weak_float64) || !weak.is_array() || !weak.shape().empty() ||
        is_traced(weak.array()) || !is_floating(other.dtype())) {
      continue;
    }
    const Operand number = *elements_of<double>(weak.array());
    return try_fast_path<false>(op, {i == 0 ? &number : &other, i == 0 ? &other : &number}, nullptr,
                                result);
  }
  return false;
}

// Whether the op compares its operands, or picks one. Then a number must be rounded as the arrays'
// elements were. In arithmetic it joins half precision's float32 computation as it is.
bool rounds_numbers(const ElementwiseOp& op) {
  using enum kernels::Elementwise;
  constexpr kernels::Elementwise ordering[] = {maximum, minimum,           fmax,
                                               fmin,    nextafter_float16, nextafter_bfloat16};
  return op.is.rule == DTypeRule::comparison || op.is.rule == DTypeRule::selection ||
         std::ranges::find(ordering, op.is.kernel) != std::end(ordering);
}

DType promoted(Operands values, const Array* out) {
  if (values.size() == 1) return values[0]->dtype();
  const Operand& x = *values[0];
  const Operand& y = *values[1];
  const DType common = result_type(x, y);
  if (out == nullptr) return common;
  // `weak += y` stays in float64, so it has no cause to round what it holds.
  if (is_weak(out->dtype()) && is_inexact(common)) return promote_types(common, float64);
  // `unsigned += number` stays unsigned, even if the number has a width and a sign of its own.
  if (x.is_array() && !y.is_array() && !is_same_kind(common, out->dtype()))
    return promote_with_scalar(x.dtype(), y.dtype());
  return common;
}

// The dtype that the operands are converted to, before half precision is widened.
DType operand_dtype(DTypeRule rule, Operands operands, const Array* out) {
  const DType common = promoted(operands.subspan(rule == DTypeRule::selection ? 1 : 0),
                                rule == DTypeRule::comparison ? nullptr : out);
  switch (rule) {
    case DTypeRule::numeric:
      return common == bool_ ? int8 : common;
    case DTypeRule::floating:
      return floating(common);
    case DTypeRule::logical:
      return bool_;
    case DTypeRule::comparison:
      // In float32, 16777217 would equal 16777216.0.
      for (const Operand* operand : operands) {
        const bool is_counted = operand->is_array() && !is_inexact(operand->dtype());
        if (is_inexact(common) && is_counted) return promote_types(common, float64);
      }
      return common;
    default:
      return common;
  }
}

// Integers that no one dtype holds are replaced by operands that compare the same way.
bool try_exact_comparison(const ElementwiseOp& op, Operands operands, DType common,
                          const Array* out, Array& result) {
  if (operands.size() != 2 || is_inexact(operands[0]->dtype()) ||
      is_inexact(operands[1]->dtype())) {
    return false;
  }
  for (int i = 0; i < 2; ++i) {
    const Operand& suspect = *operands[i];
    const Operand& other = *operands[1 - i];
    const auto compare = [&](const Operand& a, const Operand& b) {
      result = i == 0 ? op(a, b, out) : op(b, a, out);
      return true;
    };
    if (!suspect.is_array() && !fits(suspect.scalar(), common)) {
      const double infinity = std::numeric_limits<double>::infinity();
      return compare(suspect.scalar().as<double>() < 0 ? -infinity : infinity, other);
    }
    if (is_floating(common) && suspect.dtype() != uint64 && suspect.is_array()) {
      const Array negative = suspect.array() < 0;
      return compare(where(negative, 0, astype(suspect.array(), uint64)),
                     where(negative, 1, other));
    }
  }
  return false;
}

Shape broadcast_shape(const ElementwiseOp& op, Operands operands, const Array* out) {
  Shape shape = operands[0]->shape();
  for (const Operand* operand : operands.subspan(1)) {
    if (!broadcast_with(shape, operand->shape())) {
      fail<ValueError>(op.name, ": cannot broadcast shapes ", shape, " and ", operand->shape());
    }
  }
  if (out == nullptr) return shape;
  if (!broadcasts_to(shape, out->shape())) {
    fail<ValueError>(op.name, ": a result of shape ", shape, " does not fit the output of shape ",
                     out->shape());
  }
  return out->shape();
}

[[gnu::noinline]] Array general_path(const ElementwiseOp& op, Operands operands, const Array* out) {
  Array result;
  if (is_profiled() && try_profiled_fast_path(op, operands, out, result)) return result;
  if (try_weak_as_number(op, operands, out, result)) return result;
  const DType common = operand_dtype(op.is.rule, operands, out);
  const bool compares = op.is.rule == DTypeRule::comparison;
  if (compares && try_exact_comparison(op, operands, common, out, result)) return result;
  if (kernels::elementwise_loop(op.is.kernel, computed_as(common)) == nullptr) {
    fail<TypeError>(op.name, ": not defined for dtype ", common,
                    common == bool_ ? "; use the logical operators ~ & | ^, or astype" : "");
  }
  const Shape shape = broadcast_shape(op, operands, out);

  Array constants[max_arity];
  const Array* inputs[max_arity] = {};
  bool traced = out != nullptr && is_traced(*out);
  const DType of_numbers = computed_as(common) == common || rounds_numbers(op) ? common : float32;
  for (int i = 0; i < op.is.arity; ++i) {
    const Operand& x = *operands[i];
    const DType wanted = op.is.rule == DTypeRule::selection && i == 0 ? bool_ : of_numbers;
    if (!x.is_array()) {
      constants[i] = scalar_array(op.name, x.scalar(), wanted);
    } else if (is_weak(x.dtype()) && x.dtype() != wanted &&
               (computed_as(wanted) != wanted || x.shape().empty())) {
      // The loop would not round it to half precision, and `compile` fuses only one dtype.
      constants[i] = astype(x.array(), wanted);
    }
    inputs[i] = constants[i].defined() ? &constants[i] : &x.array();
    traced |= is_traced(*inputs[i]);
  }
  Call call{op,
            {inputs, op.is.arity},
            op.result_dtype(common),
            shape,
            {detail::ordinal(computed_as(common))}};
  if (out == nullptr) return apply(call);

  check_same_kind(op.name, call.dtype, out->dtype());
  if (traced) {  // So transforms need rules for only a few ops that write.
    overwrite(op.name, *out, apply(call));
  } else {
    call.dtype = out->dtype();
    apply_in_place(call, *out);
  }
  return {};
}

template <int Arity>
[[gnu::always_inline]] inline Array dispatch(const ElementwiseOp& op,
                                             const Operand* const (&operands)[Arity],
                                             const Array* out) {
  Array result;
  if (!try_fast_path<false>(op, operands, out, result)) result = general_path(op, operands, out);
  return result;
}

}  // namespace

Array ElementwiseOp::operator()(const Operand& x, const Array* out) const {
  return dispatch(*this, {&x}, out);
}

Array ElementwiseOp::operator()(const Operand& x, const Operand& y, const Array* out) const {
  // The same call, but these facts let the compiler drop half of the tests from its copy.
  if (out == nullptr && x.is_array() && y.is_array()) return dispatch(*this, {&x, &y}, nullptr);
  if (out != nullptr && is_marked(*out)) [[unlikely]] {
    update_marked(*this, x, y, *out);
    return {};
  }
  return dispatch(*this, {&x, &y}, out);
}

Array ElementwiseOp::operator()(const Operand& x, const Operand& y, const Operand& z,
                                const Array* out) const {
  return dispatch(*this, {&x, &y, &z}, out);
}

Array ElementwiseOp::batch(const Batch& batch) const {
  detail::SmallVector<Array, max_arity> inputs;
  for (int i = 0; i < is.arity; ++i) inputs.push_back(batch.aligned(i, batch.row.shape.size()));
  return batch.apply(inputs, batch.row.params);
}

Array ElementwiseOp::push_forward(const Primals& at, int i, const Array& tangent) const {
  const DType result = at.output().dtype();
  // A rule may convert the other operands to its tangent's dtype.
  const bool widens = is_complex(result) && is.field == kernels::Field::as_operands;
  return is.partials[i](widens ? astype(tangent, result, false) : tangent, at);
}

void ElementwiseOp::pull_back(Backward& call, const Array& cotangent) const {
  for (int i = 0; i < is.arity; ++i) {
    if (call.wants(i)) call.add(i, is.partials[i](cotangent, call));
  }
}

}  // namespace jiffy
