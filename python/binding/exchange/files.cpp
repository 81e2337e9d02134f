// The file formats, on Python's files. The public functions are in jiffy/_files/.
#include <algorithm>
#include <cerrno>
#include <cstring>

#include "binding/binder.h"
#include "binding/module.h"
#include "core/gil.h"
#include "io/atomic_replace.h"
#include "io/npy_and_safetensors.h"
#include "io/system_file.h"
#include "io/unsupported_formats.h"

namespace jiffy::python {
namespace {

// A file object gets and gives copies, since it could keep a view of our memory. Pieces of this
// size stay in the cache between the two.
constexpr int64_t piece_bytes = int64_t{1} << 18;

using Input = Typed<"object">;  // jiffy._files._streams.Input
using Output = Typed<"int | Callable[[bytes], object]">;
using Path = Typed<"str">;

int64_t to_integer(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred() != nullptr) throw PythonError();
  return value;
}

std::string to_utf8(PyObject* text) {
  Py_ssize_t size = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(text, &size);
  if (characters == nullptr) throw PythonError();
  return {characters, static_cast<size_t>(size)};
}

Ref from_utf8(const std::string& text) {
  return Ref::steal(PyUnicode_FromStringAndSize(text.data(), std::ssize(text)));
}

std::string system_path(const Path& path) {
  const Ref bytes = Ref::steal(PyUnicode_EncodeFSDefault(path.get()));
  return {PyBytes_AS_STRING(bytes.get()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.get()))};
}

template <class Body>
auto with_os_errors(PyObject* path, const Body& body) {
  try {
    return body();
  } catch (const FileError& error) {
    errno = error.code;
    PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path);
    throw PythonError();
  }
}

class StreamSource final : public io::Source {
 public:
  StreamSource(std::string label, Ref read, std::optional<int64_t> size)
      : Source(std::move(label)), read_(std::move(read)), remaining_(size) {}

  int64_t read(std::byte* to, int64_t count) override {
    int64_t done = 0;
    while (done < count) {
      const int64_t wanted = std::min(count - done, piece_bytes);
      const Ref piece = call(read_.get(), pack(to_python(wanted)).get());
      const int64_t found = check(PyBytes_Size(piece.get()));
      if (found == 0) break;
      if (found > wanted) refuse("read(", wanted, ") returned ", found, " bytes");
      std::memcpy(to + done, PyBytes_AS_STRING(piece.get()), found);
      done += found;
    }
    if (remaining_) *remaining_ -= done;
    return done;
  }

  std::optional<int64_t> remaining() const override { return remaining_; }

 private:
  Ref read_;
  std::optional<int64_t> remaining_;
};

class StreamSink final : public io::Sink {
 public:
  explicit StreamSink(PyObject* write) : write_(write) {}

  void write(const std::byte* from, int64_t count) override {
    for (int64_t done = 0; done < count; done += piece_bytes) {
      const Ref piece = Ref::steal(PyBytes_FromStringAndSize(
          reinterpret_cast<const char*>(from + done), std::min(count - done, piece_bytes)));
      call(write_, pack(piece).get());
    }
  }

 private:
  PyObject* write_;
};

MapMode map_mode_named(const std::string& name) {
  return name == "r"    ? MapMode::read_only
         : name == "c"  ? MapMode::copy_on_write
         : name == "r+" ? MapMode::read_write
                        : MapMode::none;
}

// Returns `read(source)`, and moves the input past what that took.
template <class Read>
auto read_from(const Input& input, const Read& read) {
  const auto field = [&](const char* name) {
    return Ref::steal(PyObject_GetAttrString(input.get(), name));
  };
  const std::string label = text_of(field("label").get());
  const Ref descriptor = field("descriptor");
  if (descriptor.get() == Py_None) {
    const Ref size = field("size");
    StreamSource source(
        label, field("read"),
        size.get() == Py_None ? std::nullopt : std::optional(to_integer(size.get())));
    return read(source);
  }
  return with_os_errors(nullptr, [&] {
    io::FileSource source(label, static_cast<int>(to_integer(descriptor.get())),
                          to_integer(field("position").get()),
                          map_mode_named(text_of(field("mmap_mode").get())));
    auto result = [&] {
      const GilScope unlocked(true);
      return read(source);
    }();
    check(PyObject_SetAttrString(input.get(), "position", to_python(source.position()).get()));
    return result;
  });
}

