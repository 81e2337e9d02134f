#include "backend/cpu/indexing/picked_runs.h"

#include <bit>
#include <optional>

#include "backend/cpu/copy_bytes.h"
#include "backend/cpu/indexing/take_elements.h"
#include "backend/cpu/indexing/take_rows.h"
#include "backend/cpu/kernels/table.h"
#include "backend/cpu/strided.h"
#include "core/element_access.h"
#include "core/element_types.h"
#include "core/scratch.h"

namespace jiffy::cpu {

namespace {

// The offsets of all the elements of some axes, in row-major order.
class OffsetList {
 public:
  explicit OffsetList(int64_t count) : count_(count) {
    if (count > inline_capacity) {
      const int64_t checked = checked_element_count("index", {count}, int64);
      offsets_ = scratch_.emplace(checked * sizeof(int64_t)).as<int64_t>();
    }
  }

  OffsetList(Dims shape, Dims strides) : OffsetList(element_count(shape)) {
    offsets_[0] = 0;
    int64_t done = 1;
    for (int axis = shape.size() - 1; axis >= 0; done *= shape[axis--]) {
      for (int64_t i = done; i < done * shape[axis]; ++i) {
        offsets_[i] = offsets_[i - done] + strides[axis];
      }
    }
  }

  int64_t size() const { return count_; }
  int64_t* data() const { return offsets_; }

 private:
  static constexpr int64_t inline_capacity = 16;

  int64_t count_;
  int64_t inline_[inline_capacity];
  int64_t* offsets_ = inline_;
  std::optional<Scratch> scratch_;
};

// Checks every index, and turns them into offsets. They are private from here on, so neither the
// write itself nor another thread can push one out of range.
void resolve(const IndexingCall& call, const Array& indexed, Dims index_shape,
             const OffsetList& picked) {
  const int first_axis = call.params.first_axis;
  int64_t* offsets = picked.data();
  if (picked.size() >= many_picks &&
      try_find_offsets(indexed, call.inputs, first_axis, index_shape, offsets))
    return;
  for (int i = 1; i < call.inputs.size(); ++i) {
    const Array& given = call.inputs[i];
    // A 0-d index is checked like an integer, even when nothing is picked.
    const bool only_checks = picked.size() == 0 && given.ndim() == 0;
    const int64_t count = only_checks ? 1 : picked.size();
    Array spare;
    if (given.dtype() != int64 || !given.is_contiguous() || given.size() != count) {
      spare = allocate("index", int64, only_checks ? Dims() : index_shape);
      copy_elements(spare, given);
    }
    const auto* indices = elements_of<const int64_t>(spare.defined() ? spare : given);
    const int64_t extent = indexed.shape()[first_axis + i - 1];
    const int64_t stride = indexed.strides()[first_axis + i - 1];
    const int64_t wrap = given.dtype() == uint64 ? 0 : extent;
    for (int64_t j = 0; j < count; ++j) {
      const int64_t index = indices[j];
      const int64_t position = index < 0 ? index + wrap : index;
      if (position < 0 || position >= extent) [[unlikely]] {
        const MessagePart shown =
            wrap == extent ? MessagePart(index) : static_cast<uint64_t>(index);
        fail<IndexError>("index: ", shown, " is out of bounds for axis ",
                         list_axes(call.params.named_axes)[i - 1], " with size ", extent);
      }
      if (!only_checks) offsets[j] = (i == 1 ? 0 : offsets[j]) + position * stride;
    }
  }
}

// Moves `count` runs of `length` elements. They lie at `offsets` from `strided`, and one after
// another in `packed`.
using RunKernel = void (*)(void* strided, void* packed, const int64_t* offsets, int64_t count,
                           int64_t length);

template <int64_t Bytes, bool Reads>
void copy_runs(void* strided, void* packed, const int64_t* offsets, int64_t count, int64_t length) {
  const auto move = [=](int64_t i, int64_t offset, int64_t bytes) {
    std::byte* there = static_cast<std::byte*>(strided) + offset * Bytes;
    std::byte* here = static_cast<std::byte*>(packed) + i * bytes;
    copy_bytes(Reads ? here : there, Reads ? there : here, bytes);
  };
  if (length == 1) {
    for_each_position(offsets, count, [=](int64_t i, int64_t offset) { move(i, offset, Bytes); });
  } else {
    for (int64_t i = 0; i < count; ++i) move(i, offsets[i], length * Bytes);
  }
}

template <bool Reads>
RunKernel copier_for(int64_t itemsize) {
  if (itemsize <= 2) return itemsize == 1 ? copy_runs<1, Reads> : copy_runs<2, Reads>;
  if (itemsize == 4) return copy_runs<4, Reads>;
  return itemsize == 8 ? copy_runs<8, Reads> : copy_runs<16, Reads>;
}

// With the widest vectors, which repay the call from about 32 elements.
template <class T>
void add_long_run(T* sums, const T* terms, int64_t length) {
  const void* operands[] = {sums, terms};
  kernels::elementwise_loop(ElementwiseFunction::add, dtype_of<T>)(sums, operands, length, 0);
}

template <class T>
void add_runs(void* strided, void* packed, const int64_t* offsets, int64_t count, int64_t length) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto add = [](Stored<T>& sum, Stored<T> term) {
    sum = convert<T>(convert<Sum>(sum) + convert<Sum>(term));
  };
  auto* sums = static_cast<Stored<T>*>(strided);
  const auto* terms = static_cast<const Stored<T>*>(packed);
  if (length == 1) {
    return for_each_position(offsets, count,
                             [=](int64_t i, int64_t at) { add(sums[at], terms[i]); });
  }
  for (int64_t i = 0; i < count; ++i, terms += length) {
    Stored<T>* run = sums + offsets[i];
    if constexpr (std::is_floating_point_v<T>) {
      if (length >= 32) {
        add_long_run(run, terms, length);
        continue;
      }
    }
#pragma omp simd
    for (int64_t j = 0; j < length; ++j) add(run[j], terms[j]);
  }
}

// Spreads offsets that differ by any one stride evenly over the high bits.
uint64_t scrambled(int64_t offset) { return static_cast<uint64_t>(offset) * 0x9e3779b97f4a7c15; }

// What is picked, as (outer, picks, inner, length). One pick in one outer place is an entry, and
// the last axis is a contiguous run.
class PickedRuns {
 public:
  PickedRuns(const IndexingCall& call, const Array& indexed, const Array& packed)
      : PickedRuns(call, indexed, packed, primitives::broadcast_index_shape(call.inputs)) {}

