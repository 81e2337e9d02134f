// The smallest elementwise calls, which go from their operands straight to a kernel.
#include "backend/cpu/kernels/table.h"
#include "core/element_access.h"
#include "core/profiler.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "core/write_watcher.h"
#include "ops/elementwise/dispatch.h"
#include "ops/training/unused_gradients.h"

namespace jiffy {
namespace {

using Operands = std::span<const Operand* const>;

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
[[gnu::always_inline]] inline bool try_fast_path(const primitives::Elementwise& op,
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
  if (typical == nullptr || (IsProfiled ? bars_fast_paths() : is_hooked()) ||
      model->size() > kernels::small_elementwise_size)
    return false;
  const DType dtype = typical->dtype();
  // There is no loop for a dtype that the op would first promote.
  const kernels::ElementwiseLoop loop = kernels::elementwise_loop(op.is.function, dtype);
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
    if (!identical(x.dtype(), wanted) || !is_plain_and_dense(x)) return false;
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
  if (out->dtype() != result_dtype || !is_plain_and_dense(*out)) return false;
  if (out->shape() != model->shape()) return false;
  before_write(op.name, *out);
  return run_into(*out);
}

// A profile times a copy of the fast path, so the original pays nothing for it.
[[gnu::noinline]] bool try_profiled_fast_path(const primitives::Elementwise& op, Operands x,
                                              const Array* out, Array& result) {
  if (x.size() == 1) return try_fast_path<true>(op, {x[0]}, out, result);
  if (x.size() == 2) return try_fast_path<true>(op, {x[0], x[1]}, out, result);
  return try_fast_path<true>(op, {x[0], x[1], x[2]}, out, result);
}

// In `x * sqrt(2)` the weak value can go the fast way, as the number that it stands for.
bool try_weak_as_number(const primitives::Elementwise& op, Operands x, const Array* out,
                        Array& result) {
  if (x.size() != 2 || out != nullptr || is_hooked()) return false;
  for (int i = 0; i < 2; ++i) {
    const Operand& weak = *x[i];
    const Operand& other = *x[1 - i];
    if (!identical(weak.dtype(), weak_float64) || !weak.is_array() || !weak.shape().empty() ||
        !is_plain_and_dense(weak.array()) || !is_floating(other.dtype())) {
      continue;
    }
    const Operand number = *elements_of<double>(weak.array());
    return try_fast_path<false>(op, {i == 0 ? &number : &other, i == 0 ? &other : &number}, nullptr,
                                result);
  }
  return false;
}

[[gnu::noinline]] Array apply_rarer(const primitives::Elementwise& op, Operands operands,
                                    const Array* out) {
  Array result;
  const bool is_done = is_profiled() ? try_profiled_fast_path(op, operands, out, result)
                                     : try_weak_as_number(op, operands, out, result);
  if (!is_done) result = apply_elementwise(op, operands, out);
  return result;
}

template <int Arity>
[[gnu::always_inline]] inline Array dispatch(const primitives::Elementwise& op,
                                             const Operand* const (&operands)[Arity],
                                             const Array* out) {
  Array result;
  if (!try_fast_path<false>(op, operands, out, result)) result = apply_rarer(op, operands, out);
  return result;
}

}  // namespace

Array apply_elementwise(const primitives::Elementwise& op, const Operand& x, const Array* out) {
  return dispatch(op, {&x}, out);
}

Array apply_elementwise(const primitives::Elementwise& op, const Operand& x, const Operand& y,
                        const Array* out) {
  // The same call, but these facts let the compiler drop half of the tests from its copy.
  if (out == nullptr && x.is_array() && y.is_array()) return dispatch(op, {&x, &y}, nullptr);
  if (out != nullptr && is_marked(*out)) [[unlikely]] {
    update_marked(op, x, y, *out);
    return {};
  }
  return dispatch(op, {&x, &y}, out);
}

Array apply_elementwise(const primitives::Elementwise& op, const Operand& x, const Operand& y,
                        const Operand& z, const Array* out) {
  return dispatch(op, {&x, &y, &z}, out);
}

}  // namespace jiffy
