// Finding the nonzero elements.
#include <algorithm>
#include <bit>
#include <cstring>

#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"
#include "core/profiler.h"
#include "core/scratch.h"
#include "primitives/indexing.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace jiffy {
namespace cpu {
namespace {

// A bit for each of up to 64 flags. Any byte but 0 is true.
uint64_t packed(const uint8_t* flags, int64_t count) {
  uint64_t bits = 0;
  int64_t i = 0;
#ifdef __SSE2__
  for (; i + 16 <= count; i += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(flags + i));
    const uint64_t zeros = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128()));
    bits |= (zeros ^ 0xffff) << i;
  }
#endif
  for (; i + 8 <= count; i += 8) {
    constexpr uint64_t low = 0x7f7f7f7f7f7f7f7f;
    uint64_t eight = 0;
    std::memcpy(&eight, flags + i, 8);
    const uint64_t tops = (((eight & low) + low) | eight) & ~low;
    bits |= (tops * 0x0002040810204081 >> 56) << i;  // The product lines the top bits up.
  }
  for (; i < count; ++i) bits |= uint64_t{flags[i] != 0} << i;
  return bits;
}

// A private copy, as bits: the flags are counted and then read, and must not change in between.
class Flags {
 public:
  explicit Flags(const Array& x)
      : words_(divide_up(x.size(), 64)),
        parts_(divide_up(words_, part_words)),
        scratch_((words_ + parts_ + 1) * sizeof(uint64_t)) {
    Array spare;
    const auto* flags = elements_of<const uint8_t>(dense(x, bool_, spare));
    const int64_t size = x.size();
    int64_t* counts = starts() + 1;
    for_each_part([&](int64_t part, int64_t first, int64_t last) {
      int64_t count = 0;
      for (int64_t word = first; word < last; ++word) {
        const int64_t left = size - word * 64;
        const uint8_t* from = flags + word * 64;
        bits()[word] = left >= 64 ? packed(from, 64) : packed(from, left);
        count += std::popcount(bits()[word]);
      }
      counts[part] = count;
    });
    starts()[0] = 0;
    for (int64_t part = 0; part < parts_; ++part) counts[part] += starts()[part];
  }

  int64_t count() const { return starts()[parts_]; }
  Array new_positions() const {
    return Array(new_storage(int64, {count()}, count() * sizeof(int64_t)));
  }

  // Writes the positions of those that are set, and calls `then(first, last)` on each stretch of
  // them while it is in the cache.
  template <class Then>
  void find(int64_t* positions, const Then& then) const {
    for_each_part([&](int64_t part, int64_t first, int64_t last) {
      int64_t* out = positions + starts()[part];
      for (int64_t word = first; word < last; ++word) {
        uint64_t left = bits()[word];
        if (left == ~uint64_t{0}) {
#pragma omp simd
          for (int64_t i = 0; i < 64; ++i) out[i] = word * 64 + i;
          out += 64;
        } else {
          for (; left != 0; left &= left - 1) *out++ = word * 64 + std::countr_zero(left);
        }
      }
      then(starts()[part], starts()[part + 1]);
    });
  }

 private:
  static constexpr int64_t part_words = cheap_grain / 64;

  uint64_t* bits() const { return scratch_.as<uint64_t>(); }
  int64_t* starts() const { return scratch_.as<int64_t>() + words_; }  // of each part's positions

  template <class Body>
  void for_each_part(const Body& body) const {
    if (parts_ == 0) return;
    parallel_for(parts_, [&](int64_t part) {
      body(part, part * part_words, std::min(words_, (part + 1) * part_words));
    });
  }

  int64_t words_;
  int64_t parts_;
  Scratch scratch_;
};

// Turns the flat positions in the last of `coordinates` into coordinates, a row at a time.
void unravel(Outputs coordinates, Dims shape, int64_t first, int64_t last) {
  const int outer_axes = shape.size() - 1;
  const int64_t width = shape[outer_axes];
  auto* columns = elements_of<int64_t>(coordinates[outer_axes]);
  auto* outermost = elements_of<int64_t>(coordinates[0]);
  while (first < last) {
    int64_t row = columns[first] / width;
    const int64_t start = row * width;
    int64_t end = first;
    for (; end < last && columns[end] < start + width; ++end) columns[end] -= start;
    for (int axis = outer_axes - 1; axis > 0; row /= shape[axis--]) {
      std::fill_n(elements_of<int64_t>(coordinates[axis]) + first, end - first, row % shape[axis]);
    }
    std::fill_n(outermost + first, end - first, row);
    first = end;
  }
}

// Each of `coordinates` has room for all that are set. A lone one gets flat positions.
void find_coordinates(const Flags& flags, Dims shape, Outputs coordinates) {
  flags.find(elements_of<int64_t>(coordinates.back()), [&](int64_t first, int64_t last) {
    if (coordinates.size() > 1) unravel(coordinates, shape, first, last);
  });
}

void find_into_new(const Flags& flags, Dims shape, std::span<Array> coordinates) {
  for (Array& positions : coordinates) positions = flags.new_positions();
  find_coordinates(flags, shape, coordinates);
}

struct NonzeroPlan {
  using For = primitives::Nonzero;

  static void run(const CallOf<For>& call, Outputs coordinates) {
    const Array& x = call.inputs[0];
    const Flags flags(x);
    if (flags.count() == call.params.count) return find_coordinates(flags, x.shape(), coordinates);
    std::vector<Array> found(coordinates.size());
    find_into_new(flags, x.shape(), found);
    const int64_t kept = std::min(flags.count(), call.params.count);
    for (size_t axis = 0; axis < found.size(); ++axis) {
      auto* out = elements_of<int64_t>(coordinates[axis]);
      std::fill(std::copy_n(elements_of<const int64_t>(found[axis]), kept, out),
                out + call.params.count, 0);
    }
  }
};

}  // namespace

void add_nonzero_plans(PlanTable& table) { table.add<NonzeroPlan>(); }

}  // namespace cpu

bool fast_path::try_nonzero(const Array& x, std::span<Array> coordinates) {
  const auto find = [&] { cpu::find_into_new(cpu::Flags(x), x.shape(), coordinates); };
  const auto describe = [&] {
    profiler::Work work{primitives::nonzero_p.name, int64, coordinates[0].shape(), {x.shape()}};
    work.bytes *= std::ssize(coordinates);
    return work;
  };
  return is_on_host(x) && profiler::try_fast_kernel(find, describe);
}

}  // namespace jiffy
