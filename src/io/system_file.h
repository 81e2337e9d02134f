// The system's files as sources and sinks.
#pragma once

#include <cerrno>

#include "io/stream.h"

namespace jiffy::io {

/// Repeats a system call that a signal interrupted, and throws if it fails.
template <class SystemCall>
auto checked(const std::string& path, const SystemCall& system_call) {
  while (true) {
    const auto result = system_call();
    if (result >= 0) return result;
    if (errno != EINTR) throw FileError(errno, path);
  }
}

/// The system would stop reading a path at a null byte, and open another file.
void check_no_null(const std::string& path);

/// Owns an open file descriptor.
class OpenFile {
 public:
  OpenFile(const std::string& path, int flags);
  explicit OpenFile(int open_descriptor) : descriptor_(open_descriptor) {}
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  int descriptor() const { return descriptor_; }

  /// Throws if the system has kept a failed write to itself until now, as network disks do.
  void close(const std::string& path);

 private:
  int descriptor_;
};

/// Reads a regular file from `position`, without moving the descriptor, or any other kind of file
/// from wherever it is.
class FileSource final : public Source {
 public:
  FileSource(const std::string& label, int descriptor, int64_t position, MapMode mode);

  int64_t read(std::byte* to, int64_t count) override;
  std::optional<int64_t> remaining() const override;
  int64_t position() const { return position_; }

 private:
  Array map(DType dtype, Dims shape, int64_t count) override;
  int64_t read_piece(std::byte* to, int64_t count, int64_t offset) const;

  std::string name_;
  int descriptor_;
  int64_t position_;
  std::optional<int64_t> size_;  // of a regular file
  Array pages_;                  // the whole file's, once they are mapped
};

class FileSink final : public Sink {
 public:
  FileSink(std::string name, int descriptor) : name_(std::move(name)), descriptor_(descriptor) {}

  void write(const std::byte* from, int64_t count) override;

 private:
  std::string name_;
  int descriptor_;
};

}  // namespace jiffy::io
