// Runs an elementwise kernel over any strides and dtypes.
//
// A kernel takes contiguous elements or single values, all of one dtype. Long rows that are like
// that are handed over where they lie. Anything else is converted a tile at a time into buffers
// that stay in L1.
#include <utility>

#include "backend/cpu/kernels/table.h"
#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"
#include "core/scratch.h"
#include "primitives/elementwise.h"

namespace jiffy::cpu {
namespace {

using primitives::Elementwise;

constexpr int64_t buffered_tile = 1024;

// A transcendental function costs about this many additions per element.
constexpr int64_t costly_factor = 4;

// Operand 0 is the output, and the inputs follow.
class TileRunner {
 public:
  TileRunner(const Elementwise& op, DType dtype, std::span<const Region> operands)
      : kernel_(kernels::elementwise_loop(op.is.function, dtype)),
        arity_(op.is.arity),
        operands_(operands),
        loop_(operands[0].shape, operands),
        transposes_(loop_.follow_memory()) {
    for (int i = 0; i <= arity_; ++i) kernel_dtypes_[i] = op.operand_dtype(dtype, i);
    by_rows_ = prefers_rows();
    choose_buffers();
  }

  void run(int64_t grain) const {
    const TileShape task = transposes_ ? tile_ : long_tiles(loop_, grain);
    loop_.for_each_tile(task.rows, task.columns, grain, [&](auto... tile) { run_task(tile...); });
  }

 private:
  using Offsets = StridedLoop::Offsets;

  bool converts(int i) const { return operands_[i].dtype != kernel_dtypes_[i]; }
  bool is_scalar(int i) const { return ((scalars_ << 1 >> i) & 1) != 0; }
  bool has_dense_rows(int i) const { return !converts(i) && loop_.column_stride(i) == 1; }
  bool lies_flat(int i) const {
    return has_dense_rows(i) && loop_.row_stride(i) == loop_.columns();
  }

  // Whether to call the kernel for each row, and not once for a tile. A call costs as much as
  // about a hundred elements, but spares copying the rows together.
  bool prefers_rows() const {
    if (loop_.rows() == 1) return true;
    if (loop_.columns() < kernels::shortest_direct_row) return false;
    if (loop_.columns() > 128 || loop_.size() < 8 * buffered_tile) return true;
    bool spares_a_copy = false;
    for (int i = 0; i <= arity_; ++i) {
      // A row that repeats is laid out only once for many tiles.
      if (lies_flat(i) || loop_.row_stride(i) == 0) continue;
      spares_a_copy |= has_dense_rows(i) || loop_.column_stride(i) == 0 || loop_.columns() >= 32;
    }
    return spares_a_copy;
  }

  void choose_buffers() {
    int64_t widest = 1;
    for (int i = 0; i <= arity_; ++i) {
      const unsigned with_this = scalars_ | 1U << i >> 1;
      if (i > 0 && loop_.column_stride(i) == 0 && (by_rows_ || loop_.row_stride(i) == 0) &&
          with_this != (1U << arity_) - 1) {
        scalars_ = with_this;
      }
      is_buffered_[i] = is_scalar(i) ? converts(i) : !(by_rows_ ? has_dense_rows(i) : lies_flat(i));
      if (is_buffered_[i]) ++buffer_count_;
      widest = std::max<int64_t>(widest, itemsize_of(kernel_dtypes_[i]));
    }
    transposes_ &= by_rows_ && buffer_count_ > 0;
    if (buffer_count_ == 0) return;
    tile_ = transposes_ ? transposing_tiles(loop_, widest) : long_tiles(loop_, buffered_tile);
    pitch_ = transposes_ ? staggered(tile_.columns, widest) : tile_.columns;
    buffer_bytes_ = (tile_.rows * pitch_ * widest + 63) / 64 * 64;
  }

  // Where the kernel finds an operand's first row, and how many bytes on it finds the next.
  struct Rows {
    std::byte* first = nullptr;
    int64_t step = 0;
  };

  Rows in_place(int i, const Offsets& offsets, int64_t row, int64_t column) const {
    const int64_t itemsize = itemsize_of(operands_[i].dtype);
    const int64_t offset = offsets[i] + row * loop_.row_stride(i) + column * loop_.column_stride(i);
    return {operands_[i].data + offset * itemsize, loop_.row_stride(i) * itemsize};
  }

  void compute(const Rows* at, int64_t rows, int64_t columns) const {
    if (!by_rows_) columns *= std::exchange(rows, 1);
    for (int64_t row = 0; row < rows; ++row) {
      const auto start = [&](int i) { return at[i].first + row * at[i].step; };
      const void* in[] = {start(1), start(2), start(3)};
      kernel_(start(0), in, columns, scalars_);
    }
  }

  void run_task(const Offsets& offsets, int64_t rows, int64_t columns) const {
    if (buffer_count_ == 0) {
      Rows at[max_arity + 1];
      for (int i = 0; i <= arity_; ++i) at[i] = in_place(i, offsets, 0, 0);
      return compute(at, rows, columns);
    }
    const Scratch buffers(buffer_count_ * buffer_bytes_);
    for (int64_t column = 0; column < columns; column += tile_.columns) {
      for (int64_t row = 0; row < rows; row += tile_.rows) {
        run_tile(offsets, row, column,
                 {std::min(tile_.rows, rows - row), std::min(tile_.columns, columns - column)},
                 buffers.as<std::byte>());
      }
    }
  }

