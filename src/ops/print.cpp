// Arrays as text, laid out as NumPy does by default.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <ostream>

#include "core/element.h"
#include "core/promotion.h"
#include "core/transform.h"

namespace jiffy {
namespace {

constexpr int max_decimals = 8;
constexpr size_t line_width = 75;
constexpr int64_t summary_threshold = 1000;
constexpr int64_t edge_items = 3;
constexpr int64_t gap = -1;  // stands for the entries that a summary leaves out

template <class... Format>
std::string digits_of(double value, Format... format) {
  char buffer[400];
  return {buffer, std::to_chars(buffer, buffer + sizeof buffer, value, format...).ptr};
}

// The shortest decimal that `dtype` would round to `value`.
double shortest(double value, DType dtype) {
  if (dtype == float64) return value;
  for (int decimals = 0; decimals <= max_decimals; ++decimals) {
    const std::string text = digits_of(value, std::chars_format::scientific, decimals);
    double parsed = 0;
    std::from_chars(text.data(), text.data() + text.size(), parsed);
    alignas(8) std::byte element[max_itemsize];
    store_scalar("repr", parsed, dtype, element);
    if (load_scalar(dtype, element).as<double>() == value) return parsed;
  }
  return value;
}

// A finite number, cut at its point and its exponent.
struct Decimal {
  explicit Decimal(const std::string& text) {
    const size_t e = std::min(text.find('e'), text.size());
    const size_t point = std::min(text.find('.'), e);
    whole = text.substr(0, point);
    if (point < e) fraction = text.substr(point + 1, e - point - 1);
    exponent = text.substr(e);
  }

  static Decimal trimmed(double value, DType dtype, std::chars_format format) {
    Decimal result(digits_of(shortest(value, dtype), format));
    if (result.fraction.size() > max_decimals)
      result = Decimal(digits_of(value, format, max_decimals));
    result.fraction.erase(result.fraction.find_last_not_of('0') + 1);
    return result;
  }

  std::string whole;
  std::string fraction;
  std::string exponent;
};

std::string right_aligned(const std::string& text, size_t width) {
  return std::string(width - std::min(width, text.size()), ' ') + text;
}

std::string non_finite(double value) {
  return std::isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
}

// Beyond this, the positional form would show digits that the dtype does not have.
double positional_limit(DType dtype) {
  return dtype == float64 ? 1e8 : dtype == float32 ? 1e6 : 1e3;
}

bool wants_exponents(const std::vector<Scalar>& values, DType dtype) {
  double largest = 0;
  double smallest = INFINITY;
  for (const Scalar& value : values) {
    const double size = shortest(std::abs(value.as<double>()), dtype);
    if (size == 0 || !std::isfinite(size)) continue;
    largest = std::max(largest, size);
    smallest = std::min(smallest, size);
  }
  return largest >= positional_limit(dtype) || smallest < 1e-4 || largest / smallest > 1e3;
}

// One notation for all the values, with their points in line.
std::vector<std::string> format_floats(const std::vector<Scalar>& values, DType dtype) {
  const bool scientific = wants_exponents(values, dtype);
  const auto format = scientific ? std::chars_format::scientific : std::chars_format::fixed;
  size_t decimals = 0;
  size_t exponent_size = 0;
  for (const Scalar& value : values) {
    if (!std::isfinite(value.as<double>())) continue;
    const Decimal decimal = Decimal::trimmed(value.as<double>(), dtype, format);
    decimals = std::max(decimals, decimal.fraction.size());
    exponent_size = std::max(exponent_size, decimal.exponent.size());
  }
  std::vector<std::string> words;
  for (const Scalar& scalar : values) {
    const auto value = scalar.as<double>();
    if (!std::isfinite(value)) {
      words.push_back(non_finite(value));
      continue;
    }
    Decimal decimal = scientific ? Decimal(digits_of(value, format, static_cast<int>(decimals)))
                                 : Decimal::trimmed(value, dtype, format);
    decimal.fraction.resize(decimals, ' ');
    if (scientific) decimal.exponent.insert(2, exponent_size - decimal.exponent.size(), '0');
    words.push_back(decimal.whole + "." + decimal.fraction + decimal.exponent);
  }
  return words;
}

// One value as Python would show it.
std::string format_scalar(const Scalar& scalar) {
  const DType dtype = scalar.dtype();
  if (dtype == bool_) return scalar.as<bool>() ? "True" : "False";
  if (dtype == uint64) return std::to_string(scalar.as<uint64_t>());
  if (!is_floating(dtype)) return std::to_string(scalar.as<int64_t>());
  if (!std::isfinite(scalar.as<double>())) return non_finite(scalar.as<double>());
  const double value = shortest(scalar.as<double>(), dtype);
  const double limit = dtype == float64 ? 1e16 : positional_limit(dtype);
  const double size = std::abs(scalar.as<double>());
  if (size != 0 && (size < 1e-4 || size >= limit)) {
    return digits_of(value, std::chars_format::scientific);
  }
  const std::string text = digits_of(value, std::chars_format::fixed);
  return text.find('.') == std::string::npos ? text + ".0" : text;
}

class Printer {
 public:
  Printer(const Array& x, std::string separator) : x_(x), separator_(std::move(separator)) {
    std::vector<Scalar> values;
    collect(0, 0, values);
    if (is_floating(x.dtype())) {
      words_ = format_floats(values, x.dtype());
    } else {
      for (const Scalar& value : values) words_.push_back(format_scalar(value));
    }
    size_t width = x.dtype() == bool_ && x.ndim() > 0 ? 5 : 0;
    for (const std::string& word : words_) width = std::max(width, word.size());
    for (std::string& word : words_) word = right_aligned(word, width);
  }

