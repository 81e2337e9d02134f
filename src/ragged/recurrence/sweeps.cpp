// Rows never meet in a recurrence, so a thread takes a group of them through all their steps, and
// waits for no other.
#include "ragged/recurrence/sweeps.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backend/cpu/kernels/table.h"
#include "backend/cpu/strided.h"
#include "core/elements.h"
#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::recurrence {
namespace {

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

// What both directions share. All arrays are contiguous.
template <class T>
class Sweep {
 public:
  Sweep(const Call& call, const Array& record)
      : plan_(call.params, call.inputs[offsets_input]),
        hidden_(record.shape()[2]),
        width_(gate_count(plan_.cell) * hidden_),
        plane_(record.shape()[1] * hidden_),
        dtype_(call.dtype) {
    for (int i = 0; i < offsets_input; ++i)
      inputs_[i] = elements_of<T>(dense(call.inputs[i], dtype_, spares_[i]));
  }

 protected:
  // Deals the rows out in turn, so that the groups have about equal work.
  template <class Body>
  void for_each_group(const Body& body) const {
    const int64_t rows = plan_.rows();
    const bool is_cached = width_ * hidden_ * int64_t{sizeof(T)} <= cached_weight_bytes;
    const bool is_shared =
        is_cached && rows >= least_shared_rows &&
        static_cast<double>(plan_.elements() * width_) * static_cast<double>(hidden_) >=
            least_shared_multiplications;
    const int64_t groups =
        is_shared ? 2 * ((rows - 1) / (2 * group_rows) + 1) : (rows - 1) / uncached_group_rows + 1;
    parallel_ranges(groups, is_shared ? 1 : groups, [&](int64_t group, int64_t end) {
      for (; group < end; ++group) {
        int64_t members[uncached_group_rows];
        size_t count = 0;
        for (int64_t i = group; i < rows; i += groups) members[count++] = plan_.order[i];
        body(Group(members, count));
      }
    });
  }

  void map(ElementwiseFunction op, T* out, int64_t count, const T* x, const T* y = nullptr) const {
    const void* in[] = {x, y};
    kernels::elementwise_loop(op, dtype_)(out, in, count, 0);
  }

  void multiply(T* out, const T* a, int64_t m, int64_t k, kernels::MatrixOperand b,
                int64_t n) const {
    kernels::table.matmul[detail::ordinal(dtype_)]({m, n, k, {a, k, 1}, b, out});
  }

  void copy(T* to, const T* from) const { std::memcpy(to, from, hidden_ * sizeof(T)); }

  // A state before a row's step. `states` is that state's plane of the record.
  const T* before(int64_t state, const T* states, int64_t row, int64_t step) const {
    return step > 0 ? states + plan_.position(row, step - 1) * hidden_
                    : inputs_[state_input] + (state * plan_.rows() + row) * hidden_;
  }

  const Plan plan_;
  const int64_t hidden_;
  const int64_t width_;  // of all the gates
  const int64_t plane_;
  const DType dtype_;
  const T* inputs_[offsets_input];

 private:
  Array spares_[offsets_input];
};

template <class T>
class ForwardSweep : Sweep<T> {
  using Base = Sweep<T>;
  using Base::before, Base::copy, Base::hidden_, Base::inputs_, Base::map, Base::plan_,
      Base::plane_, Base::width_;

 public:
  ForwardSweep(const Call& call, const Array& out)
      : Base(call, out), record_(elements_of<T>(out)), planes_(out.shape()[0]) {}

  void run() const {
    // The padding keeps a column's rows from all falling in a few sets of the cache.
    const int64_t stride = (width_ + 31) / 32 * 32 + 16;
    const bool transposes = plan_.length(plan_.order[0]) >= least_steps_to_transpose;
    const Scratch transposed(transposes ? hidden_ * stride * sizeof(T) : 0);
    kernels::MatrixOperand weight{inputs_[weight_input], 1, hidden_};
    if (transposes) {
      kernels::copy_kernel(this->dtype_, this->dtype_)(
          {transposed.as<T>(), weight.data, hidden_, width_, stride, 1, 1, hidden_});
      weight = {transposed.as<T>(), stride, 1};
    }
    this->for_each_group([&](Group group) { run(group, weight); });
    for (int64_t plane = state_count(plan_.cell); plane < planes_; ++plane) {
      std::memset(record_ + plane * plane_ + plan_.elements() * hidden_, 0,
                  plan_.rows() * hidden_ * sizeof(T));
    }
  }

