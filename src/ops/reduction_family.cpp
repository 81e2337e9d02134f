#include "ops/reduction_family.h"

#include "core/batch.h"
#include "core/element.h"
#include "core/promotion.h"
#include "jiffy/jiffy.h"
#include "ops/strided.h"

namespace jiffy {
namespace {

using kernels::Reduction;

// A longer axis is reduced in pieces, whose results are reduced in turn. That bounds the run of
// sequential float additions at about a hundred, and gives threads work that depends on the shape
// alone.
constexpr int64_t row_piece = ReductionOp::row_piece;
constexpr int64_t column_piece = 256;

// Reductions write almost nothing, so they get through more elements in the same time.
constexpr int64_t grain = 2 * cheap_grain;

bool locates(Reduction kind) { return kind == Reduction::argmax || kind == Reduction::argmin; }

DType result_dtype(Reduction kind, DType input) {
  if (locates(kind)) return int64;
  if (is_inexact(input) || kind == Reduction::max || kind == Reduction::min) return input;
  return detail::kind_of(input) == detail::Kind::unsigned_integer ? uint64 : int64;
}

Shape reduced_shape(Dims shape, AxisMask axes, bool keepdims) {
  Shape result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!contains(axes, axis)) {
      result.push_back(shape[axis]);
    } else if (keepdims) {
      result.push_back(1);
    }
  }
  return result;
}

// A pass along the middle axis of a contiguous (outer, length, inner) array.
class Pass {
 public:
  Pass(Reduction kind, const Array& in, const Array& out)
      : kind_(kind), kernel_(kernels::reduce_kernel(kind, in.dtype())), in_(in), out_(out) {}

  void run(int64_t outer, int64_t length, int64_t inner) const {
    const int64_t piece = inner == 1 ? row_piece : column_piece;
    if (length > piece && !locates(kind_) && !is_scan(kind_)) {
      return run_in_pieces(outer, length, inner, piece);
    }
    const int64_t in_step = length * inner;
    const int64_t out_step = is_scan(kind_) ? in_step : inner;
    const auto run_part = [&](int64_t first, int64_t count, int64_t column, int64_t width) {
      kernel_({at(out_, first * out_step + column), at(in_, first * in_step + column), count,
               length, width, in_step, inner, out_step});
    };
    if (outer * in_step <= grain) return run_part(0, outer, 0, inner);
    if (in_step <= grain) {
      return parallel_ranges(outer, grain / in_step, [&](int64_t first, int64_t last) {
        run_part(first, last - first, 0, inner);
      });
    }
    const int64_t width = std::max<int64_t>(256, grain / length / 64 * 64);
    const int64_t strips = (inner + width - 1) / width;
    parallel_for(outer * strips, [&](int64_t task) {
      const int64_t column = task % strips * width;
      run_part(task / strips, 1, column, std::min(width, inner - column));
    });
  }

 private:
  static std::byte* at(const Array& x, int64_t offset) {
    return bytes_of(x) + offset * x.itemsize();
  }

  void run_in_pieces(int64_t outer, int64_t length, int64_t inner, int64_t piece) const {
    const int64_t pieces = (length + piece - 1) / piece;
    const Array partial = allocate("reduction", out_.dtype(), {outer, pieces, inner});
    const int64_t per_task = std::max<int64_t>(1, grain / (piece * inner));
    parallel_ranges(outer * pieces, per_task, [&](int64_t task, int64_t last) {
      for (; task < last; ++task) {
        const int64_t start = task % pieces * piece;
        kernel_({at(partial, task * inner), at(in_, (task / pieces * length + start) * inner), 1,
                 std::min(piece, length - start), inner, 0, inner, 0});
      }
    });
    Pass(kind_, partial, out_).run(outer, pieces, inner);
  }

  Reduction kind_;
  kernels::ReduceKernel kernel_;
  const Array& in_;
  const Array& out_;
};

}  // namespace

int64_t reduced_count(Dims shape, AxisMask axes) {
  int64_t count = 1;
  for (int axis = 0; axis < shape.size(); ++axis) count *= contains(axes, axis) ? shape[axis] : 1;
  return count;
}

Array ReductionOp::operator()(const Array& x, const Axes& axes, bool keepdims) const {
  const AxisMask mask = checked_axes(name, axes, x.ndim());
  if (computed_as(x.dtype()) != x.dtype()) {
    const Array wide = (*this)(astype(x, float32), axes, keepdims);
    return locates(is_.kernel) ? wide : astype(wide, x.dtype());
  }
  if (x.size() == 0 && !is_.identity && reduced_count(x.shape(), mask) == 0) {
    fail<ValueError>(name, ": cannot reduce an empty axis of shape ", x.shape());
  }
  const Shape shape = reduced_shape(x.shape(), is_scan(is_.kernel) ? 0 : mask, keepdims);
  return apply(
      {*this, {&x}, result_dtype(is_.kernel, x.dtype()), shape, {static_cast<int64_t>(mask)}});
}

// Takes the runs of adjacent reduced axes one by one, from the last.
void ReductionOp::run(const Call& call, const Array& out) const {
  const Array& x = call.inputs[0];
  if (x.size() == 0) {
    alignas(8) std::byte identity[max_itemsize];
    store_scalar(name, is_.identity.value_or(0), out.dtype(), identity);
    return fill_elements(out, identity);
  }
  const auto axes = static_cast<AxisMask>(call.params[0]);
  const Dims shape = x.shape();
  Array spare;
  const Array* in = &dense(x, x.dtype(), spare);
  int64_t inner = 1;
  for (int axis = x.ndim() - 1;;) {
    for (; axis >= 0 && !contains(axes, axis); --axis) inner *= shape[axis];
    int64_t length = 1;
    for (; axis >= 0 && contains(axes, axis); --axis) length *= shape[axis];
    const int64_t outer = element_count(shape.slice(0, axis + 1));
    if (axis < 0 || (axes & ((AxisMask{1} << axis) - 1)) == 0) {
      return Pass(is_.kernel, *in, out).run(outer, length, inner);
    }
    Array partial = allocate(name, out.dtype(), {outer, inner});
    Pass(is_.kernel, *in, partial).run(outer, length, inner);
    spare = std::move(partial);
    in = &spare;
  }
}

void ReductionOp::pull_back(Backward& call, const Array& cotangent) const {
  call.add(0, is_.derivative(is_scan(is_.kernel) ? cotangent : with_reduced_axes(cotangent, call),
                             call));
}

bool ReductionOp::is_linear() const {
  return is_.kernel == Reduction::sum || is_.kernel == Reduction::cumulative_sum;
}

Array ReductionOp::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  if (is_.forward != nullptr) return is_.forward(tangent, at);
  return sum(is_.derivative(ones({}, tangent.dtype()), at) * tangent, reduced_axes(at));
}

Array ReductionOp::batch(const Batch& batch) const {
  const AxisMask axes = static_cast<AxisMask>(batch.row.params[0]) << 1;
  return batch.apply({&batch.inputs[0], 1}, {static_cast<int64_t>(axes)});
}

Array with_reduced_axes(const Array& result, const Primals& call) {
  return reshape(result, reduced_shape(call.input_shape(0), call.params()[0], true));
}

}  // namespace jiffy