  // `text` is what stands before the array on its first line; `width` is the room on a line.
  std::string append_to(std::string text, size_t width) {
    text_ = std::move(text);
    if (x_.ndim() == 0) return text_ + words_[0];
    print(0, text_.size() + 1, width);
    return text_;
  }

 private:
  std::vector<int64_t> shown(int axis) const {
    const int64_t extent = x_.shape()[axis];
    std::vector<int64_t> positions;
    for (int64_t i = 0; i < extent; ++i) {
      if (x_.size() > summary_threshold && i == edge_items && extent > 2 * edge_items) {
        positions.push_back(gap);
        i = extent - edge_items;
      }
      positions.push_back(i);
    }
    return positions;
  }

  void collect(int axis, int64_t offset, std::vector<Scalar>& values) const {
    if (axis == x_.ndim()) {
      return values.push_back(load_scalar(x_.dtype(), bytes_of(x_) + offset * x_.itemsize()));
    }
    for (const int64_t i : shown(axis)) {
      if (i != gap) collect(axis + 1, offset + i * x_.strides()[axis], values);
    }
  }

  size_t column() const { return text_.size() - (text_.rfind('\n') + 1); }

  void new_line(size_t count, size_t indent) {
    text_.erase(text_.find_last_not_of(' ') + 1);
    text_ += std::string(count, '\n') + std::string(indent, ' ');
  }

  void print(int axis, size_t indent, size_t width) {
    const auto axes_left = static_cast<size_t>(x_.ndim() - axis);
    text_ += '[';
    bool first = true;
    for (const int64_t i : shown(axis)) {
      if (!std::exchange(first, false)) {
        text_ += separator_;
        if (axes_left > 1) new_line(axes_left - 1, indent);
      }
      if (axes_left > 1 && i != gap) {
        print(axis + 1, indent + 1, width - 1);
        continue;
      }
      const std::string word = i == gap ? "..." : words_[next_word_++];
      if (column() + word.size() >= width && column() > indent) new_line(1, indent);
      text_ += word;
    }
    text_ += ']';
  }

  const Array& x_;
  std::string separator_;
  std::vector<std::string> words_;
  size_t next_word_ = 0;
  std::string text_;
};

}  // namespace

std::string to_string(const Array& x) {
  const Array shown = inspect("str", x);
  if (shown.size() == 0) return "[]";
  if (shown.ndim() == 0) return format_scalar(shown.item());
  return Printer(shown, " ").append_to("", line_width);
}

std::string repr(const Array& x) {
  const std::string opening = "Array(";
  const Trace* trace = trace_of(x);
  const bool leaked = trace != nullptr && trace->transform->has_returned();
  std::string text = opening + (leaked ? "<leaked>" : "[]");
  const Array shown = leaked ? x : inspect("repr", x);
  if (shown.size() > 0 && !leaked) {
    text = Printer(shown, ", ").append_to(opening, line_width - 1);
  }
  const bool hides_shape = leaked || shown.ndim() != x.ndim() || x.size() > summary_threshold ||
                           (x.size() == 0 && x.ndim() > 1);
  std::string details = hides_shape ? join({"shape=", x.shape(), ", "}) : "";
  details += join({"dtype=", x.dtype()});
  if (trace != nullptr) details += join({", traced_by=", trace->transform->name});
  const size_t column = text.size() - (text.rfind('\n') + 1);
  const bool wraps = column + details.size() + 3 > line_width;
  return text + (wraps ? ",\n" + std::string(opening.size(), ' ') : ", ") + details + ")";
}

std::ostream& operator<<(std::ostream& stream, const Array& x) { return stream << repr(x); }

}  // namespace jiffy
