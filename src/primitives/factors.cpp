#include "primitives/factors.h"

#include <cmath>

#include "core/transform.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/linalg/matrices.h"

namespace jiffy::linalg {
namespace {

Array held_constant(const Array& x) { return is_traced(x) ? stop_gradient(x) : x; }

}  // namespace

TiedValues find_ties(const Array& x, const Array& values, const Array& vectors, DType shown,
                     Zero zero) {
  const Array sizes = is_complex(vectors.dtype()) ? abs(vectors) : vectors;
  const auto find = [&](double of_pair, double of_reach, double of_largest) {
    return primitives::ties_p.bind({&values, &sizes}, {of_pair, of_reach, of_largest, zero});
  };
  const DType computed = values.dtype();
  // A rule divides a difference by a gap, so one of the n * n terms of a derivative is off by
  // epsilon times the two values over their gap. Larger matrices have closer values, and more
  // terms to outweigh that one.
  const double epsilon = epsilon_of(shown);
  const auto n = static_cast<double>(values.shape().back());
  const double of_pair = std::max(std::sqrt(epsilon) / n, 4 * epsilon);
  // Rounding the elements parts equal values by a fraction of their reach. LAPACK may mix all the
  // rows besides, and then its error is an epsilon or so of the largest value. At gaps down to 3
  // of those, float32 gradients of whitening were within 2e-3 of float64's.
  const bool is_small = std::max(rows_of(x), columns_of(x)) <= small_side;
  Array near = find(of_pair, least_gap(computed), 2 * epsilon_of(is_small ? float64 : computed));
  // Values that the program saw as equal may part in their last bits when found with vectors.
  return {std::move(near), find(16 * epsilon_of(computed), 0, 0)};
}

Factors::Factors(const DecompositionRules& rules, const Array& x, DecompositionParams params)
    : Factors(rules, x, params, rules(held_constant(x), params)) {}

Array Factors::operator[](int j) const {
  if (is_constant_ || !is_traced(x)) return held_constant(results_[j]);
  const Array values = values_.defined() ? values_ : zeros({}, x.dtype());
  Inputs::List inputs = {&results_[j], &x, &values};
  for (const Array& result : results_) inputs.push_back(&result);
  using Which = DecompositionRules::Factor::Which;
  return rules_.factor_p_.attach(inputs, Which{j, params.vectors, params.precision});
}

Factors Factors::constant() const {
  Factors result = *this;
  result.is_constant_ = true;
  return result;
}

Factors Factors::beside(const Array& values) const {
  Factors result = *this;
  if (values.defined() && is_traced(values)) result.values_ = values;
  return result;
}

Factors Factors::reduced() const {
  const bool is_square = rows_of(x) == columns_of(x);
  if (params.vectors == Vectors::reduced || (params.vectors == Vectors::full && is_square))
    return *this;
  const Factors again(rules_, x, {Vectors::reduced, params.precision});
  return is_constant_ ? again.constant() : again.beside(values_);
}

Factors DecompositionRules::checked(const Factors& factors, int part, const Array& result,
                                    bool is_shown) const {
  check_rule(factors, part, is_shown);
  const bool gives_values = result.ndim() < factors.x.ndim();
  return gives_values ? factors.beside(result) : factors;
}

Factors DecompositionRules::shown_factors(const Primals& at, int part) const {
  Results results;
  for (int j = 0; j < count_of(params_of(at).vectors); ++j) results.push_back(at.result(j));
  return checked({*this, at.x(), params_of(at), std::move(results)}, part, at.result(part), true);
}

Array DecompositionRules::checked_tangent(const Primals& at, const Factors& factors, int part,
                                          const Array& change) const {
  Array result = tangent(factors, part, change);
  const TiedValues ties = undetermined(factors, part);
  if (!ties.near.defined()) return result;
  at.doubt(any(ties.near), require_determined_);
  return where(ties.near, NAN, result);
}

Array DecompositionRules::require_unused(const Factors& factors, int part,
                                         const Array& cotangent) const {
  const TiedValues ties = undetermined(factors, part);
  if (ties.near.defined()) require_determined_(~ties.near | (cotangent == 0));
  return ties.exact;
}

void DecompositionRules::require_not_both_read(const Array& exact, const Array& reads_vectors,
                                               const Array& reads_values) const {
  const Array reads_value = any(reads_values & reshape(exact, reads_values.shape()), -1);
  require_determined_(~(reads_value & any(reads_vectors & exact, {-2, -1})));
}

Array DecompositionRules::cotangent_of_x(Backward& call, int result, const Factors& factors,
                                         int part, const Array& cotangent) const {
  const Array is_read = is_traced(factors.x) ? call.elements_read(result) : Array();
  return conjugated(gradient(factors, part, conjugated(cotangent), is_read));
}

void DecompositionRules::pull_back_all(Backward& call, std::span<const Array> cotangents) const {
  for (auto part = static_cast<int>(cotangents.size()); part-- > 0;) {
    if (!cotangents[part].defined()) continue;
    const Factors factors = shown_factors(call, part);
    const Array exact = require_unused(factors, part, cotangents[part]);
    if (exact.defined() && cotangents[0].defined()) {
      require_not_both_read(exact, call.elements_read(part), call.elements_read(0));
    }
    call.add(0, cotangent_of_x(call, part, factors, part, cotangents[part]));
  }
}

Results DecompositionRules::push_forward_all(const Primals& at, int /*i*/,
                                             const Array& tangent) const {
  Results terms;
  for (int part = 0; part < count_of(params_of(at).vectors); ++part) {
    terms.push_back(checked_tangent(at, shown_factors(at, part), part, tangent));
  }
  return terms;
}

Factors DecompositionRules::Factor::factors_of(const Primals& at) const {
  const auto [part, vectors, precision] = at.params().as<Which>();
  Results results;
  for (int i = 3; i < at.input_count(); ++i) results.push_back(at.input(i));
  return whole_.checked({whole_, at.y(), {vectors, precision}, std::move(results)}, part,
                        at.output(), false);
}

void DecompositionRules::Factor::pull_back(Backward& call, const Array& cotangent) const {
  const int part = call.params().as<Which>().result;
  const Factors factors = factors_of(call);
  const Array exact = whole_.require_unused(factors, part, cotangent);
  if (exact.defined() && call.wants(2)) {
    call.check_elements_read(2, [this, exact, vectors = call.elements_read(0),
                                 shape = Shape(call.input_shape(2))](const Array& values) {
      whole_.require_not_both_read(exact, vectors, reshape(values, shape));
    });
  }
  call.add(1, whole_.cotangent_of_x(call, 0, factors, part, cotangent));
}

Array DecompositionRules::Factor::push_forward(const Primals& at, int i,
                                               const Array& tangent) const {
  if (i != 1) return zeros({}, at.output().dtype());
  return whole_.checked_tangent(at, factors_of(at), at.params().as<Which>().result, tangent);
}

}  // namespace jiffy::linalg
