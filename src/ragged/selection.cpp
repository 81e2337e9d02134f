// Picking, reordering and joining the rows of a Ragged and their elements. Each is a gather from
// the values, and has its gradient from that.
#include <algorithm>

#include "core/transform.h"
#include "ops/all.h"
#include "ops/indexing/slicing.h"
#include "ragged/dispatch.h"

namespace jiffy {
namespace {

// Rows of `length(row)` elements, each taken from `source(row, i)` in `values`.
template <class Length, class Source>
Ragged gathered(const Array& values, int64_t rows, const Length& length, const Source& source) {
  const Array offsets = offsets_from(rows, length);
  return {detail::Checked(), take_entries(values, positions_from(offsets, source)), offsets};
}

template <class Chosen>
Ragged chosen_rows(const Ragged& x, int64_t count, const Chosen& chosen) {
  const Bounds bounds = bounds_of(x);
  return gathered(
      x.values(), count, [&](int64_t row) { return length_at(bounds, chosen(row)); },
      [&](int64_t row, int64_t i) { return bounds[chosen(row)] + i; });
}

int64_t checked_row(const Ragged& x, int64_t row) {
  if (row < -x.row_count() || row >= x.row_count()) {
    fail<IndexError>("index: row ", row, " is out of bounds for ", x.row_count(), " rows");
  }
  return row < 0 ? row + x.row_count() : row;
}

int64_t place_of(const Ragged& x, int64_t row, int64_t position) {
  const int64_t length = length_at(bounds_of(x), row);
  if (position < -length || position >= length) {
    fail<IndexError>("index: ", position, " is out of bounds for row ", row, " with length ",
                     length);
  }
  return bounds_of(x)[position < 0 ? row + 1 : row] + position;
}

// A huge uint64 must not wrap round to a position from the end.
Array read_positions(const Array& x) {
  return read_integers("index", "positions", x.dtype() == uint64 ? minimum(x, INT64_MAX) : x);
}

Array places_of(const Ragged& x, const Array& rows, const Array& positions) {
  const Shape shape = broadcast_shapes(rows.shape(), positions.shape());
  const auto flat = [&](const Array& given) {
    return read_positions(reshape(broadcast_to(given, shape), {-1}));
  };
  const Array chosen = flat(rows);
  const Array places = flat(positions);
  const Array sources = integers_from(chosen.size(), [&](int64_t* source) {
    for (int64_t i = 0; i < chosen.size(); ++i) {
      source[i] = place_of(x, checked_row(x, bounds_of(chosen)[i]), bounds_of(places)[i]);
    }
  });
  return reshape(sources, shape);
}

Ragged joined_rows(std::span<const Ragged> parts, Array values) {
  std::vector<int64_t> lengths;
  for (const Ragged& part : parts) {
    for (int64_t row = 0; row < part.row_count(); ++row)
      lengths.push_back(length_at(bounds_of(part), row));
  }
  return {detail::Checked(), std::move(values),
          offsets_from(std::ssize(lengths), [&](int64_t row) { return lengths[row]; })};
}

// `values` holds the parts' values end to end.
Ragged joined_within_rows(std::span<const Ragged> parts, const Array& values) {
  const int64_t rows = parts[0].row_count();
  for (const Ragged& part : parts) {
    if (part.row_count() == rows) continue;
    fail<ValueError>("concat: the parts have ", rows, " and ", part.row_count(), " rows, so row ",
                     std::min(rows, part.row_count()), " has no partner");
  }
  const Array offsets = offsets_from(rows, [&](int64_t row) {
    int64_t length = 0;
    for (const Ragged& part : parts) length += length_at(bounds_of(part), row);
    return length;
  });
  const Array sources = integers_from(values.shape()[0], [&](int64_t* next) {
    for (int64_t row = 0; row < rows; ++row) {
      int64_t skipped = 0;
      for (const Ragged& part : parts) {
        const Bounds bounds = bounds_of(part);
        for (int64_t i = bounds[row]; i < bounds[row + 1]; ++i) *next++ = skipped + i;
        skipped += bounds.back();
      }
    }
  });
  return {detail::Checked(), take_entries(values, sources), offsets};
}

bool takes_axis(const Index& entry) {
  return !std::holds_alternative<NewAxis>(entry) && !std::holds_alternative<Ellipsis>(entry);
}

// Whether the entries start with an ellipsis that covers the ragged axis.
bool skips_ragged_axis(const Ragged& x, std::span<const Index> entries) {
  return std::holds_alternative<Ellipsis>(entries[0]) &&
         std::ranges::count_if(entries, takes_axis) < x.values().ndim();
}

// Whether `index_each` takes them: they hold no arrays, and no new axis before the ragged one.
bool are_plain_entries(const Ragged& x, std::span<const Index> entries) {
  const auto is_array = [](const Index& entry) { return std::holds_alternative<Array>(entry); };
  if (entries.empty()) return true;
  if (std::ranges::any_of(entries, is_array) || std::holds_alternative<NewAxis>(entries[0]))
    return false;
  return !std::holds_alternative<Ellipsis>(entries[0]) || skips_ragged_axis(x, entries) ||
         !std::holds_alternative<NewAxis>(entries[1]);
}

// `x[:, entries]`.
ArrayOrRagged index_each(const Ragged& x, std::span<const Index> entries) {
  if (entries.empty()) return x;
  if (skips_ragged_axis(x, entries)) return x.with_values(index(x.values(), entries));
  if (std::holds_alternative<Ellipsis>(entries[0])) {  // It stands for no axis.
    if (std::ranges::count(entries, entries[0].index(), &Index::index) > 1) {
      fail<IndexError>("index: only one ellipsis is allowed");
    }
    entries = entries.subspan(1);
  }
  std::vector<Index> on_features(entries.begin(), entries.end());
  on_features[0] = Slice();
  const Ragged narrowed = x.with_values(index(x.values(), on_features));
  if (const Slice* slice = std::get_if<Slice>(entries.data())) return narrowed.each_slice(*slice);
  return narrowed.each_at(std::get<int64_t>(entries[0]));
}

ArrayOrRagged index_whole(const Ragged& x, std::span<const Index> entries) {
  const auto each = [](const Ragged& rows, std::span<const Index> rest) {
    if (are_plain_entries(rows, rest)) return index_each(rows, rest);
    fail<IndexError>(
        "index: after its rows a Ragged takes integers and slices, or an array of positions beside "
        "one of rows. For others, use take or vmap");
  };
  if (entries.empty()) return x;
  const Index& first = entries[0];
  const std::span<const Index> rest = entries.subspan(1);
  if (std::holds_alternative<Ellipsis>(first)) {
    if (std::ranges::count(rest, first.index(), &Index::index) > 0)
      fail<IndexError>("index: only one ellipsis is allowed");
    return std::ranges::count_if(entries, takes_axis) < x.ndim() ? each(x, entries)
                                                                 : index_whole(x, rest);
  }
  if (const int64_t* row = std::get_if<int64_t>(&first)) return index(x[*row], rest);
  if (const Slice* rows = std::get_if<Slice>(&first)) return each(x[*rows], rest);
  const Array* rows = std::get_if<Array>(&first);
  if (rows == nullptr) fail<IndexError>("index: a Ragged can have no axis before its rows");
  if (rows->ndim() == 0 && is_integer(rows->dtype())) return index(x[rows->item<int64_t>()], rest);
  const Array* positions = rest.size() == 1 ? std::get_if<Array>(rest.data()) : nullptr;
  return positions != nullptr ? x.at(*rows, *positions) : each(x[*rows], rest);
}

// Where each row's `positions` lie in the values.
Array places_in(const Ragged& rows, const Ragged& positions) {
  const Array owners =
      positions_from(positions.offsets(), [](int64_t row, int64_t) { return row; });
  Shape shape = owners.shape();
  shape.pad_to(positions.values().ndim(), 1);
  return to_device(places_of(rows, reshape(owners, shape), positions.values()),
                   device_of(rows.values()));
}

}  // namespace

Array Ragged::operator[](int64_t row) const {
  const Bounds bounds = bounds_of(offsets_);
  row = checked_row(*this, row);
  Shape shape = values_.shape();
  shape[0] = length_at(bounds, row);
  return make_view(values_, bounds[row] * values_.strides()[0], shape, values_.strides());
}

Ragged Ragged::operator[](const Slice& rows) const {
  const Bounds bounds = bounds_of(offsets_);
  const SlicedAxis range = slice_axis(rows, this->row_count(), 1);
  const auto chosen = [&](int64_t i) { return range.offset + i * range.stride; };
  if (rows.step != 1) return chosen_rows(*this, range.extent, chosen);
  if (range.extent == this->row_count()) return *this;
  return {detail::Checked(),
          index(values_, {Slice{bounds[chosen(0)], bounds[chosen(range.extent)]}}),
          offsets_from(range.extent, [&](int64_t i) { return length_at(bounds, chosen(i)); })};
}

Ragged Ragged::operator[](const Array& rows) const {
  if (rows.dtype() == bool_ && rows.shape() != Dims{this->row_count()}) {
    fail<IndexError>("index: a mask of shape ", rows.shape(), " does not match ", this->row_count(),
                     " rows");
  }
  const Array positions = read_positions(rows.dtype() == bool_ ? flatnonzero(rows) : rows);
  return chosen_rows(*this, positions.size(),
                     [&](int64_t i) { return checked_row(*this, bounds_of(positions)[i]); });
}

Array Ragged::at(const Array& rows, const Array& positions) const {
  return take_entries(values_, places_of(*this, rows, positions));
}

Array Ragged::each_at(int64_t position) const {
  const Array sources = integers_from(row_count(), [&](int64_t* source) {
    for (int64_t row = 0; row < row_count(); ++row) source[row] = place_of(*this, row, position);
  });
  return take_entries(values_, sources);
}

Ragged Ragged::each_slice(const Slice& slice) const {
  if (!slice.start && !slice.stop && slice.step == 1) return *this;
  slice_axis(slice, 0, 1);  // It checks the step, even if there are no rows.
  const Bounds bounds = bounds_of(offsets_);
  std::vector<SlicedAxis> ranges(row_count());
  for (int64_t row = 0; row < row_count(); ++row)
    ranges[row] = slice_axis(slice, length_at(bounds, row), 1);
  return gathered(
      values_, row_count(), [&](int64_t row) { return ranges[row].extent; },
      [&](int64_t row, int64_t i) {
        return bounds[row] + ranges[row].offset + i * ranges[row].stride;
      });
}

Ragged Ragged::filter(const Ragged& mask) const {
  if (mask.dtype() != bool_ || mask.ndim() != 2) {
    fail<IndexError>("index: a ragged mask holds bools and has no features, but this has dtype ",
                     mask.dtype(), " and shape ", shape_text(mask));
  }
  check_same_rows("index", *this, mask);
  const Array chosen = flatnonzero(mask.values());
  const Bounds bounds = bounds_of(offsets_);
  const Downloaded<int64_t> kept("index", chosen);
  int64_t next = 0;
  const Array offsets = offsets_from(row_count(), [&](int64_t row) {
    const int64_t first = next;
    while (next < kept.size() && kept[next] < bounds[row + 1]) ++next;
    return next - first;
  });
  return {detail::Checked(), take(values_, chosen, 0), offsets};
}

Array take_entries(const Array& values, const Array& positions) {
  return take(values, to_device(positions, device_of(values)), 0);
}

Ragged prefixes(const Array& table, Bounds lengths) {
  return gathered(
      table, std::ssize(lengths), [&](int64_t row) { return lengths[row]; },
      [](int64_t, int64_t i) { return i; });
}

RaggedCall::Outcome RaggedCall::index(const Ragged& x, std::span<const Index> entries) const {
  if (batch == nullptr) return returning(index_whole(x, entries));
  return are_plain_entries(x, entries) ? returning(index_each(x, entries), true) : Outcome();
}

RaggedCall::Outcome RaggedCall::pick(const Input& x, const Ragged& picks,
                                     std::span<const std::variant<Index, Ragged>> rest) const {
  if (batch == nullptr)
    return returning(x.rows != nullptr ? x.rows->filter(picks) : jiffy::take(x.dense, picks));
  if (picks.dtype() == bool_) {
    const bool fits =
        x.rows != nullptr && rest.empty() && picks.ndim() == 2 && have_same_rows(*x.rows, picks);
    return fits ? returning(x.rows->filter(picks)) : Outcome();
  }
  if (!is_integer(picks.dtype())) return {};
  const bool is_shared = x.rows == nullptr && !is_batched(x.dense);
  if (is_shared && rest.empty()) return returning(jiffy::take(x.dense, picks));
  std::vector<Index> entries = {picks.values()};
  for (const auto& entry : rest) {
    const Ragged* more = std::get_if<Ragged>(&entry);
    if (more != nullptr && (!is_integer(more->dtype()) || more->ndim() != picks.ndim() ||
                            !have_same_rows(*more, picks)))
      return {};
    entries.push_back(more != nullptr ? more->values() : std::get<Index>(entry));
  }
  if (is_shared) return returning(picks.with_values(jiffy::index(x.dense, entries)));
  const Ragged rows = x.rows != nullptr ? *x.rows : batch->as_ragged(x.dense);
  entries[0] = places_in(rows, picks);
  return returning(picks.with_values(jiffy::index(rows.values(), entries)));
}

RaggedCall::Outcome RaggedCall::prefix(const Array& table, Bounds lengths) const {
  const auto fits = [&](int64_t length) { return length >= 0 && length <= table.shape()[0]; };
  if (is_batched(table) || table.ndim() == 0 || !std::ranges::all_of(lengths, fits)) return {};
  return returning(prefixes(table, lengths), true);
}

Ragged flip(const Ragged& x, const Axes& axes) {
  const AxisMask mask = checked_axes("flip", axes, x.ndim());
  const Ragged rows = contains(mask, 0) ? x[Slice{{}, {}, -1}] : x;
  const Array values = flip(rows.values(), list_axes(mask >> 2 << 1));
  return rows.with_values(contains(mask, 1) ? segment_flip(values, rows.offsets()) : values);
}

Ragged take(const Array& table, const Ragged& indices) {
  return indices.with_values(take(table, indices.values(), 0));
}

Ragged concat(std::span<const Ragged> parts, int64_t axis) {
  if (parts.empty()) fail<ValueError>("concat: needs at least one array");
  const int along = checked_axis("concat", axis, parts[0].ndim());
  std::vector<Array> values;
  for (const Ragged& part : parts) {
    if (along > 1) check_same_rows("concat", parts[0], part);
    if (along <= 1 && part.features() != parts[0].features()) {
      fail<ValueError>("concat: cannot join shapes ", shape_text(parts[0]), " and ",
                       shape_text(part), " along axis ", along);
    }
    values.push_back(part.values());
  }
  if (along > 1) return parts[0].with_values(concat(values, along - 1));
  return along == 0 ? joined_rows(parts, concat(values, 0))
                    : joined_within_rows(parts, concat(values, 0));
}

}  // namespace jiffy