  void in_any_order(RunKernel kernel) const {
    if (entries() * entry_size_ <= cheap_grain) return move_entries(kernel, 0, entries());
    parallel_ranges(entries(), std::max<int64_t>(1, cheap_grain / entry_size_),
                    [&](int64_t first, int64_t last) { move_entries(kernel, first, last); });
  }

  // One thread makes all the writes to a place, in order, so it does not matter which.
  void in_order(RunKernel kernel) const {
    const int64_t picks = picked_.size();
    if (entries() * entry_size_ <= 2 * cheap_grain || !indexed_.is_contiguous()) {
      return move_entries(kernel, 0, entries());
    }
    if (outer_->size() > 1) {
      const int64_t grain = std::max<int64_t>(1, cheap_grain / (picks * entry_size_));
      return parallel_ranges(outer_->size(), grain, [&](int64_t first, int64_t last) {
        move_entries(kernel, first * picks, last * picks);
      });
    }
    // Every owner reads all the offsets, which costs about as much as moving 32 bytes each.
    const int64_t owners = std::min<int64_t>(thread_count(), length_ * itemsize_ / 32);
    if (owners == 0) return move_entries(kernel, 0, picks);
    parallel_for(owners, [&](int64_t owner) { move_owned(kernel, owner, owners); });
  }

