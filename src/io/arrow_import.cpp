// Borrowing Arrow's list arrays. The interface gives no buffer's size, so lengths are trusted to
// describe the buffers; all that can be checked against them is.
#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/element_access.h"
#include "core/thread_state.h"
#include "io/arrow.h"
#include "jiffy/join.h"
#include "ragged/segments.h"

namespace jiffy {
namespace arrow_io {
namespace {

constexpr auto name = "Ragged.from_arrow";

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail<ValueError>(name, ": ", parts...);
}

// Types.

struct ListType {
  int offset_bytes = 0;  // none in a fixed_size_list, whose rows have `row_length`
  int64_t row_length = 0;
  Shape features;
  DType dtype = float32;
  bool is_all_null = false;  // which is what Arrow infers for rows that are all empty
};

std::string_view format_of(const ArrowSchema& schema) {
  if (schema.format == nullptr) refuse("the schema has no format");
  return schema.format;
}

std::string type_name(const ArrowSchema& schema) {
  if (schema.dictionary != nullptr) return "dictionary";
  const std::string_view format = format_of(schema);
  for (const auto& [dtype, code] : element_formats) {
    if (format == code) return join({dtype});
  }
  constexpr std::pair<std::string_view, const char*> prefixes[] = {
      {"n", "null"},         {"u", "string"},
      {"U", "large_string"}, {"vu", "string_view"},
      {"z", "binary"},       {"Z", "large_binary"},
      {"vz", "binary_view"}, {"w:", "fixed_size_binary"},
      {"d:", "decimal"},     {"td", "date"},
      {"tt", "time"},        {"ts", "timestamp"},
      {"tD", "duration"},    {"ti", "interval"},
      {"+l", "list"},        {"+L", "large_list"},
      {"+vl", "list_view"},  {"+vL", "large_list_view"},
      {"+s", "struct"},      {"+m", "map"},
      {"+u", "union"},       {"+r", "run_end_encoded"}};
  for (const auto& [prefix, word] : prefixes) {
    if (format.starts_with(prefix)) return word;
  }
  return join({"the format '", format, "'"});
}

template <class Struct>
const Struct& only_child(const Struct& list) {
  if (list.n_children != 1 || list.children == nullptr || list.children[0] == nullptr ||
      list.children[0]->release == nullptr) {
    refuse("a list must have exactly one child");
  }
  return *list.children[0];
}

std::optional<int64_t> fixed_size_of(const ArrowSchema& schema) {
  const std::string_view format = format_of(schema);
  if (!format.starts_with(fixed_list_prefix)) return {};
  int32_t size = -1;
  const char* last = format.data() + format.size();
  if (std::from_chars(format.data() + fixed_list_prefix.size(), last, size).ptr != last || size < 0)
    refuse("the format '", format, "' has no valid size");
  return size;
}

ListType read_type(const ArrowSchema& schema) {
  ListType type;
  const std::string_view format = format_of(schema);
  if (const auto size = fixed_size_of(schema)) {
    type.row_length = *size;
  } else if (format == list_format || format == large_list_format) {
    type.offset_bytes = format == list_format ? 4 : 8;
  } else {
    fail<TypeError>(name, ": expected a list, large_list or fixed_size_list, got ",
                    type_name(schema), format == "+s" ? ". Pass one of its columns" : "");
  }
  const ArrowSchema* inner = &only_child(schema);
  for (; const auto size = fixed_size_of(*inner); inner = &only_child(*inner)) {
    if (type.features.size() + 2 >= max_ndim)
      refuse("the rows would exceed the limit of ", max_ndim, " dimensions");
    type.features = concatenated(type.features, {*size});
  }
  type.is_all_null = format_of(*inner) == "n";
  if (type.is_all_null) return type;
  const auto* element = std::ranges::find(element_formats, format_of(*inner),
                                          [](const auto& pair) { return pair.second; });
  if (element == std::end(element_formats) || inner->dictionary != nullptr) {
    fail<TypeError>(name, ": the rows must hold numbers, bools or fixed_size_lists of them, not ",
                    type_name(*inner));
  }
  type.dtype = element->first;
  return type;
}

// Arrays.

// Far more than memory holds, and few enough that a position in bytes cannot overflow.
constexpr int64_t most_entries = int64_t{1} << 58;

void check_layout(const ArrowArray& array, int64_t buffers) {
  if (array.length < 0 || array.offset < 0 || array.length > most_entries - array.offset)
    refuse("an array has length ", array.length, " and offset ", array.offset);
  if (buffers > 0 && (array.n_buffers != buffers || array.buffers == nullptr))
    refuse("an array has ", array.n_buffers, " buffers where its type needs ", buffers);
}

bool bit_at(const void* bits, int64_t position) {
  return (static_cast<const uint8_t*>(bits)[position / 8] >> (position % 8) & 1) != 0;
}

// How many of the `count` entries from `first` come before a null.
int64_t count_valid(const ArrowArray& array, int64_t first, int64_t count) {
  if (array.null_count == 0 || count == 0) return count;
  if (array.buffers[0] == nullptr) {
    if (array.null_count > 0) refuse("an array has nulls, but does not say where");
    return count;
  }
  int64_t valid = 0;
  while (valid < count && bit_at(array.buffers[0], array.offset + first + valid)) ++valid;
  return valid;
}

template <class Integer>
int64_t load(const void* buffer, int64_t position) {
  Integer value;  // Arrow only recommends alignment.
  std::memcpy(&value, static_cast<const std::byte*>(buffer) + position * sizeof value,
              sizeof value);
  return value;
}

// A run of an array's entries.
struct Entries {
  const ArrowArray* array;
  int64_t first;
  int64_t count;
};

// Continues the offsets from `ends[0]`. `row` is the number of the list's first.
Entries read_rows(const ListType& type, const ArrowArray& list, int64_t row, int64_t* ends) {
  const ArrowArray& child = only_child(list);
  check_layout(child, 0);
  if (const int64_t valid = count_valid(list, 0, list.length); valid < list.length)
    refuse("row ", row + valid, " is null. Fill or drop the nulls first");
  if (type.offset_bytes != 0 && list.buffers[1] == nullptr) refuse("the list has no offsets");
  const auto offset_at = [&](int64_t i) {
    if (type.offset_bytes == 4) return load<int32_t>(list.buffers[1], list.offset + i);
    if (type.offset_bytes == 8) return load<int64_t>(list.buffers[1], list.offset + i);
    int64_t product = 0;
    return __builtin_mul_overflow(list.offset + i, type.row_length, &product) ? INT64_MAX : product;
  };
  const int64_t first = offset_at(0);
  if (first < 0) refuse("row ", row, " starts at a negative offset, ", first);
  int64_t start = first;
  for (int64_t i = 0; i < list.length; ++i) {
    const int64_t end = offset_at(i + 1);
    if (end < start) refuse("the offsets decrease at row ", row + i, ", from ", start, " to ", end);
    if (end > child.length)
      refuse("row ", row + i, " ends at offset ", end, ", beyond the ", child.length, " values");
    ends[i + 1] = ends[i] + (end - start);
    if (ends[i + 1] > most_entries) refuse("the rows up to row ", row + i, " are too long");
    start = end;
  }
  return {&child, first, start - first};
}

// Goes down through the features. `bounds` are the offsets of the rows so far, which end with
// `entries`.
Entries find_elements(const ListType& type, Entries entries, Bounds bounds) {
  const int64_t values = entries.count;
  const auto refuse_nulls = [&](int64_t valid) {
    if (valid == entries.count) return;
    const int64_t position = bounds.back() - values + valid / (entries.count / values);
    refuse("row ", std::ranges::upper_bound(bounds, position) - bounds.begin() - 1,
           " holds a null. Fill or drop the nulls first");
  };
  for (const int64_t size : type.features) {
    const ArrowArray& list = *entries.array;
    check_layout(list, 1);
    refuse_nulls(count_valid(list, entries.first, entries.count));
    const ArrowArray& child = only_child(list);
    const int64_t first = list.offset + entries.first;
    if (size > 0 && first + entries.count > child.length / size) {
      refuse("a fixed_size_list of ", size, " has ", first + entries.count, " entries, but only ",
             child.length, " values");
    }
    entries = {&child, first * size, entries.count * size};
  }
  check_layout(*entries.array, type.is_all_null ? 0 : 2);
  refuse_nulls(type.is_all_null ? 0 : count_valid(*entries.array, entries.first, entries.count));
  return entries;
}

// There is at least one.
Array import_elements(const Entries& elements, DType dtype, Dims shape, Owned<ArrowArray>& chunk,
                      Keep keep) {
  const void* buffer = elements.array->buffers[1];
  if (buffer == nullptr) refuse("the values have no memory");
  const int64_t first = elements.array->offset + elements.first;
  if (dtype == bool_) {
    Array flags = allocate(name, dtype, shape);
    auto* flag = elements_of<bool>(flags);
    for (int64_t i = 0; i < elements.count; ++i) flag[i] = bit_at(buffer, first + i);
    return flags;
  }
  const std::byte* data = static_cast<const std::byte*>(buffer) + first * itemsize_of(dtype);
  if (reinterpret_cast<uintptr_t>(data) % alignment_of(dtype) != 0) {
    Array aligned = allocate(name, dtype, shape);
    std::memcpy(bytes_of(aligned), data, elements.count * itemsize_of(dtype));
    return aligned;
  }
  return wrap_foreign(const_cast<std::byte*>(data), dtype, shape, contiguous_strides(shape), false,
                      keep(std::move(chunk)));
}

std::unique_ptr<ForeignMemory> keep_plainly(Owned<ArrowArray> chunk) {
  struct Kept final : ForeignMemory {
    explicit Kept(Owned<ArrowArray> taken) : array(std::move(taken)) {}
    Owned<ArrowArray> array;
  };
  return std::make_unique<Kept>(std::move(chunk));
}

}  // namespace

Column column_of(ArrowSchema& schema, ArrowArray& array) {
  Column column{Owned(schema), {}};
  Owned chunk(array);
  if (column.schema.value.release == nullptr || chunk.value.release == nullptr)
    refuse("the array has been used already");
  column.chunks.push_back(std::move(chunk));
  return column;
}

Column column_of(ArrowArrayStream& stream) {
  Owned owned(stream);
  ArrowArrayStream* source = &owned.value;
  if (source->release == nullptr) refuse("the stream has been used already");
  const auto check = [&](int error) {
    if (error == 0) return;
    const char* message = source->get_last_error(source);
    refuse("the stream failed: ", message != nullptr ? message : std::strerror(error));
  };
  // After an error the struct's contents mean nothing, so it is owned only on success.
  ArrowSchema schema = {};
  check(source->get_schema(source, &schema));
  Column column{Owned(schema), {}};
  read_type(column.schema.value);  // Spares reading all of a stream that will be refused.
  while (true) {
    ArrowArray chunk = {};
    check(source->get_next(source, &chunk));
    if (chunk.release == nullptr) return column;
    column.chunks.push_back(Owned(chunk));
  }
}

Ragged import_column(Column column, Keep keep) {
  note_read(name);
  const ListType type = read_type(column.schema.value);
  int64_t rows = 0;
  for (const auto& chunk : column.chunks) {
    check_layout(chunk.value, type.offset_bytes != 0 ? 2 : 1);
    rows += chunk.value.length;
    if (rows > most_entries) refuse("there are too many rows");
  }
  const Array offsets = allocate(name, int64, {rows + 1});
  auto* ends = elements_of<int64_t>(offsets);
  ends[0] = 0;
  std::vector<Array> parts;
  int64_t row = 0;
  for (auto& chunk : column.chunks) {
    if (chunk.value.length == 0) continue;  // Its buffers may be missing.
    const Entries values = read_rows(type, chunk.value, row, ends + row);
    row += chunk.value.length;
    const Entries elements = find_elements(type, values, bounds_of(offsets).first(row + 1));
    if (elements.count == 0) continue;
    const Shape shape = concatenated({values.count}, type.features);
    parts.push_back(import_elements(elements, type.dtype, shape, chunk, keep));
  }
  const Array all = parts.empty() ? zeros(concatenated({ends[rows]}, type.features), type.dtype)
                    : parts.size() == 1 ? parts[0]
                                        : concat(parts, 0);
  // Copies are read-only too, so that what a program may do does not depend on the chunks.
  return {detail::Checked(), make_view(all, 0, all.shape(), all.strides(), false), offsets};
}

}  // namespace arrow_io

Ragged from_arrow(ArrowSchema& schema, ArrowArray& array) {
  return arrow_io::import_column(arrow_io::column_of(schema, array), arrow_io::keep_plainly);
}

Ragged from_arrow(ArrowArrayStream& stream) {
  return arrow_io::import_column(arrow_io::column_of(stream), arrow_io::keep_plainly);
}

}  // namespace jiffy
