#include "ops/products/contraction.h"

#include <algorithm>
#include <cstdlib>

#include "core/element_types.h"
#include "core/storage.h"
#include "jiffy/elementwise.h"
#include "jiffy/products.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/creation.h"
#include "primitives/products.h"

namespace jiffy::products {
namespace {

// A batch of products with fewer multiplications each than this is not worth a call of matmul's
// kernel for each.
constexpr int64_t least_for_kernel = 48;

// The same for dot products along rows, which `short_dots` takes several terms at a time.
constexpr int64_t least_row_for_kernel = 192;

// The search for the best pair looks no further, so that its cost is linear in the operands.
constexpr int most_candidates = 32;

// An operand with distinct labels and no axis of length 1. Its axes are in the order of memory.
struct Term {
  Array array;
  Shape labels;
  LabelSet set = 0;
};

LabelSet set_of_all(Dims labels) {
  LabelSet set = 0;
  for (const int64_t label : labels) set |= set_of(label);
  return set;
}

Shape among(Dims labels, LabelSet set) {
  Shape chosen;
  for (const int64_t label : labels) {
    if ((set & set_of(label)) != 0) chosen.push_back(label);
  }
  return chosen;
}

int position_of(Dims labels, int64_t label) {
  int position = 0;
  while (position < labels.size() && labels[position] != label) ++position;
  return position;
}

// The view with an axis for each of `order`: the diagonal of a repeated label, and length 1 for a
// missing one. Any axis left out has length 1.
Array arranged(const Array& x, Dims labels, Dims order) {
  if (labels == order) return x;
  Shape shape;
  Shape strides;
  for (const int64_t label : order) {
    shape.push_back(1);
    strides.push_back(0);
    for (int axis = 0; axis < labels.size(); ++axis) {
      if (labels[axis] != label) continue;
      shape.back() = x.shape()[axis];
      if (shape.back() > 1) strides.back() += x.strides()[axis];
    }
  }
  return make_view(x, 0, shape, strides);
}

Array arranged(const Term& term, Dims order) { return arranged(term.array, term.labels, order); }

Term term_of(const Labelled& operand, DType dtype) {
  const Array& x = operand.array;
  Term term;
  Shape steps;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const int64_t label = operand.labels[axis];
    if (x.shape()[axis] == 1 || (term.set & set_of(label)) != 0) continue;
    term.set |= set_of(label);
    term.labels.push_back(label);
    steps.push_back(x.strides()[axis] == 0 ? INT64_MAX : std::abs(x.strides()[axis]));
    for (int i = steps.size() - 1; i > 0 && steps[i - 1] < steps[i]; --i) {
      std::swap(steps[i - 1], steps[i]);
      std::swap(term.labels[i - 1], term.labels[i]);
    }
  }
  term.array = astype(arranged(x, operand.labels, term.labels), dtype, false);
  return term;
}

void sum_all_but(Term& term, LabelSet kept) {
  if ((term.set & ~kept) == 0) return;
  Shape axes;
  for (int axis = 0; axis < term.labels.size(); ++axis) {
    if ((kept & set_of(term.labels[axis])) == 0) axes.push_back(axis);
  }
  term.array = astype(sum(term.array, std::move(axes)), term.array.dtype(), false);
  term.labels = among(term.labels, kept);
  term.set &= kept;
}

// Joins terms two at a time until one is left.
class Contraction {
 public:
  Contraction(const int64_t* extents, Dims output)
      : extents_(extents), output_(output), output_set_(set_of_all(output)) {}

  Array run(std::span<const Labelled> operands, DType dtype) {
    for (const Labelled& operand : operands) terms_.push_back(term_of(operand, dtype));
    count_ = terms_.size();
    count_uses();
    for (Term& term : terms_) sum_all_but(term, output_set_ | used_twice_);
    while (count_ > 1) {
      const auto [i, j] = best_pair();
      terms_[i] = product(terms_[i], terms_[j]);
      terms_[j] = std::move(terms_[--count_]);
      count_uses();
    }
    return arranged(terms_[0], output_);
  }

 private:
  void count_uses() {
    LabelSet used = used_twice_ = used_thrice_ = 0;
    for (int i = 0; i < count_; ++i) {
      used_thrice_ |= used_twice_ & terms_[i].set;
      used_twice_ |= used & terms_[i].set;
      used |= terms_[i].set;
    }
  }

  LabelSet summed_by(const Term& x, const Term& y) const {
    return x.set & y.set & ~output_set_ & ~used_thrice_;
  }

  Shape shape_of(Dims labels) const {
    Shape shape;
    for (const int64_t label : labels) shape.push_back(extents_[label]);
    return shape;
  }

  template <class Number = int64_t>
  Number size_of(Dims labels, LabelSet within = ~LabelSet{0}) const {
    Number size = 1;
    for (const int64_t label : labels) {
      if ((within & set_of(label)) != 0) size *= static_cast<Number>(extents_[label]);
    }
    return size;
  }

  // The pair that frees the most memory, or of those the one with the least work. An outer product
  // is a last resort.
  std::pair<int, int> best_pair() const {
    std::pair best(0, 1);
    if (count_ == 2) return best;
    std::tuple<bool, double, double> least_cost;
    for (int j = 1; j < std::min(count_, most_candidates); ++j) {
      for (int i = 0; i < j; ++i) {
        const Term& x = terms_[i];
        const Term& y = terms_[j];
        const double work = size_of<double>(x.labels) * size_of<double>(y.labels, ~x.set);
        const double growth = work / size_of<double>(x.labels, summed_by(x, y)) -
                              size_of<double>(x.labels) - size_of<double>(y.labels);
        const std::tuple cost((x.set & y.set) == 0 && x.set != 0 && y.set != 0, growth, work);
        if (j > 1 && cost >= least_cost) continue;
        least_cost = cost;
        best = {i, j};
      }
    }
    return best;
  }

