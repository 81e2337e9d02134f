// What the bindings of sum, var and their kin share: the dtype that they compute in.
#pragma once

#include "binding/binder.h"
#include "core/promotion.h"
#include "jiffy/creation.h"

namespace jiffy::python {

/// A result bound for a wide float array is computed in that dtype, not rounded on the way.
inline std::optional<DType> working_dtype(const Array& x, std::optional<DType> dtype, Out out) {
  if (dtype || !out || !is_inexact(out.array().dtype())) return dtype;
  return promote_types(strong_dtype_of(floating(x.dtype())), strong_dtype_of(out.array().dtype()));
}

/// Binds var, std, nanvar or nanstd.
template <Text Name, Array (*Function)(const Array&, const Axes&, bool, double), bool HasMethod>
void def_variance(const Scope& scope, const char* doc) {
  const std::string text =
      join({Name.characters,
            "(x, /, axis=None, dtype=None, out=None, ddof=0, keepdims=False, *, correction=0)"});
  const auto function = [](const Array& x, const Axes& axes, std::optional<DType> dtype, Out out,
                           double ddof, bool keepdims, double correction) {
    if (ddof != 0 && correction != 0) {
      fail<ValueError>(Name.characters, ": give ddof or correction, not both");
    }
    if (!dtype && out && is_inexact(out.array().dtype())) {
      dtype = real_dtype_of(*working_dtype(x, dtype, out));
    }
    const DType own = floating(x.dtype());
    const bool widens = dtype && real_dtype_of(promote_types(own, *dtype)) != real_dtype_of(own);
    const Array result = Function(widens ? astype(x, promote_types(x.dtype(), float64)) : x, axes,
                                  keepdims, ddof + correction);
    return result_in(Name.characters, astype(result, dtype.value_or(result.dtype()), false), out);
  };
  if constexpr (HasMethod) {
    scope.def_with_method(text, doc, function);
  } else {
    scope.def(text, doc, function);
  }
}

}  // namespace jiffy::python
