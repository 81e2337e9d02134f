// The safetensors format: the header's length, a JSON header that gives each array a range of
// bytes, and those bytes, with no gaps.
#include <algorithm>
#include <utility>

#include "core/transform.h"
#include "io/float8.h"
#include "io/json.h"
#include "io/npy_and_safetensors.h"
#include "io/unsupported_formats.h"

namespace jiffy::io {
namespace {

constexpr std::string_view metadata_key = "__metadata__";

// An entry of metadata takes ten times as much memory as text. No header has room for this many
// arrays, so they need no count.
constexpr size_t max_metadata = 2'000'000;

constexpr std::pair<DType, std::string_view> type_names[] = {
    {bool_, "BOOL"},    {int8, "I8"},     {int16, "I16"},   {int32, "I32"},    {int64, "I64"},
    {uint8, "U8"},      {uint16, "U16"},  {uint32, "U32"},  {uint64, "U64"},   {float16, "F16"},
    {bfloat16, "BF16"}, {float32, "F32"}, {float64, "F64"}, {complex64, "C64"}};

// An array as the header describes it.
struct Entry {
  size_t position;  // among the header's arrays
  DType dtype;
  const Float8* float8;  // what the bytes mean, if they are 8-bit floats
  Shape shape;
  int64_t begin;
  int64_t end;
};

// The first key that occurs twice among the arrays, or twice in the metadata.
std::optional<std::string_view> find_repeated_key(const Safetensors& contents) {
  std::vector<std::string_view> groups[2];
  for (const auto& [name, array] : contents.arrays) groups[0].emplace_back(name);
  for (const auto& [key, value] : contents.metadata) groups[1].emplace_back(key);
  for (std::vector<std::string_view>& keys : groups) {
    std::sort(keys.begin(), keys.end());
    const auto repeated = std::adjacent_find(keys.begin(), keys.end());
    if (repeated != keys.end()) return *repeated;
  }
  return {};
}

DType dtype_named(const Source& source, const std::string& type, const std::string& name) {
  for (const auto& [dtype, known] : type_names) {
    if (type == known) return dtype;
  }
  source.refuse("Jiffy has no dtype for ", quoted(name), ", of type ", quoted(type));
}

Entry parse_entry(const Source& source, Scanner& scanner, const std::string& name,
                  size_t position) {
  std::optional<DType> dtype;
  const Float8* float8 = nullptr;
  std::optional<Shape> shape;
  std::optional<std::pair<int64_t, int64_t>> range;
  json::read_object(scanner, [&](const std::string& key) {
    if ((key == "dtype" && dtype) || (key == "shape" && shape) ||
        (key == "data_offsets" && range)) {
      source.refuse("the header gives ", quoted(name), " its ", key, " twice");
    }
    if (key == "dtype") {
      const std::string type = json::read_string(scanner);
      float8 = float8_named(type);
      dtype = float8 != nullptr ? uint8 : dtype_named(source, type, name);
    } else if (key == "shape") {
      Shape& extents = shape.emplace();
      json::read_list(scanner, [&] { scanner.extent(extents); });
    } else if (key == "data_offsets") {
      scanner.expect("[");
      const int64_t begin = scanner.size();
      scanner.expect(",");
      range.emplace(begin, scanner.size());
      scanner.expect("]");
    } else {
      json::skip_value(scanner);
    }
  });
  if (!dtype || !shape || !range) {
    source.refuse("the header gives ", quoted(name), " no ",
                  !dtype   ? "dtype"
                  : !shape ? "shape"
                           : "data_offsets");
  }
  const auto [begin, end] = *range;
  const int64_t count = source.byte_count(*dtype, *shape);
  if (end - begin != count) {
    source.refuse(quoted(name), " of shape ", *shape, " and dtype ", *dtype, " needs ", count,
                  " bytes, but its offsets are ", begin, " and ", end);
  }
  return {position, *dtype, float8, *shape, begin, end};
}

// Fills in `contents`, all but the arrays themselves.
std::vector<Entry> read_header(Source& source, Safetensors& contents) {
  const std::string start = source.read_text(8, "the header's length");
  const uint64_t length = decode_length(start);
  if (length > max_safetensors_header) {
    source.refuse("the header of ", length, " bytes is over the limit of ", max_safetensors_header,
                  likeness(start));
  }
  const std::string text = source.read_text(static_cast<int64_t>(length), "the header");
  Scanner scanner(source, text);
  std::vector<Entry> entries;
  bool has_metadata = false;
  json::read_object(scanner, [&](std::string name) {
    if (name != metadata_key) {
      entries.push_back(parse_entry(source, scanner, name, entries.size()));
      contents.arrays.emplace_back(std::move(name), Array());
    } else if (std::exchange(has_metadata, true)) {
      source.refuse("the header names ", quoted(name), " twice");
    } else if (!scanner.accept("null")) {
      json::read_object(scanner, [&](std::string key) {
        if (contents.metadata.size() == max_metadata) {
          source.refuse("the metadata is over the limit of ", max_metadata, " entries");
        }
        contents.metadata.emplace_back(std::move(key), json::read_string(scanner));
      });
    }
  });
  scanner.expect_end();
  if (const auto key = find_repeated_key(contents)) {
    source.refuse("the header names ", quoted(*key), " twice");
  }
  return entries;
}

std::string checked_literal(const std::string& text) {
  if (!json::is_utf8(text)) fail<ValueError>("save_safetensors: ", quoted(text), " is not UTF-8");
  return json::literal(text);
}

std::string format_entry(const std::string& name, const Array& x, int64_t begin) {
  if (name == metadata_key) fail<ValueError>("save_safetensors: the name ", name, " is reserved");
  const auto* type = std::find_if(std::begin(type_names), std::end(type_names),
                                  [&](const auto& known) { return known.first == x.dtype(); });
  if (type == std::end(type_names)) {
    fail<TypeError>("save_safetensors: the format has no ", x.dtype(), " for ", quoted(name),
                    "; use astype, or savez");
  }
  std::string extents;
  for (const int64_t extent : x.shape()) extents += join({extents.empty() ? "" : ",", extent});
  return join({checked_literal(name), R"(:{"dtype":")", type->second, R"(","shape":[)", extents,
               R"(],"data_offsets":[)", begin, ",", begin + x.size() * x.itemsize(), "]}"});
}

std::string format_header(const Safetensors& contents, const std::vector<int64_t>& offsets) {
  std::string header = "{";
  const auto add = [&](const std::string& member) {
    if (header.back() != '{') header += ',';
    header += member;
  };
  if (!contents.metadata.empty()) {
    add(json::literal(metadata_key) + ":{");
    for (const auto& [key, value] : contents.metadata) {
      add(join({checked_literal(key), ":", checked_literal(value)}));
    }
    header += '}';
  }
  for (size_t i = 0; i < offsets.size(); ++i) {
    add(format_entry(contents.arrays[i].first, contents.arrays[i].second, offsets[i]));
  }
  header += '}';
  header.append(-(8 + header.size()) % header_alignment, ' ');
  if (header.size() > max_safetensors_header) {
    fail<ValueError>("save_safetensors: the header of ", header.size(),
                     " bytes is over the limit of ", max_safetensors_header);
  }
  return header;
}

}  // namespace

Safetensors read_safetensors(Source& source, bool is_whole_file) {
  Safetensors contents;
  const std::vector<Entry> entries = read_header(source, contents);
  std::vector<const Entry*> in_file_order;
  in_file_order.reserve(entries.size());
  for (const Entry& entry : entries) in_file_order.push_back(&entry);
  std::sort(in_file_order.begin(), in_file_order.end(), [](const Entry* a, const Entry* b) {
    return a->begin != b->begin ? a->begin < b->begin : a->end < b->end;
  });
  int64_t end = 0;
  for (const Entry* entry : in_file_order) {
    if (entry->begin != end) {
      source.refuse("the data of ", quoted(contents.arrays[entry->position].first),
                    entry->begin < end ? " overlaps another array's" : " comes after a gap");
    }
    end = entry->end;
  }
  source.require(end, "the data");
  if (const int64_t extra = source.remaining().value_or(end) - end; is_whole_file && extra > 0) {
    source.refuse(extra, " bytes follow the last array");
  }
  for (const Entry* entry : in_file_order) {
    contents.arrays[entry->position].second = entry->float8 != nullptr
                                                  ? source.read_float8(*entry->float8, entry->shape)
                                                  : source.read_array(entry->dtype, entry->shape);
  }
  return contents;
}

void write_safetensors(Sink& sink, const Safetensors& contents) {
  if (contents.metadata.size() > max_metadata) {
    fail<ValueError>("save_safetensors: the metadata is over the limit of ", max_metadata,
                     " entries");
  }
  if (const auto key = find_repeated_key(contents)) {
    fail<ValueError>("save_safetensors: ", quoted(*key), " is given twice");
  }
  // There may be no gaps, so only putting the widest elements first aligns them all.
  std::vector<const Array*> in_file_order;
  std::vector<int64_t> offsets(contents.arrays.size());
  int64_t end = 0;
  for (int64_t width = max_itemsize; width > 0; width /= 2) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      const Array& x = contents.arrays[i].second;
      if (x.itemsize() != width) continue;
      before_read("save_safetensors", x);
      in_file_order.push_back(&x);
      offsets[i] = end;
      if (__builtin_add_overflow(end, x.size() * width, &end)) {
        fail<ValueError>("save_safetensors: the arrays are too big");
      }
    }
  }
  const std::string header = format_header(contents, offsets);
  sink.write_text(encode_length(header.size(), 8) + header);
  for (const Array* x : in_file_order) sink.write_elements(*x);
}

}  // namespace jiffy::io