 private:
  void run(Group group, kernels::MatrixOperand weight) const {
    int64_t live = std::ssize(group);
    const Scratch scratch(live * (hidden_ + width_) * sizeof(T));
    T* const h = scratch.as<T>();
    T* const terms = h + live * hidden_;
    for (int64_t i = 0; i < live; ++i) copy(h + i * hidden_, before(0, record_, group[i], 0));
    for (int64_t step = 0; step < plan_.length(group[0]); ++step) {
      while (plan_.length(group[live - 1]) <= step) --live;
      this->multiply(terms, h, live, hidden_, weight, width_);
      for (int64_t i = 0; i < live; ++i)
        advance(group[i], step, terms + i * width_, h + i * hidden_);
    }
    for (int64_t state = 0; state < state_count(plan_.cell); ++state) {
      T* const states = record_ + state * plane_;
      for (const int64_t row : group) {
        copy(states + (plan_.elements() + row) * hidden_,
             before(state, states, row, plan_.length(row)));
      }
    }
  }

  // Updates `h`, given its product with the weights in `terms`.
  void advance(int64_t row, int64_t step, T* terms, T* h) const {
    const int64_t size = hidden_;
    const int64_t position = plan_.position(row, step);
    const T* const x = inputs_[x_input] + position * width_;
    T* const out = record_ + position * size;
    const int64_t states = state_count(plan_.cell);
    const bool keeps = planes_ > states;
    const auto activate = [&](ElementwiseFunction op, int64_t gate) {
      T* const to = keeps ? out + (states + gate) * plane_ : terms + gate * size;
      map(op, to, size, terms + gate * size);
      return to;
    };
    map(ElementwiseFunction::add, terms, width_, terms, inputs_[bias_input]);
    map(ElementwiseFunction::add, terms, plan_.cell == Cell::gru ? 2 * size : width_, terms, x);
    if (plan_.cell == Cell::lstm) {
      const T* const i = activate(ElementwiseFunction::sigmoid, 0);
      const T* const f = activate(ElementwiseFunction::sigmoid, 1);
      const T* const g = activate(ElementwiseFunction::tanh, 2);
      const T* const o = activate(ElementwiseFunction::sigmoid, 3);
      const T* const old_c = before(1, record_ + plane_, row, step);
      T* const c = out + plane_;
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) c[j] = f[j] * old_c[j] + i[j] * g[j];
      map(ElementwiseFunction::tanh, h, size, c);
      map(ElementwiseFunction::multiply, h, size, h, o);
    } else if (plan_.cell == Cell::gru) {
      const T* const r = activate(ElementwiseFunction::sigmoid, 0);
      const T* const z = activate(ElementwiseFunction::sigmoid, 1);
      T* const term = terms + 2 * size;
      if (keeps) copy(out + 4 * plane_, term);
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) term[j] = x[2 * size + j] + r[j] * term[j];
      const T* const n = activate(ElementwiseFunction::tanh, 2);
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) h[j] = n[j] + z[j] * (h[j] - n[j]);
    } else {
      map(plan_.cell == Cell::tanh ? ElementwiseFunction::tanh : ElementwiseFunction::relu, h, size,
          terms);
    }
    copy(out, h);
  }

  T* record_;
  int64_t planes_;
};

template <class T>
class BackwardSweep : Sweep<T> {
  using Base = Sweep<T>;
  using Base::before, Base::copy, Base::hidden_, Base::inputs_, Base::map, Base::plan_,
      Base::plane_, Base::width_;

