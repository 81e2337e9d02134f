// Reductions, prefix scans, the softmax family and the check of a norm.
#include <cmath>
#include <limits>

#include "backend/cpu/native/columns.h"
#include "backend/cpu/native/row_split.h"
#include "backend/cpu/reduction_runs.h"
#include "core/storage.h"
#include "primitives/norm_repair.h"
#include "primitives/softmax.h"

namespace jiffy::cpu::native {
namespace {

using primitives::Reduction;
using Function = ElementwiseFunction;

constexpr int64_t longest_row_in_vectors = 32;
constexpr int64_t longest_strip = 4 * kernels::fold - 1;  // A longer one may be folded.

// Beyond so many, a kernel is faster at softmax, at scans and at finding places along rows.
constexpr int64_t most_costly_elements = 256;

const Reduction::Description& description_of(const Node& node) {
  return static_cast<const Reduction&>(*node.primitive).is;
}

size_t quarter_of(DType dtype) { return 16 / std::max<int64_t>(itemsize_of(dtype), 4); }

// How the kernels go through what they reduce.
struct Order {
  Shape axes;  // the outermost first
  bool is_along_rows;
};

std::optional<Order> kernels_order(Dims shape, Dims strides, AxisMask axes) {
  Runs runs(shape, strides, axes, true);
  const std::optional<Lanes> lanes = runs.lanes();
  if (!lanes) return kernels_order(shape, contiguous_strides(shape), axes);
  if (runs.advance()) return {};
  Order order{{}, lanes->inner == 1};
  for (const int64_t axis : runs.order()) {
    if (contains(axes, static_cast<int>(axis))) order.axes = concatenated({axis}, order.axes);
  }
  return order;
}

// Views with the axes that are kept first, and then those that are reduced, in their order.
class Arrangement {
 public:
  Arrangement(Dims shape, AxisMask axes, Dims reduced) : axes_(axes) {
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (std::ranges::count(reduced, axis) == 0) order_.push_back(axis);
    }
    kept = order_.size();
    order_.append(reduced.begin(), reduced.end());
    for (const int64_t axis : reduced) length *= shape[static_cast<int>(axis)];
  }

  Ref operator()(Ref x) const {
    for (int axis = 0; x.shape.size() < order_.size(); ++axis) {
      if (contains(axes_, axis)) x = x.with_axis(axis);
    }
    return x.permuted(order_);
  }

  /// Runs `code` on whole rows. It writes the first view from the second.
  Reg for_each_tile(Lowering& to, const Node& node, const Buffers::TileCode& code) const {
    const Ref x = (*this)(to.ref(node.inputs()[0]));
    const int64_t most =
        std::max(to.most_unrolled(x.buffer->dtype), 2 * to.tile_size(x.buffer->dtype));
    const int64_t lanes = to.packer.lanes_of(x.buffer->dtype);
    const int64_t rows = x.size() <= most ? x.size() : std::clamp(most / length, int64_t{1}, lanes);
    return to.buffers.for_each_tile({(*this)(to.ref(node.outputs()[0])), x}, 1, kept, rows, code);
  }

  int kept;
  int64_t length = 1;

