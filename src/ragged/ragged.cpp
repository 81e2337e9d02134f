// Making a Ragged, checking it, and turning it into a dense array or text.
#include <algorithm>
#include <ostream>

#include "ops/all.h"
#include "ops/creation.h"
#include "ragged/operands.h"

namespace jiffy {
namespace {

void check_has_axis(const char* operation, const Array& values) {
  if (values.ndim() == 0)
    fail<ValueError>(operation, ": the values need an axis to divide into rows");
  if (values.ndim() >= max_ndim) {
    fail<ValueError>(operation, ": the rows would exceed the limit of ", max_ndim, " dimensions");
  }
}

Ragged checked(const Array& values, const Array& given) {
  check_has_axis("Ragged", values);
  const Array offsets = read_integers("Ragged", "offsets", given);
  const Bounds bounds = bounds_of(offsets);
  if (bounds.empty())
    fail<ValueError>("Ragged: there is one more offset than rows, so at least one");
  if (bounds[0] < 0) fail<ValueError>("Ragged: row 0 starts at a negative offset, ", bounds[0]);
  const int64_t room = values.shape()[0];
  for (int64_t row = 0; row + 1 < offsets.size(); ++row) {
    if (bounds[row + 1] < bounds[row]) {
      fail<ValueError>("Ragged: the offsets decrease at row ", row, ", from ", bounds[row], " to ",
                       bounds[row + 1]);
    }
    if (bounds[row + 1] > room) {
      fail<ValueError>("Ragged: row ", row, " ends at offset ", bounds[row + 1], ", beyond the ",
                       room, " values");
    }
  }
  if (bounds[0] > room) {
    fail<ValueError>("Ragged: row 0 would start at offset ", bounds[0], ", beyond the ", room,
                     " values");
  }
  if (bounds[0] == 0 && bounds.back() == room) return {detail::Checked(), values, offsets};
  return {detail::Checked(), index(values, {Slice{bounds[0], bounds.back()}}),
          offsets_from(offsets.size() - 1, [&](int64_t row) { return length_at(bounds, row); })};
}

Array offsets_of_lengths(const Array& lengths) {
  return offsets_from(lengths.size(), [&](int64_t row) { return bounds_of(lengths)[row]; });
}

}  // namespace

Array read_integers(const char* operation, const char* what, const Array& x) {
  if (!is_integer(x.dtype()) && x.size() > 0) {
    fail<TypeError>(operation, ": the ", what, " must be integers, not ", x.dtype());
  }
  if (x.ndim() != 1) {
    fail<ValueError>(operation, ": the ", what, " must be a vector, but have shape ", x.shape());
  }
  const Downloaded<int64_t> numbers(operation, x);
  return integers_from(x.size(), [&](int64_t* to) { std::ranges::copy(numbers, to); });
}

Array read_lengths(const char* operation, const Array& lengths, int64_t rows, int64_t room) {
  Array result = read_integers(operation, "lengths", lengths);
  if (result.size() != rows) {
    fail<ValueError>(operation, ": there are ", rows, " rows and ", result.size(),
                     " lengths, so row ", std::min(rows, result.size()), " has no partner");
  }
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t length = bounds_of(result)[row];
    if (length < 0) fail<ValueError>(operation, ": row ", row, " has a negative length, ", length);
    if (length > room) {
      fail<ValueError>(operation, ": row ", row, " has length ", length, ", but there is room for ",
                       room);
    }
  }
  return result;
}

Ragged::Ragged(const Array& values, const Array& offsets) : Ragged(checked(values, offsets)) {}

Ragged::Ragged(detail::Checked /*unused*/, Array values, const Array& offsets)
    : values_(std::move(values)),
      offsets_(offsets.is_writable() ? make_view(offsets, 0, offsets.shape(), {1}, false)
                                     : offsets) {}

Ragged Ragged::from_lengths(const Array& values, const Array& lengths) {
  constexpr auto name = "Ragged.from_lengths";
  check_has_axis(name, values);
  const int64_t room = values.shape()[0];
  const Array offsets = offsets_of_lengths(read_lengths(name, lengths, lengths.size(), INT64_MAX));
  const Bounds bounds = bounds_of(offsets);
  if (bounds.back() > room) {
    const auto end = std::ranges::upper_bound(bounds, room);
    fail<ValueError>(name, ": row ", end - bounds.begin() - 1, " ends at offset ", *end,
                     ", beyond the ", room, " values");
  }
  if (bounds.back() < room) {
    fail<ValueError>(name, ": the ", lengths.size(), " rows take only ", bounds.back(), " of the ",
                     room, " values");
  }
  return {detail::Checked(), values, offsets};
}

Ragged Ragged::from_list(std::span<const Array> rows) {
  constexpr auto name = "Ragged.from_list";
  const auto features_of = [](const Array& row) { return row.shape().slice(1, row.ndim()); };
  const Array offsets = offsets_from(std::ssize(rows), [&](int64_t row) {
    if (rows[row].ndim() == 0) fail<ValueError>(name, ": row ", row, " is a single number");
    if (features_of(rows[row]) != features_of(rows[0])) {
      fail<ValueError>(name, ": row ", row, " has shape ", rows[row].shape(), " and row 0 has ",
                       rows[0].shape(), ", but only their lengths may differ");
    }
    return rows[row].shape()[0];
  });
  if (!rows.empty()) check_has_axis(name, rows[0]);
  return {detail::Checked(), rows.empty() ? zeros({0}) : concat(rows, 0), offsets};
}

