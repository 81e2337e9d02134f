#include "io/system_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "core/element_access.h"
#include "core/parallel.h"
#include "core/storage.h"
#include "jiffy/creation.h"

namespace jiffy {

FileError::FileError(int error_number, const std::string& path)
    : Error(join({path, ": ", std::strerror(error_number)})), code(error_number) {}

namespace io {
namespace {

// Cached data is read at the speed of page faults and memcpy, which threads share well. This is
// the size of a huge page.
constexpr int64_t bytes_per_task = int64_t{2} << 20;

// macOS refuses to move 2 GiB in one call.
constexpr int64_t bytes_per_call = int64_t{1} << 30;

}  // namespace

void check_no_null(const std::string& path) {
  if (path.find('\0') != std::string::npos) fail<ValueError>("a path cannot hold a null byte");
}

OpenFile::OpenFile(const std::string& path, int flags) {
  check_no_null(path);
  descriptor_ = checked(path, [&] { return open(path.c_str(), flags | O_CLOEXEC); });
}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void OpenFile::close(const std::string& path) {
  if (::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) throw FileError(errno, path);
}

FileSource::FileSource(const std::string& label, int descriptor, int64_t position, MapMode mode)
    : Source(label, mode), name_(label), descriptor_(descriptor), position_(position) {
  struct stat status;
  checked(name_, [&] { return fstat(descriptor, &status); });
  if (S_ISREG(status.st_mode)) size_ = status.st_size;
  if (!size_ && mode != MapMode::none) refuse("only a regular file can be mapped");
}

std::optional<int64_t> FileSource::remaining() const {
  return size_ ? std::optional(std::max<int64_t>(*size_ - position_, 0)) : std::nullopt;
}

int64_t FileSource::read_piece(std::byte* to, int64_t count, int64_t offset) const {
  int64_t done = 0;
  while (done < count) {
    const int64_t wanted = std::min(count - done, bytes_per_call);
    const int64_t found = checked(name_, [&] {
      return size_ ? pread(descriptor_, to + done, wanted, offset + done)
                   : ::read(descriptor_, to + done, wanted);
    });
    if (found == 0) break;
    done += found;
  }
  return done;
}

int64_t FileSource::read(std::byte* to, int64_t count) {
  std::atomic<int64_t> done{0};
  parallel_ranges(count, size_ ? bytes_per_task : count, [&](int64_t begin, int64_t end) {
    done += read_piece(to + begin, end - begin, position_ + begin);
  });
  position_ += done;
  return done;
}

Array FileSource::map(DType dtype, Dims shape, int64_t count) {
  if (!size_ || position_ % alignment_of(dtype) != 0) return {};
  const bool writable = mode_ != MapMode::read_only;
  if (!pages_.defined()) {
    const int64_t size = *size_;
    const int sharing = mode_ == MapMode::copy_on_write ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED;
    void* start =
        mmap(nullptr, size, PROT_READ | (writable ? PROT_WRITE : 0), sharing, descriptor_, 0);
    if (start == MAP_FAILED) throw FileError(errno, name_);
    pages_ = from_buffer(start, uint8, {size}, {}, [=] { munmap(start, size); });
  }
  std::byte* first = bytes_of(pages_) + std::exchange(position_, position_ + count);
  return from_buffer(
      first, dtype, shape, {}, [keep_alive = pages_] {}, writable);
}

void FileSink::write(const std::byte* from, int64_t count) {
  for (int64_t done = 0; done < count;) {
    const int64_t wanted = std::min(count - done, bytes_per_call);
    done += checked(name_, [&] { return ::write(descriptor_, from + done, wanted); });
  }
}

}  // namespace io
}  // namespace jiffy
