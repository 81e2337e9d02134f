#include "core/fail.h"

#include <charconv>

namespace jiffy {

MessagePart::MessagePart(double number) {
  char digits[32];
  text_.assign(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
}

MessagePart::MessagePart(Dims shape) : text_("(") {
  for (int i = 0; i < shape.size(); ++i) {
    if (i > 0) text_ += ", ";
    text_ += std::to_string(shape[i]);
  }
  text_ += shape.size() == 1 ? ",)" : ")";
}

std::string join(std::initializer_list<MessagePart> parts) {
  std::string message;
  for (const MessagePart& part : parts) message += part.text();
  return message;
}

}  // namespace jiffy
