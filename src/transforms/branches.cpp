// cond and switch.
#include "core/promotion.h"
#include "core/transform.h"
#include "ops/all.h"
#include "ops/transfers.h"
#include "transforms/loops.h"
#include "transforms/row_mask.h"

namespace jiffy {
namespace {

void check_agree(const char* name, const Arrays& first, const Arrays& other) {
  if (first.size() != other.size()) {
    fail<ValueError>(name, ": one branch returns ", first.size(), " arrays, and another ",
                     other.size());
  }
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i].shape() == other[i].shape() && fits(first[i].dtype(), other[i].dtype())) continue;
    fail<TypeError>(name, ": under vmap the branches must return the same shapes and dtypes, but ",
                    "one gives ", first[i].shape(), " ", first[i].dtype(), " and another ",
                    other[i].shape(), " ", other[i].dtype());
  }
}

// Each branch that some row takes runs for those rows.
Arrays branch_by_row(const char* name, const Array& selector, std::span<const Function> branches,
                     const Arrays& operands) {
  std::optional<Arrays> merged;
  for (size_t k = 0; k < branches.size(); ++k) {
    const Array active = among_active_rows(selector == static_cast<int64_t>(k));
    bool has_run = false;
    const auto body = [&](const Arrays&) {
      Arrays results;
      run_for_rows(active, [&] { results = branches[k](operands); });
      has_run = true;
      return spread_over_all(std::move(results));
    };
    // With no rows at all, only running the branches can tell their results' types.
    const Array is_taken =
        has_no_rows(active) ? scalar_array(name, true, bool_) : in_any_row(active);
    Arrays results = choose(name, is_taken, {nullptr, body});
    if (!has_run || (results.empty() && merged && !merged->empty())) continue;
    if (merged) check_agree(name, *merged, results);
    for (size_t i = 0; i < results.size() && merged; ++i) {
      results[i] = where(active, results[i], (*merged)[i]);
    }
    if (!results.empty()) merged = std::move(results);
  }
  return merged.value_or(Arrays());
}

Arrays run_branch(const char* name, const Array& selector, std::span<const Function> branches,
                  const Arrays& operands) {
  note_control_flow();
  if (is_traced(selector)) return branch_by_row(name, selector, branches, operands);
  std::vector<Control::Body> bodies;
  for (const Function& branch : branches) {
    bodies.emplace_back([&](const Arrays&) { return spread_over_rows(branch(operands)); });
  }
  return choose(name, selector, bodies);
}

}  // namespace

Arrays cond(const Operand& condition, const Function& if_true, const Function& if_false,
            const Arrays& operands) {
  const Function branches[] = {if_false, if_true};
  return run_branch("cond", as_condition("cond", condition), branches, operands);
}

Arrays switch_case(const Operand& index, const std::vector<Function>& branches,
                   const Arrays& operands) {
  constexpr auto name = "switch";
  if (branches.empty()) fail<ValueError>(name, ": there are no branches");
  if (!is_integer(index.dtype()) || !index.shape().empty()) {
    fail<TypeError>(name, ": the index must be one integer, but has shape ", index.shape(),
                    " and dtype ", index.dtype());
  }
  const Array given =
      index.is_array() ? index.array() : scalar_array(name, index.scalar(), index.dtype());
  const Array wide = given.dtype() == uint64 ? given : astype(given, int64, false);
  return run_branch(name, astype(clip(wide, 0, std::ssize(branches) - 1), int64, false), branches,
                    operands);
}

}  // namespace jiffy
