#include "io/header_scanner.h"

#include <algorithm>
#include <charconv>

namespace jiffy::io {

char Scanner::peek() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  return rest_.empty() ? '\0' : rest_.front();
}

bool Scanner::accept(std::string_view token) {
  peek();
  if (!rest_.starts_with(token)) return false;
  rest_.remove_prefix(token.size());
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) refuse(quoted(token));
}

int64_t Scanner::size() {
  const bool is_negative = peek() == '-';
  int64_t value = 0;
  const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
  if (is_negative || error != std::errc()) refuse("an integer from 0 to 2**63 - 1");
  rest_.remove_prefix(end - rest_.data());
  return value;
}

void Scanner::extent(Shape& shape) {
  if (shape.size() == max_ndim) source_.refuse("a shape has more than ", max_ndim, " dimensions");
  shape.push_back(size());
}

char Scanner::take() {
  if (rest_.empty()) refuse("more");
  const char next = rest_.front();
  rest_.remove_prefix(1);
  return next;
}

void Scanner::expect_end() {
  peek();
  if (!rest_.empty()) refuse("its end");
}

void Scanner::refuse(std::string_view expected) const {
  source_.refuse("the header is damaged: expected ", expected, " at byte ",
                 text_.size() - rest_.size(), ", found ",
                 rest_.empty() ? "its end" : quoted(rest_.substr(0, 20)));
}

std::string quoted(std::string_view text) {
  constexpr size_t longest = 200;
  std::string shown(text.substr(0, longest));
  for (char& character : shown) {
    if (static_cast<uint8_t>(character) < ' ') character = '?';
  }
  return join({"'", shown, text.size() > longest ? "...'" : "'"});
}

}  // namespace jiffy::io
