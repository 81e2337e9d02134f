// scan over ragged rows. With the rows sorted by length, those that are still going at any step are
// the first few, so a step works on one dense block and nothing is padded.
#include <algorithm>
#include <numeric>

#include "ops/all.h"
#include "ragged/row_batch.h"

namespace jiffy {
namespace {

// The elements in the order in which the steps take them.
struct Schedule {
  Schedule(Bounds bounds, bool reverse) {
    const int64_t count = std::ssize(bounds) - 1;
    const auto length = [&](int64_t row) { return length_at(bounds, row); };
    rows = integers_from(count, [&](int64_t* row) {
      std::iota(row, row + count, 0);
      std::ranges::sort(row, row + count, {}, [&](int64_t i) { return std::pair(-length(i), i); });
    });
    const Bounds sorted = bounds_of(rows);
    elements = integers_from(bounds.back(), [&](int64_t* next) {
      for (int64_t step = 0, going = count; step < length(sorted[0]); ++step) {
        while (length(sorted[going - 1]) <= step) --going;
        live.push_back(going);
        for (const int64_t row : sorted.first(going)) {
          *next++ = reverse ? bounds[row + 1] - 1 - step : bounds[row] + step;
        }
      }
    });
  }

  Array rows;  // the longest first
  Array elements;
  std::vector<int64_t> live;  // how many rows take each step
};

Array part_of(const Array& x, int64_t first, int64_t count) {
  Shape shape = x.shape();
  shape[0] = count;
  return make_view(x, first * x.strides()[0], shape, x.strides());
}

bool have_like_rows(const Array& a, const Array& b) {
  return a.shape().slice(1, a.ndim()) == b.shape().slice(1, b.ndim());
}

}  // namespace

RowBatch::Scanned RowBatch::scan(const ScanStep& step, const Arrays& carry,
                                 std::span<const Ragged> inputs, bool reverse) {
  const Ragged& model = inputs[0];
  const auto matches = [&](const Ragged& x) { return have_same_rows(model, x); };
  if (!std::ranges::all_of(inputs, matches)) abandon("scan's inputs differ in length");
  if (model.values().shape()[0] == 0) abandon("scan has no steps");
  const Schedule schedule(bounds_of(model), reverse);

  Arrays ordered;
  for (const Ragged& x : inputs) ordered.push_back(permuted(x.values(), schedule.elements));
  Arrays going;  // the carries of the rows that are still going
  for (const Array& x : carry) {
    going.push_back(scope.is_batched(x) ? take_entries(scope.value_of(x, 0), schedule.rows)
                                        : scope.value_of(x, 0));
  }
  std::vector<Arrays> finished(carry.size());  // the shortest rows first
  std::vector<Arrays> outputs;
  Arrays carried(carry.size());
  Arrays slices(inputs.size());
  int64_t taken = 0;
  for (size_t turn = 0; turn < schedule.live.size(); ++turn) {
    const int64_t live = schedule.live[turn];
    // What the steps before made is kept without a copy, and so must not change. A generator would
    // end where the longest row left it.
    const WriteBarrier write_barrier("the rows of a scan must write to this array one by one",
                                     "the rows of a scan must draw one by one");
    VmapScope rows(scope, schedule.rows, live);
    for (size_t i = 0; i < going.size(); ++i) {
      if (const int64_t before = going[i].shape()[0]; before > live) {
        finished[i].push_back(part_of(going[i], live, before - live));
        going[i] = part_of(going[i], 0, live);
      }
      carried[i] = rows.add_argument(going[i], 0);
    }
    for (size_t i = 0; i < slices.size(); ++i)
      slices[i] = rows.add_argument(part_of(ordered[i], taken, live), 0);
    taken += live;

    const ScanResult result = step(carried, slices);
    if (turn == 0) outputs.resize(result.outputs.size());
    bool is_alike = result.carry.size() == going.size() && result.outputs.size() == outputs.size();
    for (size_t i = 0; is_alike && i < going.size(); ++i) {
      const Array before = std::exchange(going[i], rows.value_of(result.carry[i], 0));
      // Empty rows keep the first carry, and would pass its dtype on to all if that were wider.
      const DType now = going[i].dtype();
      const bool may_change =
          turn == 0 && (finished[i].empty() || promote_types(before.dtype(), now) == now);
      is_alike = have_like_rows(before, going[i]) && (may_change || before.dtype() == now);
    }
    for (size_t i = 0; is_alike && i < outputs.size(); ++i) {
      outputs[i].push_back(rows.value_of(result.outputs[i], 0));
      is_alike = have_like_rows(outputs[i][0], outputs[i].back()) &&
                 (turn <= 1 || outputs[i][1].dtype() == outputs[i].back().dtype());
    }
    if (!is_alike) abandon("scan's results change from step to step");
  }

  Scanned scanned;
  const Array row_places = inverse_of(schedule.rows);
  for (size_t i = 0; i < going.size(); ++i) {
    finished[i].push_back(going[i]);
    std::ranges::reverse(finished[i]);
    scanned.carry.push_back(scope.add_result(permuted(concat(finished[i]), row_places)));
  }
  const Array places = outputs.empty() ? Array() : inverse_of(schedule.elements);
  for (const Arrays& steps : outputs)
    scanned.outputs.push_back(model.with_values(permuted(concat(steps), places)));
  protect_existing();  // A row's last carry may be its first, or a view of its input.
  return scanned;
}

}  // namespace jiffy