  Term product(const Term& x, const Term& y) const {
    const LabelSet summed = summed_by(x, y);
    const LabelSet kept = (x.set | y.set) & ~summed;
    // The last product is laid out as the result is, if it can be, and the others as their
    // operands.
    const Shape order = count_ == 2 ? among(output_, kept)
                                    : concatenated(among(x.labels, kept), among(y.labels, ~x.set));
    if (summed == 0) return {arranged(x, order) * arranged(y, order), order, kept};
    const Shape unshared = among(order, x.set ^ y.set);
    const bool y_leads = !unshared.empty() && (y.set & set_of(unshared[0])) != 0;
    return y_leads ? summed_product(y, x, order, summed) : summed_product(x, y, order, summed);
  }

  Term summed_product(const Term& x, const Term& y, Dims order, LabelSet summed) const {
    const LabelSet kept = (x.set | y.set) & ~summed;
    const Term& larger = x.array.size() >= y.array.size() ? x : y;
    const Shape inner = among(larger.labels, summed);
    const Shape batch = among(order, x.set & y.set);
    const Shape rows = among(order, ~y.set);
    const Shape columns = among(order, ~x.set);
    const int64_t m = size_of(rows);
    const int64_t n = size_of(columns);
    const int64_t k = size_of(inner);
    if (!batch.empty() && columns.empty()) {
      const bool is_short = m * k < least_for_kernel;
      // The kernel would take such sums one at a time, across the order of memory.
      const bool runs_across = (x.set & y.set & kept & set_of(Dims(x.labels).back())) != 0;
      const bool has_short_rows = rows.empty() && !runs_across && k < least_row_for_kernel;
      if ((is_short || has_short_rows) && is_floating(x.array.dtype())) {
        const Array left = with_one_inner_axis(x, order, inner);
        const Array right = with_one_inner_axis(y, order, inner);
        return {primitives::short_dots_p.bind({&left, &right}), order, kept};
      }
      if (is_short || (rows.empty() && runs_across)) {
        Term all{x.array * arranged(y, x.labels), x.labels, x.set};
        sum_all_but(all, kept);
        return all;
      }
    }
    const Shape batch_shape = shape_of(batch);
    const Array left =
        reshape(arranged(x, concatenated(batch, rows, inner)), concatenated(batch_shape, {m, k}));
    const Array right = reshape(arranged(y, concatenated(batch, inner, columns)),
                                concatenated(batch_shape, {k, n}));
    const Shape labels = concatenated(batch, rows, columns);
    return {reshape(matmul(left, right), shape_of(labels)), labels, kept};
  }

  Array with_one_inner_axis(const Term& term, Dims order, Dims inner) const {
    const Array view = arranged(term, concatenated(order, inner));
    if (inner.size() == 1) return view;
    return reshape(view, concatenated(view.shape().slice(0, order.size()), {size_of(inner)}));
  }

  const int64_t* extents_;  // by label
  Dims output_;
  LabelSet output_set_;
  detail::SmallVector<Term, 3> terms_;
  int count_ = 0;  // of the terms that are left
  LabelSet used_twice_ = 0;
  LabelSet used_thrice_ = 0;
};

// Sets the length of each label, and returns those in use.
LabelSet find_extents(const char* operation, std::span<const Labelled> operands, int64_t* extents) {
  LabelSet used = 0;
  for (const auto& [x, labels] : operands) {
    for (int axis = 0; axis < x.ndim(); ++axis) {
      const int64_t extent = x.shape()[axis];
      if (extent != x.shape()[position_of(labels, labels[axis])]) {
        fail<ValueError>(operation, ": axes with one label differ in length in shape ", x.shape());
      }
      int64_t& known = extents[labels[axis]];
      if ((used & set_of(labels[axis])) == 0 || known == 1) known = extent;
      if (extent != known && extent != 1) {
        fail<ValueError>(operation, ": axis ", axis, " of shape ", x.shape(),
                         " does not broadcast with the length ", known, " in an earlier operand");
      }
      used |= set_of(labels[axis]);
    }
  }
  return used;
}

}  // namespace

Array contract(const char* operation, std::span<const Labelled> operands, Dims output) {
  int64_t extents[label_count];
  const LabelSet used = find_extents(operation, operands, extents);
  DType dtype = operands[0].array.dtype();
  bool has_terms = true;
  Device device = Device::host;
  for (const Labelled& operand : operands) {
    dtype = promote_types(dtype, operand.array.dtype());
    has_terms &= operand.array.size() > 0;
    if (!is_on_host(operand.array)) device = device_of(operand.array);
  }
  Shape shape;
  for (const int64_t label : output) shape.push_back(extents[label]);
  checked_element_count(operation, shape, dtype);
  if (operands.size() == 1 && used == set_of_all(output)) {
    return arranged(operands[0].array, operands[0].labels, output);
  }
  if (!has_terms) return zeros(shape, dtype, device);
  const Array result = Contraction(extents, output).run(operands, computed_as(dtype));
  // A sum over axes of length 1 has computed nothing.
  const bool is_view = &storage_of(result) == &storage_of(operands[0].array);
  return astype(result, dtype, is_view || !result.is_contiguous());
}

}  // namespace jiffy::products