  void run_tile(const Offsets& offsets, int64_t row, int64_t column, TileShape tile,
                std::byte* buffer) const {
    Rows at[max_arity + 1];
    for (int i = 0; i <= arity_; ++i) {
      at[i] = in_place(i, offsets, row, column);
      if (!is_buffered_[i]) continue;
      const bool repeats = i > 0 && loop_.row_stride(i) == 0;
      const bool is_one_row = repeats && (by_rows_ || is_scalar(i));
      if (i > 0 && !(repeats && row > 0)) {
        kernels::copy_kernel(operands_[i].dtype, kernel_dtypes_[i])(
            {buffer, at[i].first, is_one_row ? 1 : tile.rows, is_scalar(i) ? 1 : tile.columns,
             pitch_, 1, loop_.row_stride(i), loop_.column_stride(i)});
      }
      at[i] = {buffer, is_one_row ? 0 : pitch_ * itemsize_of(kernel_dtypes_[i])};
      buffer += buffer_bytes_;
    }
    compute(at, tile.rows, tile.columns);
    if (!is_buffered_[0]) return;
    kernels::copy_kernel(kernel_dtypes_[0], operands_[0].dtype)(
        {in_place(0, offsets, row, column).first, at[0].first, tile.rows, tile.columns,
         loop_.row_stride(0), loop_.column_stride(0), pitch_, 1});
  }

  kernels::ElementwiseLoop kernel_;
  int arity_;
  std::span<const Region> operands_;
  StridedLoop loop_;
  bool transposes_;
  bool by_rows_ = true;
  unsigned scalars_ = 0;
  DType kernel_dtypes_[max_arity + 1] = {};
  bool is_buffered_[max_arity + 1] = {};
  int buffer_count_ = 0;
  TileShape tile_ = {};
  int64_t pitch_ = 0;  // of the buffers' rows, in elements
  int64_t buffer_bytes_ = 0;
};

class ElementwisePlan {
 public:
  using For = Elementwise;

  [[gnu::always_inline]] ElementwisePlan(const CallOf<For>& call, const Array& out) {
    if (has_contiguous_rows(call, out)) {
      kernel_ = kernels::elementwise_loop(call.primitive.is.function, call.params.computed);
    }
  }

  [[gnu::always_inline]] void run(const CallOf<For>& call, const Array& out) const {
    if (kernel_ == nullptr) return run_strided(call, out);
    const std::byte* at[max_arity] = {};
    for (int i = 0; i < call.inputs.size(); ++i) at[i] = bytes_of(call.inputs[i]);
    std::byte* to = bytes_of(out);
    const int64_t out_itemsize = out.itemsize();
    for (int64_t left = out.size(); left > 0; left -= columns_) {
      const void* in[] = {at[0], at[1], at[2]};
      kernel_(to, in, columns_, scalars_);
      to += columns_ * out_itemsize;
      for (int i = 0; i < max_arity; ++i) at[i] += row_steps_[i];
    }
  }

  static int64_t work(const CallOf<For>& call, const Array& out) {
    if (!call.primitive.is.is_costly) return out.size();
    return std::min(out.size(), INT64_MAX / costly_factor) * costly_factor;
  }

 private:
  // What networks mostly do: contiguous arrays of the kernel's dtypes, each a single value, the
  // output's shape, one common tail of it, as a bias is, or a value for each row.
  [[gnu::always_inline]] bool has_contiguous_rows(const CallOf<For>& call, const Array& out) {
    const Elementwise& op = call.primitive;
    const DType dtype = call.params.computed;
    if (out.size() > kernels::small_elementwise_size || !out.is_contiguous() ||
        out.dtype() != op.operand_dtype(dtype, 0)) {
      return false;
    }
    columns_ = out.size();
    for (int i = 0; i < op.is.arity; ++i) {
      const Array& x = call.inputs[i];
      if (x.dtype() != op.operand_dtype(dtype, i + 1) || !x.is_contiguous() ||
          (may_overlap(x, out) && !same_elements(x, out))) {
        return false;
      }
      if (x.size() == out.size()) {
        row_steps_[i] = x.itemsize();
      } else if (x.size() == 1) {
        scalars_ |= 1U << i;
      } else if (columns_ == out.size() &&
                 x.shape() == out.shape().slice(out.ndim() - x.ndim(), out.ndim())) {
        columns_ = x.size();
      } else if (columns_ == out.size() && x.ndim() == out.ndim() && x.shape().back() == 1 &&
                 x.size() * out.shape().back() == out.size()) {
        columns_ = out.shape().back();
        row_steps_[i] = x.itemsize();
        scalars_ |= 1U << i;
      } else {
        return false;
      }
    }
    for (int i = 0; i < max_arity; ++i) row_steps_[i] *= (scalars_ >> i & 1) != 0 ? 1 : columns_;
    return scalars_ != (1U << op.is.arity) - 1 && kernels::is_worth_rows(out.size(), columns_);
  }

  [[gnu::noinline]] static void run_strided(const CallOf<For>& call, const Array& out) {
    Array spares[max_arity];
    detail::SmallVector<Region, max_arity + 1> operands;
    operands.push_back(out);
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Array& x = call.inputs[i];
      // Reading and then writing each element in turn is safe. Any other overlap is not.
      operands.push_back(same_elements(x, out) ? x : apart_from(out, x, spares[i]));
    }
    const TileRunner runner(call.primitive, call.params.computed, operands);
    runner.run(call.primitive.is.is_costly ? cheap_grain / costly_factor : cheap_grain);
  }

  kernels::ElementwiseLoop kernel_ = nullptr;  // set if it is called on those rows where they lie
  int64_t columns_ = 0;
  int64_t row_steps_[max_arity] = {};  // in bytes
  unsigned scalars_ = 0;
};

}  // namespace

void add_elementwise_plans(PlanTable& table) { table.add<ElementwisePlan>(); }

}  // namespace jiffy::cpu