  // Takes the picks of one place together, so that its sum can stay in float32.
  void add_halves() const {
    if (entries() == 0) return;
    const int64_t picks = picked_.size();
    const OffsetList firsts(picks);
    const OffsetList next(picks);
    const int64_t places = link_repeats(firsts.data(), next.data());
    const int64_t groups = outer_->size() * places;
    const int64_t grain = std::max<int64_t>(1, cheap_grain / (picks / places * entry_size_));
    parallel_ranges(groups, indexed_.is_contiguous() ? grain : groups, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        const int64_t place = i % places;
        if (place + rows_ahead < places) prefetch(firsts.data()[place + rows_ahead], i / places);
        add_group(i / places, firsts.data()[place], next.data());
      }
    });
  }

 private:
  PickedRuns(const IndexingCall& call, const Array& indexed, const Array& packed,
             const Shape& index_shape)
      : indexed_(indexed),
        packed_(bytes_of(packed)),
        itemsize_(indexed.itemsize()),
        picked_(element_count(index_shape)) {
    resolve(call, indexed, index_shape, picked_);
    if (indexed.size() == 0 || picked_.size() == 0) return;
    const Dims shape = indexed.shape();
    const Dims strides = indexed.strides();
    const int first = call.params.first_axis;
    const int after = first + call.inputs.size() - 1;
    int end = shape.size();
    while (end > after && (shape[end - 1] == 1 || strides[end - 1] == length_)) {
      length_ *= shape[--end];
    }
    outer_.emplace(shape.slice(0, first), strides.slice(0, first));
    inner_.emplace(shape.slice(after, end), strides.slice(after, end));
    entry_size_ = inner_->size() * length_;
  }

  int64_t entries() const { return outer_ ? outer_->size() * picked_.size() : 0; }
  std::byte* strided_at(int64_t offset) const { return bytes_of(indexed_) + offset * itemsize_; }
  std::byte* packed_at(int64_t entry) const { return packed_ + entry * entry_size_ * itemsize_; }

  void prefetch(int64_t pick, int64_t outer) const {
    prefetch_row(strided_at(outer_->data()[outer] + picked_.data()[pick]), length_ * itemsize_);
  }

  void move_entries(RunKernel kernel, int64_t entry, int64_t last) const {
    const int64_t picks = picked_.size();
    int64_t outer = entry == 0 ? 0 : entry / picks;
    for (int64_t pick = entry - outer * picks; entry < last; pick = 0, ++outer) {
      const int64_t count = std::min(picks - pick, last - entry);
      const int64_t start = outer_->data()[outer];
      const int64_t* offsets = picked_.data() + pick;
      if (inner_->size() == 1) {
        kernel(strided_at(start), packed_at(entry), offsets, count, length_);
      } else {
        for (int64_t i = 0; i < count; ++i) {
          kernel(strided_at(start + offsets[i]), packed_at(entry + i), inner_->data(),
                 inner_->size(), length_);
        }
      }
      entry += count;
    }
  }

  // Pages are dealt out by a hash, since the commonest indices tend to be neighbours, as in a
  // vocabulary. The array is contiguous and has no outer axis, so an entry is one run.
  void move_owned(RunKernel kernel, int64_t owner, int64_t owners) const {
    constexpr int64_t batch = 512;
    int64_t own[batch];
    const int64_t* offsets = picked_.data();
    for (int64_t pick = 0; pick < picked_.size();) {
      int64_t count = 0;
      for (; pick < picked_.size() && count < batch; ++pick) {
        const auto hash = static_cast<int64_t>(scrambled(offsets[pick] * itemsize_ >> 12) >> 32);
        own[count] = pick;
        count += hash * owners >> 32 == owner ? 1 : 0;
      }
      for (int64_t i = 0; i < count; ++i) {
        if (i + rows_ahead < count) {
          prefetch(own[i + rows_ahead], 0);
          prefetch_row(packed_at(own[i + rows_ahead]), length_ * itemsize_);
        }
        kernel(strided_at(0), packed_at(own[i]), offsets + own[i], 1, length_);
      }
    }
  }

  // Lists the first pick of each place, and gives each pick the next of its place, or -1. Returns
  // how many places there are. A hash table keeps the cost apart from the array's size.
  int64_t link_repeats(int64_t* firsts, int64_t* next) const {
    const int64_t* offsets = picked_.data();
    const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(picked_.size()))) + 1;
    const OffsetList table(int64_t{1} << bits);
    int64_t* latest = table.data();
    std::fill_n(latest, table.size(), -1);
    int64_t places = 0;
    for (int64_t pick = 0; pick < picked_.size(); ++pick) {
      auto slot = static_cast<int64_t>(scrambled(offsets[pick]) >> (64 - bits));
      while (latest[slot] >= 0 && offsets[latest[slot]] != offsets[pick]) {
        slot = (slot + 1) & (table.size() - 1);
      }
      (latest[slot] < 0 ? firsts[places++] : next[latest[slot]]) = pick;
      latest[slot] = pick;
      next[pick] = -1;
    }
    return places;
  }

  void add_group(int64_t outer, int64_t first, const int64_t* next) const {
    constexpr int64_t tile = 512;
    float sums[tile];
    float terms[tile];
    const kernels::CopyKernel widen = kernels::copy_kernel(indexed_.dtype(), float32);
    const kernels::CopyKernel narrow = kernels::copy_kernel(float32, indexed_.dtype());
    const int64_t start = outer_->data()[outer] + picked_.data()[first];
    for (int64_t run = 0; run < inner_->size(); ++run) {
      for (int64_t done = 0; done < length_; done += tile) {
        const int64_t count = std::min(tile, length_ - done);
        std::byte* place = strided_at(start + inner_->data()[run] + done);
        widen({sums, place, 1, count, 0, 1, 0, 1});
        for (int64_t pick = first; pick >= 0; pick = next[pick]) {
          const std::byte* entry = packed_at(outer * picked_.size() + pick);
          widen({terms, entry + (run * length_ + done) * itemsize_, 1, count, 0, 1, 0, 1});
          add_long_run(sums, terms, count);
        }
        narrow({place, sums, 1, count, 0, 1, 0, 1});
      }
    }
  }

  const Array& indexed_;
  std::byte* packed_;
  int64_t itemsize_;
  OffsetList picked_;
  std::optional<OffsetList> outer_;  // these two are absent if there is nothing to move
  std::optional<OffsetList> inner_;
  int64_t length_ = 1;
  int64_t entry_size_ = 1;
};

