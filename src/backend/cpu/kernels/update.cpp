// The optimisers' updates, each in one pass.
#include "backend/cpu/kernels/update.h"

#include <limits>

#include "backend/cpu/kernels/install.h"
#include "primitives/functions/arithmetic.h"
#include "primitives/functions/training.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

using functions::Abs, functions::Interpolate, functions::Sqrt;

// The moments of a parameter whose gradient stays zero, as behind a dead ReLU, decay through the
// subnormals, which are many times slower on some processors. So does the parameter itself, under
// weight decay. We stop them well short of that, instead of changing the processor's mode for
// everyone.
template <class T>
constexpr T smallest_kept = std::numeric_limits<T>::min() * 1024;

template <class T>
T flushed(T value, T smallest = smallest_kept<T>) {
  return Abs::compute(value) < smallest ? T{0} : value;
}

// An exponential moving average of each element.
template <class T>
struct Average {
  Average(void* elements, double kept)
      : values(static_cast<T*>(elements)),
        beta(static_cast<T>(kept)),
        rate(static_cast<T>(1 - kept)) {}

  T add(int64_t i, T x) const { return values[i] = flushed(beta * values[i] + rate * x); }
  T add_square(int64_t i, T x) const {
    return values[i] = flushed(beta * values[i] + rate * x * x);
  }

  T* values;
  T beta;
  T rate;
};

// Moves each parameter against `direction(i, gradient)`.
template <class T, class Direction>
void descend(const UpdateProblem& problem, Direction direction) {
  auto* parameters = static_cast<T*>(problem.parameters);
  const auto* gradients = static_cast<const T*>(problem.gradients);
  const auto step_size = static_cast<T>(problem.step_size);
  const auto penalty = static_cast<T>(problem.penalty);
  const auto decay = static_cast<T>(problem.decay);
  const int64_t count = problem.count;
  if (penalty == 0) {  // It is not multiplied in, since an infinite parameter must stay one.
    const T smallest = decay != 1 ? smallest_kept<T> : 0;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const T change = step_size * direction(i, gradients[i]);
      parameters[i] = flushed(parameters[i] * decay - change, smallest);
    }
    return;
  }
  // Under Adam an idle parameter would settle near 1e-30, where its gradient's square underflows at
  // every step, and so do its products with others like it.
  const T smallest = Sqrt::compute(std::numeric_limits<T>::min());
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const T change = step_size * direction(i, gradients[i] + penalty * parameters[i]);
    parameters[i] = flushed(parameters[i] - change, smallest);
  }
}

template <class T>
void sgd(const UpdateProblem& problem) {
  auto* velocities = static_cast<T*>(problem.velocities);
  if (velocities == nullptr) return descend<T>(problem, [](int64_t, T g) { return g; });
  const auto momentum = static_cast<T>(problem.momentum);
  const auto rate = static_cast<T>(problem.velocity_rate);
  const auto velocity = [=](int64_t i, T g) {
    return velocities[i] = flushed(momentum * velocities[i] + rate * g);
  };
  if (!problem.nesterov) return descend<T>(problem, velocity);
  descend<T>(problem, [=](int64_t i, T g) { return g + momentum * velocity(i, g); });
}

template <class T, bool centered>
void rmsprop(const UpdateProblem& problem) {
  const Average<T> squares(problem.squares, problem.square_beta);
  const Average<T> means(problem.means, problem.mean_beta);
  const auto epsilon = static_cast<T>(problem.epsilon);
  const auto scaled = [=](int64_t i, T g) {
    T variance = squares.add_square(i, g);
    if constexpr (centered) {
      const T mean = means.add(i, g);
      variance -= mean * mean;
      variance = variance < 0 ? T{0} : variance;  // by rounding, when the gradient is steady
    }
    return g / (Sqrt::compute(variance) + epsilon);
  };
  auto* velocities = static_cast<T*>(problem.velocities);
  if (velocities == nullptr) return descend<T>(problem, scaled);
  const auto momentum = static_cast<T>(problem.momentum);
  descend<T>(problem, [=](int64_t i, T g) {
    const T term = scaled(i, g);
    return velocities[i] = flushed(momentum * velocities[i] + term);
  });
}

template <class T>
void adam(const UpdateProblem& problem) {
  const Average<T> means(problem.means, problem.mean_beta);
  const Average<T> squares(problem.squares, problem.square_beta);
  const auto epsilon = static_cast<T>(problem.epsilon);
  descend<T>(problem, [=](int64_t i, T g) {
    const T mean = means.add(i, g);
    return mean / (Sqrt::compute(squares.add_square(i, g)) + epsilon);
  });
}

template <class T>
void follow(const UpdateProblem& problem) {
  auto* targets = static_cast<T*>(problem.parameters);
  const auto* goals = static_cast<const T*>(problem.gradients);
  const auto fraction = static_cast<T>(problem.step_size);
  const int64_t count = problem.count;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    targets[i] = Interpolate::compute(targets[i], goals[i], fraction);
}

template <class T>
void update(const UpdateProblem& problem) {
  switch (problem.rule) {
    case UpdateProblem::Rule::sgd:
      return sgd<T>(problem);
    case UpdateProblem::Rule::rmsprop:
      return problem.means != nullptr ? rmsprop<T, true>(problem) : rmsprop<T, false>(problem);
    case UpdateProblem::Rule::adam:
      return adam<T>(problem);
    case UpdateProblem::Rule::follow:
      return follow<T>(problem);
  }
}

}  // namespace

void install_update(Table& table) {
  table.update[slot<float>] = update<float>;
  table.update[slot<double>] = update<double>;
}

}  // namespace jiffy::kernels::JIFFY_ISA
