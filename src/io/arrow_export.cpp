// Lending a Ragged to Arrow.
#include <algorithm>
#include <cstring>

#include "core/element_access.h"
#include "core/transform.h"
#include "core/write_watcher.h"
#include "io/arrow.h"
#include "ops/transfers.h"

namespace jiffy {
namespace arrow_io {
namespace {

// Nothing is ever null. But a type that says so is not equal to the usual one.
constexpr int64_t nullable_flag = 2;

// Each level owns its own memory, since a consumer may move a child out and release the parent.
template <class Struct, class Contents>
struct Level {
  static Owned<Struct> make(Owned<Struct> child, Contents contents) {
    auto* level = new Level{std::move(child), std::move(contents)};
    Owned<Struct> result;
    result.value.n_children = level->child.value.release != nullptr ? 1 : 0;
    result.value.children = &level->child_address;
    result.value.private_data = level;
    result.value.release = [](Struct* ended) {
      delete static_cast<Level*>(ended->private_data);
      ended->release = nullptr;
    };
    return result;
  }

  static Contents& contents_of(const Owned<Struct>& made) {
    return static_cast<Level*>(made.value.private_data)->contents;
  }

  Owned<Struct> child;
  Contents contents;
  Struct* child_address = &child.value;
};

Owned<ArrowSchema> make_schema(std::string_view format, const char* name,
                               Owned<ArrowSchema> child) {
  using SchemaLevel = Level<ArrowSchema, std::string>;
  Owned<ArrowSchema> result = SchemaLevel::make(std::move(child), std::string(format));
  result.value.format = SchemaLevel::contents_of(result).c_str();
  result.value.name = name;
  result.value.flags = nullable_flag;
  return result;
}

// The type of one entry along an axis, where `features` are the axes after it.
Owned<ArrowSchema> entry_schema(std::string_view element, Dims features) {
  if (features.empty()) return make_schema(element, "item", {});
  return make_schema(join({fixed_list_prefix, features[0]}), "item",
                     entry_schema(element, features.slice(1, features.size())));
}

struct Buffers {
  const void* addresses[2];
  std::shared_ptr<void> owner;
};

// A fixed_size_list has no `data`.
Owned<ArrowArray> make_array(int64_t length, const void* data, std::shared_ptr<void> owner,
                             Owned<ArrowArray> child) {
  using ArrayLevel = Level<ArrowArray, Buffers>;
  const bool has_data = owner != nullptr;
  Owned<ArrowArray> result =
      ArrayLevel::make(std::move(child), {{nullptr, data}, std::move(owner)});
  result.value.length = length;
  result.value.n_buffers = has_data ? 2 : 1;
  result.value.buffers = ArrayLevel::contents_of(result).addresses;
  return result;
}

Owned<ArrowArray> entries_array(int64_t length, Dims features, const Array& elements, Lend lend) {
  if (features.empty()) return make_array(length, bytes_of(elements), lend(elements), {});
  int64_t inner = 0;
  if (__builtin_mul_overflow(length, features[0], &inner)) {
    fail<ValueError>("Arrow cannot count the entries of values with shape ", elements.shape());
  }
  return make_array(length, nullptr, nullptr,
                    entries_array(inner, features.slice(1, features.size()), elements, lend));
}

Array packed_bits(const char* operation, const Array& flags) {
  Array result = allocate(operation, uint8, {(flags.size() + 7) / 8});
  auto* bits = elements_of<uint8_t>(result);
  const auto* bytes = elements_of<const uint8_t>(flags);
  std::memset(bits, 0, result.size());
  for (int64_t i = 0; i < flags.size(); ++i) bits[i / 8] |= (bytes[i] != 0 ? 1 : 0) << (i % 8);
  return result;
}

std::shared_ptr<void> lend_plainly(const Array& x) {
  struct Loan {
    explicit Loan(Array lent) : array(std::move(lent)) { begin_export(array); }
    ~Loan() { end_export(array); }
    Array array;
  };
  return std::make_shared<Loan>(x);
}

}  // namespace

Owned<ArrowSchema> export_schema(const char* operation, const Ragged& x, bool is_large) {
  const auto* element =
      std::ranges::find(element_formats, x.dtype(), [](const auto& pair) { return pair.first; });
  if (element == std::end(element_formats)) {
    fail<TypeError>(operation, ": Arrow has no type for ", x.dtype(), ". Convert it with astype");
  }
  if (std::ranges::any_of(x.features(), [](int64_t extent) { return extent > INT32_MAX; })) {
    fail<ValueError>(operation, ": the features ", x.features(),
                     " are too many for a fixed_size_list");
  }
  return make_schema(is_large ? large_list_format : list_format, "",
                     entry_schema(element->second, x.features()));
}

Owned<ArrowArray> export_array(const char* operation, const Ragged& x, bool is_large, Lend lend) {
  before_export(operation, x.values());
  Array elements = download(operation, x.values(), x.dtype());
  if (x.dtype() == bool_) elements = packed_bits(operation, elements);
  const Array offsets = download(operation, x.offsets(), is_large ? int64 : int32);
  return make_array(x.row_count(), bytes_of(offsets), lend(offsets),
                    entries_array(x.values().shape()[0], x.features(), elements, lend));
}

}  // namespace arrow_io

void to_arrow(const Ragged& x, ArrowSchema& schema, ArrowArray& array) {
  auto type = arrow_io::export_schema("to_arrow", x, true);
  arrow_io::export_array("to_arrow", x, true, arrow_io::lend_plainly).move_to(array);
  type.move_to(schema);
}

}  // namespace jiffy
