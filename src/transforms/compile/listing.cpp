#include "transforms/compile/listing.h"
#include "core/elements.h"

#include <cstring>

namespace jiffy::compiler {
namespace {

const char* difference_between(const Buffer& a, const Buffer& b) {
  if (a.kind != b.kind || !identical(a.dtype, b.dtype) || Dims(a.shape) != b.shape)
    return "an array's shape or origin";
  // Another library's array is wrapped anew each time, so it is known by its address.
  if (a.kind == Buffer::Kind::captured && !same_elements(a.array, b.array)) {
    return "a captured array, or one that NumPy made";
  }
  if (a.kind == Buffer::Kind::constant &&
      std::memcmp(bytes_of(a.array), bytes_of(b.array), a.bytes()) != 0) {
    return "a number or a constant array";
  }
  return nullptr;
}

}  // namespace

bool Place::is_contiguous() const {
  int64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; step *= shape[axis--]) {
    if (shape[axis] != 1 && strides[axis] != step) return false;
  }
  return true;
}

bool Place::operator==(const Place& other) const {
  return buffer == other.buffer && offset == other.offset && Dims(shape) == other.shape &&
         Dims(strides) == other.strides;
}

Array Listing::view_of(const Array& storage, const Output& output) {
  const Place& place = output.place;
  const bool is_whole = place.offset == 0 && storage.shape() == place.shape &&
                        storage.strides() == place.strides &&
                        storage.is_writable() == output.is_writable;
  return is_whole
             ? storage
             : make_view(storage, place.offset, place.shape, place.strides, output.is_writable);
}

std::string Listing::difference_from(const Listing& other) const {
  for (size_t i = 0; i < std::min(instructions.size(), other.instructions.size()); ++i) {
    if (instructions[i] == other.instructions[i]) continue;
    return join({"op ", i, ", `", describe(instructions[i]), "` against `",
                 other.describe(other.instructions[i]), "`"});
  }
  if (instructions.size() != other.instructions.size()) return "the number of ops";
  if (outputs != other.outputs || buffers.size() != other.buffers.size())
    return "the arrays returned";
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (const char* difference = difference_between(buffers[i], other.buffers[i]))
      return difference;
  }
  return {};
}

std::string Listing::describe(const Place& place) const {
  const Buffer& buffer = buffers[place.buffer];
  if (buffer.kind == Buffer::Kind::constant && buffer.array.size() == 1 &&
      buffer.array.ndim() == 0) {
    return to_string(buffer.array);
  }
  constexpr const char* prefixes[] = {"arg", "captured", "const", "t"};
  const bool is_whole =
      place.offset == 0 && Dims(place.shape) == buffer.shape && place.is_contiguous();
  return join({prefixes[static_cast<int>(buffer.kind)], place.buffer,
               is_whole ? ""
                        : join({".view", place.shape,
                                place.offset != 0 ? join({"@", place.offset}) : ""})});
}

std::string Listing::describe(const Instruction& instruction) const {
  std::string text = describe(instruction.out);
  if (!instruction.in_place)
    text += join({": ", buffers[instruction.out.buffer].dtype, instruction.out.shape});
  text += join({instruction.in_place ? " <- " : " = ", instruction.op->name, "("});
  for (size_t i = 0; i < instruction.inputs.size(); ++i)
    text += (i > 0 ? ", " : "") + describe(instruction.inputs[i]);
  return text + ")";
}

}  // namespace jiffy::compiler
