// The tokens that a .npy header, which is a Python literal, shares with JSON.
#pragma once

#include <string_view>

#include "io/stream.h"

namespace jiffy::io {

class Scanner {
 public:
  Scanner(const Source& source, std::string_view text)
      : source_(source), text_(text), rest_(text) {}

  /// The next character after any space, which stays unread, or 0 at the end.
  char peek();

  /// Reads `token` if it is next after any space.
  bool accept(std::string_view token);
  void expect(std::string_view token);

  /// Reads up to and including `close`, and calls `item` for what lies between the commas.
  template <class Item>
  void items_until(std::string_view close, bool allows_last_comma, const Item& item) {
    if (accept(close)) return;
    do {
      if (allows_last_comma && accept(close)) return;
      item();
    } while (accept(","));
    expect(close);
  }

  /// An integer that is not negative.
  int64_t size();

  /// Adds one to a shape.
  void extent(Shape& shape);

  /// The next character, even a space.
  char take();

  void expect_end();
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  const Source& source_;
  std::string_view text_;
  std::string_view rest_;
};

/// Text from a file, made fit for a message.
std::string quoted(std::string_view text);

}  // namespace jiffy::io