 private:
  AxisMask axes_;
  Shape order_;
};

bool suits_code(const Lowering& to, const View& x, int64_t most) {
  return x.size() > 0 && (x.size() <= most || to.is_split());
}

Folder folder_of(Lowering& to, Function function, DType dtype) {
  const bool chooses = function == Function::maximum || function == Function::minimum;
  return Folder([&to, function, dtype, chooses](const Elements& earlier, const Elements& later) {
    return chooses ? to.apply(function, dtype, {later, earlier})
                   : to.apply(function, dtype, {earlier, later});
  });
}

Elements fold(Lowering& to, Function function, DType dtype, const Columns& columns,
              bool is_along_rows) {
  const Folder folder = folder_of(to, function, dtype);
  const auto lanes = static_cast<size_t>(to.packer.lanes_of(dtype));
  const bool chooses = function == Function::maximum || function == Function::minimum;
  const bool is_exact = chooses || !is_floating(dtype);
  if (!is_along_rows) return folder.as_strip(columns);
  if (columns.size() < lanes)
    return is_exact ? folder.by_neighbours(columns) : folder.in_turn(columns);
  return chooses ? folder.as_extreme_row(columns, lanes, quarter_of(dtype))
                 : folder.as_row(columns, lanes, quarter_of(dtype));
}

// The first that wins, or the first NaN.
Elements locate(Lowering& to, bool is_largest, Columns values) {
  Emitter& out = to.out;
  Columns places;
  for (size_t i = 0; i < values.size(); ++i) {
    places.push_back(to.packer.filled(std::ssize(values[0]), static_cast<double>(i), int32));
  }
  const auto displaces = [&](std::span<const Reg> x) {
    const Reg beats =
        is_largest ? out.compute(Opcode::less, x[0], x[1]) : out.compute(Opcode::less, x[1], x[0]);
    if (!is_floating(out.type_of(x[0]).dtype)) return beats;
    return out.either(beats,
                      out.compute(Opcode::bit_and, out.compute(Opcode::not_equal, x[1], x[1]),
                                  out.compute(Opcode::equal, x[0], x[0])));
  };
  const auto select = [&](std::span<const Reg> x) { return out.select(x[0], x[2], x[1]); };
  while (values.size() > 1) {
    const int64_t pairs = std::ssize(values) / 2;
    const auto side = [&](const Columns& columns, int parity) {
      Columns some;
      for (int64_t i = 0; i < pairs; ++i) some.push_back(columns[2 * i + parity]);
      return rows_of(some);
    };
    const Elements is_later = to.packer.map({side(values, 0), side(values, 1)}, displaces);
    for (Columns* columns : {&values, &places}) {
      Columns winners = columns_of(
          to.packer.map({is_later, side(*columns, 0), side(*columns, 1)}, select), pairs);
      if (columns->size() % 2 == 1) winners.push_back(columns->back());
      *columns = std::move(winners);
    }
  }
  return to.packer.converted(places[0], int64);
}

Elements reduce(Lowering& to, const Node& node, Elements rows, int64_t length, bool is_along_rows) {
  const Reduction::Description& is = description_of(node);
  rows = to.packer.converted(rows, node.params.as<primitives::ReductionParams>().computed);
  if (locates(is.kind))
    return locate(to, is.combine == Function::maximum, columns_of(rows, length));
  const DType dtype = node.outputs()[0].dtype();
  rows = to.packer.converted(rows, dtype);
  if (is.term) rows = to.apply(*is.term, dtype, {rows});
  if (!is_scan(is.kind))
    return fold(to, is.combine, dtype, columns_of(rows, length), is_along_rows);
  const DType running = is_floating(dtype) ? float64 : dtype;
  Columns totals = columns_of(to.packer.converted(rows, running), length);
  for (size_t i = 1; i < totals.size(); ++i)
    totals[i] = to.apply(is.combine, running, {totals[i - 1], totals[i]});
  return to.packer.converted(rows_of(totals), dtype);
}

}  // namespace

bool can_reduce_rows(Lowering& to, const Node& node, int64_t length) {
  const Reduction::Description& is = description_of(node);
  const DType dtype = node.outputs()[0].dtype();
  return length <= longest_row_in_vectors * to.packer.lanes_of(node.inputs()[0].dtype()) &&
         to.can_apply(is.combine, dtype) && (!is.term || to.can_apply(*is.term, dtype));
}

Elements reduce_rows(Lowering& to, const Node& node, const Elements& rows, int64_t length) {
  return reduce(to, node, rows, length, true);
}

bool lower_reduction(Lowering& to, const Node& node) {
  const View& x = node.inputs()[0];
  if (!suits_code(to, x, most_elements)) return false;
  const ReductionKind kind = description_of(node).kind;
  const AxisMask axes = node.params.as<primitives::ReductionParams>().axes;
  std::optional<Order> order = kernels_order(x.shape(), x.layout->strides, axes);
  if (!is_floating(node.outputs()[0].dtype()) ||
      is_scan(kind)) {  // Any order would do, or only one.
    order = {list_axes(axes), !order || order->is_along_rows};
  }
  if (!order) return false;
  const bool is_costly = is_scan(kind) || (locates(kind) && order->is_along_rows);
  if (is_costly && !suits_code(to, x, most_costly_elements)) return false;
  const Arrangement arrangement(x.shape(), axes, order->axes);
  const bool is_of_chunk = to.is_split() && is_across_rows(node) && node.outputs()[0].size() == 1;
  const int64_t length = is_of_chunk ? to.ref(x).size() : arrangement.length;
  if (!can_reduce_rows(to, node, length) || (!order->is_along_rows && length > longest_strip))
    return false;
  arrangement.for_each_tile(to, node, [&](const Refs& tiles) {
    Elements results = reduce(to, node, to.buffers.read(tiles[1]), length, order->is_along_rows);
    if (is_of_chunk && locates(kind) && length != x.size()) {
      results = to.packer.map(Opcode::add, results, {{to.split()->first_row}});
    }
    to.buffers.write(tiles[0], results);
    return Reg();
  });
  return true;
}

