#include "compiler/iteration_space.h"

#include "primitives/elementwise.h"
#include "primitives/reduction.h"

namespace jiffy::compiler {
namespace {

// A broadcast over many rows that are shorter than this is faster outside a group, where the rows
// can be copied together.
constexpr int64_t shortest_row = 8;

// Whether `shape` spans the first (or the last) axes of `full`, and is 1 in the rest.
bool spans(Dims shape, Dims full, bool leading) {
  int64_t count = 1;
  const int64_t size = element_count(shape);
  for (int i = 0; i < full.size() && count < size; ++i) {
    const int axis = leading ? i : full.size() - 1 - i;
    const int own = axis - (full.size() - shape.size());
    if ((own < 0 ? 1 : shape[own]) != full[axis]) return false;
    count *= full[axis];
  }
  return true;
}

}  // namespace

bool IterationSpace::require_columns(int64_t columns) {
  if (columns < 2 || columns > longest_row || (columns_ != 0 && columns_ != columns)) return false;
  columns_ = columns;
  return true;
}

std::optional<Access> IterationSpace::elementwise_access(const Node& node) {
  const auto& op = static_cast<const primitives::Elementwise&>(*node.primitive);
  const DType computed = node.params.as<primitives::ElementwiseParams>().computed;
  const View& out = node.outputs()[0];
  if (op.may_fail(computed) || out.dtype() != op.operand_dtype(computed, 0)) return {};
  if (size_ == 0) size_ = out.size();
  const bool is_on_rows = out.size() != size_;
  if (is_on_rows && out.size() * columns_ != size_) return {};

  Access access{is_on_rows ? Extent::per_row : Extent::whole};
  for (int i = 0; i < op.is.arity; ++i) {
    const View& x = node.inputs()[i];
    if (x.dtype() != op.operand_dtype(computed, i + 1)) return {};
    if (x.size() == out.size()) {
      access.inputs[i] = access.output;
    } else if (x.size() == 1) {
      access.inputs[i] = columns_ == size_ ? Extent::per_row : Extent::single;
      access.scalars |= 1U << i;
    } else if (!is_on_rows && spans(x.shape(), out.shape(), false)) {
      if (!require_columns(x.size())) return {};
      access.inputs[i] = Extent::per_column;
      access.goes_by_rows = true;
    } else if (!is_on_rows && spans(x.shape(), out.shape(), true)) {
      if (!require_columns(size_ / x.size())) return {};
      access.inputs[i] = Extent::per_row;
      access.scalars |= 1U << i;
      access.goes_by_rows = true;
    } else {
      return {};
    }
  }
  if (access.scalars == (1U << op.is.arity) - 1) return {};
  if (access.goes_by_rows && columns_ < shortest_row && size_ > shortest_row * columns_) return {};
  return access;
}

std::optional<Access> IterationSpace::reduction_access(const Node& node) {
  const auto& op = static_cast<const primitives::Reduction&>(*node.primitive);
  const auto params = node.params.as<primitives::ReductionParams>();
  const View& x = node.inputs()[0];
  if (is_scan(op.is.kind) || x.dtype() != params.computed) return {};
  if (x.size() == 0 || (size_ != 0 && size_ != x.size())) return {};
  size_ = x.size();
  // The reduced axes must be the last ones.
  const Shape reduced = list_axes(params.axes);
  if (reduced.empty() || reduced[0] != x.shape().size() - reduced.size()) return {};
  if (!require_columns(size_ / node.outputs()[0].size())) return {};
  return Access{Extent::per_row, {Extent::whole}};
}

// A row sees only its own part of a storage that the group writes. So all uses of one must line up.
bool IterationSpace::add_use(const View& view, Extent extent, bool writes) {
  Use* use = std::ranges::find(uses_, &view.storage(), &Use::storage);
  if (use == uses_.end()) {
    uses_.push_back({&view.storage(), view.offset, extent});
    use = &uses_.back();
  }
  use->is_written |= writes;
  use->is_aligned &= use->offset == view.offset && use->extent == extent;
  return use->is_aligned || !use->is_written;
}

std::optional<Access> IterationSpace::admit(const Node& node) {
  const PrimitiveKind kind = node.primitive->kind;
  if (kind != PrimitiveKind::elementwise && kind != PrimitiveKind::reduction) return {};
  if (node_count_++ == 0) device_ = node.device();
  if (node_count_ > most_nodes || node.device() != device_ || node.outputs()[0].size() == 0 ||
      !std::ranges::all_of(node.views, [](const View& x) { return x.layout->is_contiguous; })) {
    return {};
  }
  const std::optional<Access> access =
      kind == PrimitiveKind::elementwise ? elementwise_access(node) : reduction_access(node);
  if (!access || !add_use(node.outputs()[0], access->output, true)) return {};
  for (size_t i = 0; i < node.input_count; ++i) {
    if (!add_use(node.inputs()[i], access->inputs[i], false)) return {};
  }
  return access;
}

}  // namespace jiffy::compiler
