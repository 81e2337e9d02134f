// The AdamW update, in one pass.
#include <limits>

#include "kernels/functions/arithmetic.h"
#include "kernels/install.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

// The moments of a parameter whose gradient stays zero, as behind a dead ReLU, decay through the
// subnormals, which are many times slower on some processors. We stop them well short of that,
// instead of changing the processor's mode for everyone.
template <class T>
T flushed(T moment) {
  constexpr T smallest = std::numeric_limits<T>::min() * 1024;
  return Abs::compute(moment) < smallest ? T{0} : moment;
}

template <class T>
void adamw(const AdamWProblem& problem) {
  auto* __restrict parameters = static_cast<T*>(problem.parameters);
  auto* __restrict first_moments = static_cast<T*>(problem.first_moments);
  auto* __restrict second_moments = static_cast<T*>(problem.second_moments);
  const auto* __restrict gradients = static_cast<const T*>(problem.gradients);
  const auto first_rate = static_cast<T>(1 - problem.beta1);
  const auto second_rate = static_cast<T>(1 - problem.beta2);
  const auto beta1 = static_cast<T>(problem.beta1);
  const auto beta2 = static_cast<T>(problem.beta2);
  const auto decay = static_cast<T>(problem.decay);
  const auto step_size = static_cast<T>(problem.step_size);
  const auto epsilon = static_cast<T>(problem.epsilon);
  const int64_t count = problem.count;
  for (int64_t i = 0; i < count; ++i) {
    const T gradient = gradients[i];
    const T first = flushed(beta1 * first_moments[i] + first_rate * gradient);
    const T second = flushed(beta2 * second_moments[i] + second_rate * gradient * gradient);
    first_moments[i] = first;
    second_moments[i] = second;
    parameters[i] = parameters[i] * decay - step_size * (first / (Sqrt::compute(second) + epsilon));
  }
}

}  // namespace

void install_adamw(Table& table) {
  table.adamw[slot<float>] = adamw<float>;
  table.adamw[slot<double>] = adamw<double>;
}

}  // namespace jiffy::kernels::JIFFY_ISA
