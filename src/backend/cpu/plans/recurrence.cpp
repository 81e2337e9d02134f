// Rows never meet in a recurrence, so a thread takes a group of them through all their steps, and
// waits for no other.
#include "primitives/recurrence.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/kernels/table.h"
#include "backend/cpu/plan_table.h"
#include "backend/cpu/strided.h"
#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::cpu {
namespace {

using primitives::Recurrence;
using primitives::RecurrenceGradient;

// The matrix product reads the weights in place for up to 24 rows, and packs them anew for more.
constexpr int64_t group_rows = 24;
constexpr int64_t least_shared_rows = 8;

// Weights beyond L2 are better read once for many rows, by threads that divide each product.
constexpr int64_t cached_weight_bytes = 1 << 20;
constexpr int64_t uncached_group_rows = 256;

// About 25 us.
constexpr double least_shared_multiplications = 1 << 20;

// Fewer steps do not repay a transposed copy of the weights.
constexpr int64_t least_steps_to_transpose = 6;

using Group = std::span<const int64_t>;

std::span<const int64_t> offsets_in(const Array& x) {
  return {elements_of<const int64_t>(x), static_cast<size_t>(x.size())};
}

// What the forward and the backward sweep share. All arrays are contiguous.
template <class T>
class Sweep {
  Array spares_[RecurrenceGradient::gates_input + 1];

 protected:
  static constexpr DType dtype = dtype_of<T>;

  template <class Family>
  explicit Sweep(const CallOf<Family>& call)
      : cell_(call.params.cell),
        steps_(offsets_in(call.inputs[Family::offsets_input]), call.params.reverse),
        hidden_(call.inputs[Family::weight_input].shape()[1]),
        width_(gate_count(cell_) * hidden_),
        plane_(steps_.elements() * hidden_),
        weight_(read(call.inputs, Family::weight_input)),
        first_states_(read(call.inputs, Family::state_input)) {}

  const T* read(Inputs inputs, int i) {
    return elements_of<T>(dense(inputs[i], dtype, spares_[i]));
  }

  // Deals the rows out in turn, so that the groups have about equal work.
  template <class Body>
  void for_each_group(const Body& body) const {
    const int64_t rows = steps_.rows();
    const bool is_cached = width_ * hidden_ * int64_t{sizeof(T)} <= cached_weight_bytes;
    const bool is_shared =
        is_cached && rows >= least_shared_rows &&
        static_cast<double>(steps_.elements() * width_) * static_cast<double>(hidden_) >=
            least_shared_multiplications;
    const int64_t groups =
        is_shared ? 2 * ((rows - 1) / (2 * group_rows) + 1) : (rows - 1) / uncached_group_rows + 1;
    parallel_ranges(groups, is_shared ? 1 : groups, [&](int64_t group, int64_t end) {
      for (; group < end; ++group) {
        int64_t members[uncached_group_rows];
        size_t count = 0;
        for (int64_t i = group; i < rows; i += groups) members[count++] = steps_.order[i];
        body(Group(members, count));
      }
    });
  }

  void map(ElementwiseFunction op, T* out, int64_t count, const T* x, const T* y = nullptr) const {
    const void* in[] = {x, y};
    kernels::elementwise_loop(op, dtype)(out, in, count, 0);
  }

  void multiply(T* out, const T* a, int64_t m, int64_t k, kernels::MatrixOperand b,
                int64_t n) const {
    kernels::table.matmul[detail::ordinal(dtype)]({m, n, k, {a, k, 1}, b, out});
  }

  void copy(T* to, const T* from) const { std::memcpy(to, from, hidden_ * sizeof(T)); }

  // Calls `body(place, own)` for each state of each row of a group, with where it starts in an
  // array of (states, rows, hidden), and in the group's own of (states, members, hidden).
  template <class Body>
  void for_each_state(Group group, T* states, const Body& body) const {
    for (int64_t state = 0; state < state_count(cell_); ++state) {
      for (const int64_t row : group) {
        body((state * steps_.rows() + row) * hidden_, states);
        states += hidden_;
      }
    }
  }

  const Cell cell_;
  const primitives::RowSteps steps_;
  const int64_t hidden_;
  const int64_t width_;  // of all the gates
  const int64_t plane_;  // of the kept gates
  const T* const weight_;
  const T* const first_states_;
};

template <class T>
class ForwardSweep : Sweep<T> {
  using Base = Sweep<T>;
  using Base::cell_, Base::copy, Base::dtype, Base::hidden_, Base::map, Base::plane_, Base::read,
      Base::steps_, Base::width_;

 public:
  ForwardSweep(const CallOf<Recurrence>& call, Outputs outputs)
      : Base(call),
        x_(read(call.inputs, Recurrence::x_input)),
        bias_(read(call.inputs, Recurrence::bias_input)),
        h_(elements_of<T>(outputs[Recurrence::h_result])),
        last_states_(elements_of<T>(outputs[Recurrence::state_result])),
        gates_(call.params.keeps_gates ? elements_of<T>(outputs[Recurrence::gates_result])
                                       : nullptr) {}

