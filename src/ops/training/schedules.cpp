// Learning rates as functions of the step count.
#include <cmath>
#include <numbers>

#include "core/fail.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/training.h"

namespace jiffy::optim {
namespace {

void check_number(const char* schedule, const char* name, double value) {
  if (!(value >= 0 && value < INFINITY)) {
    fail<ValueError>(schedule, ": ", name, " must be finite and at least 0, got ", value);
  }
}

void check_length(const char* schedule, const char* name, int64_t steps) {
  if (steps < 1) fail<ValueError>(schedule, ": ", name, " must be at least 1, got ", steps);
}

// From 0 to 1 in `steps` steps.
Array progress(const Array& step, int64_t steps) {
  return clip(astype(step, float64) / steps, 0, 1);
}

// Exact at both ends.
Array blend(const Operand& from, const Operand& to, const Array& share) {
  return multiply(from, 1 - share) + multiply(to, share);
}

}  // namespace

Schedule linear_schedule(double init, double end, int64_t steps) {
  check_number("linear_schedule", "init", init);
  check_number("linear_schedule", "end", end);
  check_length("linear_schedule", "steps", steps);
  return [=](const Array& step) { return blend(init, end, progress(step, steps)); };
}

Schedule cosine_decay(double init, int64_t decay_steps, double end) {
  check_number("cosine_decay", "init", init);
  check_number("cosine_decay", "end", end);
  check_length("cosine_decay", "decay_steps", decay_steps);
  return [=](const Array& step) {
    return blend(end, init, (1 + cos(progress(step, decay_steps) * std::numbers::pi)) / 2);
  };
}

Schedule exponential_decay(double init, double decay_rate) {
  check_number("exponential_decay", "init", init);
  check_number("exponential_decay", "decay_rate", decay_rate);
  return [=](const Array& step) { return init * pow(decay_rate, astype(step, float64)); };
}

Schedule step_decay(double init, double decay_rate, int64_t step_size) {
  check_number("step_decay", "init", init);
  check_number("step_decay", "decay_rate", decay_rate);
  check_length("step_decay", "step_size", step_size);
  return [=](const Array& step) {
    return init * pow(decay_rate, astype(floor_divide(step, step_size), float64));
  };
}

Schedule join_schedules(std::vector<Schedule> schedules, std::vector<int64_t> boundaries) {
  if (schedules.size() != boundaries.size() + 1) {
    fail<ValueError>("join_schedules: expected one more schedule than boundaries, got ",
                     schedules.size(), " and ", boundaries.size());
  }
  for (size_t i = 0; i < boundaries.size(); ++i) {
    if (boundaries[i] < (i == 0 ? 0 : boundaries[i - 1])) {
      fail<ValueError>("join_schedules: the boundaries must be in order and at least 0");
    }
  }
  return [schedules = std::move(schedules), boundaries = std::move(boundaries)](const Array& step) {
    Array rate = schedules[0](step);
    for (size_t i = 0; i < boundaries.size(); ++i) {
      rate = where(step < boundaries[i], rate, schedules[i + 1](maximum(step - boundaries[i], 0)));
    }
    return rate;
  };
}

Schedule warmup_schedule(Schedule schedule, int64_t steps, double init) {
  check_number("warmup_schedule", "init", init);
  if (steps < 0) fail<ValueError>("warmup_schedule: steps must be at least 0, got ", steps);
  if (steps == 0) return schedule;
  return [=, schedule = std::move(schedule)](const Array& step) {
    return blend(init, schedule(maximum(step - steps, 0)), progress(step, steps));
  };
}

}  // namespace jiffy::optim
