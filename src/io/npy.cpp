// NumPy's .npy format: a magic string, a version, the header's length, a header that is a Python
// dict, and the elements.
#include <algorithm>

#include "core/transform.h"
#include "io/header_scanner.h"
#include "io/npy_and_safetensors.h"
#include "io/unsupported_formats.h"
#include "jiffy/views.h"

namespace jiffy::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

struct TypeCode {
  DType dtype;
  std::string_view code;
  std::string_view letter;  // which NumPy also reads, and some other programs write
};

// NumPy has no bfloat16 of its own. Given that name it reads the right numbers if the ml_dtypes
// package is loaded, and raises if not.
constexpr TypeCode type_codes[] = {
    {bool_, "b1", "?"},     {int8, "i1", "b"},       {int16, "i2", "h"},   {int32, "i4", "i"},
    {int64, "i8", "q"},     {uint8, "u1", "B"},      {uint16, "u2", "H"},  {uint32, "u4", "I"},
    {uint64, "u8", "Q"},    {float16, "f2", "e"},    {float32, "f4", "f"}, {float64, "f8", "d"},
    {complex64, "c8", "F"}, {complex128, "c16", "D"}};

std::string describe(DType dtype) {
  for (const TypeCode& type : type_codes) {
    if (type.dtype == dtype) return join({itemsize_of(dtype) == 1 ? "|" : "<", type.code});
  }
  return name_of(dtype);
}

DType dtype_described(const Source& source, std::string_view description) {
  // The second is how NumPy saves ml_dtypes' bfloat16. Plain pairs of bytes are '|V2'.
  if (description == name_of(bfloat16) || description == "<V2") return bfloat16;
  const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const TypeCode& type : type_codes) {
    if (code == type.code || code == type.letter || description == name_of(type.dtype)) {
      return type.dtype;
    }
  }
  if (code.starts_with('O')) {
    source.refuse("it holds pickled Python objects, and Jiffy never unpickles a file");
  }
  source.refuse("Jiffy has no dtype for elements of type ", quoted(description));
}

std::string read_string(Scanner& scanner) {
  scanner.accept("u");  // Python 2's
  const char quote = scanner.peek();
  if (quote != '\'' && quote != '"') scanner.refuse("a string");
  scanner.take();
  std::string text;
  for (char next = scanner.take(); next != quote; next = scanner.take()) text += next;
  return text;
}

Shape read_shape(Scanner& scanner) {
  Shape shape;
  scanner.expect("(");
  scanner.items_until(")", true, [&] {
    scanner.extent(shape);
    scanner.accept("L");  // Python 2's
  });
  return shape;
}

struct Header {
  std::string description;
  bool is_fortran_order = false;
  Shape shape;
};

Header parse_header(const Source& source, std::string_view text) {
  Scanner scanner(source, text);
  std::optional<std::string> description;
  std::optional<bool> is_fortran_order;
  std::optional<Shape> shape;
  scanner.expect("{");
  scanner.items_until("}", true, [&] {
    const std::string key = read_string(scanner);
    scanner.expect(":");
    if (key == "descr" && !description) {
      if (scanner.peek() == '[') source.refuse("Jiffy has no dtype for structured elements");
      description = read_string(scanner);
    } else if (key == "fortran_order" && !is_fortran_order) {
      is_fortran_order = scanner.accept("True");
      if (is_fortran_order == false && !scanner.accept("False")) scanner.refuse("True or False");
    } else if (key == "shape" && !shape) {
      shape = read_shape(scanner);
    } else {
      source.refuse("the header has an unknown or repeated key, ", quoted(key));
    }
  });
  scanner.expect_end();
  if (!description || !is_fortran_order || !shape) {
    source.refuse("the header lacks ", !description ? "'descr'"
                                       : !shape     ? "'shape'"
                                                    : "'fortran_order'");
  }
  return {*description, *is_fortran_order, *shape};
}

Header read_header(Source& source, int64_t max_header) {
  const std::string start = source.read_text(magic.size() + 2, "the magic string");
  if (!start.starts_with(magic))
    source.refuse("not a .npy file: the magic string is wrong", likeness(start));
  const int major = static_cast<uint8_t>(start[magic.size()]);
  const int minor = static_cast<uint8_t>(start[magic.size() + 1]);
  if (major < 1 || major > 3 || minor != 0) {
    source.refuse("version ", major, ".", minor, " of the .npy format is unknown");
  }
  const auto length = static_cast<int64_t>(
      decode_length(source.read_text(major == 1 ? 2 : 4, "the header's length")));
  if (length > max_header) {
    source.refuse("the header of ", length, " bytes is over the limit (max_header_size) of ",
                  max_header);
  }
  return parse_header(source, source.read_text(length, "the header"));
}

}  // namespace

Array read_npy(Source& source, int64_t max_header) {
  Header header = read_header(source, max_header);
  const DType dtype = dtype_described(source, header.description);
  if (header.is_fortran_order) std::reverse(header.shape.begin(), header.shape.end());
  const Array stored = source.read_array(dtype, header.shape, header.description.starts_with('>'));
  return header.is_fortran_order ? transpose(stored) : stored;
}

void write_npy(Sink& sink, const Array& x) {
  before_read("save", x);
  const bool is_fortran_order = !x.is_contiguous() && transpose(x).is_contiguous();
  std::string header = join({"{'descr': '", describe(x.dtype()), "', 'fortran_order': ",
                             is_fortran_order ? "True" : "False", ", 'shape': ", x.shape(), ", }"});
  // Even 64 dimensions fit in version 1, which every reader knows.
  const std::string start = std::string(magic) + '\1' + '\0';
  const size_t unpadded = start.size() + 2 + header.size() + 1;
  header.append(-unpadded % header_alignment, ' ') += '\n';
  sink.write_text(start + encode_length(header.size(), 2) + header);
  sink.write_elements(is_fortran_order ? transpose(x) : x);
}

}  // namespace jiffy::io
