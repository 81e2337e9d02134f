// Building and throwing error messages, out of the way of the hot path.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "jiffy/dtype.h"
#include "jiffy/error.h"
#include "jiffy/shape.h"

namespace jiffy {

/// One piece of a message: text, a number, a dtype, or a shape, which reads "(2, 3)".
class MessagePart {
 public:
  MessagePart(const char* text) : text_(text) {}
  MessagePart(std::string_view text) : text_(text) {}
  MessagePart(std::string text) : text_(std::move(text)) {}
  MessagePart(DType dtype) : text_(name_of(dtype)) {}
  MessagePart(double number);
  MessagePart(Dims shape);
  MessagePart(const Shape& shape) : MessagePart(Dims(shape)) {}
  template <std::integral T>
  MessagePart(T number) : text_(std::to_string(number)) {}

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

std::string join(std::initializer_list<MessagePart> parts);

template <class Exception, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void throw_joined(Parts... parts) {  // NOLINT(*-param)
  throw Exception(join({MessagePart(parts)...}));                           // NOLINT(*-param)
}

/// Throws `Exception`. By convention the message starts with the operation's name and a colon.
template <class Exception, class... Parts>
[[noreturn, gnu::always_inline]] inline void fail(const Parts&... parts) {
  // By value, so that literals of every length share one instantiation.
  throw_joined<Exception>(parts...);
}

}  // namespace jiffy
