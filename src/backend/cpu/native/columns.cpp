#include "backend/cpu/native/columns.h"

#include <algorithm>

namespace jiffy::cpu::native {
namespace {

Columns part(const Columns& columns, size_t first, size_t count) {
  const auto some = std::span(columns).subspan(first, std::min(count, columns.size() - first));
  return {some.begin(), some.end()};
}

}  // namespace

Columns columns_of(const Elements& rows, int64_t length) {
  Columns columns(length);
  for (size_t i = 0; i < rows.size(); ++i) columns[i % length].push_back(rows[i]);
  return columns;
}

Elements rows_of(std::span<const Elements> columns) {
  Elements rows;
  for (size_t row = 0; row < columns[0].size(); ++row) {
    for (const Elements& column : columns) rows.push_back(column[row]);
  }
  return rows;
}

Elements repeated(const Elements& column, int64_t length) {
  Elements rows;
  for (const Element& x : column) rows.insert(rows.end(), length, x);
  return rows;
}

Columns Folder::combine(Columns a, std::span<const Elements> b) const {
  if (b.empty()) return a;
  const Elements both = combine_(rows_of(std::span(a).first(b.size())), rows_of(b));
  std::ranges::move(columns_of(both, std::ssize(b)), a.begin());
  return a;
}

Elements Folder::in_turn(const Columns& columns) const {
  Elements total = columns[0];
  for (const Elements& column : std::span(columns).subspan(1)) total = combine_(total, column);
  return total;
}

Elements Folder::by_neighbours(Columns columns) const {
  while (columns.size() > 1) {
    Columns sides[2];
    for (size_t i = 0; i < columns.size(); ++i) sides[i % 2].push_back(std::move(columns[i]));
    columns = combine(std::move(sides[0]), sides[1]);
  }
  return columns[0];
}

Elements Folder::across_lanes(const Columns& columns, size_t quarter) const {
  Columns total = part(columns, 0, quarter);
  for (size_t first = quarter; first < columns.size(); first += quarter) {
    total = combine(std::move(total), part(columns, first, quarter));
  }
  for (size_t half = quarter / 2; half > 0; half /= 2) {
    if (total.size() > half) total = combine(part(total, 0, half), part(total, half, half));
  }
  return total[0];
}

Elements Folder::as_row(const Columns& columns, size_t lanes, size_t quarter) const {
  const size_t length = columns.size();
  const auto at = [&](size_t first) { return part(columns, first, lanes); };
  Columns total = at(0);
  size_t i = lanes;
  if (length >= 4 * lanes) {
    Columns chains[] = {total, at(lanes), at(2 * lanes), at(3 * lanes)};
    for (i = 4 * lanes; i + 4 * lanes <= length; i += 4 * lanes) {
      for (size_t c = 0; c < 4; ++c) chains[c] = combine(chains[c], at(i + c * lanes));
    }
    total = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
  }
  for (; i + lanes <= length; i += lanes) total = combine(std::move(total), at(i));
  const size_t rest = length - i;  // It joins the last lanes.
  std::ranges::move(combine(part(total, lanes - rest, rest), at(i)),
                    total.end() - static_cast<ptrdiff_t>(rest));
  return across_lanes(total, quarter);
}

Elements Folder::as_extreme_row(const Columns& columns, size_t lanes, size_t quarter) const {
  Columns best = part(columns, columns.size() - lanes, lanes);
  for (size_t i = 0; i + lanes < columns.size(); i += lanes) {
    best = combine(std::move(best), part(columns, i, lanes));
  }
  return across_lanes(best, quarter);
}

Elements Folder::as_strip(const Columns& columns) const {
  Columns terms;
  size_t i = 0;
  for (; i + 4 <= columns.size(); i += 4) {
    terms.push_back(
        combine_(combine_(columns[i], columns[i + 1]), combine_(columns[i + 2], columns[i + 3])));
  }
  terms.insert(terms.end(), columns.begin() + static_cast<ptrdiff_t>(i), columns.end());
  return in_turn(terms);
}

}  // namespace jiffy::cpu::native
