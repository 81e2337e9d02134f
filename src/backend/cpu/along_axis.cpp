#include "backend/cpu/along_axis.h"

#include "core/promotion.h"
#include "core/scratch.h"

namespace jiffy {
namespace {

// Reductions write almost nothing, so they get through more elements in the same time.
constexpr int64_t grain = 2 * cheap_grain;

// Elements that the kernel cannot read where they lie are copied about this many at a time.
constexpr int64_t converted_block = 4096;

bool is_readable(const Lanes& in, DType computed) {
  return in.dtype == computed && (in.inner == 1 ? in.length_stride : in.inner_stride) == 1;
}

// Runs the kernel on one block. `problem` has all but the input.
void run_converting(kernels::ReduceKernel kernel, kernels::ReduceProblem problem, const Lanes& in,
                    const std::byte* from, DType computed, int64_t result_size) {
  const kernels::CopyKernel copy = kernels::copy_kernel(in.dtype, computed);
  const int64_t itemsize = itemsize_of(computed);
  const int64_t count = problem.outer;
  const int64_t size = problem.length * problem.inner;
  const int64_t batch = in.inner == 1 ? std::clamp<int64_t>(converted_block / size, 1, count) : 1;
  const Scratch buffer(batch * size * itemsize);
  problem.in = buffer.as<void>();
  problem.in_outer_stride = size;
  problem.in_length_stride = problem.inner;
  for (int64_t done = 0; done < count; done += batch) {
    problem.outer = std::min(batch, count - done);
    const std::byte* at = from + done * in.outer_stride * itemsize_of(in.dtype);
    if (in.inner == 1) {
      copy(
          {buffer.as<void>(), at, problem.outer, size, size, 1, in.outer_stride, in.length_stride});
    } else {
      copy({buffer.as<void>(), at, problem.length, problem.inner, problem.inner, 1,
            in.length_stride, in.inner_stride});
    }
    kernel(problem);
    // Only a block of one has `extremes`.
    problem.out = static_cast<std::byte*>(problem.out) +
                  problem.outer * problem.out_outer_stride * result_size;
  }
}

void run_blocks(ReductionKind kind, DType computed, const Lanes& in, const LaneBlocks& blocks,
                std::byte* out, std::byte* extremes) {
  const kernels::ReduceKernel kernel = kernels::reduce_kernel(kind, computed);
  const int64_t result_size = itemsize_of(reduced_dtype(kind, computed));
  blocks.for_each([&](const LaneBlocks::Block& block) {
    const std::byte* from = in.data + blocks.offset(block) * itemsize_of(in.dtype);
    const kernels::ReduceProblem problem{
        out + block.result * result_size,
        from,
        block.count,
        block.length,
        block.width,
        in.outer_stride,
        in.length_stride,
        in.inner,
        extremes == nullptr ? nullptr : extremes + block.result * itemsize_of(computed),
        in.are_partial};
    if (is_readable(in, computed)) return kernel(problem);
    run_converting(kernel, problem, in, from, computed, result_size);
  });
}

// Finds the piece with the extreme of the pieces' extremes, and adds the position within it.
void locate_in_pieces(ReductionKind kind, DType computed, const Lanes& in, const LaneBlocks& blocks,
                      std::byte* out) {
  const int64_t pieces = blocks.pieces();
  const Scratch positions(in.outer * pieces * in.inner * sizeof(int64_t));
  const Scratch extremes(in.outer * pieces * in.inner * itemsize_of(computed));
  run_blocks(kind, computed, in, blocks, positions.as<std::byte>(), extremes.as<std::byte>());
  reduce_lanes(kind, computed,
               Lanes::contiguous(extremes.as<std::byte>(), computed, in.outer, pieces, in.inner),
               out);
  auto* result = reinterpret_cast<int64_t*>(out);
  for (int64_t o = 0; o < in.outer; ++o) {
    for (int64_t j = 0; j < in.inner; ++j, ++result) {
      *result =
          *result * blocks.piece() + positions.as<int64_t>()[(o * pieces + *result) * in.inner + j];
    }
  }
}

[[gnu::noinline]] void reduce_in_blocks(ReductionKind kind, DType computed, const Lanes& in,
                                        std::byte* out) {
  const bool is_direct = is_readable(in, computed);
  const bool folds = in.inner < kernels::foldable_width &&
                     (locates(kind) || !is_direct || in.length_stride == in.inner);
  const int64_t longest = in.inner == 1 ? row_piece : column_piece * (folds ? kernels::fold : 1);
  const LaneBlocks blocks(in, longest, is_direct ? 2 * kernels::strip_width : 256, grain);
  if (blocks.pieces() == 1) return run_blocks(kind, computed, in, blocks, out, nullptr);
  if (locates(kind)) return locate_in_pieces(kind, computed, in, blocks, out);
  const DType dtype = reduced_dtype(kind, computed);
  const Scratch partial(in.outer * blocks.pieces() * in.inner * itemsize_of(dtype));
  run_blocks(kind, computed, in, blocks, partial.as<std::byte>(), nullptr);
  Lanes rest =
      Lanes::contiguous(partial.as<std::byte>(), dtype, in.outer, blocks.pieces(), in.inner);
  rest.are_partial = true;
  reduce_lanes(kind, dtype, rest, out);
}

}  // namespace

LaneBlocks::LaneBlocks(const Lanes& lanes, int64_t longest, int64_t widest, int64_t grain)
    : lanes_(lanes), piece_(even_piece(lanes.length, longest, lanes.inner == 1 ? 64 : 4)) {
  if (piece_ < lanes.length) pieces_ = divide_up(lanes.length, piece_);
  // With few lanes' worth of blocks, narrower ones give the threads something to share.
  if (lanes.outer * pieces_ < 4) widest = std::min(widest, std::max<int64_t>(256, grain / piece_));
  width_ = even_piece(lanes.inner, widest, 16);
  if (width_ < lanes.inner) strips_ = divide_up(lanes.inner, width_);
  per_task_ = even_piece(lanes.outer * pieces_ * strips_,
                         std::max<int64_t>(1, grain / (piece_ * width_)), 1);
}

void reduce_lanes(ReductionKind kind, DType computed, const Lanes& in, std::byte* out) {
  if (in.length > (in.inner == 1 ? row_piece : column_piece) || in.size() > grain ||
      !is_readable(in, computed)) {
    return reduce_in_blocks(kind, computed, in, out);
  }
  kernels::reduce_kernel(kind,
                         computed)({out, in.data, in.outer, in.length, in.inner, in.outer_stride,
                                    in.length_stride, in.inner, nullptr, in.are_partial});
}

void scan_lanes(ReductionKind kind, const Lanes& in, std::byte* out) {
  const kernels::ReduceKernel kernel = kernels::reduce_kernel(kind, in.dtype);
  const auto run = [&](int64_t offset, int64_t count, int64_t width) {
    offset *= itemsize_of(in.dtype);
    kernel({out + offset, in.data + offset, count, in.length, width, in.outer_stride, in.inner,
            in.outer_stride});
  };
  if (in.size() <= cheap_grain) return run(0, in.outer, in.inner);
  if (in.inner == 1) {  // The kernel is fastest on four rows at a time.
    const int64_t rows = in.outer < 4 ? 1 : std::max<int64_t>(1, cheap_grain / in.length / 4) * 4;
    return parallel_ranges(in.outer, rows, [&](int64_t first, int64_t end) {
      run(first * in.length, end - first, 1);
    });
  }
  const LaneBlocks blocks(in, in.length, kernels::strip_width, cheap_grain);
  blocks.for_each(
      [&](const LaneBlocks::Block& block) { run(blocks.offset(block), block.count, block.width); });
}

}  // namespace jiffy