// As kernels/softmax.cpp. No term is negative, so the zeros that it starts from change nothing.
bool lower_softmax(Lowering& to, const Node& node) {
  const View& input = node.inputs()[0];
  const SoftmaxKind kind = static_cast<const primitives::Softmax&>(*node.primitive).member;
  const auto params = node.params.as<primitives::SoftmaxParams>();
  const DType dtype = node.outputs()[0].dtype();
  const Shape axes = list_axes(params.axes);
  const Arrangement arrangement(input.shape(), params.axes, axes);
  const int64_t length = arrangement.length;
  const int64_t lanes = to.packer.lanes_of(dtype);
  const Dims after =
      input.shape().slice(static_cast<int>(axes[axes.size() - 1]) + 1, input.shape().size());
  const bool is_along_rows = element_count(after) == 1;
  if (!suits_code(to, input, most_costly_elements) ||
      length > (is_along_rows ? longest_row_in_vectors * lanes : longest_strip)) {
    return false;
  }
  Emitter& out = to.out;
  Packer& packer = to.packer;
  const Folder sum = folder_of(to, Function::add, dtype);
  const auto total_of = [&](const Columns& terms) {
    if (!is_along_rows) return sum.in_turn(terms);
    const std::span all(terms);
    const auto vector = [&](size_t first) {
      return all.subspan(first, std::min<size_t>(lanes, all.size() - first));
    };
    Columns total(vector(0).begin(), vector(0).end());
    for (size_t first = lanes; first < all.size(); first += lanes)
      total = sum.combine(total, vector(first));
    return sum.across_lanes(total, quarter_of(dtype));
  };
  const auto code = [&](const Refs& tiles) {
    const Elements x = packer.converted(to.buffers.read(tiles[1]), dtype);
    const Elements largest =
        fold(to, Function::maximum, dtype, columns_of(x, length), is_along_rows);
    const Elements shifted = packer.map(Opcode::subtract, x, repeated(largest, length));
    const Elements terms = to.apply(Function::exp, dtype, {shifted});
    const Elements total = total_of(columns_of(terms, length));
    Elements result;
    if (kind == SoftmaxKind::softmax) {
      const Elements scale =
          packer.map(Opcode::divide, packer.filled(std::ssize(total), 1, dtype), total);
      result = packer.map(Opcode::multiply, terms, repeated(scale, length));
    } else if (kind == SoftmaxKind::log_softmax) {
      result = packer.map(Opcode::subtract, shifted,
                          repeated(to.apply(Function::log, dtype, {total}), length));
    } else {
      result = packer.map(
          {to.apply(Function::log, dtype, {total}), largest}, [&](std::span<const Reg> y) {
            const Reg is_finite =
                out.compute(Opcode::less, out.compute(Opcode::absolute, y[1]), INFINITY);
            return out.select(is_finite, out.compute(Opcode::add, y[0], y[1]), y[1]);
          });
    }
    to.buffers.write(tiles[0], result);
    if (!params.is_derivative) return Reg();
    const Reg totals = packer.pack(total);
    return out.in_any_lane(out.compute(Opcode::not_equal, totals, totals));
  };
  to.redo_if(arrangement.for_each_tile(to, node, code), node);
  return true;
}

bool lower_norm_repair(Lowering& to, const Node& node) {
  const Ref result = to.ref(node.outputs()[0]);
  const DType dtype = result.buffer->dtype;
  const int64_t size = node.inputs()[0].size();
  if (node.params.as<primitives::NormParams>().order != 2 || size == 0 ||
      result.size() > to.most_unrolled(dtype)) {
    return false;
  }
  const double least =
      dtype == float32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  const double low = 2 * std::sqrt(static_cast<double>(size) * least);
  const Elements norms = to.buffers.read(to.ref(node.inputs()[1]));
  Reg is_suspect;
  for (const Reg x : to.packer.pack(norms, to.packer.in_order(result.size(), dtype))) {
    is_suspect =
        to.out.either(is_suspect, to.out.either(to.out.compute(Opcode::less, x, low),
                                                to.out.compute(Opcode::equal, x, INFINITY)));
  }
  to.buffers.write(result, norms);
  to.redo_if(is_suspect, node);
  return true;
}

}  // namespace jiffy::cpu::native
