// Choosing among arrays element by element, and writing at flat positions or along an axis.
#include "jiffy/choose_and_put.h"
#include "jiffy/elementwise.h"
#include "jiffy/grids.h"
#include "jiffy/indexing.h"
#include "jiffy/join.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/creation.h"
#include "ops/indexing/gather.h"
#include "ops/transfers.h"
#include "primitives/indexing.h"

namespace jiffy {

using namespace arranging;

namespace {

// Writes at positions in row-major order, even where no view shows the elements as a vector.
void scatter_flat(const Array& x, const Array& indices, const Operand& values, IndexMode mode) {
  const bool is_vector = x.ndim() == 1 || x.is_contiguous();
  Picks picks{{}, 0, is_vector ? 1 : checked_axes("put", {}, x.ndim())};
  if (is_vector) {
    picks.indices.push_back(mode == IndexMode::raise
                                ? indices
                                : bounded(primitives::put_index_p, indices, x.size(), mode));
    return scatter(flattened(x), picks, values);
  }
  const Array positions = bounded(primitives::put_index_p, indices, x.size(), mode);
  for (Array& along : unravel_index(positions, x.shape()))
    picks.indices.push_back(std::move(along));
  scatter(x, picks, values);
}

}  // namespace

Array select(std::span<const Array> conditions, std::span<const Operand> choices,
             const Operand& otherwise) {
  if (conditions.size() != choices.size() || conditions.empty()) {
    fail<ValueError>("select: needs as many choices as conditions, and at least one; got ",
                     choices.size(), " and ", conditions.size());
  }
  Shape shape = otherwise.shape();
  for (size_t i = 0; i < conditions.size(); ++i) {
    if (conditions[i].dtype() != bool_) {
      fail<TypeError>("select: condition ", i, " must be bool, not ", conditions[i].dtype());
    }
    for (const Dims other : {conditions[i].shape(), choices[i].shape()}) {
      if (broadcast_with(shape, other)) continue;
      fail<ValueError>("select: cannot broadcast shapes ", shape, " and ", other);
    }
  }
  detail::SmallVector<Operand, 6> all(choices.data(), choices.data() + choices.size());
  all.push_back(otherwise);
  Array result = array_of("select", otherwise, common_dtype(all));
  for (size_t i = conditions.size(); i-- > 0;) result = where(conditions[i], choices[i], result);
  return result;
}

Array choose(const Array& indices, std::span<const Operand> choices, IndexMode mode) {
  if (choices.empty()) fail<ValueError>("choose: needs at least one choice");
  const DType dtype = common_dtype(choices);
  ArrayList arrays;
  Shape shape = indices.shape();
  for (const Operand& choice : choices) {
    if (!broadcast_with(shape, choice.shape())) {
      fail<ValueError>("choose: cannot broadcast shapes ", shape, " and ", choice.shape());
    }
    arrays.push_back(array_of("choose", choice, dtype));
  }
  const Array positions = bounded(primitives::choose_index_p, indices, arrays.size(), mode);
  const Array table = stack(broadcast_arrays(arrays));
  // A table of plain numbers is on the host, wherever the indices are.
  if (table.ndim() == 1) return take(moved_beside(positions, table), positions, 0);
  // Each element's position in the flat table is a whole number of choices on from the first's.
  const Dims each = table.shape().slice(1, table.ndim());
  const int64_t size = element_count(each);
  const Array firsts = reshape(iota(size, device_of(table)), each);
  return take(flattened(table), moved_beside(table, positions) * size + firsts, 0);
}

void put(const Array& x, const Array& indices, const Operand& values, IndexMode mode) {
  if (!is_integer(indices.dtype())) {
    fail<TypeError>("put: the indices must be integers, not ", indices.dtype());
  }
  if (indices.ndim() == 1 && values.shape() == indices.shape()) {
    return scatter_flat(x, indices, values, mode);
  }
  const Array source = cycled("put", values, indices.size(), x.dtype());
  if (source.defined()) scatter_flat(x, flattened(indices), source, mode);
}

void put_along_axis(const Array& x, const Array& indices, const Operand& values,
                    std::optional<int64_t> axis) {
  constexpr auto name = "put_along_axis";
  check_indices(name, indices);
  const int ndim = axis ? x.ndim() : 1;
  const int chosen = checked_axis(name, axis.value_or(0), ndim);
  if (indices.ndim() != ndim) {
    fail<ValueError>(name, ": indices of shape ", indices.shape(), " must have ", ndim,
                     " dimensions, for an array of shape ", x.shape());
  }
  if (!axis) return scatter_flat(x, indices, values, IndexMode::raise);
  scatter(x, picks_along_axis(x.shape(), indices, chosen), values);
}

}  // namespace jiffy
