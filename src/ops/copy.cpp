// Copying, converting and assigning.
#include "ops/copy.h"

#include <cstring>

#include "core/batch.h"
#include "core/bytes.h"
#include "core/profiler.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "core/watcher.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "ops/strided.h"

namespace jiffy {
namespace {

// Whether `from` can go into `to` as one small run of bytes.
bool is_small_move(const Array& to, const Array& from) {
  return to.dtype() == from.dtype() && to.is_contiguous() && from.is_contiguous() &&
         to.size() == from.size() && to.size() <= cheap_grain;
}

void move_bytes(const Array& to, const Array& from) {
  const int64_t bytes = to.size() * to.itemsize();
  if (!may_overlap(to, from)) return copy_bytes(bytes_of(to), bytes_of(from), bytes);
  std::memmove(bytes_of(to), bytes_of(from), bytes);
}

// Broadcasts and converts its one input.
class CopyOp : public Op {
 public:
  constexpr CopyOp(const char* name, bool passes_gradient)
      : Op(name), passes_gradient_(passes_gradient) {}

  void run(const Call& call, const Array& out) const override {
    const Array& x = call.inputs[0];
    if (is_small_move(out, x)) return move_bytes(out, x);
    Array spare;
    copy_elements(out, apart_from(out, x, spare));
  }

  bool differentiable(int /*i*/) const override { return passes_gradient_; }
  void pull_back(Backward& call, const Array& cotangent) const override { call.add(0, cotangent); }
  bool is_linear() const override { return true; }
  Array batch(const Batch& batch) const override { return batch.apply({&batch.inputs[0], 1}, {}); }

 private:
  bool passes_gradient_;
};

// The same into an existing array, whose old contents then no longer matter.
class AssignOp final : public CopyOp {
 public:
  constexpr AssignOp() : CopyOp("assignment", true) {}

  void pull_back(Backward& call, const Array& cotangent) const override {
    const Array written = call.wants(0) ? copy(cotangent) : Array();
    overwrite(name, cotangent, 0);
    if (call.wants(0)) call.add(0, written);
  }

  void batch_in_place(const Batch& batch, const Array& target) const override {
    overwrite(name, target, batch.aligned(0, batch.row.shape.size()));
  }
};

constexpr CopyOp plain_copy_op("copy", true);
constexpr CopyOp stop_gradient_op("stop_gradient", false);
constexpr AssignOp assign_op;

[[gnu::noinline]] void move_bytes_profiled(const Array& to, const Array& from) {
  profiler::time_kernel(
      [&] { move_bytes(to, from); },
      [&] {
        return profiler::Work{assign_op.name, to.dtype(), to.shape(), {from.shape()}};
      });
}

}  // namespace

const Op& copy_op() { return plain_copy_op; }
bool is_copy(const Op& op) { return &op == &plain_copy_op || &op == &stop_gradient_op; }

Array scalar_array(const char* operation, const Scalar& value, DType dtype) {
  Array result(new_storage(dtype, {}, itemsize_of(dtype)));
  store_scalar(operation, value, dtype, bytes_of(result));
  note_made(result);
  return result;
}

const Array& value_to_write(const char* operation, const Operand& value, Dims shape, DType dtype,
                            Array& spare) {
  if (!value.is_array()) return spare = scalar_array(operation, value.scalar(), dtype);
  const Array& array = value.array();
  if (is_complex(array.dtype()) && !is_complex(dtype) && dtype != bool_) {
    check_same_kind(operation, array.dtype(), dtype);
  }
  const int ndim = array.ndim();
  int extra = 0;
  while (ndim - extra > shape.size() && array.shape()[extra] == 1) ++extra;
  if (!broadcasts_to(array.shape().slice(extra, ndim), shape)) {
    fail<ValueError>(operation, ": cannot broadcast shape ", array.shape(), " into shape ", shape);
  }
  if (extra == 0) return array;
  return spare = make_view(array, 0, array.shape().slice(extra, ndim),
                           array.strides().slice(extra, ndim));
}

void overwrite(const char* operation, const Array& target, const Operand& value) {
  Array spare;
  const Array& source = value_to_write(operation, value, target.shape(), target.dtype(), spare);
  if (!is_traced(target) && !is_traced(source) && !bars_short_cuts() &&
      is_small_move(target, source)) {
    before_write(operation, target);
    if (!is_profiled()) return move_bytes(target, source);
    return move_bytes_profiled(target, source);
  }
  // Python runs `x[a:b] += v` as an update of a view, and then assigns that view to itself.
  if (&storage_of(target) == &storage_of(source) && same_elements(target, source) &&
      target.is_writable()) {
    return;
  }
  apply_in_place({assign_op, {&source}, target.dtype(), target.shape()}, target);
}

void deliver(const char* operation, const Array& result, const Array& out) {
  if (result.shape() != out.shape()) {
    fail<ValueError>(operation, ": the result has shape ", result.shape(),
                     ", but the output has shape ", out.shape());
  }
  check_same_kind(operation, result.dtype(), out.dtype());
  overwrite(operation, out, result);
}

void copyto(const Array& destination, const Operand& source) {
  const bool adopts_dtype =
      !source.is_array() && category_of(source.dtype()) <= category_of(destination.dtype());
  if (source.dtype() != destination.dtype() && !adopts_dtype) {
    check_same_kind("copyto", source.dtype(), destination.dtype());
  }
  overwrite("copyto", destination, source);
}

void copy_where(const char* operation, const Array& target, const Operand& value,
                const Operand& mask) {
  if (mask.dtype() != bool_)
    fail<TypeError>(operation, ": where must hold bools, not ", mask.dtype());
  const Array converted = empty_like(target);
  copyto(converted, value);
  overwrite(operation, target, where(mask, converted, target));
}

Array astype(const Array& x, DType dtype, bool copy) {
  if (!copy && identical(x.dtype(), dtype)) return x;
  return apply({plain_copy_op, {&x}, dtype, x.shape()});
}

Array copy(const Array& x) { return astype(x, x.dtype()); }

// A copy, because a write through an alias would change a traced value without being recorded.
Array stop_gradient(const Array& x) {
  return apply({stop_gradient_op, {&x}, x.dtype(), x.shape()});
}

}  // namespace jiffy
