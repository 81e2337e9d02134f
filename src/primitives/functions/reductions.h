// The definitions of the reductions and prefix scans.
//
// A definition derives from `Fold`, which names the elementwise functions that it is made of. It
// has
//
//   doc       the docstring;
//   identity  if there is one, the integer that changes no result, and is the result for no
//             elements. Without it an empty reduction is an error;
//   by_x      for a reduction with a derivative, `g` times the derivative by each element, where
//             `at` is a `Reduced` (primitives/reduction.h). A scan's follows from `Combine`'s;
//   reads     the values that `by_x` asks `at` for.
//
// As in function.h, `by_x` is a template, so that the kernels need not know what an array is.
#pragma once

#include "primitives/functions/all.h"

namespace jiffy::functions::inline JIFFY_ISA {

/// Applies the unary `Term`, if there is one, to each element, and joins the terms with the binary
/// `Combine`. A reduction does that in any order, so its `Combine` must be associative and
/// commutative. A scan goes from first to last, keeps every result, and has no `Term`.
///
/// It takes the dtypes that both functions take, and gives the same dtype.
template <class CombineFunction, class TermFunction = void>
struct Fold {
  using Combine = CombineFunction;
  using Term = TermFunction;

  /// Whether integers and bools are first converted to 64 bits.
  static constexpr bool widens = false;

  /// Whether kernels do that as they read, which is faster, and takes longer to build.
  static constexpr bool widens_in_kernels = false;

  /// `floating` converts integers and bools to weak float64, and `logical` anything to bool.
  static constexpr DTypeRule rule = Combine::rule;

  /// To refuse more dtypes.
  template <class T>
  static constexpr bool takes = true;

  static constexpr const char* doc = nullptr;
  static constexpr const char* alias = nullptr;  // a reduction's other name in Python
  static constexpr Reads reads = reads_nothing;

  /// The Array API's form of a scan, which does not flatten, and may start with the identity.
  static constexpr const char* standard_name = nullptr;
  static constexpr const char* standard_doc = nullptr;
};

/// The type in which `D` combines elements of type `T`.
template <class D, class T>
using Accumulated =
    std::conditional_t<!D::widens || Inexact<T>, T,
                       std::conditional_t<Integer<T> && std::is_unsigned_v<T>, uint64_t, int64_t>>;

/// Whether `F` computes in `T`, and gives what a `T` can hold.
template <class F, class T>
constexpr bool can_fold() {
  if constexpr (std::is_void_v<F>) {
    return true;
  } else if constexpr (ComplexNumber<T> && (HasComplexForm<F> || F::field != Field::as_operands ||
                                            F::rule == DTypeRule::comparison)) {
    return false;
  } else {
    return accepts<F, T>;
  }
}

/// Whether `D` has a kernel that reads elements of type `T`.
template <class D, class T>
inline constexpr bool folds =
    D::template takes<T> &&
    (D::widens_in_kernels ||
     std::same_as<Accumulated<D, T>, T>)&&can_fold<typename D::Combine, Accumulated<D, T>>() &&
    can_fold<typename D::Term, Accumulated<D, T>>();

struct Sum : Fold<Add> {
  static constexpr auto doc = "The sum. Integers and bools accumulate in 64 bits by default.";
  static constexpr int identity = 0;
  static constexpr bool widens = true;
  static constexpr bool widens_in_kernels = true;
  static auto by_x(const auto& g, const auto&) { return g; }
};

struct SumOfSquares : Fold<Add, Square> {
  static constexpr int identity = 0;
  template <class T>
  static constexpr bool takes = Float<T>;
  static constexpr Reads reads = reads_x;
  static auto by_x(const auto& g, const auto& at) { return (g + g) * at.x(); }
};

struct Product : Fold<Multiply> {
  static constexpr auto doc = "The product. Integers and bools accumulate in 64 bits by default.";
  static constexpr int identity = 1;
  static constexpr bool widens = true;
  static constexpr Reads reads = reads_x;
  static auto by_x(const auto& g, const auto& at) { return g * at.product_of_others(); }
};

/// `g`, divided equally among the elements that win.
auto shared_among(const auto& winners, const auto& g, const auto& at) {
  return where(winners, g / at.total(winners), 0);
}

template <class Choose>
struct Extreme : Fold<Choose> {
  static constexpr Reads reads = reads_x | reads_output;
  static auto by_x(const auto& g, const auto& at) {
    return shared_among((at.x() == at.output()) | isnan(at.x()), g, at);
  }
};

struct Max : Extreme<Maximum> {
  static constexpr auto doc = "The largest element. Ties share the gradient.";
  static constexpr auto alias = "amax";
};

struct Min : Extreme<Minimum> {
  static constexpr auto doc = "The smallest element. Ties share the gradient.";
  static constexpr auto alias = "amin";
};

template <class Choose>
struct Truth : Fold<Choose> {
  static constexpr DTypeRule rule = DTypeRule::logical;
  template <class T>
  static constexpr bool takes = Bool<T>;
};

struct Any : Truth<Maximum> {
  static constexpr auto doc = "Whether any element is true or nonzero.";
  static constexpr int identity = 0;
};

struct All : Truth<Minimum> {
  static constexpr auto doc = "Whether every element is true or nonzero.";
  static constexpr int identity = 1;
};

struct ArgMax : Fold<Maximum> {
  static constexpr auto doc = "The position of the first largest element, or of the first NaN.";
};

struct ArgMin : Fold<Minimum> {
  static constexpr auto doc = "The position of the first smallest element, or of the first NaN.";
};

struct CumulativeSum : Fold<Add> {
  static constexpr auto doc = "Running totals along an axis, or of the flattened array.";
  static constexpr int identity = 0;
  static constexpr bool widens = true;
  static constexpr auto standard_name = "cumulative_sum";
  static constexpr auto standard_doc = "Running totals along an axis, optionally from a first 0.";
};

struct CumulativeProduct : Fold<Multiply> {
  static constexpr auto doc = "Running products along an axis, or of the flattened array.";
  static constexpr int identity = 1;
  static constexpr bool widens = true;
  static constexpr auto standard_name = "cumulative_prod";
  static constexpr auto standard_doc = "Running products along an axis, optionally from a first 1.";
};

}  // namespace jiffy::functions::inline JIFFY_ISA
