// Whatever the bytes, a reader gives arrays or throws ValueError. Memory, a stream and a mapped
// file agree on which, and what loads is the same after it is saved and loaded again.
#include "harness.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>

#include "io/system_file.h"
#include "jiffy/creation.h"
#include "jiffy/views.h"

// libFuzzer's names.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
[[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
[[gnu::visibility("default")]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                                              size_t max_size, unsigned seed);
}
// NOLINTEND(readability-identifier-naming)

namespace jiffy::fuzz {
namespace {

constexpr auto label = "fuzz";

void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "A property does not hold: %s\n", property);
  std::abort();
}

class MemorySource final : public io::Source {
 public:
  MemorySource(std::string_view bytes, bool knows_length)
      : Source(label), rest_(bytes), knows_length_(knows_length) {}

  int64_t read(std::byte* to, int64_t count) override {
    const size_t found = rest_.copy(reinterpret_cast<char*>(to), count);
    rest_.remove_prefix(found);
    return static_cast<int64_t>(found);
  }

  std::optional<int64_t> remaining() const override {
    return knows_length_ ? std::optional<int64_t>(rest_.size()) : std::nullopt;
  }

 private:
  std::string_view rest_;
  bool knows_length_;
};

struct MemorySink final : io::Sink {
  void write(const std::byte* from, int64_t count) override {
    bytes.append(reinterpret_cast<const char*>(from), count);
  }

  std::string bytes;
};

std::string saved(const Contents& contents) {
  MemorySink sink;
  write(sink, contents);
  return sink.bytes;
}

std::optional<Contents> try_read(io::Source& source) {
  try {
    return read(source);
  } catch (const ValueError& error) {
    require(std::string_view(error.what()).starts_with(label), "a refusal names the file");
    return {};
  }
}

std::string elements(const Array& x) {
  MemorySink sink;
  sink.write_elements(x);
  return sink.bytes;
}

bool same(const std::optional<Contents>& a, const std::optional<Contents>& b) {
  if (!a || !b) return !a && !b;
  const auto same_array = [](const auto& p, const auto& q) {
    const Array &x = p.second, &y = q.second;
    return p.first == q.first && x.dtype() == y.dtype() && x.shape() == y.shape() &&
           elements(x) == elements(y);
  };
  return a->metadata == b->metadata && std::equal(a->arrays.begin(), a->arrays.end(),
                                                  b->arrays.begin(), b->arrays.end(), same_array);
}

int descriptor_holding(std::string_view bytes) {
  static std::FILE* const file = std::tmpfile();
  require(file != nullptr && ftruncate(fileno(file), std::ssize(bytes)) == 0 &&
              pwrite(fileno(file), bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "a temporary file can be written");
  return fileno(file);
}

void check(std::string_view bytes) {
  MemorySource memory(bytes, true);
  MemorySource stream(bytes, false);
  const std::optional<Contents> found = try_read(memory);
  require(same(found, try_read(stream)), "a stream gives the same");
  if (!found) return;

  io::FileSource file(label, descriptor_holding(bytes), 0, MapMode::read_only);
  require(same(found, try_read(file)), "a mapped file gives the same");
  require(file.remaining() == memory.remaining(), "both stop at the same place");

  const std::string written = saved(*found);
  MemorySource again(written, true);
  require(same(found, try_read(again)), "it saves and loads again");
  require(again.remaining() == 0, "all that is saved is read");
}

std::vector<std::string> make_samples() {
  std::vector<std::string> samples = odd_samples();
  for (int number = 0; number <= static_cast<int>(complex128); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!has_dtype(dtype)) continue;
    const Array x = reshape(astype(arange(6), dtype), {2, 3});
    samples.push_back(saved({{{"x", number % 2 == 0 ? x : transpose(x)}}}));
  }
  return samples;
}

std::string mutated(std::string bytes, size_t max_size) {
  const size_t size = bytes.size();
  bytes.resize(std::max(size, max_size));
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

// Most changes to a header alter its length, and the reader would get no further than that. So most
// of the time this changes the header alone, and mends the length.
std::string next_input(const std::string& file, size_t max_size, unsigned seed) {
  static const std::vector<std::string> samples = make_samples();
  std::minstd_rand random(seed);
  const auto [start, width] = length_field(file);
  const size_t header = start + width;
  if (file.size() < header || random() % 200 == 0) return samples[random() % samples.size()];
  const uint64_t length = io::decode_length(file.substr(start, width));
  if (length > file.size() - header || random() % 4 == 0) return mutated(file, max_size);
  const std::string text = mutated(file.substr(header, length), length + 256);
  return file.substr(0, start) + io::encode_length(text.size(), width) + text +
         file.substr(header + length);
}

}  // namespace
}  // namespace jiffy::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  jiffy::fuzz::check({reinterpret_cast<const char*>(data), size});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  auto* bytes = reinterpret_cast<char*>(data);
  return jiffy::fuzz::next_input({bytes, size}, max_size, seed).copy(bytes, max_size);
}
