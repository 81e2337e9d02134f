#include "transforms/loops.h"

#include "core/promotion.h"
#include "core/transform.h"
#include "ops/all.h"
#include "ops/transfers.h"
#include "transforms/row_mask.h"

namespace jiffy {
namespace {

// Whether a step is the first is part of the form, so that the one which may promote the carry is
// never staged as the rest are.
constexpr char first_step = 'f';
constexpr char later_step = 'l';

Array as_bound(const Operand& bound) {
  if (!is_integer(bound.dtype()) || !bound.shape().empty()) {
    fail<TypeError>("fori_loop: the bounds must be integers, but one has shape ", bound.shape(),
                    " and dtype ", bound.dtype());
  }
  return bound.is_array() ? astype(bound.array(), int64)
                          : scalar_array("fori_loop", bound.scalar(), int64);
}

}  // namespace

bool fits(DType a, DType b) {
  return a == b || (is_inexact(a) && is_inexact(b) && is_complex(a) == is_complex(b) &&
                    (is_weak(a) || is_weak(b)));
}

void check_alike(const char* name, const char* what, const Arrays& before, const Arrays& now,
                 int extra_axes, bool same_dtype) {
  if (before.size() != now.size()) {
    fail<ValueError>(name, ": the ", what, " had ", before.size(), " arrays, and now has ",
                     now.size());
  }
  for (size_t i = 0; i < now.size(); ++i) {
    const Dims shape = before[i].shape().slice(extra_axes, before[i].ndim());
    if (shape == now[i].shape() && (!same_dtype || fits(before[i].dtype(), now[i].dtype())))
      continue;
    fail<TypeError>(name, ": the ", what, " must keep its shapes and dtypes, but went from ", shape,
                    " ", before[i].dtype(), " to ", now[i].shape(), " ", now[i].dtype(),
                    now.size() > 1 ? join({" in its array ", i}) : "",
                    ". Start from a carry of the final shape and dtype");
  }
}

void accept_carry(const char* name, const Arrays& before, Arrays& now, bool is_first) {
  check_alike(name, "carry", before, now, 0, !is_first);
  for (size_t i = 0; i < now.size(); ++i) {
    if (is_weak(now[i].dtype()) && fits(before[i].dtype(), now[i].dtype()))
      now[i] = astype(now[i], before[i].dtype(), false);
  }
}

Array as_condition(const char* name, const Operand& condition) {
  if (!condition.shape().empty()) {
    fail<TypeError>(name, ": the condition must be one value, but has shape ", condition.shape(),
                    ". Reduce it with any or all, or use where");
  }
  return condition.is_array() ? astype(condition.array(), bool_)
                              : scalar_array(name, condition.scalar(), bool_);
}

// Two arrays go before the program's: whether any row goes on, and which do.
Arrays while_loop(const std::function<Array(const Carry&)>& condition, const Step& body,
                  Carry carry, const char* name) {
  note_control_flow();
  const auto with_own = [](Carry given, const Array& goes_on, char stage) {
    given.arrays.insert(given.arrays.begin(), {in_any_row(goes_on), goes_on});
    given.form += stage;
    return given;
  };
  const auto without_own = [](const Carry& all) {
    return Carry{{all.arrays.begin() + 2, all.arrays.end()},
                 all.form.substr(0, all.form.size() - 1)};
  };
  const auto step = [&](const Carry& all) {
    const Array& active = all.arrays[1];
    const Carry now = without_own(all);
    Carry next;
    Array goes_on;
    const auto advance = [&] {
      const uint64_t start = ++current_epoch;
      next = body(now);
      accept_carry(name, now.arrays, next.arrays, all.form.back() == first_step);
      next.arrays = settled(std::move(next.arrays), start, now.arrays);
      goes_on = as_condition(name, condition(next));
    };
    if (!is_traced(active)) {
      advance();
      return with_own(std::move(next), among_active_rows(goes_on), later_step);
    }
    run_for_rows(active, advance);
    for (size_t i = 0; i < next.arrays.size(); ++i) {
      Array& x = next.arrays[i];
      if (is_same_array(x, now.arrays[i])) continue;
      x = where(active, x, astype(now.arrays[i], x.dtype(), false));
    }
    return with_own(std::move(next), active & goes_on, later_step);
  };
  const Array goes_on = among_active_rows(as_condition(name, condition(carry)));
  const auto finish = [](const Arrays& all) {
    Arrays last(all.begin() + 2, all.end());
    return (is_traced(all[1]) ? spread_over_all : spread_over_rows)(std::move(last));
  };
  return repeat(name, with_own(std::move(carry), goes_on, first_step), step, finish);
}

Arrays fori_loop(const Operand& lower, const Operand& upper,
                 const std::function<Carry(const Array& i, const Carry&)>& body, Carry carry) {
  constexpr auto name = "fori_loop";
  const Array first = as_bound(lower);
  const Array end = as_bound(upper);
  if (lower.is_array() || upper.is_array()) {
    const auto step = [&](const Carry& all) {
      const Array& i = all.arrays.back();
      Carry next = body(copy(i), {{all.arrays.begin(), all.arrays.end() - 1}, all.form});
      next.arrays.push_back(i + 1);
      return next;
    };
    carry.arrays.push_back(first);
    Arrays last = while_loop([&](const Carry& all) { return all.arrays.back() < end; }, step,
                             std::move(carry), name);
    last.pop_back();
    return last;
  }
  note_control_flow();
  const auto from = lower.scalar().as<int64_t>();
  int64_t count = 0;
  if (upper.scalar().as<int64_t>() > from &&
      __builtin_sub_overflow(upper.scalar().as<int64_t>(), from, &count)) {
    fail<OverflowError>(name, ": the bounds are more than 2**63 - 1 apart");
  }
  const auto step = [&](const Carry& now, const Index& position) {
    const int64_t* number = std::get_if<int64_t>(&position);
    Carry next =
        body(number ? scalar_array(name, *number, int64) : copy(std::get<Array>(position)), now);
    accept_carry(name, now.arrays, next.arrays, number != nullptr && *number == from);
    return next;
  };
  return count_through(name, {from, count, 1}, std::move(carry), step).arrays;
}

Arrays while_loop(const std::function<Array(const Arrays&)>& condition, const Function& body,
                  Arrays carry) {
  return while_loop([&](const Carry& now) { return condition(now.arrays); },
                    [&](const Carry& now) { return Carry{body(now.arrays)}; },
                    Carry{std::move(carry)});
}

Arrays fori_loop(const Operand& lower, const Operand& upper,
                 const std::function<Arrays(const Array& i, const Arrays&)>& body, Arrays carry) {
  const auto step = [&](const Array& i, const Carry& now) { return Carry{body(i, now.arrays)}; };
  return fori_loop(lower, upper, step, Carry{std::move(carry)});
}

}  // namespace jiffy
