// What comes of dropping the smallest singular values: pinv, matrix_rank and lstsq.
#include <cfloat>
#include <cmath>

#include "core/transform.h"
#include "jiffy/elementwise.h"
#include "jiffy/linalg.h"
#include "jiffy/products.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/creation.h"
#include "ops/linalg/matrices.h"
#include "primitives/factors.h"

namespace jiffy::linalg {
namespace {

// Which singular values count.
Array significant(const char* operation, const Array& x, const Array& s, const Operand& tolerance,
                  bool is_relative = true) {
  const Array largest = first_columns(s, std::min<int64_t>(1, s.shape().back()));
  if (is_complex(tolerance.dtype())) {
    fail<TypeError>(operation, ": the tolerance must be real, not ", tolerance.dtype());
  }
  if (!tolerance.is_array()) return is_relative ? s > largest * tolerance : s > tolerance;
  if (Shape stack = stack_of(x.shape()); !broadcast_with(stack, tolerance.shape())) {
    fail<ValueError>(operation, ": tolerances of shape ", tolerance.shape(),
                     " do not broadcast with a stack of shape ", x.shape());
  }
  const Array each = as_column(tolerance.array());
  return s > (is_relative ? largest * each : each);
}

// The largest singular value, as a fraction of the first, that rounding could have made of a 0, in
// `as_decomposed(x)`. Rounding the elements gives at most sqrt(shorter) / 2 epsilons, whatever the
// longer side. For constant columns, the worst case found, LAPACK added 85 epsilons at 800 x 800,
// 21 at 8,000 x 2, and 42 at 1,000,000 x 3.
double rounding_rtol(const Array& x) {
  const auto shorter = static_cast<double>(std::min(rows_of(x), columns_of(x)));
  const auto longer = static_cast<double>(std::max(rows_of(x), columns_of(x)));
  const double epsilon = epsilon_of(chained_as(x.dtype()));
  const double growth =
      epsilon == DBL_EPSILON ? shorter / 2 + 2 * std::sqrt(longer) : 2 * std::sqrt(shorter);
  return epsilon * std::min(longer, 16 + growth);
}

// Up to this side, the error that LAPACK adds in single precision stays well below that cutoff.
constexpr int64_t longest_in_single_precision = 256;

// `x` in the form whose small singular values are found most exactly. It is transposed if it is
// wide, since LAPACK's error along rows was up to 1,000 times that down columns.
Array as_decomposed(const Array& x, bool has_tolerance) {
  const Array tall = rows_of(x) < columns_of(x) ? matrix_transpose(x) : x;
  if (has_tolerance || rows_of(tall) <= longest_in_single_precision) return widened(tall);
  return astype(tall, promote_types(x.dtype(), float64), false);
}

// A reduced singular value decomposition, as the factors of a pseudo-inverse.
struct InverseFactors {
  InverseFactors(const Factors& factors, const Array& kept)
      : left(adjoint(factors[2])),
        reciprocals(where(kept, 1 / where(kept, factors[0], 1), 0)),
        right(adjoint(factors[1])) {}

  Array product() const { return matmul(left * as_row(reciprocals), right); }

  Array left;
  Array reciprocals;
  Array right;
};

// Copies a pseudo-inverse, and gives it derivatives that, unlike those of its factors, exist at
// repeated singular values. The inputs are the pseudo-inverses, the matrices, and which singular
// values were kept.
class PseudoInverse final : public primitives::KnownValue {
 public:
  struct Cutoff {
    bool truncates;  // The values that were dropped may be more than rounding error.
    static constexpr std::array names = {"truncates"};
  };

  constexpr PseudoInverse() : KnownValue("pinv") {}

  Array operator()(const Array& x, const Array& inverse, const Array& kept, bool truncates) const {
    const Array stack =
        broadcast_to(x, concatenated(stack_of(inverse.shape()), {rows_of(x), columns_of(x)}));
    return attach({&inverse, &stack, &kept}, Cutoff{truncates});
  }

  std::string describe(const Params& params) const override {
    return describe_fields(params.as<Cutoff>());
  }

  Reads reads(int /*i*/) const override { return reads_y | reads_rest | reads_output; }

  // The adjoint of the derivative is the derivative at the adjoint.
  void pull_back(Backward& call, const Array& cotangent) const override {
    call.add(1, conjugated(derivative(call, adjoint(call.y()), adjoint(call.output()),
                                      conjugated(cotangent))));
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    return derivative(at, at.y(), at.output(), tangent);
  }

 private:
  // Golub and Pereyra's formula for a constant rank, arranged to make no matrix larger than `a`.
  static Array derivative(const Primals& at, const Array& a, const Array& x, const Array& change) {
    if (rows_of(a) < columns_of(a)) {
      return adjoint(derivative(at, adjoint(a), adjoint(x), adjoint(change)));
    }
    const Array moved = matmul(x, change);
    const Array outside = adjoint(change) - matmul(matmul(adjoint(change), a), x);
    const Array inside = adjoint(moved) - matmul(matmul(x, a), adjoint(moved));
    const Array result = matmul(inside - moved, x) + matmul(matmul(x, adjoint(x)), outside);
    return at.params().as<Cutoff>().truncates ? result + truncation_term(a, at.input(2), change)
                                              : result;
  }

