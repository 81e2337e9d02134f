// The ops that turn a ticket and arrays of parameters into a draw.
#pragma once

#include <algorithm>
#include <concepts>
#include <utility>

#include "backend/cpu/strided.h"
#include "core/op.h"
#include "ops/random/stream.h"

namespace jiffy::random {

/// A thread's share: about 20 us of rejection sampling.
inline constexpr int64_t samples_per_task = 2048;

/// A parameter's value for each element of a draw, in row-major order. `T` is double or int64_t.
template <class T>
class Parameter {
 public:
  Parameter(const Array& values, Dims shape) : step_(values.size() == 1 ? 0 : 1) {
    const Dims needed = step_ == 0 ? values.shape() : shape;
    if (values.dtype() != dtype_of<T> || !values.is_contiguous() ||
        values.size() != element_count(needed)) {
      spare_ = allocate("random", dtype_of<T>, needed);
      copy_elements(spare_, values);
    }
    data_ = elements_of<T>(spare_.defined() ? spare_ : values);
  }

  T operator[](int64_t i) const { return data_[i * step_]; }

 private:
  Array spare_;
  const T* data_;
  int64_t step_;
};

/// Its first input holds a ticket for each of the result's rows, which its first axes count. The
/// others broadcast to the result.
class TicketedOp : public Op {
 public:
  using Op::Op;

  int64_t work(const Call& call, const Array& out) const override;
  Array batch(const Batch& batch) const override;

 protected:
  ~TicketedOp() = default;

  /// Calls `body(ticket, first, begin, end)` on threads until `count` items are covered, of which
  /// the rows have equal shares. The items from `first + begin` to `first + end` are that ticket's
  /// from `begin` to `end`.
  template <class Body>
  static void for_each_share(const Call& call, int64_t count, int64_t grain, const Body& body) {
    Array spare;
    const auto* tickets = elements_of<const Ticket>(dense(call.inputs[0], uint64, spare));
    const int64_t per_row = count / (call.inputs[0].size() / call.inputs[0].shape().back());
    parallel_ranges(count, std::max<int64_t>(grain, 1), [&](int64_t item, int64_t end) {
      for (int64_t row = item / per_row; item < end; item = ++row * per_row) {
        const int64_t first = row * per_row;
        body(tickets[row], first, item - first, std::min(end - first, per_row));
      }
    });
  }
};

/// Draws each element with a `Variate`, which is set up from that element's parameters.
template <class Variate, class... Types>
class VariateOp : public TicketedOp {
 public:
  using TicketedOp::TicketedOp;

  /// The shape has been checked. The dtype is the variate's, or float32 for a double.
  template <std::same_as<Array>... Arrays>
  Array operator()(const Array& state, Dims shape, DType dtype, const Arrays&... parameters) const {
    const Array ticket = reserve(state, element_count(shape));
    return apply({*this, {&ticket, &parameters...}, dtype, shape});
  }

  void run(const Call& call, const Array& out) const override {
    [&]<size_t... Positions>(std::index_sequence<Positions...>) {
      fill(call, out, Parameter<Types>(call.inputs[Positions + 1], out.shape())...);
    }
    (std::index_sequence_for<Types...>());
  }

 private:
  static void fill(const Call& call, const Array& out, const Parameter<Types>&... parameters) {
    const bool narrows = out.dtype() == float32;
    for_each_share(call, out.size(), samples_per_task,
                   [&](const Ticket& ticket, int64_t first, int64_t begin, int64_t end) {
                     Variate variate(parameters[first + begin]...);
                     for_each_element(ticket, begin, end, [&](int64_t element, Bits& bits) {
                       const int64_t i = first + element;
                       if (element > begin && ((parameters[i] != parameters[i - 1]) || ...)) {
                         variate = Variate(parameters[i]...);
                       }
                       auto value = variate(bits);
                       if (narrows) {
                         elements_of<float>(out)[i] = static_cast<float>(value);
                       } else {
                         elements_of<decltype(value)>(out)[i] = value;
                       }
                     });
                   });
  }
};

}  // namespace jiffy::random
