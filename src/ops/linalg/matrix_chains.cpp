// Products of many matrices: matrix_power and multi_dot.
#include <cmath>
#include <vector>

#include "jiffy/creation.h"
#include "jiffy/linalg.h"
#include "jiffy/products.h"
#include "ops/linalg/matrices.h"

namespace jiffy::linalg {
namespace {

// The exponent is at least 1.
Array power_by_squaring(Array square, uint64_t exponent) {
  Array result;
  for (;; exponent /= 2) {
    if (exponent % 2 == 1) result = result.defined() ? matmul(result, square) : square;
    if (exponent == 1) return result;
    square = matmul(square, square);
  }
}

// Finds the order with the fewest multiplications, by dynamic programming over runs of matrices.
class Chain {
 public:
  // The search is cubic, and beyond this it would usually cost more than it saves.
  static constexpr size_t longest = 128;

  explicit Chain(std::span<const Array> arrays)
      : arrays_(arrays), count_(static_cast<int>(arrays.size())), plans_(count_ * count_) {
    for (int first = count_ - 2; first >= 0; --first) {
      for (int last = first + 1; last < count_; ++last) {
        Plan best{INFINITY, first};
        for (int split = first; split < last; ++split) {
          const double cost = plan(first, split).cost + plan(split + 1, last).cost +
                              rows(first) * columns(split) * columns(last);
          if (cost < best.cost) best = {cost, split};
        }
        plan(first, last) = best;
      }
    }
  }

  Array product() { return product(0, count_ - 1); }

 private:
  struct Plan {
    double cost;
    int split;  // the last matrix of the left factor
  };

  Plan& plan(int first, int last) { return plans_[first * count_ + last]; }

  // A vector is a row at the start and a column at the end.
  double rows(int i) const { return arrays_[i].ndim() == 1 ? 1 : rows_of(arrays_[i]); }
  double columns(int i) const {
    return arrays_[i].ndim() == 1 && i != 0 ? 1 : columns_of(arrays_[i]);
  }

  Array product(int first, int last) {
    if (first == last) return arrays_[first];
    const int split = plan(first, last).split;
    return matmul(product(first, split), product(split + 1, last));
  }

  std::span<const Array> arrays_;
  int count_;
  std::vector<Plan> plans_;
};

}  // namespace

Array matrix_power(const Array& x, int64_t exponent) {
  check_square("matrix_power", x);
  if (exponent == 0)
    return x.size() == 0 ? zeros_like(x) : full(x.shape(), identity_beside(x, x.dtype()));
  if (exponent == 1) return copy(x);
  const auto count = static_cast<uint64_t>(exponent);
  if (exponent < 0) return narrowed(power_by_squaring(inv(widened(x)), -count), x.dtype());
  if (!is_inexact(x.dtype())) return power_by_squaring(x, count);
  return narrowed(power_by_squaring(widened(x), count), x.dtype());
}

Array multi_dot(std::span<const Array> arrays) {
  if (arrays.size() < 2) fail<ValueError>("multi_dot: needs at least two arrays");
  DType dtype = arrays[0].dtype();
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Array& x = arrays[i];
    if (x.ndim() != 2 && (x.ndim() != 1 || (i != 0 && i + 1 != arrays.size()))) {
      fail<LinAlgError>("multi_dot: needs matrices, or vectors at the ends, but array ", i,
                        " has shape ", x.shape());
    }
    if (i != 0 && arrays[i - 1].shape().back() != x.shape()[0]) {
      fail<ValueError>("multi_dot: cannot multiply shapes ", arrays[i - 1].shape(), " and ",
                       x.shape());
    }
    dtype = promote_types(dtype, x.dtype());
  }
  // One dtype throughout, or the order would decide what is rounded and what wraps.
  std::vector<Array> factors;
  factors.reserve(arrays.size());
  for (const Array& x : arrays) {
    factors.push_back(astype(x, is_inexact(dtype) ? chained_as(dtype) : dtype, false));
  }
  std::span<Array> rest = factors;
  while (rest.size() > Chain::longest) {
    rest[Chain::longest - 1] = Chain(rest.first(Chain::longest)).product();
    rest = rest.subspan(Chain::longest - 1);
  }
  return astype(Chain(rest).product(), dtype, false);
}

}  // namespace jiffy::linalg
