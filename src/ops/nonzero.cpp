// Finding the nonzero elements. The result's shape depends on the values.
#include <algorithm>
#include <cstring>

#include "core/profiler.h"
#include "core/transform.h"
#include "jiffy/jiffy.h"
#include "ops/strided.h"

namespace jiffy {
namespace {

// Always a private copy: the flags are read twice, and must not change in between.
class Flags {
 public:
  Flags(const char* operation, const Array& x) : mask_(dense_copy(concrete(operation, x), bool_)) {
    const uint8_t* flags = data();
    for (int64_t done = 0; done < mask_.size(); done += 240) {  // A byte holds this part's count.
      const int64_t length = std::min<int64_t>(240, mask_.size() - done);
      uint8_t part = 0;
#pragma omp simd reduction(+ : part)
      for (int64_t i = 0; i < length; ++i) part += flags[done + i] != 0 ? 1 : 0;
      count += part;
    }
  }

  // Writes the positions of those set among `length` from `first`, counted from there. It writes
  // every candidate, since a branch would be mispredicted, so `out` needs room for one more.
  int64_t* find(int64_t first, int64_t length, int64_t* out) const {
    const uint8_t* flags = data() + first;
    const auto consider = [&](int64_t i) {
      *out = i;
      out += flags[i] != 0 ? 1 : 0;
    };
    int64_t i = 0;
    for (; i + 8 <= length; i += 8) {
      uint64_t eight = 0;
      std::memcpy(&eight, flags + i, 8);
      if (eight == 0) continue;
      for (int k = 0; k < 8; ++k) consider(i + k);
    }
    for (; i < length; ++i) consider(i);
    return out;
  }

  Array new_positions() const {
    return Array(new_storage(int64, {count}, (count + 1) * sizeof(int64_t)));
  }

  int64_t count = 0;

 private:
  const uint8_t* data() const { return elements_of<const uint8_t>(mask_); }

  Array mask_;
};

// It cannot go through `apply`, which needs the result's shape first, so it times itself.
void record_kernel(const Array& x, int64_t count, int results) {
  profiler::kernel_finished();
  profiler::record({"nonzero", int64, {count}, {x.shape()}, count * results * itemsize_of(int64)});
}

}  // namespace

Array flatnonzero(const Array& x) {
  if (is_profiled()) profiler::kernel_starting();
  const Flags flags("nonzero", x);
  Array positions = flags.new_positions();
  flags.find(0, x.size(), elements_of<int64_t>(positions));
  if (is_profiled()) record_kernel(x, flags.count, 1);
  note_made(positions);
  return positions;
}

std::vector<Array> nonzero(const Array& x) {
  if (x.ndim() == 0) fail<ValueError>("nonzero: needs at least one dimension");
  if (is_profiled()) profiler::kernel_starting();
  const Flags flags("nonzero", x);
  std::vector<Array> coordinates(x.ndim());
  for (Array& positions : coordinates) note_made(positions = flags.new_positions());
  const int last = x.ndim() - 1;
  auto* columns = elements_of<int64_t>(coordinates[last]);
  Shape row;  // its coordinates
  row.pad_to(last, 0);
  for (int64_t first = 0, found = 0; found < flags.count; first += x.shape()[last]) {
    const int64_t end = flags.find(first, x.shape()[last], columns + found) - columns;
    for (int axis = 0; axis < last; ++axis) {
      std::fill_n(elements_of<int64_t>(coordinates[axis]) + found, end - found, row[axis]);
    }
    found = end;
    for (int axis = last - 1; axis >= 0 && ++row[axis] == x.shape()[axis]; --axis) row[axis] = 0;
  }
  if (is_profiled()) record_kernel(x, flags.count, x.ndim());
  return coordinates;
}

Array argwhere(const Array& x) {
  return x.ndim() == 0 ? zeros({flatnonzero(x).size(), 0}, int64) : stack(nonzero(x), 1);
}

}  // namespace jiffy
