#include "transforms/custom_vjp.h"

#include "core/read_detector.h"

namespace jiffy {

Arrays apply_custom(const CustomVjp& custom, const Arrays& inputs) {
  Transform* innermost = nullptr;
  for (const Array& x : inputs) {
    if (!is_traced(x)) continue;
    check_usable("custom_vjp", x);
    Transform* transform = trace_of(x)->transform.get();
    if (innermost == nullptr || transform->level > innermost->level) innermost = transform;
  }
  if (innermost == nullptr) return custom.function(inputs);
  for (const Array& x : inputs) ReadDetector::note_read(x);
  const ReadDetector::Mute mute;
  return innermost->apply_custom(custom, inputs);
}

void check_captured_nothing(const Arrays& results, const Transform& transform) {
  for (const Array& x : results) {
    if (!x.defined() || !is_traced(x) || trace_of(x)->transform->level < transform.level) continue;
    fail<TransformError>("custom_vjp: the function uses an array traced by ",
                         trace_of(x)->transform->name,
                         " that is not among its differentiable arguments. Pass it as one");
  }
}

Arrays checked_backward(const CustomVjp::Backward& backward, const Arrays& residuals,
                        const Arrays& cotangents, std::span<const Shape> input_shapes) {
  Arrays results = backward(residuals, cotangents);
  if (results.size() != input_shapes.size()) {
    fail<ValueError>("custom_vjp: there are ", input_shapes.size(),
                     " inputs, but the backward rule returned ", results.size(), " cotangents");
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined() || results[i].shape() == Dims(input_shapes[i])) continue;
    fail<ValueError>("custom_vjp: input ", i, " has shape ", input_shapes[i],
                     ", but the backward rule returned a cotangent of shape ", results[i].shape());
  }
  return results;
}

Function custom_vjp(CustomVjp definition) {
  return [definition = std::move(definition)](const Arrays& inputs) {
    return apply_custom(definition, inputs);
  };
}

}  // namespace jiffy