  void run() const {
    // The padding keeps a column's rows from all falling in a few sets of the cache.
    const int64_t stride = (width_ + 31) / 32 * 32 + 16;
    const bool transposes = steps_.length(steps_.order[0]) >= least_steps_to_transpose;
    const Scratch transposed(transposes ? hidden_ * stride * sizeof(T) : 0);
    kernels::MatrixOperand weight{this->weight_, 1, hidden_};
    if (transposes) {
      kernels::copy_kernel(
          dtype, dtype)({transposed.as<T>(), weight.data, hidden_, width_, stride, 1, 1, hidden_});
      weight = {transposed.as<T>(), stride, 1};
    }
    this->for_each_group([&](Group group) { run(group, weight); });
  }

 private:
  void run(Group group, kernels::MatrixOperand weight) const {
    int64_t live = std::ssize(group);
    const int64_t state_size = live * hidden_;
    const Scratch scratch((state_count(cell_) * state_size + live * width_) * sizeof(T));
    T* const h = scratch.as<T>();
    T* const terms = h + state_count(cell_) * state_size;
    this->for_each_state(group, h,
                         [&](int64_t place, T* own) { copy(own, this->first_states_ + place); });
    for (int64_t step = 0; step < steps_.length(group[0]); ++step) {
      while (steps_.length(group[live - 1]) <= step) --live;
      this->multiply(terms, h, live, hidden_, weight, width_);
      for (int64_t i = 0; i < live; ++i) {
        advance(steps_.position(group[i], step), terms + i * width_, h + i * hidden_,
                h + state_size + i * hidden_);
      }
    }
    this->for_each_state(group, h,
                         [&](int64_t place, const T* own) { copy(last_states_ + place, own); });
  }

  // Updates `h`, and an LSTM's `c`, given the product of `h` with the weights in `terms`.
  void advance(int64_t position, T* terms, T* h, T* c) const {
    const int64_t size = hidden_;
    const T* const x = x_ + position * width_;
    const bool keeps = gates_ != nullptr;
    const auto kept = [&](int64_t plane) { return gates_ + plane * plane_ + position * size; };
    const auto activate = [&](ElementwiseFunction op, int64_t gate) {
      T* const to = keeps ? kept(gate) : terms + gate * size;
      map(op, to, size, terms + gate * size);
      return to;
    };
    map(ElementwiseFunction::add, terms, width_, terms, bias_);
    map(ElementwiseFunction::add, terms, cell_ == Cell::gru ? 2 * size : width_, terms, x);
    if (cell_ == Cell::lstm) {
      const T* const i = activate(ElementwiseFunction::sigmoid, 0);
      const T* const f = activate(ElementwiseFunction::sigmoid, 1);
      const T* const g = activate(ElementwiseFunction::tanh, 2);
      const T* const o = activate(ElementwiseFunction::sigmoid, 3);
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) c[j] = f[j] * c[j] + i[j] * g[j];
      if (keeps) copy(kept(4), c);
      map(ElementwiseFunction::tanh, h, size, c);
      map(ElementwiseFunction::multiply, h, size, h, o);
    } else if (cell_ == Cell::gru) {
      const T* const r = activate(ElementwiseFunction::sigmoid, 0);
      const T* const z = activate(ElementwiseFunction::sigmoid, 1);
      T* const term = terms + 2 * size;
      if (keeps) copy(kept(3), term);
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) term[j] = x[2 * size + j] + r[j] * term[j];
      const T* const n = activate(ElementwiseFunction::tanh, 2);
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) h[j] = n[j] + z[j] * (h[j] - n[j]);
    } else {
      map(cell_ == Cell::tanh ? ElementwiseFunction::tanh : ElementwiseFunction::relu, h, size,
          terms);
    }
    copy(h_ + position * size, h);
  }

  const T* x_;
  const T* bias_;
  T* h_;
  T* last_states_;
  T* gates_;  // null if they are not kept
};

template <class T>
class BackwardSweep : Sweep<T> {
  using Base = Sweep<T>;
  using Base::cell_, Base::copy, Base::hidden_, Base::map, Base::plane_, Base::read, Base::steps_,
      Base::width_;
  using Gradient = RecurrenceGradient;

 public:
  BackwardSweep(const CallOf<Gradient>& call, Outputs outputs)
      : Base(call),
        by_h_(read(call.inputs, Gradient::by_h_input)),
        by_last_states_(read(call.inputs, Gradient::by_state_input)),
        h_(read(call.inputs, Gradient::h_input)),
        gates_(call.params.keeps_gates ? read(call.inputs, Gradient::gates_input) : nullptr),
        by_x_(elements_of<T>(outputs[Gradient::by_x_result])),
        by_terms_(cell_ == Cell::gru ? elements_of<T>(outputs[Gradient::by_term_result]) : by_x_),
        by_first_states_(elements_of<T>(outputs[Gradient::by_state_result])),
        previous_(elements_of<T>(outputs[Gradient::previous_result])) {}

  void run() const {
    this->for_each_group([&](Group group) { run(group); });
  }

