// Arrays as text, laid out as NumPy does.
#include <algorithm>
#include <ostream>

#include "core/interrupt.h"
#include "core/transform.h"
#include "jiffy/printing.h"
#include "ops/printing/number_text.h"
#include "ops/transfers.h"

namespace jiffy {
namespace {

constexpr int64_t gap = -1;  // stands for the entries that a summary leaves out

class Printer {
 public:
  Printer(const Array& x, const PrintOptions& options, std::string separator)
      : x_(x), options_(options), separator_(std::move(separator)) {
    std::vector<Scalar> values;
    collect(to_device(shown_elements(), Device::host), 0, 0, values);
    words_ = format_elements(values, x.dtype(), options_);
    if (x.ndim() == 0 && x.dtype() == bool_) words_[0] = format_scalar(values[0]);
  }

  // `text` is what stands before the array on its first line; `width` is the room on a line.
  std::string append_to(std::string text, int64_t width) {
    text_ = std::move(text);
    if (x_.ndim() == 0) return text_ + words_[0];
    print(0, text_.size() + 1, width);
    return text_;
  }

 private:
  bool summarises(int axis) const {
    const int64_t edge = options_.edge_items;
    return x_.size() > options_.threshold && x_.shape()[axis] - edge > edge;
  }

  // A view, in which a summarised axis has become two: which end, and where in it. It has no axes
  // of length 1, and so cannot have too many.
  Array shown_elements() const {
    const int64_t edge = options_.edge_items;
    Shape shape;
    Shape strides;
    const auto add_axis = [&](int64_t extent, int64_t stride) {
      if (extent == 1) return;
      shape.push_back(extent);
      strides.push_back(stride);
    };
    for (int axis = 0; axis < x_.ndim(); ++axis) {
      const int64_t extent = x_.shape()[axis];
      const int64_t stride = x_.strides()[axis];
      if (summarises(axis) && edge == 0) return make_view(x_, 0, {0}, {1});
      if (summarises(axis)) add_axis(2, (extent - edge) * stride);
      add_axis(summarises(axis) ? edge : extent, stride);
    }
    return make_view(x_, 0, shape, strides, false);
  }

  std::vector<int64_t> shown(int axis) const {
    const int64_t extent = x_.shape()[axis];
    const int64_t edge = options_.edge_items;
    const bool has_gap = summarises(axis);
    std::vector<int64_t> positions;
    for (int64_t i = 0; i < (has_gap ? edge : extent); ++i) positions.push_back(i);
    if (!has_gap) return positions;
    positions.push_back(gap);
    for (int64_t i = extent - edge; i < extent; ++i) positions.push_back(i);
    return positions;
  }

  void collect(const Array& on_host, int axis, int64_t offset, std::vector<Scalar>& values) {
    poll_.count();
    if (axis == on_host.ndim()) return values.push_back(make_view(on_host, offset, {}, {}).item());
    for (int64_t i = 0; i < on_host.shape()[axis]; ++i) {
      collect(on_host, axis + 1, offset + i * on_host.strides()[axis], values);
    }
  }

  size_t column() const { return text_.size() - (text_.rfind('\n') + 1); }

  void new_line(size_t count, size_t indent) {
    text_.erase(text_.find_last_not_of(' ') + 1);
    text_ += std::string(count, '\n') + std::string(indent, ' ');
  }

  void print(int axis, size_t indent, int64_t width) {
    const auto axes_left = static_cast<size_t>(x_.ndim() - axis);
    text_ += '[';
    bool first = true;
    for (const int64_t i : shown(axis)) {
      poll_.count();
      if (!std::exchange(first, false)) {
        text_ += separator_;
        if (axes_left > 1) new_line(axes_left - 1, indent);
      }
      if (axes_left > 1 && i != gap) {
        print(axis + 1, indent + 1, width - 1);
        continue;
      }
      const std::string word = i == gap ? "..." : words_[next_word_++];
      if (static_cast<int64_t>(column() + word.size()) >= width && column() > indent)
        new_line(1, indent);
      text_ += word;
    }
    text_ += ']';
  }

  const Array& x_;
  const PrintOptions options_;  // a copy, since a signal handler may set them meanwhile
  std::string separator_;
  std::vector<std::string> words_;
  size_t next_word_ = 0;
  std::string text_;
  InterruptPoll poll_;
};

}  // namespace

void PrintOptions::check() const {
  if (precision < 0 || precision > max_precision) {
    fail<ValueError>("print options: precision must be from 0 to ", max_precision, ", got ",
                     precision);
  }
  if (edge_items < 0 || line_width < 0) {
    fail<ValueError>("print options: edgeitems and linewidth must not be negative");
  }
  if (sign != '-' && sign != '+' && sign != ' ') {
    fail<ValueError>("print options: sign must be '-', '+' or ' '");
  }
}

std::string elements_text(const Array& x, const PrintOptions& options, const std::string& separator,
                          size_t prefix, size_t suffix) {
  options.check();
  const Array shown = inspect("str", x);
  if (shown.size() == 0) return "[]";
  const int64_t width = options.line_width - static_cast<int64_t>(suffix);
  return Printer(shown, options, separator)
      .append_to(std::string(prefix, ' '), width)
      .substr(prefix);
}

std::string to_string(const Array& x, const PrintOptions& options) {
  const Array shown = inspect("str", x);
  return shown.ndim() == 0 ? format_scalar(shown.item()) : elements_text(shown, options, " ");
}

std::string to_string(const Array& x) { return to_string(x, {}); }
std::string repr(const Array& x) { return repr(x, {}); }

std::string repr(const Array& x, const PrintOptions& options) {
  const std::string opening = "Array(";
  const Trace* trace = trace_of(x);
  const bool leaked = trace != nullptr && trace->transform->has_returned();
  const Array shown = leaked ? x : inspect("repr", x);
  const std::string text =
      opening + (leaked ? "<leaked>" : elements_text(shown, options, ", ", opening.size(), 1));
  const bool hides_shape = leaked || shown.ndim() != x.ndim() || x.size() > options.threshold ||
                           (x.size() == 0 && x.ndim() > 1);
  std::string details = hides_shape ? join({"shape=", x.shape(), ", "}) : "";
  details += join({"dtype=", x.dtype()});
  if (trace != nullptr) details += join({", traced_by=", trace->transform->name});
  const size_t column = text.size() - (text.rfind('\n') + 1);
  const bool wraps = static_cast<int64_t>(column + details.size()) + 3 > options.line_width;
  return text + (wraps ? ",\n" + std::string(opening.size(), ' ') : ", ") + details + ")";
}

std::ostream& operator<<(std::ostream& stream, const Array& x) { return stream << repr(x); }

}  // namespace jiffy
