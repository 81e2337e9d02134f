// Where a format's bytes come from and go to, and moving elements through them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "core/fail.h"
#include "io/float8.h"
#include "jiffy/files.h"

namespace jiffy::io {

class Source {
 public:
  /// `label` starts each error message, as in "load: 'x.npy'".
  explicit Source(std::string label, MapMode mode = MapMode::none);
  virtual ~Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  /// Returns how many bytes it read, which is less than `count` only at the end.
  virtual int64_t read(std::byte* to, int64_t count) = 0;

  /// How many bytes are left, if that can be known without reading them.
  virtual std::optional<int64_t> remaining() const = 0;

  /// The next `count` bytes, which `what` describes.
  std::string read_text(int64_t count, const char* what);

  /// The next elements, as a row-major array.
  Array read_array(DType dtype, Dims shape, bool is_big_endian = false);

  /// The same for 8-bit floats, which become float32.
  Array read_float8(const Float8& format, Dims shape);

  /// The bytes in an array whose shape came from the file. Throws if there can be no such array.
  int64_t byte_count(DType dtype, Dims shape) const;

  /// Throws unless `count` more bytes may be there.
  void require(int64_t count, const char* what) const;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    refuse_because(join({MessagePart(parts)...}));
  }

 protected:
  /// The next `count` bytes, which are there, as an array that shares them. None if they are not
  /// aligned for `dtype`.
  virtual Array map(DType /*dtype*/, Dims /*shape*/, int64_t /*count*/) { return {}; }

  const MapMode mode_;

 private:
  [[noreturn]] void refuse_because(const std::string& cause) const;
  [[noreturn]] void refuse_short(const char* what, int64_t needed, int64_t found) const;
  Array read_copy(DType dtype, Dims shape, const char* what);
  Array as_mode_allows(const Array& copied) const;

  std::string label_;
};

class Sink {
 public:
  virtual void write(const std::byte* from, int64_t count) = 0;

  void write_text(const std::string& text);

  /// In row-major order, whatever the strides.
  void write_elements(const Array& x);

 protected:
  ~Sink() = default;
};

/// Reverses the byte order of each number in a contiguous array.
void swap_bytes(const Array& x);

/// Both formats give their header's length as a little-endian integer.
uint64_t decode_length(const std::string& bytes);
std::string encode_length(uint64_t length, size_t width);

/// Writers pad a header to a multiple of this, so that mapped elements are aligned as ours are.
inline constexpr size_t header_alignment = 64;

}  // namespace jiffy::io
