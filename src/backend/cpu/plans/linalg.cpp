// Running a kernel of linear algebra on each matrix of a stack, and finding ties.
#include "primitives/linalg.h"

#include <cmath>
#include <limits>
#include <vector>

#include "backend/cpu/kernels/linalg/kernels.h"
#include "backend/cpu/lapack/library.h"
#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"

namespace jiffy::cpu {
namespace {

using kernels::linalg::Outcome;
using linalg::columns_of;
using linalg::rows_of;

kernels::MatrixOperand layout_of(const Array& x) {
  return {nullptr, x.strides()[x.ndim() - 2], x.strides().back()};
}

Region stack_region(const Array& x) {
  return {bytes_of(x), x.dtype(), stack_of(x.shape()), stack_of(x.strides())};
}

const char* fault_of(Outcome outcome) {
  return outcome == Outcome::singular                ? "is singular"
         : outcome == Outcome::not_positive_definite ? "is not positive definite"
         : outcome == Outcome::not_finite            ? "holds a NaN or an infinity"
                                                     : "keeps the method from converging";
}

struct Method {
  kernels::linalg::Kernel kernel;
  linalg::SolveParams solving = {};
  linalg::Vectors vectors = linalg::Vectors::none;
  int64_t longest_without_lapack = linalg::small_side;
};

Method method_of(const CallOf<primitives::Solve>& call) {
  return {kernels::linalg::solve, call.params};
}

Method method_of(const CallOf<primitives::MatrixFunction>& call) {
  using enum primitives::MatrixFunction::Method;
  switch (call.primitive.is.method) {
    case inverse:
      return {kernels::linalg::invert};
    case inverse_or_nan:
      return {kernels::linalg::invert, {.nan_if_singular = true}};
    case cholesky:
      return {kernels::linalg::cholesky};
    case determinant:
      return {kernels::linalg::determinant};
    case cofactors:
      break;
  }
  return {kernels::linalg::cofactors};
}

Method method_of(const CallOf<primitives::Decomposition>& call) {
  using enum primitives::Decomposition::Method;
  const linalg::Vectors vectors = call.params.vectors;
  const bool is_real = !is_complex(call.inputs[0].dtype());
  switch (call.primitive.method) {
    case qr:
      return {kernels::linalg::qr, {}, vectors};
    case svd:
      return {kernels::linalg::svd, {}, vectors, 0};
    case eigh:
      return {
          kernels::linalg::eigh, {}, vectors, is_real ? kernels::linalg::small_symmetric_side : 0};
    case eig:
      return {kernels::linalg::eig, {}, vectors, 0};
    case slogdet:
      break;
  }
  return {kernels::linalg::log_determinant};
}

// Making one loads LAPACK, if it will be needed. `work` makes one too, so that happens while the
// GIL keeps other threads from forking with the library half loaded.
class StackLoop {
 public:
  StackLoop(const char* operation, const Method& method, Inputs inputs)
      : operation_(operation), kernel_(method.kernel) {
    const Array& a = inputs[0];
    first_ = {a.dtype(),      rows_of(a), columns_of(a), layout_of(a), 0, {}, method.solving,
              method.vectors, {}};
    stack_ndim_ = a.ndim() - 2;
    if (inputs.size() > 1) {
      first_.right_sides = columns_of(inputs[1]);
      first_.b = layout_of(inputs[1]);
      stack_ndim_ = std::max(stack_ndim_, inputs[1].ndim() - 2);
    }
    if (first_.longer() > method.longest_without_lapack && a.size() != 0) kernels::lapack::load();
  }

  int64_t work(Outputs outputs) const {
    const auto count = static_cast<double>(element_count(outputs[0].shape().slice(0, stack_ndim_)));
    return static_cast<int64_t>(std::min(0x1p62, count * cost_of_one()));
  }

