#include "io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

#include "core/storage.h"
#include "core/threads.h"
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

// Repeats a system call that a signal interrupted, and throws if it fails.
template <class SystemCall>
auto checked(const std::string& path, const SystemCall& system_call) {
  while (true) {
    const auto result = system_call();
    if (result >= 0) return result;
    if (errno != EINTR) throw FileError(errno, path);
  }
}

// The system would stop reading it there, and open another file.
void check_no_null(const std::string& path) {
  if (path.find('\0') != std::string::npos) fail<ValueError>("a path cannot hold a null byte");
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

bool names_descriptor(const std::string& path) {
  return path.starts_with("/dev/fd/") ||
         (path.starts_with("/proc/") && path.find("/fd/") != path.npos);
}

// Where a chain of symbolic links ends. No file need be there.
std::string follow_links(std::string path) {
  check_no_null(path);
  constexpr int max_links = 40;  // as in Linux
  for (int i = 0; i <= max_links; ++i) {
    char target[PATH_MAX];
    const ssize_t length =
        names_descriptor(path) ? -1 : readlink(path.c_str(), target, sizeof(target));
    if (length <= 0) return path;
    path = target[0] == '/' ? "" : folder_of(path);
    path.append(target, length);
  }
  throw FileError(ELOOP, path);
}

// A new file beside another. It is removed unless it takes that one's place.
class Draft {
 public:
  Draft(std::string target, mode_t mode) : target_(std::move(target)), file_(create(mode)) {}
  ~Draft() {
    if (!path_.empty()) unlink(path_.c_str());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  int descriptor() const { return file_.descriptor(); }

  void publish() {
    file_.close(target_);
    checked(target_, [&] { return std::rename(path_.c_str(), target_.c_str()); });
    path_.clear();
  }

 private:
  int create(mode_t mode) {
    static std::atomic<uint64_t> drafts{0};
    while (true) {
      path_ = join({folder_of(target_), ".jiffy-", getpid(), "-", drafts++, ".tmp"});
      const int opened = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      if (opened >= 0) return opened;
      if (errno != EEXIST && errno != EINTR) throw FileError(errno, target_);
    }
  }

  std::string target_;
  std::string path_;
  OpenFile file_;
};

// As far as this user and this file system allow.
void copy_permissions(const struct stat& old, int descriptor) {
  const bool has_group = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                         fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  // Another group gets only what everybody had.
  const mode_t group = old.st_mode & S_IRWXG & (has_group ? S_IRWXG : old.st_mode << 3);
  fchmod(descriptor, (old.st_mode & (S_IRWXU | S_IRWXO)) | group);
}

}  // namespace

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

bool is_written_in_place(const std::string& path) {
  const std::string target = follow_links(path);
  struct stat status;
  return names_descriptor(target) || (stat(target.c_str(), &status) == 0 &&
                                      !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

void replace_file(const std::string& path, const std::function<void(int)>& write) {
  if (is_written_in_place(path)) {
    OpenFile file(path, O_WRONLY | O_TRUNC);
    write(file.descriptor());
    return file.close(path);
  }
  const std::string target = follow_links(path);
  struct stat old;
  const bool exists = stat(target.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) throw FileError(errno, path);
  if (exists && S_ISDIR(old.st_mode)) throw FileError(EISDIR, path);
  // Renaming needs no right to the file itself, but one that is read-only was meant to stay.
  if (exists) checked(path, [&] { return faccessat(AT_FDCWD, target.c_str(), W_OK, AT_EACCESS); });
  Draft draft(target, exists ? 0600 : 0666);
  if (exists) copy_permissions(old, draft.descriptor());
  write(draft.descriptor());
  const HostLockScope unlocked(true);  // Replacing a large file takes a while.
  draft.publish();
}

}  // namespace io
}  // namespace jiffy
