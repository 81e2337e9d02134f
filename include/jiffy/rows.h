// vmap over ragged data: a function written for one row, run on all of them.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "jiffy/ragged.h"
#include "jiffy/transforms.h"

namespace jiffy {

namespace detail {
struct RowAccess;
struct RowOwner;
}  // namespace detail

/// What a function under this `vmap` gets and makes: one row's array, whose length may vary.
///
/// The elementwise functions and those below work on all the rows at once. Any other function
/// converts a Row to an Array. If its length varies, that starts the whole function again, once
/// for each row, as does reading its shape, a draw, or a write to an array from outside.
class Row {
 public:
  Row(Array array) : value_(std::move(array)) {}
  operator Array() const { return array(); }
  const Array& array() const;

  DType dtype() const;
  int ndim() const;
  Dims shape() const { return array().shape(); }

 private:
  friend struct detail::RowAccess;

  Row(Ragged all, std::shared_ptr<detail::RowOwner> owner)
      : value_(std::move(all)), owner_(std::move(owner)) {}

  std::variant<Array, Ragged> value_;
  std::shared_ptr<detail::RowOwner> owner_;
};

using Rows = std::vector<Row>;
using RowFunction = std::function<Rows(const Rows&)>;
using ArrayOrRagged = std::variant<Array, Ragged>;
using MappedFunction = std::function<std::vector<ArrayOrRagged>(const std::vector<ArrayOrRagged>&)>;

/// In `out_axes`, it asks for a Ragged. Any other result must have one shape in all the rows.
inline constexpr int64_t ragged_axis = INT64_MIN;

/// The result is that of a loop over the rows.
MappedFunction vmap(RowFunction function, VmapOptions options = {});

/// Makes a function of (padded, length, others...) that calls `function` with (the first `length`
/// entries of padded, others...). Under the `vmap` above, each row may have its own length.
RowFunction mask(RowFunction function);

#define JIFFY_DECLARE(name, Definition) \
  Row name(const Row& x, const Axes& axes = {}, bool keepdims = false);
JIFFY_TOTALS(JIFFY_DECLARE)
JIFFY_REDUCTIONS(JIFFY_DECLARE)
#undef JIFFY_DECLARE

#define JIFFY_DECLARE(name, Definition) Row name(const Row& x, std::optional<int64_t> axis = {});
JIFFY_SCANS(JIFFY_DECLARE)
#undef JIFFY_DECLARE

Row mean(const Row& x, const Axes& axes = {}, bool keepdims = false);
Row logsumexp(const Row& x, const Axes& axes = {}, bool keepdims = false);
Row argmax(const Row& x, std::optional<int64_t> axis = {}, bool keepdims = false);
Row argmin(const Row& x, std::optional<int64_t> axis = {}, bool keepdims = false);
Row softmax(const Row& x, const Axes& axes = -1);
Row log_softmax(const Row& x, const Axes& axes = -1);
Row flip(const Row& x, const Axes& axes = {});
Row index(const Row& x, std::initializer_list<Index> indices);
Row take(const Array& table, const Row& indices, std::optional<int64_t> axis = {});

struct RowScanResult {
  Arrays carry;
  Rows outputs;
};

using ScanStep = std::function<ScanResult(const Arrays& carry, const Arrays& x)>;

namespace detail {
Row multiply_rows(const Row& x, const Row& y);
RowScanResult scan_rows(const ScanStep& step, Arrays carry, const Rows& inputs,
                        ScanOptions options);
}  // namespace detail

// Templates, so that no call with arrays alone becomes ambiguous.

template <std::convertible_to<Row> X, std::convertible_to<Row> Y>
requires std::same_as<X, Row> || std::same_as<Y, Row> Row matmul(const X& x, const Y& y) {
  return detail::multiply_rows(x, y);
}

/// Each step runs on all the rows that are still going.
template <std::same_as<Rows> Inputs>
RowScanResult scan(const ScanStep& step, Arrays carry, const Inputs& inputs,  // NOLINT
                   ScanOptions options = {}) {
  return detail::scan_rows(step, std::move(carry), inputs, options);
}

}  // namespace jiffy
