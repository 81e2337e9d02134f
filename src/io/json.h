// As much of JSON as a safetensors header needs.
#pragma once

#include "io/header_scanner.h"

namespace jiffy::io::json {

/// Returns valid UTF-8.
std::string read_string(Scanner& scanner);

/// Calls `member(key)`, which must read the value, for each member of an object.
template <class Member>
void read_object(Scanner& scanner, const Member& member) {
  scanner.expect("{");
  scanner.items_until("}", false, [&] {
    std::string key = read_string(scanner);
    scanner.expect(":");
    member(std::move(key));
  });
}

template <class Item>
void read_list(Scanner& scanner, const Item& item) {
  scanner.expect("[");
  scanner.items_until("]", false, item);
}

void skip_value(Scanner& scanner, int depth = 0);

bool is_utf8(std::string_view text);

/// `text` as a string literal.
std::string literal(std::string_view text);

}  // namespace jiffy::io::json