template <class Write>
void write_to(const Output& output, const Write& write) {
  if (!PyLong_Check(output.get())) {
    StreamSink sink(output.get());
    return write(sink);
  }
  io::FileSink sink("save", static_cast<int>(to_integer(output.get())));
  with_os_errors(nullptr, [&] {
    const GilScope unlocked(true);
    write(sink);
  });
}

template <class Value, class Convert>
Ref to_dict(const std::vector<std::pair<std::string, Value>>& pairs, const Convert& convert) {
  Ref dict = Ref::steal(PyDict_New());
  for (const auto& [key, value] : pairs) {
    check(PyDict_SetItem(dict.get(), from_utf8(key).get(), convert(value).get()));
  }
  return dict;
}

// From a tuple of pairs whose keys are strings.
template <class Value, class Convert>
std::vector<std::pair<std::string, Value>> from_items(const Tuple& items, const Convert& convert) {
  std::vector<std::pair<std::string, Value>> pairs;
  for (Py_ssize_t i = 0; i < tuple_size(items.get()); ++i) {
    const Ref pair = item(items.get(), i);
    const Ref key = item(pair.get(), 0);
    pairs.emplace_back(to_utf8(key.get()), convert(item(pair.get(), 1).get()));
  }
  return pairs;
}

void bind_formats(const Scope& scope) {
  scope.def("_read_npy(input, max_header_size, /)", "The next array of an input.",
            [](const Input& input, int64_t max_header) {
              return ArrayResult{wrap_array(read_from(
                  input, [&](io::Source& source) { return io::read_npy(source, max_header); }))};
            });
  scope.def("_write_npy(output, x, /)", "Writes to a descriptor, or through a function.",
            [](const Output& output, const Array& x) {
              write_to(output, [&](io::Sink& sink) { io::write_npy(sink, x); });
            });
  scope.def(
      "_read_safetensors(input, is_whole_file, /)", "The arrays and the metadata.",
      [](const Input& input,
         bool is_whole_file) -> Typed<"tuple[dict[str, Array], dict[str, str]]"> {
        const Safetensors contents = read_from(
            input, [&](io::Source& source) { return io::read_safetensors(source, is_whole_file); });
        return {pack(to_dict(contents.arrays, [](const Array& x) { return wrap_array(x); }),
                     to_dict(contents.metadata, from_utf8))};
      });
  scope.def("_write_safetensors(output, arrays, metadata, /)", "Takes tuples of pairs.",
            [](const Output& output, const Tuple& arrays, const Tuple& metadata) {
              const Safetensors contents{
                  from_items<Array>(arrays, [](PyObject* x) { return to_array(x); }),
                  from_items<std::string>(metadata, to_utf8)};
              write_to(output, [&](io::Sink& sink) { io::write_safetensors(sink, contents); });
            });
}

}  // namespace

void bind_files(PyObject* module) {
  const Scope scope(module);
  bind_formats(scope);
  scope.def(
      "_as_saved(x, /)", "asarray, but Python's floats keep their precision.",
      [](const Typed<"_ArrayLike">& x) { return to_array(x.get(), {.python_float = float64}); });
  scope.def("_likeness(start, /)", "What a file with these first bytes is, to end a message with.",
            [](const Typed<"bytes">& start) {
              const Py_ssize_t size = check(PyBytes_Size(start.get()));
              return io::likeness({PyBytes_AS_STRING(start.get()), static_cast<size_t>(size)});
            });
  scope.def("_is_written_in_place(path, /)", "Whether it is a pipe, a device or a descriptor.",
            [](const Path& path) {
              return with_os_errors(path.get(),
                                    [&] { return io::is_written_in_place(system_path(path)); });
            });
  scope.def("_replace_file(path, write, /)",
            "Calls `write` with the descriptor of a new file, which then takes the path.",
            [](const Path& path, const Typed<"Callable[[int], object]">& write) {
              with_os_errors(path.get(), [&] {
                io::replace_file(system_path(path), [&](int descriptor) {
                  call(write.get(), pack(to_python(int64_t{descriptor})).get());
                });
              });
            });
}

}  // namespace jiffy::python
