// Arrow's C data and stream interfaces. The structs' names, layout and guards are its ABI.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "core/storage.h"
#include "jiffy/arrow.h"

#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);  // null once released, or moved from
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;  // -1 if unknown
  int64_t offset;      // of the first entry in the buffers, and so in a fixed_size_list's child
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;  // a bit for each entry that is not null, then any offsets or values
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema* out);  // both give 0 or an errno
  int (*get_next)(ArrowArrayStream*, ArrowArray* out);     // a released array ends the stream
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

#endif

namespace jiffy::arrow_io {

inline constexpr std::string_view list_format = "+l";
inline constexpr std::string_view large_list_format = "+L";
inline constexpr std::string_view fixed_list_prefix = "+w:";

inline constexpr std::pair<DType, std::string_view> element_formats[] = {
    {bool_, "b"},  {int8, "c"},  {uint8, "C"},  {int16, "s"},   {uint16, "S"},  {int32, "i"},
    {uint32, "I"}, {int64, "l"}, {uint64, "L"}, {float16, "e"}, {float32, "f"}, {float64, "g"}};

/// One of the three structs, and the duty to release it.
template <class Struct>
struct Owned {
  Owned() = default;
  explicit Owned(Struct& source) : value(source) { source.release = nullptr; }
  Owned(Owned&& other) noexcept : Owned(other.value) {}
  Owned& operator=(Owned&&) = delete;
  ~Owned() {
    if (value.release != nullptr) value.release(&value);
  }

  void move_to(Struct& target) {
    target = value;
    value.release = nullptr;
  }

  Struct value = {};
};

// Lending.

/// Without `is_large`, the offsets have 32 bits.
Owned<ArrowSchema> export_schema(const char* operation, const Ragged& x, bool is_large);

/// Gives what keeps an array's memory on loan. Any thread may drop it.
using Lend = std::shared_ptr<void> (*)(const Array&);

/// For a Ragged that `export_schema` has accepted.
Owned<ArrowArray> export_array(const char* operation, const Ragged& x, bool is_large, Lend lend);

// Borrowing.

struct Column {
  Owned<ArrowSchema> schema;
  std::vector<Owned<ArrowArray>> chunks;
};

Column column_of(ArrowSchema& schema, ArrowArray& array);

/// Takes over the stream and reads it to its end. It touches no Array.
Column column_of(ArrowArrayStream& stream);

/// Gives the owner of a chunk whose values are shared.
using Keep = std::unique_ptr<ForeignMemory> (*)(Owned<ArrowArray>);

Ragged import_column(Column column, Keep keep);

}  // namespace jiffy::arrow_io