// Whether converting both arrays whole beats converting each run: many short runs, few places.
bool is_worth_widening(const IndexingCall& call, const Array& indexed, const Array& packed) {
  const int after = call.params.first_axis + call.inputs.size() - 1;
  const int64_t entry_size = element_count(indexed.shape().slice(after, indexed.ndim()));
  return entry_size < 32 && indexed.size() / 4 <= packed.size();
}

}  // namespace

void read_picked(const IndexingCall& call, const Array& indexed, const Array& packed) {
  PickedRuns(call, indexed, packed).in_any_order(copier_for<true>(indexed.itemsize()));
}

void write_picked(const IndexingCall& call, const Array& indexed, const Array& packed) {
  PickedRuns(call, indexed, packed).in_order(copier_for<false>(indexed.itemsize()));
}

void add_picked(const IndexingCall& call, const Array& indexed, const Array& packed) {
  const RunKernel kernel = visit_dtype(indexed.dtype(), []<class T>() -> RunKernel {
    if constexpr (Half<T>) {
      return nullptr;
    } else {
      return add_runs<T>;
    }
  });
  if (kernel != nullptr) {
    if (packed.size() >= many_picks && try_add_elements(indexed, call.inputs, packed)) return;
    return PickedRuns(call, indexed, packed).in_order(kernel);
  }
  if (!is_worth_widening(call, indexed, packed)) {
    return PickedRuns(call, indexed, packed).add_halves();
  }
  const Array sums = dense_copy(indexed, float32);
  const Array terms = dense_copy(packed, float32);
  add_picked(call, sums, terms);
  copy_elements(indexed, sums);
}

}  // namespace jiffy::cpu
