// Runs each elementwise definition on symbols.
#include "compiler/scalar/elementwise.h"

#include "compiler/scalar/symbol.h"
#include "core/fail.h"
#include "primitives/functions/all.h"

namespace jiffy::compiler::scalar {
namespace {

template <class F, class T, class... Inputs>
Program trace(Inputs... inputs) {
  constexpr int next = sizeof...(Inputs);
  if constexpr (next == F::arity) {
    return finish(functions::evaluate<F>(inputs...));
  } else {
    return trace<F, T>(inputs..., input<functions::InputType<F, T, next>>());
  }
}

template <class F>
Program trace_in(const char* name, DType dtype) {
  return visit_dtype(strong_dtype_of(dtype), [&]<class T>() -> Program {
    if constexpr (!Half<T>) {
      if constexpr (functions::accepts<F, T>) return trace<F, T>();
    }
    fail<TypeError>(name, ": does not compute in ", name_of(dtype));
  });
}

}  // namespace

Program elementwise_program(ElementwiseFunction function, DType computed, Target target) {
  static constexpr struct {
    const char* name;
    Program (*trace)(const char*, DType);
  } members[] = {
#define JIFFY_MEMBER(name, Definition) {#name, trace_in<functions::Definition>},
      JIFFY_ELEMENTWISE_OPS(JIFFY_MEMBER)
#undef JIFFY_MEMBER
  };
  Builder builder(target);
  const auto& member = members[static_cast<int>(function)];
  return member.trace(member.name, computed);
}

}  // namespace jiffy::compiler::scalar
