// Runs an elementwise kernel over any strides and dtypes.
//
// A kernel takes contiguous elements or single values, all of one dtype. Long rows that are like
// that are handed over where they lie. Anything else is converted a tile at a time into buffers
// that stay in L1.
#include "kernels/table.h"
#include "ops/elementwise_family.h"
#include "ops/strided.h"

namespace jiffy {
namespace {

using kernels::max_arity;

constexpr int64_t buffered_tile = 512;

// A transcendental function costs about this many additions per element.
constexpr int64_t costly_factor = 4;

// Operand 0 is the output, and the inputs follow.
class TileRunner {
 public:
  TileRunner(const ElementwiseOp& op, DType dtype, std::span<const Region> operands)
      : kernel_(kernels::elementwise_loop(op.is.kernel, dtype)),
        arity_(op.is.arity),
        operands_(operands),
        loop_(operands[0].shape, operands) {
    for (int i = 0; i <= arity_; ++i) kernel_dtypes_[i] = op.kernel_dtype(dtype, i);
  }

  void run(int64_t grain) const {
    unsigned scalars = 0;
    if (!rows_are_usable(scalars)) {
      const int64_t columns = std::min(loop_.columns(), buffered_tile);
      return loop_.for_each_tile(buffered_tile / columns, columns, grain,
                                 [&](auto... tile) { run_buffered(tile...); });
    }
    const int64_t columns = std::min(loop_.columns(), grain);
    const int64_t rows = loop_.rows() * columns <= grain ? loop_.rows() : grain / columns;
    loop_.for_each_tile(rows, columns, grain, [&](auto... tile) { run_rows(tile..., scalars); });
  }

 private:
  using Offsets = StridedLoop::Offsets;

  bool converts(int i) const { return operands_[i].dtype != kernel_dtypes_[i]; }
  bool all_inputs(unsigned mask) const { return mask == (1U << arity_) - 1; }

  std::byte* address(int i, int64_t offset) const {
    return operands_[i].data + offset * itemsize_of(operands_[i].dtype);
  }

  bool rows_are_usable(unsigned& scalars) const {
    if (loop_.columns() < ElementwiseOp::shortest_direct_row && loop_.rows() > 1) return false;
    for (int i = 0; i <= arity_; ++i) {
      if (converts(i)) return false;
      if (i > 0 && loop_.column_stride(i) == 0) {
        scalars |= 1U << (i - 1);
      } else if (loop_.column_stride(i) != 1) {
        return false;
      }
    }
    return !all_inputs(scalars);
  }

  void run_rows(const Offsets& offsets, int64_t rows, int64_t columns, unsigned scalars) const {
    std::byte* at[max_arity + 1] = {};
    int64_t steps[max_arity + 1] = {};
    for (int i = 0; i <= arity_; ++i) {
      at[i] = address(i, offsets[i]);
      steps[i] = loop_.row_stride(i) * itemsize_of(operands_[i].dtype);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const void* in[] = {at[1] + row * steps[1], at[2] + row * steps[2], at[3] + row * steps[3]};
      kernel_(at[0] + row * steps[0], in, columns, scalars);
    }
  }

  void run_buffered(const Offsets& offsets, int64_t rows, int64_t columns) const {
    alignas(64) std::byte buffers[max_arity + 1][buffered_tile * max_itemsize];
    const auto lies_flat = [&](int i) {
      return !converts(i) && loop_.column_stride(i) == 1 &&
             (rows == 1 || loop_.row_stride(i) == columns);
    };
    const void* in[max_arity] = {};
    unsigned scalars = 0;
    for (int i = 1; i <= arity_; ++i) {
      in[i - 1] = address(i, offsets[i]);
      if (lies_flat(i)) continue;
      const unsigned with_this = scalars | 1U << (i - 1);
      const bool single = loop_.column_stride(i) == 0 && (rows == 1 || loop_.row_stride(i) == 0) &&
                          !all_inputs(with_this);
      if (single) scalars = with_this;
      kernels::copy_kernel(operands_[i].dtype, kernel_dtypes_[i])(
          {buffers[i], in[i - 1], single ? 1 : rows, single ? 1 : columns, columns, 1,
           loop_.row_stride(i), loop_.column_stride(i)});
      in[i - 1] = buffers[i];
    }
    std::byte* out = address(0, offsets[0]);
    if (lies_flat(0)) return kernel_(out, in, rows * columns, scalars);
    kernel_(buffers[0], in, rows * columns, scalars);
    kernels::copy_kernel(kernel_dtypes_[0], operands_[0].dtype)(
        {out, buffers[0], rows, columns, loop_.row_stride(0), loop_.column_stride(0), columns, 1});
  }

