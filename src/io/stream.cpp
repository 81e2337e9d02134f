#include "io/stream.h"

#include <cstring>

#include "core/element_access.h"
#include "core/parallel.h"
#include "core/thread_state.h"
#include "ops/transfers.h"

namespace jiffy::io {
namespace {

// The most that is allocated on a header's word alone, or copied at once to undo strides.
constexpr int64_t piece_bytes = int64_t{4} << 20;

template <class Word, class Swap>
void swap_words(std::byte* bytes, int64_t count, Swap swap) {
  auto* words = reinterpret_cast<Word*>(bytes);
  parallel_ranges(count / int64_t{sizeof(Word)}, 4 * cheap_grain, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) words[i] = swap(words[i]);
  });
}

}  // namespace

Source::Source(std::string label, MapMode mode) : mode_(mode), label_(std::move(label)) {
  if (is_observed()) thread_state.observer->refuse("it reads a file");
}

void Source::refuse_because(const std::string& cause) const {
  fail<ValueError>(label_, ": ", cause);
}

void Source::refuse_short(const char* what, int64_t needed, int64_t found) const {
  refuse("the file is truncated: ", what, " needs ", needed, " bytes, but only ", found, " remain");
}

void Source::require(int64_t count, const char* what) const {
  const std::optional<int64_t> left = remaining();
  if (left && *left < count) refuse_short(what, count, *left);
}

int64_t Source::byte_count(DType dtype, Dims shape) const {
  return checked_element_count(label_.c_str(), shape, dtype) * itemsize_of(dtype);
}

Array Source::read_copy(DType dtype, Dims shape, const char* what) {
  const int64_t count = byte_count(dtype, shape);
  require(count, what);
  // Where the length is unknown, each buffer is eight times the last, which the stream has filled.
  int shift = 0;
  while (!remaining() && (count >> shift) > piece_bytes) shift += 3;
  Array result;
  for (int64_t filled = 0; shift >= 0; shift -= 3) {
    const int64_t goal = count >> shift;
    Array larger = shift == 0 ? allocate("load", dtype, shape) : allocate("load", uint8, {goal});
    if (filled > 0) std::memcpy(bytes_of(larger), bytes_of(result), filled);
    result = std::move(larger);
    filled += read(bytes_of(result) + filled, goal - filled);
    if (filled < goal) refuse_short(what, count, filled);
  }
  return result;
}

std::string Source::read_text(int64_t count, const char* what) {
  return {elements_of<char>(read_copy(uint8, {count}, what)), static_cast<size_t>(count)};
}

Array Source::read_array(DType dtype, Dims shape, bool is_big_endian) {
  const int64_t count = byte_count(dtype, shape);
  const bool swaps = is_big_endian && itemsize_of(dtype) > 1;
  if (mode_ != MapMode::none && count > 0) {
    require(count, "the data");
    if (Array shared = swaps ? Array() : map(dtype, shape, count); shared.defined()) return shared;
    if (mode_ == MapMode::read_write) {
      refuse(swaps ? "big-endian" : "misaligned",
             " data cannot be mapped for writing; load it and save it again first");
    }
  }
  const Array result = read_copy(dtype, shape, "the data");
  if (swaps) swap_bytes(result);
  return as_mode_allows(result);
}

Array Source::read_float8(const Float8& format, Dims shape) {
  if (mode_ == MapMode::read_write) {
    refuse("8-bit floats cannot be mapped for writing; load them and save them again first");
  }
  return as_mode_allows(widen(format, read_copy(uint8, shape, "the data")));
}

Array Source::as_mode_allows(const Array& copied) const {
  if (mode_ != MapMode::read_only) return copied;
  return make_view(copied, 0, copied.shape(), copied.strides(), false);
}

void Sink::write_text(const std::string& text) {
  write(reinterpret_cast<const std::byte*>(text.data()), std::ssize(text));
}

void Sink::write_elements(const Array& x) {
  const int64_t count = x.size() * x.itemsize();
  if ((x.is_contiguous() && is_on_host(x)) || count <= piece_bytes) {
    return write(bytes_of(download("save", x, x.dtype())), count);
  }
  int axis = 0;
  while (x.shape()[axis] == 1) ++axis;
  const int64_t length = x.shape()[axis];
  const int64_t step = std::max<int64_t>(1, piece_bytes / (count / length));
  Shape shape = x.shape();
  for (int64_t first = 0; first < length; first += step) {
    shape[axis] = std::min(step, length - first);
    write_elements(make_view(x, first * x.strides()[axis], shape, x.strides()));
  }
}

void swap_bytes(const Array& x) {
  const int64_t count = x.size() * x.itemsize();
  const int64_t width = itemsize_of(real_dtype_of(x.dtype()));
  if (width == 2) {
    swap_words<uint16_t>(bytes_of(x), count, [](uint16_t word) { return __builtin_bswap16(word); });
  } else if (width == 4) {
    swap_words<uint32_t>(bytes_of(x), count, [](uint32_t word) { return __builtin_bswap32(word); });
  } else if (width == 8) {
    swap_words<uint64_t>(bytes_of(x), count, [](uint64_t word) { return __builtin_bswap64(word); });
  }
}

uint64_t decode_length(const std::string& bytes) {
  uint64_t length = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    length |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  }
  return length;
}

std::string encode_length(uint64_t length, size_t width) {
  std::string bytes(width, '\0');
  for (size_t i = 0; i < width; ++i) bytes[i] = static_cast<char>(length >> (8 * i));
  return bytes;
}

}  // namespace jiffy::io