  void run(Inputs inputs, Outputs outputs) const {
    const Array& a = inputs[0];
    const Array& b = inputs[inputs.size() - 1];
    kernels::linalg::Problem first = first_;
    first.a.data = bytes_of(a);
    if (inputs.size() > 1) first.b.data = bytes_of(b);
    for (size_t j = 0; j < outputs.size(); ++j) first.out[j] = bytes_of(outputs[j]);
    if (stack_ndim_ == 0) return run_one(first, a);

    // The outputs are contiguous, so one operand that counts the matrices serves them all.
    const Dims stack = outputs[0].shape().slice(0, stack_ndim_);
    const Shape counting = contiguous_strides(stack);
    const Region operands[] = {
        {nullptr, a.dtype(), stack, counting}, stack_region(a), stack_region(b)};
    const StridedLoop loop(stack, operands);
    int64_t result_bytes[std::size(first.out)] = {};
    for (size_t j = 0; j < outputs.size(); ++j) {
      result_bytes[j] = outputs[j].size() / loop.size() * outputs[j].itemsize();
    }
    const auto grain = static_cast<int64_t>(std::max(1.0, cheap_grain / cost_of_one()));
    loop.for_each_tile(1, grain, grain, [&](auto offsets, int64_t, int64_t count) {
      kernels::linalg::Problem problem = first;
      for (int64_t i = 0; i < count; ++i) {
        const auto offset = [&](int operand) {
          return offsets[operand] + i * loop.column_stride(operand);
        };
        for (size_t j = 0; j < outputs.size(); ++j)
          problem.out[j] = bytes_of(outputs[j]) + offset(0) * result_bytes[j];
        problem.a.data = bytes_of(a) + offset(1) * a.itemsize();
        if (inputs.size() > 1) problem.b.data = bytes_of(b) + offset(2) * b.itemsize();
        run_one(problem, a);
      }
    });
  }

 private:
  // The time for one matrix, in units of adding two elements.
  double cost_of_one() const {
    const double elements = static_cast<double>(first_.rows) * static_cast<double>(first_.columns);
    return 256 +
           2 * elements *
               (static_cast<double>(first_.shorter()) + static_cast<double>(first_.right_sides));
  }

  void run_one(const kernels::linalg::Problem& problem, const Array& a) const {
    const Outcome outcome = kernel_(problem);
    if (outcome != Outcome::done) linalg::refuse_matrix(operation_, a, fault_of(outcome));
  }

  const char* operation_;
  kernels::linalg::Kernel kernel_;
  kernels::linalg::Problem first_;  // without its addresses
  int stack_ndim_;
};

template <class Family>
class MatrixPlan {
 public:
  using For = Family;

  MatrixPlan(const CallOf<For>& call, Outputs /*outputs*/)
      : loop_(call.primitive.name, method_of(call), call.inputs) {}

  static int64_t work(const CallOf<For>& call, Outputs outputs) {
    return MatrixPlan(call, outputs).loop_.work(outputs);
  }
  void run(const CallOf<For>& call, Outputs outputs) const { loop_.run(call.inputs, outputs); }

 private:
  StackLoop loop_;
};

template <class T>
void find_reach(const T* values, const T* vectors, std::vector<double>& reach) {
  std::ranges::fill(reach, 0);
  const int64_t n = std::ssize(reach);
  for (const T* row = vectors; row < vectors + n * n; row += n) {
    double size = 0;
    for (int64_t i = 0; i < n; ++i) size += row[i] * row[i] * std::abs(values[i]);
    for (int64_t i = 0; i < n; ++i) reach[i] += row[i] * row[i] * size;
  }
}

struct TiesPlan {
  using For = primitives::Ties;
  using Zero = primitives::TiesParams::Zero;

  static void run(const CallOf<For>& call, const Array& out) {
    call.inputs[0].dtype() == float32 ? run_as<float>(call, out) : run_as<double>(call, out);
  }

  template <class T>
  static void run_as(const CallOf<For>& call, const Array& out) {
    Array spare;
    const Array& stack = dense(call.inputs[0], dtype_of<T>, spare);
    Array spare_vectors;
    const Array& vectors = dense(call.inputs[1], dtype_of<T>, spare_vectors);
    const int64_t n = stack.shape().back();
    const auto [of_pair, of_reach, of_largest, zero] = call.params;
    constexpr double least = std::numeric_limits<T>::min();
    std::vector<double> reach(n);
    for (int64_t start = 0; start < stack.size(); start += n) {
      const T* values = elements_of<T>(stack) + start;
      bool* is_tied = elements_of<bool>(out) + start;
      if (of_reach != 0) find_reach(values, elements_of<T>(vectors) + start * n, reach);
      const double largest = std::max(std::abs(values[0]), std::abs(values[n - 1]));
      for (int64_t i = 0; i < n; ++i) {
        const double value = values[i];
        is_tied[i] = zero == Zero::undetermined ? value < of_reach * largest + least
                                                : zero == Zero::kink && value == 0;
        if (i == 0) continue;
        const double noise = of_reach * std::max(reach[i - 1], reach[i]) + of_largest * largest;
        if (std::abs(value - values[i - 1]) < noise + of_pair * std::abs(value) + least) {
          is_tied[i - 1] = is_tied[i] = true;
        }
      }
    }
  }
};

}  // namespace

void add_linalg_plans(PlanTable& table) {
  table.add<MatrixPlan<primitives::Solve>>();
  table.add<MatrixPlan<primitives::MatrixFunction>>();
  table.add<MatrixPlan<primitives::Decomposition>>();
  table.add<TiesPlan>();
}

}  // namespace jiffy::cpu
