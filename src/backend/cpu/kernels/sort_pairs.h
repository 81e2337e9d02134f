// The comparisons that sort a few values.
#pragma once

namespace jiffy::kernels::order {

struct Pairs {
  int size = 0;
  int first[64] = {};
  int second[64] = {};
};

/// Batcher's odd-even merge sort, for up to 16.
constexpr Pairs pairs_for(int count) {
  Pairs pairs;
  for (int run = 1; run < count; run *= 2) {
    for (int gap = run; gap >= 1; gap /= 2) {
      for (int start = gap % run; start + gap < count; start += 2 * gap) {
        for (int i = start; i < start + gap && i + gap < count; ++i) {
          if (i / (2 * run) != (i + gap) / (2 * run)) continue;
          pairs.first[pairs.size] = i;
          pairs.second[pairs.size++] = i + gap;
        }
      }
    }
  }
  return pairs;
}

}  // namespace jiffy::kernels::order
