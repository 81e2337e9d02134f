#include "ops/training/updating.h"

#include <bit>

#include "backend/cpu/kernels/table.h"
#include "backend/cpu/strided.h"
#include "core/element.h"
#include "core/elements.h"
#include "core/transform.h"
#include "core/watcher.h"
#include "ops/api.h"

namespace jiffy::optim {
namespace {

using kernels::UpdateProblem;

class Update {
 public:
  Update(const UpdateProblem& whole, const Array& parameter, const Array& gradient, float* master)
      : whole_(whole), parameter_(parameter), gradient_(gradient), master_(master) {}

  void run() const {
    if (!is_dense(parameter_) || !is_dense(gradient_)) return run_converting();
    parallel_ranges(parameter_.size(), grain(), [&](int64_t begin, int64_t end) {
      run_kernel(address(parameter_, begin), address(gradient_, begin), begin, end - begin);
    });
  }

 private:
  static constexpr int64_t tile_bytes = 8192;

  bool is_dense(const Array& x) const { return x.is_contiguous() && x.dtype() == dtype_; }

  static std::byte* address(const Array& x, int64_t offset) {
    return bytes_of(x) + offset * x.itemsize();
  }

  // A division and a square root make an element cost about eight additions.
  int64_t grain() const { return whole_.squares != nullptr ? cheap_grain / 2 : cheap_grain; }

  void run_kernel(void* values, const void* gradients, int64_t first, int64_t count) const {
    UpdateProblem part = whole_;
    part.parameters = values;
    part.gradients = gradients;
    part.count = count;
    for (void** start : {&part.means, &part.squares, &part.velocities}) {
      if (*start != nullptr) *start = static_cast<std::byte*>(*start) + first * itemsize_of(dtype_);
    }
    kernels::table.update[detail::ordinal(dtype_)](part);
  }

  // The same for the widened `values` of a parameter that has a master.
  void run_on_master(void* values, const void* gradients, int64_t first, int64_t count) const {
    alignas(64) float rounded[tile_bytes / sizeof(float)];
    alignas(64) uint16_t halves[std::size(rounded)];
    auto* widened = static_cast<float*>(values);
    float* master = master_ + first;
    const auto convert = [&](void* to, DType to_dtype, void* from, DType from_dtype) {
      kernels::copy_kernel(from_dtype,
                           to_dtype)({static_cast<std::byte*>(to), static_cast<std::byte*>(from), 1,
                                      count, count, 1, count, 1});
    };
    convert(halves, parameter_.dtype(), master, float32);
    convert(rounded, float32, halves, parameter_.dtype());
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const float kept = master[i];
      const float found = widened[i];
      widened[i] =
          std::bit_cast<uint32_t>(rounded[i]) == std::bit_cast<uint32_t>(found) ? kept : found;
    }
    run_kernel(widened, gradients, first, count);
    std::copy_n(widened, count, master);
  }

  // A tile at a time, through buffers on the stack.
  [[gnu::noinline]] void run_converting() const {
    const auto run_row = master_ != nullptr ? &Update::run_on_master : &Update::run_kernel;
    const int64_t itemsize = itemsize_of(dtype_);
    const Shape packed = contiguous_strides(parameter_.shape());
    const Region operands[] = {
        parameter_, gradient_, {nullptr, dtype_, parameter_.shape(), packed}};
    const StridedLoop loop(parameter_.shape(), operands);
    // Across a transposed operand, a tile has rows enough to use all of each cache line.
    const bool has_runs = loop.column_stride(0) == 1 && loop.column_stride(1) == 1;
    const int64_t size = tile_bytes / itemsize;
    const int64_t columns =
        std::min(loop.columns(), has_runs ? size : size / std::min<int64_t>(loop.rows(), 16));
    loop.for_each_tile(
        size / columns, columns, grain(), [&](auto offsets, int64_t height, int64_t width) {
          alignas(64) std::byte tiles[2][tile_bytes];
          for (const int i : {0, 1}) {
            const Array& x = i == 0 ? parameter_ : gradient_;
            kernels::copy_kernel(x.dtype(),
                                 dtype_)({tiles[i], address(x, offsets[i]), height, width, width, 1,
                                          loop.row_stride(i), loop.column_stride(i)});
          }
          const int64_t rows_at_once = width == loop.columns() ? height : 1;
          for (int64_t row = 0; row < height; row += rows_at_once) {
            const int64_t skip = row * width * itemsize;
            (this->*run_row)(tiles[0] + skip, tiles[1] + skip, offsets[2] + row * loop.columns(),
                             rows_at_once * width);
          }
          kernels::copy_kernel(
              dtype_, parameter_.dtype())({address(parameter_, offsets[0]), tiles[0], height, width,
                                           loop.row_stride(0), loop.column_stride(0), width, 1});
        });
  }

