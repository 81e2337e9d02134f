// The system's files as sources and sinks.
#pragma once

#include <functional>

#include "io/stream.h"

namespace jiffy::io {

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

/// Whether a path names a pipe, a device or an open descriptor, which renaming would not write to.
bool is_written_in_place(const std::string& path);

/// Calls `write` with a descriptor, and gives what it wrote the name `path` only if it returns.
void replace_file(const std::string& path, const std::function<void(int)>& write);

}  // namespace jiffy::io
