// searchsorted, digitize and isin: looking values up in a sorted vector.
#include "backend/cpu/kernels/scalar/search.h"
#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/op.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/manipulation.h"
#include "jiffy/sets.h"
#include "jiffy/sorting.h"
#include "ops/copy.h"
#include "ops/ordering/ordering.h"
#include "ops/transfers.h"

namespace jiffy {
namespace {

namespace order = kernels::order;

// A real dtype that holds every value of both, if there is one.
std::optional<DType> exact_common_dtype(DType a, DType b) {
  if (is_complex(a) || is_complex(b)) return {};
  if (is_floating(a) == is_floating(b)) {
    const DType common = promote_types(a, b);
    return is_floating(common) == is_floating(a) ? std::optional(common) : std::nullopt;
  }
  return itemsize_of(is_floating(a) ? b : a) < 8 ? std::optional(float64) : std::nullopt;
}

order::Haystack in_place(const Array& vector) {
  return {all_elements(vector), vector.strides()[0]};
}

// The operands of a search for many needles, in the form that is fastest.
class DenseOperands {
 public:
  DenseOperands(const Array& sorted, const Array& sought) {
    const std::optional<DType> common = exact_common_dtype(sorted.dtype(), sought.dtype());
    haystack = all_elements(dense(sorted, common.value_or(sorted.dtype()), spares_[0]));
    needles = all_elements(dense(sought, common.value_or(sought.dtype()), spares_[1]));
  }

  order::Elements haystack;
  order::Elements needles;

 private:
  Array spares_[2];
};

// The inputs are a vector, the needles, and perhaps a sorter. The result has the needles' shape.
class LookUpOp : public Op {
 public:
  using Op::Op;

  int64_t work(const Call& call, const Array& out) const override {
    const int64_t length = call.inputs[0].size();
    const int64_t read = order::is_worth_probing(length, out.size()) ? 0 : length;
    return std::max(read, std::min(out.size(), work_worth_unlocking) * 32);
  }

  // Rows with vectors of their own are looped over.
  Array batch(const Batch& batch) const override {
    if (batch.batched[0] || (batch.inputs.size() > 2 && batch.batched[2])) return {};
    return apply({*this, batch.inputs, batch.row.dtype, batch.shape(), batch.row.params});
  }

 protected:
  ~LookUpOp() = default;
};

// Its parameter is the side.
class SearchOp final : public LookUpOp {
 public:
  enum class Demands : uint8_t { nothing, ascending, monotonic };

  constexpr SearchOp(const char* name, Demands demands) : LookUpOp(name), demands_(demands) {}

  Array operator()(Inputs inputs, order::Side side) const {
    if (inputs[0].ndim() != 1) {
      fail<ValueError>(name, ": the ", demands_ == Demands::nothing ? "sorted array" : "bins",
                       " must be a vector, got shape ", inputs[0].shape());
    }
    return apply({*this, inputs, int64, inputs[1].shape(), {static_cast<int64_t>(side)}});
  }

  bool runs_when_empty() const override { return demands_ != Demands::nothing; }
  bool may_fail(DType /*result*/) const override { return true; }

  void run(const Call& call, const Array& out) const override {
    const Array& vector = call.inputs[0];
    if (demands_ == Demands::nothing || is_ascending(in_place(vector))) {
      return search_in(vector, call, out);
    }
    const Array reversed = flip(vector);
    if (demands_ == Demands::ascending || !is_ascending(in_place(reversed))) {
      fail<ValueError>(name, ": the bins' edges must ascend",
                       demands_ == Demands::monotonic ? " or descend" : "");
    }
    search_in(reversed, call, out);
    for (int64_t& bin : std::span(elements_of<int64_t>(out), out.size())) bin = vector.size() - bin;
  }