 public:
  BackwardSweep(const Call& call, const Array& out)
      : Base(call, call.inputs[0]),
        record_(inputs_[0]),
        given_(inputs_[1]),
        out_(elements_of<T>(out)),
        starts_(plan_.cell, plan_.elements(), plan_.rows(), hidden_) {}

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
    const auto for_each_state = [&](const auto& body) {
      for (int64_t state = 0; state < state_count(plan_.cell); ++state) {
        for (int64_t i = 0; i < count; ++i)
          body(state, group[i], by_h + (state * count + i) * hidden_);
      }
    };
    for_each_state([&](int64_t state, int64_t row, T* own) {
      copy(own, given_ + state * plane_ + (plan_.elements() + row) * hidden_);
    });
    for (int64_t step = plan_.length(group[0]) - 1, live = 0; step >= 0; --step) {
      while (live < count && plan_.length(group[live]) > step) ++live;
      for (int64_t i = 0; i < live; ++i)
        retreat(group[i], step, by_h + i * hidden_, carried + i * hidden_, by_terms + i * width_);
      this->multiply(by_h, by_terms, live, width_, {inputs_[weight_input], hidden_, 1}, hidden_);
      if (plan_.cell == Cell::gru)
        map(ElementwiseFunction::add, by_h, live * hidden_, by_h, carried);
    }
    for_each_state([&](int64_t state, int64_t row, const T* own) {
      copy(out_ + starts_.state + (state * plan_.rows() + row) * hidden_, own);
    });
  }

  // Finds the cotangent of one step's gates. Callers of `recur` see c only at a row's end, so no
  // other c has a cotangent of its own.
  void retreat(int64_t row, int64_t step, T* by_h, T* carried, T* by_terms) const {
    const int64_t size = hidden_;
    const int64_t position = plan_.position(row, step);
    const auto kept = [&](int64_t plane) { return record_ + plane * plane_ + position * size; };
    const T* const old_h = before(0, record_, row, step);
    T* const by_x = out_ + position * width_;
    map(ElementwiseFunction::add, by_h, size, by_h, given_ + position * size);
    if (plan_.cell == Cell::lstm) {
      const T *i = kept(2), *f = kept(3), *g = kept(4), *o = kept(5);
      const T* const old_c = before(1, record_ + plane_, row, step);
      map(ElementwiseFunction::tanh, by_terms, size, kept(1));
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
    } else if (plan_.cell == Cell::gru) {
      const T *r = kept(1), *z = kept(2), *n = kept(3), *term = kept(4);
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) {
        const T by_n = by_h[j] * (1 - z[j]) * (1 - n[j] * n[j]);
        by_x[j] = by_terms[j] = by_n * term[j] * r[j] * (1 - r[j]);
        by_x[size + j] = by_terms[size + j] = by_h[j] * (old_h[j] - n[j]) * z[j] * (1 - z[j]);
        by_x[2 * size + j] = by_n;
        by_terms[2 * size + j] = by_n * r[j];
        carried[j] = by_h[j] * z[j];
      }
    } else if (plan_.cell == Cell::tanh) {
      const T* const h = kept(0);
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) by_terms[j] = by_h[j] * (1 - h[j] * h[j]);
    } else {
      map(ElementwiseFunction::where_positive, by_terms, size, kept(0), by_h);
    }
    std::memcpy(by_x + starts_.hidden_term, by_terms, width_ * sizeof(T));
    copy(out_ + starts_.previous + position * size, old_h);
  }

  const T* record_;
  const T* given_;  // the record's cotangent
  T* out_;
  Cotangents starts_;
};

}  // namespace

Plan::Plan(const Params& params, const Array& offsets)
    : cell(static_cast<Cell>(params[0])),
      reverse(params[1] != 0),
      bounds(bounds_of(offsets)),
      order(rows()) {
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    return length(a) != length(b) ? length(a) > length(b) : a < b;
  });
}

void sweep_forward(const Call& call, const Array& out) {
  call.dtype == float32 ? ForwardSweep<float>(call, out).run()
                        : ForwardSweep<double>(call, out).run();
}

void sweep_backward(const Call& call, const Array& out) {
  call.dtype == float32 ? BackwardSweep<float>(call, out).run()
                        : BackwardSweep<double>(call, out).run();
}

}  // namespace jiffy::recurrence