 private:
  void run(Group group) const {
    const int64_t count = std::ssize(group);
    const Scratch scratch(count * (2 * hidden_ + width_) * sizeof(T));
    // The cotangents of h, and then of an LSTM's c or of the h that a GRU lets through.
    T* const by_h = scratch.as<T>();
    T* const carried = by_h + count * hidden_;
    T* const by_terms = carried + count * hidden_;
    this->for_each_state(group, by_h,
                         [&](int64_t place, T* own) { copy(own, by_last_states_ + place); });
    for (int64_t step = steps_.length(group[0]) - 1, live = 0; step >= 0; --step) {
      while (live < count && steps_.length(group[live]) > step) ++live;
      for (int64_t i = 0; i < live; ++i)
        retreat(group[i], step, by_h + i * hidden_, carried + i * hidden_, by_terms + i * width_);
      this->multiply(by_h, by_terms, live, width_, {this->weight_, hidden_, 1}, hidden_);
      if (cell_ == Cell::gru) map(ElementwiseFunction::add, by_h, live * hidden_, by_h, carried);
    }
    this->for_each_state(group, by_h,
                         [&](int64_t place, const T* own) { copy(by_first_states_ + place, own); });
  }

  // A state before a row's step. `states` has its value at each element.
  const T* before(int64_t state, const T* states, int64_t row, int64_t step) const {
    return step > 0 ? states + steps_.position(row, step - 1) * hidden_
                    : this->first_states_ + (state * steps_.rows() + row) * hidden_;
  }

  // Finds the cotangent of one step's gates.
  void retreat(int64_t row, int64_t step, T* by_h, T* carried, T* by_terms) const {
    const int64_t size = hidden_;
    const int64_t position = steps_.position(row, step);
    const auto kept = [&](int64_t plane) { return gates_ + plane * plane_ + position * size; };
    const T* const h = h_ + position * size;
    const T* const old_h = before(0, h_, row, step);
    T* const by_x = by_x_ + position * width_;
    map(ElementwiseFunction::add, by_h, size, by_h, by_h_ + position * size);
    if (cell_ == Cell::lstm) {
      const T *i = kept(0), *f = kept(1), *g = kept(2), *o = kept(3);
      const T* const old_c = before(1, gates_ + 4 * plane_, row, step);
      map(ElementwiseFunction::tanh, by_terms, size, kept(4));
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) {
        const T squashed = by_terms[j];
        const T by_c = carried[j] + by_h[j] * o[j] * (1 - squashed * squashed);
        by_terms[j] = by_c * g[j] * i[j] * (1 - i[j]);
        by_terms[size + j] = by_c * old_c[j] * f[j] * (1 - f[j]);
        by_terms[2 * size + j] = by_c * i[j] * (1 - g[j] * g[j]);
        by_terms[3 * size + j] = by_h[j] * squashed * o[j] * (1 - o[j]);
        carried[j] = by_c * f[j];
      }
    } else if (cell_ == Cell::gru) {
      const T *r = kept(0), *z = kept(1), *n = kept(2), *term = kept(3);
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) {
        const T by_n = by_h[j] * (1 - z[j]) * (1 - n[j] * n[j]);
        by_x[j] = by_terms[j] = by_n * term[j] * r[j] * (1 - r[j]);
        by_x[size + j] = by_terms[size + j] = by_h[j] * (old_h[j] - n[j]) * z[j] * (1 - z[j]);
        by_x[2 * size + j] = by_n;
        by_terms[2 * size + j] = by_n * r[j];
        carried[j] = by_h[j] * z[j];
      }
    } else if (cell_ == Cell::tanh) {
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) by_terms[j] = by_h[j] * (1 - h[j] * h[j]);
    } else {
      map(ElementwiseFunction::where_positive, by_terms, size, h, by_h);
    }
    std::memcpy(by_terms_ + position * width_, by_terms, width_ * sizeof(T));
    copy(previous_ + position * size, old_h);
  }

  const T* by_h_;
  const T* by_last_states_;
  const T* h_;
  const T* gates_;
  T* by_x_;
  T* by_terms_;
  T* by_first_states_;
  T* previous_;
};

template <class Family, template <class> class TypedSweep>
struct SweepPlan {
  using For = Family;

  static void run(const CallOf<For>& call, Outputs outputs) {
    outputs[0].dtype() == float32 ? TypedSweep<float>(call, outputs).run()
                                  : TypedSweep<double>(call, outputs).run();
  }

  static int64_t work(const CallOf<For>& call, Outputs outputs) {
    const int64_t hidden = call.inputs[For::weight_input].shape()[1];
    int64_t size = 0;
    for (const Array& out : outputs) size += out.size();
    return std::min(size, INT64_MAX / hidden) * hidden / 4;
  }
};

}  // namespace

void add_recurrence_plans(PlanTable& table) {
  table.add<SweepPlan<Recurrence, ForwardSweep>>();
  table.add<SweepPlan<RecurrenceGradient, BackwardSweep>>();
}

}  // namespace jiffy::cpu