Ragged Ragged::from_padded(const Array& padded, const Array& lengths) {
  constexpr auto name = "Ragged.from_padded";
  if (padded.ndim() < 2) {
    fail<ValueError>(name, ": expected a shape of (rows, length, ...), got ", padded.shape());
  }
  const Dims shape = padded.shape();
  const Array offsets = offsets_of_lengths(read_lengths(name, lengths, shape[0], shape[1]));
  if (padded.is_contiguous()) {
    const auto place = [&](int64_t row, int64_t i) { return row * shape[1] + i; };
    return {detail::Checked(),
            take_entries(uniform_rows(padded).values(), positions_from(offsets, place)), offsets};
  }
  const Device device = device_of(padded);
  const Array rows = positions_from(offsets, [](int64_t row, int64_t) { return row; });
  const Array places = positions_from(offsets, [](int64_t, int64_t i) { return i; });
  return {detail::Checked(), index(padded, {to_device(rows, device), to_device(places, device)}),
          offsets};
}

Array Ragged::to_padded(const Operand& fill, std::optional<int64_t> length) const {
  const Bounds bounds = bounds_of(offsets_);
  if (length && *length < 0) fail<ValueError>("to_padded: the length is negative: ", *length);
  int64_t room = length.value_or(0);
  for (int64_t row = 0; row < row_count(); ++row) {
    if (length && length_at(bounds, row) > room) {
      fail<ValueError>("to_padded: row ", row, " has length ", length_at(bounds, row),
                       ", which is more than ", room);
    }
    room = std::max(room, length_at(bounds, row));
  }
  checked_element_count("to_padded", {row_count(), room}, int64);
  const Array sources = integers_from(row_count() * room, [&](int64_t* next) {
    for (int64_t row = 0; row < row_count(); ++row) {
      for (int64_t i = 0; i < room; ++i)
        *next++ = i < length_at(bounds, row) ? bounds[row] + i : bounds.back();
    }
  });
  const Array filler = full(concatenated({1}, features()), fill, dtype(), device_of(values_));
  return take_entries(concat({values_, filler}), reshape(sources, {row_count(), room}));
}

Array Ragged::lengths() const {
  return upload_from<int64_t>("lengths", {row_count()}, device_of(values_),
                              [&](std::span<int64_t> lengths) {
                                for (int64_t row = 0; row < row_count(); ++row)
                                  lengths[row] = length_at(bounds_of(offsets_), row);
                              });
}

Ragged Ragged::with_values(Array values) const {
  check_has_axis("with_values", values);
  if (values.shape()[0] != values_.shape()[0]) {
    fail<ValueError>("with_values: the rows hold ", values_.shape()[0],
                     " elements, but the values have shape ", values.shape());
  }
  return {detail::Checked(), std::move(values), offsets_};
}

Ragged uniform_rows(const Array& x) {
  const Dims shape = x.shape();
  return {detail::Checked(),
          reshape(x, concatenated({shape[0] * shape[1]}, shape.slice(2, x.ndim()))),
          offsets_from(shape[0], [&](int64_t) { return shape[1]; })};
}

bool have_same_rows(const Ragged& a, const Ragged& b) {
  return a.offsets().block() == b.offsets().block() ||
         std::ranges::equal(bounds_of(a), bounds_of(b));
}

void check_same_rows(const char* operation, const Ragged& a, const Ragged& b) {
  if (have_same_rows(a, b)) return;
  const int64_t row =
      std::ranges::mismatch(bounds_of(a), bounds_of(b)).in1 - bounds_of(a).begin() - 1;
  if (row == std::min(a.row_count(), b.row_count())) {
    fail<ValueError>(operation, ": the operands have ", a.row_count(), " and ", b.row_count(),
                     " rows, so row ", row, " has no partner");
  }
  fail<ValueError>(operation, ": row ", row, " has length ", length_at(bounds_of(a), row),
                   " in one operand and ", length_at(bounds_of(b), row), " in another");
}

std::string shape_text(const Ragged& x) {
  std::string text = join({"(", x.row_count(), ", None"});
  for (const int64_t extent : x.features()) text += join({", ", extent});
  return text + ")";
}

std::string repr(const Ragged& x, const PrintOptions& options) {
  constexpr std::string_view start = "Ragged([";
  const int64_t edge = options.edge_items;
  const bool summarises = std::max(x.values().size(), x.row_count()) > options.threshold;
  const bool skips_rows = summarises && x.row_count() - edge > edge;
  PrintOptions for_rows = options;
  if (summarises) for_rows.threshold = 0;
  std::string text(start);
  for (int64_t row = 0; row < x.row_count(); ++row) {
    if (row > 0) text += ",\n" + std::string(start.size(), ' ');
    if (skips_rows && row == edge) {
      text += "...";
      row = x.row_count() - edge - 1;
    } else {
      text += elements_text(x[row], for_rows, ", ", start.size());
    }
  }
  const bool shows_shape = summarises || x.values().size() == 0;
  return join(
      {text, "], ", shows_shape ? "shape=" + shape_text(x) + ", " : "", "dtype=", x.dtype(), ")"});
}

std::ostream& operator<<(std::ostream& stream, const Ragged& x) { return stream << repr(x); }

}  // namespace jiffy
