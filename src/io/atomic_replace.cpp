#include "io/atomic_replace.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>

#include "core/gil.h"
#include "io/system_file.h"

namespace jiffy::io {
namespace {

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
  const GilScope unlocked(true);  // Replacing a large file takes a while.
  draft.publish();
}

}  // namespace jiffy::io