 private:
  void search_in(const Array& vector, const Call& call, const Array& out) const {
    const Array& needles = call.inputs[1];
    const auto side = static_cast<order::Side>(call.params[0]);
    auto* places = elements_of<int64_t>(out);
    const bool has_sorter = call.inputs.size() > 2;
    if (!has_sorter && !order::is_worth_probing(vector.size(), needles.size())) {
      const DenseOperands operands(vector, needles);
      search({operands.haystack}, operands.needles, side, places);
      return;
    }
    Array spares[2];
    order::Haystack haystack = in_place(vector);
    if (has_sorter) haystack.sorter = elements_of<int64_t>(dense(call.inputs[2], int64, spares[0]));
    if (!search(haystack, all_elements(dense(needles, needles.dtype(), spares[1])), side, places)) {
      fail<ValueError>(name, ": the sorter has a position that is out of bounds for size ",
                       vector.size());
    }
  }

  Demands demands_;
};

// Its parameter is whether to invert the answers.
class MembershipOp final : public LookUpOp {
 public:
  constexpr MembershipOp() : LookUpOp("isin") {}

  void run(const Call& call, const Array& out) const override {
    const DenseOperands operands(call.inputs[0], call.inputs[1]);
    find_members(operands.haystack, operands.needles, call.params[0] != 0,
                 elements_of<uint8_t>(out));
  }
};

constexpr SearchOp searchsorted_op("searchsorted", SearchOp::Demands::nothing);
constexpr SearchOp digitize_op("digitize", SearchOp::Demands::monotonic);
constexpr SearchOp histogram_op("histogram", SearchOp::Demands::ascending);
constexpr MembershipOp isin_op;

}  // namespace

Array comparable(const char* operation, const Operand& value, DType dtype) {
  if (value.is_array()) {
    if (!gives_way(value.dtype(), dtype)) return value.array();
    return astype(value.array(), promote_types(value.dtype(), dtype));
  }
  const Scalar& scalar = value.scalar();
  const DType own = scalar.dtype();
  if (category_of(own) <= category_of(dtype) && fits(scalar, dtype)) {
    return scalar_array(operation, scalar, dtype);
  }
  if (is_complex(own)) {
    return scalar_array(operation, scalar,
                        is_floating(dtype) ? complex_dtype_of(dtype) : complex128);
  }
  return scalar_array(operation, scalar, is_floating(own) || !fits(scalar, own) ? float64 : own);
}

Array searchsorted(const Array& sorted, const Operand& values, Side side,
                   const std::optional<Array>& sorter) {
  const Array needles = comparable("searchsorted", values, sorted.dtype());
  if (values.is_array() && gives_way(sorted.dtype(), values.dtype()))
    return searchsorted(comparable("searchsorted", sorted, values.dtype()), values, side, sorter);
  const order::Side which = side == Side::left ? order::Side::left : order::Side::right;
  if (!sorter) return searchsorted_op({&sorted, &needles}, which);
  if (!is_integer(sorter->dtype())) {
    fail<TypeError>("searchsorted: the sorter must hold integers, got ", sorter->dtype());
  }
  if (sorter->shape() != sorted.shape()) {
    fail<ValueError>("searchsorted: the sorter has shape ", sorter->shape(),
                     ", but the array has shape ", sorted.shape());
  }
  return searchsorted_op({&sorted, &needles, &*sorter}, which);
}

Array digitize(const Operand& x, const Array& edges, bool right) {
  check_real("digitize", x.dtype());
  check_real("digitize", edges.dtype());
  if (x.is_array() && gives_way(edges.dtype(), x.dtype()))
    return digitize(x, comparable("digitize", edges, x.dtype()), right);
  const Array needles = comparable("digitize", x, edges.dtype());
  return digitize_op({&edges, &needles}, right ? order::Side::left : order::Side::right);
}

Array histogram_bins(const Array& x, const Array& edges) {
  const Array needles = comparable("histogram", x, edges.dtype());
  return histogram_op({&edges, &needles}, order::Side::right_inner);
}

Array isin(const Operand& elements, const Operand& members, bool invert) {
  const Array sorted = sort(comparable("isin", members, elements.dtype()), std::nullopt);
  const Array needles = comparable("isin", elements, sorted.dtype());
  return apply({isin_op, {&sorted, &needles}, bool_, needles.shape(), {invert}});
}

}  // namespace jiffy