  // What that formula misses if the dropped singular values are not 0. It couples each of them to
  // each that is kept.
  static Array truncation_term(const Array& a, const Array& kept, const Array& change) {
    // Where only rounding was dropped the term is 0, and so are its derivatives. Those come from a
    // stand-in, since the matrix may have repeated singular values.
    const Array sizes = singular_factors(a, Vectors::none).constant()[0];
    const Array truncates =
        as_row(any(~kept & significant("pinv", a, sizes, rounding_rtol(a)), -1, true));
    const Array stand_in =
        eye(rows_of(a), columns_of(a), 0, a.dtype(), device_of(a)) /
        astype(arange(1, columns_of(a) + 1, 1, int64, device_of(a)), sizes.dtype());
    const Factors factors = singular_factors(where(truncates, a, stand_in), Vectors::reduced);
    const InverseFactors inverse(factors, kept);
    const Array s = factors[0];
    const Array is_coupled = as_column(kept) & ~as_row(kept) & truncates;
    const Array large = as_column(s);
    const Array small = as_row(s);
    const Array weight = where(is_coupled, small * as_column(square(inverse.reciprocals)), 0);
    const auto symmetric = [&](const Array& divisor) {
      return plus_adjoint(weight / where(is_coupled, divisor, 1));
    };
    const Array p = matmul(inverse.right, matmul(change, inverse.left));
    const Array middle =
        symmetric(large - small) * plus_adjoint(p) + symmetric(large + small) * (p - adjoint(p));
    return matmul(matmul(inverse.left, middle / 2), inverse.right);
  }
};

constexpr PseudoInverse pseudo_inverse_p;

}  // namespace

Array pinv(const Array& x, const std::optional<Operand>& rtol) {
  check_matrices("pinv", x);
  const Array a = as_decomposed(x, rtol.has_value());
  const Factors factors = singular_factors(a, Vectors::reduced).constant();
  const Array kept = significant("pinv", x, factors[0], rtol.value_or(rounding_rtol(x)));
  Array inverse = InverseFactors(factors, kept).product();
  if (is_traced(a)) inverse = pseudo_inverse_p(a, inverse, kept, rtol.has_value());
  if (rows_of(x) < columns_of(x)) inverse = copy(matrix_transpose(inverse));
  return narrowed(std::move(inverse), x.dtype());
}

Array matrix_rank(const Array& x, const std::optional<Operand>& rtol,
                  const std::optional<Operand>& tol) {
  if (rtol && tol) fail<ValueError>("matrix_rank: give tol or rtol, not both");
  if (x.ndim() < 2) return astype(any(x), int64);
  const Array s = singular_factors(widened(x), Vectors::none).constant()[0];
  return sum(significant("matrix_rank", x, s, tol.value_or(rtol.value_or(standard_rtol(x))), !tol),
             -1);
}

LstsqResult lstsq(const Array& a, const Array& b, std::optional<double> rtol) {
  check_matrices("lstsq", a);
  const bool is_vector = b.ndim() == 1;
  Shape stack = stack_of(a.shape());
  if (b.ndim() == 0 || (is_vector ? b.size() : rows_of(b)) != rows_of(a) ||
      (!is_vector && !broadcast_with(stack, stack_of(b.shape())))) {
    fail<LinAlgError>("lstsq: right sides of shape ", b.shape(), " do not fit matrices of shape ",
                      a.shape());
  }
  // In float32 the default tolerance for 100,000 rows would be a hundredth.
  const DType dtype = promote_types(a.dtype(), b.dtype());
  const DType wide = is_complex(dtype) ? complex128 : float64;
  const Array matrix = astype(a, wide, false);
  const Array target = astype(is_vector ? as_column(b) : b, wide, false);
  double tolerance = standard_rtol(matrix);
  if (rtol) tolerance = *rtol < 0 ? DBL_EPSILON / 2 : *rtol;  // as LAPACK reads a negative one

  const Factors factors = singular_factors(matrix, Vectors::reduced);
  const Array s = factors[0];
  const Array kept = significant("lstsq", matrix, s, tolerance);
  const InverseFactors inverse(factors.constant(), kept);
  // Factor by factor, since multiplying by their product would leave a larger residual.
  Array x = matmul(inverse.left, as_column(inverse.reciprocals) * matmul(inverse.right, target));
  if (is_traced(matrix)) {  // This adds zeros, and the derivatives by the matrix.
    const Array product = inverse.product();
    x = x + matmul(pseudo_inverse_p(matrix, product, kept, rtol > 0) - product, target);
  }
  Array residuals;
  if (rows_of(a) > columns_of(a)) {
    const Array errors = matmul(matrix, x) - target;
    residuals = sum(real_part(errors * conjugated(errors)), -2);
  } else {
    residuals = zeros(concatenated(stack, {0}), float64, device_of(matrix));
  }
  return {narrowed(is_vector ? squeeze(x, -1) : x, dtype), narrowed(residuals, dtype),
          sum(kept, -1), narrowed(s, dtype)};
}

}  // namespace jiffy::linalg