  const UpdateProblem& whole_;
  const Array& parameter_;
  const Array& gradient_;
  float* const master_;
  const DType dtype_ = computed_as(parameter_.dtype());
};

// Two parameters over one memory would each be updated, with their own state.
void check_disjoint(const char* operation, std::span<const Array> targets) {
  for (size_t i = 0; i < targets.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (!may_overlap(targets[i], targets[j])) continue;
      fail<ValueError>(
          operation, ": parameters ", j, " and ", i, " of shapes ", targets[j].shape(), " and ",
          targets[i].shape(),
          " share memory. To tie weights, keep one array and take views of it in forward");
    }
  }
}

}  // namespace

void run_update(const UpdateProblem& whole, const Array& parameter, const Array& gradient,
                float* master) {
  Array spare;
  Update(whole, parameter, apart_from(parameter, gradient, spare), master).run();
}

void check_plain(const char* operation, const Array& x) {
  if (!is_traced(x)) return;
  check_usable(operation, x);
  fail<TransformError>(operation, ": an update in place cannot be traced by ",
                       trace_of(x)->transform->name,
                       ". Call it outside the function, or write the update with ordinary ops");
}

void check_update(const char* operation, std::span<const Array> targets,
                  std::span<const Array> others, const char* others_name) {
  if (targets.size() != others.size()) {
    fail<ValueError>(operation, ": there are ", targets.size(), " parameters, but ", others.size(),
                     " ", others_name, "s");
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].shape() != others[i].shape()) {
      fail<ValueError>(operation, ": parameter ", i, " has shape ", targets[i].shape(),
                       ", but its ", others_name, " has shape ", others[i].shape());
    }
    if (!is_floating(targets[i].dtype()) || !is_floating(others[i].dtype())) {
      fail<TypeError>(operation, ": parameter ", i, " and its ", others_name,
                      " must be floats, got ", targets[i].dtype(), " and ", others[i].dtype());
    }
    check_plain(operation, targets[i]);
    check_plain(operation, others[i]);
    before_write(operation, targets[i]);
  }
}

Sources::Sources(const char* operation, std::span<const Array> targets,
                 std::span<const Array> sources)
    : sources_(sources) {
  detail::SmallVector<const Block*, 32> written;
  bool writes_foreign = false;
  for (const Array& target : targets) {
    written.push_back(&storage_of(target));
    writes_foreign |= storage_of(target).foreign != nullptr;
  }
  std::sort(written.begin(), written.end());
  if (writes_foreign || std::adjacent_find(written.begin(), written.end()) != written.end()) {
    check_disjoint(operation, targets);
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    const Block* storage = &storage_of(sources[i]);
    const bool is_suspect = writes_foreign || storage->foreign != nullptr ||
                            std::binary_search(written.begin(), written.end(), storage);
    const auto overlaps = [&](const Array& target) { return may_overlap(target, sources[i]); };
    if (!is_suspect || std::ranges::none_of(targets.first(i + 1), overlaps)) continue;
    copies_.resize(sources.size());
    copies_[i] = copy(sources[i]);
  }
}

}  // namespace jiffy::optim
