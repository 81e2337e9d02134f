#include "io/json.h"

#include <bit>
#include <charconv>

namespace jiffy::io::json {
namespace {

constexpr int max_depth = 64;

constexpr bool is_surrogate(uint32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

// How many bytes follow the first in UTF-8.
constexpr int continuations_of(uint32_t code) {
  return code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
}

void append_utf8(std::string& text, uint32_t code) {
  constexpr uint32_t first_marks[] = {0, 0xC0, 0xE0, 0xF0};
  int left = continuations_of(code);
  text += static_cast<char>(first_marks[left] | code >> (6 * left));
  while (left-- > 0) text += static_cast<char>(0x80 | ((code >> (6 * left)) & 0x3F));
}

uint32_t read_hexadecimal(Scanner& scanner) {
  char digits[4];
  for (char& digit : digits) digit = scanner.take();
  uint32_t value = 0;
  if (std::from_chars(digits, digits + 4, value, 16).ptr != digits + 4) {
    scanner.refuse("four hexadecimal digits");
  }
  return value;
}

// What follows "\u": one UTF-16 unit, or the first of a pair.
uint32_t read_code_point(Scanner& scanner) {
  const uint32_t first = read_hexadecimal(scanner);
  if (!is_surrogate(first)) return first;
  const bool has_second = first < 0xDC00 && scanner.take() == '\\' && scanner.take() == 'u';
  const uint32_t second = has_second ? read_hexadecimal(scanner) : 0;
  if (second < 0xDC00 || !is_surrogate(second)) scanner.refuse("a whole surrogate pair");
  return 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
}

uint32_t read_escape(Scanner& scanner) {
  constexpr std::string_view letters = "\"\\/bfnrt";
  constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
  const char letter = scanner.take();
  if (letter == 'u') return read_code_point(scanner);
  const size_t position = letters.find(letter);
  if (position == letters.npos) scanner.refuse("a valid escape");
  return meanings[position];
}

}  // namespace

std::string read_string(Scanner& scanner) {
  if (!scanner.accept("\"")) scanner.refuse("a string");
  std::string text;
  for (char next = scanner.take(); next != '"'; next = scanner.take()) {
    if (static_cast<uint8_t>(next) < ' ') scanner.refuse("a string without control characters");
    if (next == '\\') {
      append_utf8(text, read_escape(scanner));
    } else {
      text += next;
    }
  }
  if (!is_utf8(text)) scanner.refuse("a string in UTF-8");
  return text;
}

void skip_value(Scanner& scanner, int depth) {
  const char first = scanner.peek();
  if (depth == max_depth && (first == '{' || first == '[')) {
    scanner.refuse(join({"at most ", max_depth, " levels of nesting"}));
  }
  const auto is_in_number = [](char next) {
    return std::string_view("0123456789+-.eE").find(next) != std::string_view::npos;
  };
  if (first == '{') {
    read_object(scanner, [&](const std::string&) { skip_value(scanner, depth + 1); });
  } else if (first == '[') {
    read_list(scanner, [&] { skip_value(scanner, depth + 1); });
  } else if (first == '"') {
    read_string(scanner);
  } else if (is_in_number(first)) {
    while (is_in_number(scanner.peek())) scanner.take();
  } else if (!scanner.accept("true") && !scanner.accept("false") && !scanner.accept("null")) {
    scanner.refuse("a value");
  }
}

bool is_utf8(std::string_view text) {
  for (size_t i = 0; i < text.size();) {
    const auto first = static_cast<uint8_t>(text[i++]);
    if (first < 0x80) continue;
    const int continuations = std::countl_one(first) - 1;
    if (continuations < 1 || continuations > 3 || i + continuations > text.size()) return false;
    uint32_t code = first & (0x3F >> continuations);
    for (int k = 0; k < continuations; ++k) {
      const auto next = static_cast<uint8_t>(text[i++]);
      if (next >> 6 != 2) return false;
      code = code << 6 | (next & 0x3F);
    }
    if (continuations_of(code) != continuations || is_surrogate(code) || code > 0x10FFFF) {
      return false;
    }
  }
  return true;
}

std::string literal(std::string_view text) {
  std::string result = "\"";
  for (const char character : text) {
    if (static_cast<uint8_t>(character) < ' ') {
      result += character < 16 ? "\\u000" : "\\u001";
      result += "0123456789abcdef"[character % 16];
      continue;
    }
    if (character == '"' || character == '\\') result += '\\';
    result += character;
  }
  return result + '"';
}

}  // namespace jiffy::io::json