  kernels::ElementwiseLoop kernel_;
  int arity_;
  std::span<const Region> operands_;
  DType kernel_dtypes_[max_arity + 1] = {};
  StridedLoop loop_;
};

// A short cut for what networks mostly do: contiguous arrays of the kernel's dtypes, each a single
// value, the output's shape, or one common tail of it, as a bias is.
bool try_contiguous_rows(const ElementwiseOp& op, const Call& call, const Array& out) {
  const auto dtype = static_cast<DType>(call.params[0]);
  if (out.size() > ElementwiseOp::small_size || !out.is_contiguous() ||
      out.dtype() != op.kernel_dtype(dtype, 0)) {
    return false;
  }
  const std::byte* at[max_arity] = {};
  int64_t itemsizes[max_arity] = {};  // 0 for an input that does not advance from row to row
  int64_t columns = out.size();
  unsigned scalars = 0;
  for (int i = 0; i < op.is.arity; ++i) {
    const Array& x = call.inputs[i];
    if (x.dtype() != op.kernel_dtype(dtype, i + 1) || !x.is_contiguous() || may_overlap(x, out)) {
      return false;
    }
    at[i] = bytes_of(x);
    if (x.size() == out.size()) {
      itemsizes[i] = x.itemsize();
    } else if (x.size() == 1) {
      scalars |= 1U << i;
    } else if (columns == out.size() &&
               x.shape() == out.shape().slice(out.ndim() - x.ndim(), out.ndim())) {
      columns = x.size();
    } else {
      return false;
    }
  }
  if (scalars == (1U << op.is.arity) - 1) return false;
  if (!ElementwiseOp::is_worth_rows(out.size(), columns)) return false;
  const kernels::ElementwiseLoop kernel = kernels::elementwise_loop(op.is.kernel, dtype);
  std::byte* to = bytes_of(out);
  const int64_t out_itemsize = out.itemsize();
  for (int64_t done = 0, size = out.size(); done < size; done += columns) {
    const void* in[] = {at[0] + done * itemsizes[0], at[1] + done * itemsizes[1],
                        at[2] + done * itemsizes[2]};
    kernel(to + done * out_itemsize, in, columns, scalars);
  }
  return true;
}

[[gnu::noinline]] void run_strided(const ElementwiseOp& op, const Call& call, const Array& out) {
  Array spares[max_arity];
  detail::SmallVector<Region, max_arity + 1> operands;
  operands.push_back(out);
  for (int i = 0; i < op.is.arity; ++i) {
    const Array& x = call.inputs[i];
    // Reading and then writing each element in turn is safe. Any other overlap is not.
    operands.push_back(same_elements(x, out) ? x : apart_from(out, x, spares[i]));
  }
  const TileRunner runner(op, static_cast<DType>(call.params[0]), operands);
  runner.run(op.is.is_costly ? cheap_grain / costly_factor : cheap_grain);
}

}  // namespace

int64_t ElementwiseOp::work(const Call& /*call*/, const Array& out) const {
  return is.is_costly ? std::min(out.size(), INT64_MAX / costly_factor) * costly_factor
                      : out.size();
}

void ElementwiseOp::run(const Call& call, const Array& out) const {
  if (!try_contiguous_rows(*this, call, out)) run_strided(*this, call, out);
}

}  // namespace jiffy
