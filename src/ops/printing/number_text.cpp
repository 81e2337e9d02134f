#include "ops/printing/number_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/interrupt.h"
#include "core/promotion.h"
#include "core/storage.h"

namespace jiffy {
namespace {

using FloatMode = PrintOptions::FloatMode;
using Words = std::vector<std::string>;

constexpr int float32_decimals = 8;  // enough to tell any two apart

template <class... Format>
std::string digits_of(double value, Format... format) {
  char buffer[1024];
  return {buffer, std::to_chars(buffer, buffer + sizeof buffer, value, format...).ptr};
}

// The shortest decimal that `dtype` would round to `value`.
double shortest(double value, DType dtype) {
  if (dtype == float64) return value;
  for (int decimals = 0; decimals <= float32_decimals; ++decimals) {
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

  static Decimal trimmed(double value, DType dtype, std::chars_format format,
                         const PrintOptions& options) {
    const auto precision = static_cast<int>(options.precision);
    if (options.float_mode == FloatMode::fixed) return Decimal(digits_of(value, format, precision));
    Decimal result(digits_of(shortest(value, dtype), format));
    if (std::ssize(result.fraction) > precision && options.float_mode != FloatMode::unique)
      result = Decimal(digits_of(value, format, precision));
    result.fraction.erase(result.fraction.find_last_not_of('0') + 1);
    return result;
  }

  std::string whole;
  std::string fraction;
  std::string exponent;
};

// Gives each word its sign, and aligns them on the right.
Words aligned(Words words, char sign, size_t width = 0) {
  for (std::string& word : words) {
    if (sign != '-' && word[0] != '-' && (sign == '+' || word != "nan")) word.insert(0, 1, sign);
    width = std::max(width, word.size());
  }
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
  return words;
}

std::string non_finite(double value) {
  return std::isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
}

// Beyond this, the positional form would show digits that the dtype does not have.
double positional_limit(DType dtype) {
  return dtype == float64 ? 1e8 : dtype == float32 ? 1e6 : 1e3;
}

bool wants_exponents(const std::vector<double>& values, DType dtype, bool suppress) {
  double largest = 0;
  double smallest = INFINITY;
  for (InterruptPoll poll; const double value : values) {
    poll.count();
    const double size = shortest(std::abs(value), dtype);
    if (size == 0 || !std::isfinite(size)) continue;
    largest = std::max(largest, size);
    smallest = std::min(smallest, size);
  }
  return largest >= positional_limit(dtype) ||
         (!suppress && (smallest < 1e-4 || largest / smallest > 1e3));
}

// One notation for all the values, with their points in line.
Words format_floats(const std::vector<double>& values, DType dtype, const PrintOptions& options,
                    char sign) {
  const bool scientific = wants_exponents(values, dtype, options.suppress);
  const auto format = scientific ? std::chars_format::scientific : std::chars_format::fixed;
  size_t decimals = 0;
  size_t exponent_size = 0;
  for (InterruptPoll poll; const double value : values) {
    poll.count();
    if (!std::isfinite(value)) continue;
    const Decimal decimal = Decimal::trimmed(value, dtype, format, options);
    decimals = std::max(decimals, decimal.fraction.size());
    exponent_size = std::max(exponent_size, decimal.exponent.size());
  }
  const bool same_digits = scientific || options.float_mode == FloatMode::maxprec_equal;
  Words words;
  for (InterruptPoll poll; const double value : values) {
    poll.count();
    if (!std::isfinite(value)) {
      words.push_back(non_finite(value));
      continue;
    }
    Decimal decimal = Decimal::trimmed(value, dtype, format, options);
    if (same_digits && decimal.fraction.size() < decimals) {
      decimal = Decimal(digits_of(value, format, static_cast<int>(decimals)));
    }
    decimal.fraction.resize(decimals, ' ');
    if (scientific) decimal.exponent.insert(2, exponent_size - decimal.exponent.size(), '0');
    words.push_back(decimal.whole + "." + decimal.fraction + decimal.exponent);
  }
  return aligned(std::move(words), sign);
}

// Without a point if it is whole.
std::string format_float(double value, DType dtype) {
  if (!std::isfinite(value)) return non_finite(value);
  const double limit = dtype == float64 ? 1e16 : positional_limit(dtype);
  const double size = std::abs(value);
  const bool scientific = size != 0 && (size < 1e-4 || size >= limit);
  return digits_of(shortest(value, dtype),
                   scientific ? std::chars_format::scientific : std::chars_format::fixed);
}

}  // namespace

std::string format_scalar(const Scalar& scalar) {
  const DType dtype = scalar.dtype();
  if (dtype == bool_) return scalar.as<bool>() ? "True" : "False";
  if (dtype == uint64) return std::to_string(scalar.as<uint64_t>());
  if (is_integer(dtype)) return std::to_string(scalar.as<int64_t>());
  const std::string real = format_float(scalar.as<double>(), real_dtype_of(dtype));
  if (is_floating(dtype))
    return real.find_first_of(".en") == std::string::npos ? real + ".0" : real;
  const std::string imaginary = format_float(scalar.imag(), real_dtype_of(dtype));
  if (real == "0") return imaginary + "j";
  return join({"(", real, imaginary[0] == '-' ? "" : "+", imaginary, "j)"});
}

Words format_elements(const std::vector<Scalar>& values, DType dtype, const PrintOptions& options) {
  if (!is_inexact(dtype)) {
    Words words;
    for (InterruptPoll poll; const Scalar& value : values) {
      poll.count();
      words.push_back(format_scalar(value));
    }
    if (dtype == bool_) return aligned(std::move(words), '-', 5);
    return aligned(std::move(words), options.sign);
  }
  std::vector<double> parts(values.size());
  std::ranges::transform(values, parts.begin(), &Scalar::as<double>);
  Words words = format_floats(parts, real_dtype_of(dtype), options, options.sign);
  if (!is_complex(dtype)) return words;
  std::ranges::transform(values, parts.begin(), &Scalar::imag);
  Words imaginary = format_floats(parts, real_dtype_of(dtype), options, '+');
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] += imaginary[i].insert(imaginary[i].find_last_not_of(' ') + 1, 1, 'j');
  }
  return words;
}

}  // namespace jiffy
