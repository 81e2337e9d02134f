// Reads einsum's subscripts.
#include <algorithm>

#include "core/shape.h"
#include "jiffy/products.h"
#include "ops/products/contraction.h"

namespace jiffy {

using namespace products;

namespace {

// Letters come in ASCII's order, which is that of an implicit output. The labels after them are for
// the axes of an ellipsis, from its last, so that those of different operands line up.
constexpr int letters_per_case = 26;
constexpr int letter_count = 2 * letters_per_case;

char letter_of(int64_t label) {
  return static_cast<char>(label < letters_per_case ? 'A' + label : 'a' + label - letters_per_case);
}

// What is written for one array.
struct Subscripts {
  explicit Subscripts(std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const char character = text[i];
      if (character >= 'A' && character <= 'Z') {
        letters.push_back(character - 'A');
      } else if (character >= 'a' && character <= 'z') {
        letters.push_back(character - 'a' + letters_per_case);
      } else if (!has_ellipsis() && text.substr(i).starts_with("...")) {
        ellipsis_at = letters.size();
        i += 2;
      } else if (character != ' ') {
        fail<ValueError>("einsum: subscripts are letters and at most one '...', got '", text, "'");
      }
    }
  }

  bool has_ellipsis() const { return ellipsis_at >= 0; }

  Shape labels(int unnamed) const {
    if (unnamed == 0) return letters;
    Shape result(letters.begin(), letters.begin() + ellipsis_at);
    while (unnamed > 0) result.push_back(letter_count + --unnamed);
    result.append(letters.begin() + ellipsis_at, letters.end());
    return result;
  }

  Shape letters;
  int ellipsis_at = -1;
};

Shape explicit_output(std::string_view text, LabelSet used, int unnamed) {
  const Subscripts output(text);
  if (unnamed > 0 && !output.has_ellipsis()) {
    fail<ValueError>("einsum: the output '", text,
                     "' needs a '...' for the operands' unnamed axes");
  }
  LabelSet seen = 0;
  for (const int64_t label : output.letters) {
    if ((used & ~seen & set_of(label)) == 0) {
      fail<ValueError>("einsum: the output's subscript '", std::string(1, letter_of(label)),
                       (seen & set_of(label)) != 0 ? "' is repeated" : "' is on no operand");
    }
    seen |= set_of(label);
  }
  return output.labels(unnamed);
}

Shape implicit_output(LabelSet used_once, int unnamed) {
  Subscripts output("...");
  for (auto rest = static_cast<uint64_t>(used_once); rest != 0; rest &= rest - 1) {
    output.letters.push_back(__builtin_ctzll(rest));
  }
  return output.labels(unnamed);
}

}  // namespace

Array einsum(std::string_view subscripts, std::span<const Array> operands) {
  const size_t arrow = subscripts.find("->");
  std::string_view rest = subscripts.substr(0, arrow);
  if (const auto count = std::ranges::count(rest, ',') + 1; count != std::ssize(operands)) {
    fail<ValueError>("einsum: '", subscripts, "' describes ", count, " operands, but there are ",
                     operands.size());
  }
  detail::SmallVector<Labelled, 3> labelled;
  LabelSet used = 0;
  LabelSet repeated = 0;
  int most_unnamed = 0;
  for (const Array& x : operands) {
    const std::string_view text = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    const Subscripts given(text);
    const int unnamed = x.ndim() - given.letters.size();
    if (unnamed < 0 || (unnamed > 0 && !given.has_ellipsis())) {
      fail<ValueError>("einsum: the subscripts '", text, "' do not match shape ", x.shape());
    }
    for (const int64_t label : given.letters) {
      repeated |= used & set_of(label);
      used |= set_of(label);
    }
    most_unnamed = std::max(most_unnamed, unnamed);
    labelled.push_back({x, given.labels(unnamed)});
  }
  return contract("einsum", labelled,
                  arrow == subscripts.npos
                      ? implicit_output(used & ~repeated, most_unnamed)
                      : explicit_output(subscripts.substr(arrow + 2), used, most_unnamed));
}

}  // namespace jiffy
