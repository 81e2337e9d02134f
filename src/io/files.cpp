// The public C++ functions: each format at a path.
#include <fcntl.h>

#include "io/atomic_replace.h"
#include "io/npy_and_safetensors.h"
#include "io/system_file.h"

namespace jiffy {
namespace {

template <class Write>
void write_path(const std::string& path, const Write& write) {
  io::replace_file(path, [&](int descriptor) {
    io::FileSink sink(path, descriptor);
    write(sink);
  });
}

template <class Read>
auto read_path(const char* operation, const std::string& path, MapMode mode, const Read& read) {
  const io::OpenFile file(path, mode == MapMode::read_write ? O_RDWR : O_RDONLY);
  io::FileSource source(join({operation, ": '", path, "'"}), file.descriptor(), 0, mode);
  return read(source);
}

}  // namespace

void save(const std::string& path, const Array& x) {
  write_path(path, [&](io::Sink& sink) { io::write_npy(sink, x); });
}

Array load(const std::string& path, MapMode mode) {
  return read_path("load", path, mode, [](io::Source& source) { return io::read_npy(source); });
}

void save_safetensors(const std::string& path, const Safetensors& contents) {
  write_path(path, [&](io::Sink& sink) { io::write_safetensors(sink, contents); });
}

Safetensors load_safetensors(const std::string& path, MapMode mode) {
  return read_path("load_safetensors", path, mode,
                   [](io::Source& source) { return io::read_safetensors(source, true); });
}

}  // namespace jiffy
