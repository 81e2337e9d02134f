// Where a thread's time goes, op by op.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "jiffy/dtype.h"
#include "jiffy/shape.h"

namespace jiffy {

/// The totals of one op on one set of shapes, in one direction.
struct ProfileRow {
  std::string op;             ///< A compiled chain reads "fused(multiply, add)".
  std::vector<Shape> shapes;  ///< Of the first 16 inputs.
  Shape result_shape;
  DType dtype = float32;  ///< Of the result.
  bool is_backward = false;
  bool has_shapes = true;  ///< False in the row that takes an op's new shapes after 10,000 rows.
  bool is_op = true;       ///< False for a call from Python that ran no kernel.
  int64_t calls = 0;
  int64_t bytes = 0;  ///< Of the results.
  double kernel_seconds = 0;
  double overhead_seconds = 0;  ///< Known only for calls from Python.
};

struct ProfileEvent {
  int64_t row;
  double start_seconds;
  double seconds;
};

/// The profiler's own cost has been taken out of every other time.
struct ProfileReport {
  std::vector<ProfileRow> rows;      ///< In order of first use.
  std::vector<ProfileEvent> events;  ///< The earliest ones.
  int64_t dropped_events = 0;
  double outside_seconds = 0;  ///< What belongs to no row. In C++ that includes dispatch.
  double profiler_seconds = 0;
};

/// Times the ops of the thread that makes it. Profiles may overlap, and each sees every op.
class Profile {
 public:
  explicit Profile(int64_t max_events = 100'000);
  ~Profile();
  Profile(Profile&&) = default;
  Profile& operator=(Profile&&) = delete;

  /// To be called once, on the same thread.
  ProfileReport stop();

 private:
  struct State;
  std::shared_ptr<State> tally_;
};

}  // namespace jiffy
