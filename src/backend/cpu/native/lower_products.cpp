// Small matrix products, and short dot products.
#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/matmul_adapters/adapters.h"
#include "backend/cpu/matmul_problem.h"
#include "backend/cpu/native/columns.h"
#include "backend/cpu/native/lowering.h"

namespace jiffy::cpu::native {
namespace {

using kernels::Route;

// No kernel cuts so short a sum into blocks.
constexpr int64_t most_terms = 128;

// In multiply-adds of whole vectors. Calling the kernel costs about a hundred.
constexpr int64_t most_unrolled_work = 160;
constexpr int64_t most_work = 1024;
constexpr int64_t most_thin_outputs = 1 << 14;

// The result, and both operands with an axis of terms after the result's.
Refs operands_of(Lowering& to, const Node& node) {
  Ref result = to.ref(node.outputs()[0]);
  Ref a = to.ref(node.inputs()[0]);
  Ref b = to.ref(node.inputs()[1]);
  if (b.shape.size() == 1) {
    b = b.with_axis(1);
    result = result.with_axis(result.shape.size());
  }
  if (a.shape.size() == 1) {
    a = a.with_axis(0);
    result = result.with_axis(result.shape.size() - 1);
  }
  const int last = b.shape.size() - 1;
  std::swap(b.shape[last - 1], b.shape[last]);
  std::swap(b.strides[last - 1], b.strides[last]);
  const Shape shape = concatenated(result.shape, {b.shape[last]});
  return {result, a.with_axis(a.shape.size() - 1).broadcast_to(shape),
          b.with_axis(last - 1).broadcast_to(shape)};
}

Folder adder(Lowering& to) {
  return Folder(
      [&](const Elements& a, const Elements& b) { return to.packer.map(Opcode::add, a, b); });
}

Elements multiply_add(Lowering& to, const Elements& a, const Elements& b, const Elements& c,
                      int64_t width) {
  const Groups groups = to.packer.in_order(std::ssize(a), to.packer.dtype_of(a[0]), width);
  return to.packer.map(
      {a, b, c}, [&](std::span<const Reg> x) { return to.multiply_add(x[0], x[1], x[2]); }, groups);
}

// As kernels/matmul_tiles.h. The results come in rows of `width`.
Elements sum_in_turn(Lowering& to, const Columns& a, const Columns& b, int64_t width) {
  Elements sums = to.packer.filled(std::ssize(a[0]), 0, to.packer.dtype_of(a[0][0]));
  for (size_t k = 0; k < a.size(); ++k) sums = multiply_add(to, a[k], b[k], sums, width);
  return sums;
}

// As `fill_dots` in kernels/matmul_dots.h.
Elements sum_in_lanes(Lowering& to, const Columns& a, const Columns& b, size_t ways) {
  const DType dtype = to.packer.dtype_of(a[0][0]);
  const auto lanes = static_cast<size_t>(to.packer.lanes_of(dtype));
  const Elements zeros = to.packer.filled(std::ssize(a[0]), 0, dtype);
  std::vector<Columns> sums(ways, Columns(std::min(lanes, a.size()), zeros));
  const auto add_terms = [&](Columns& into, size_t first) {
    const size_t count = std::min(lanes, a.size() - first);
    const Elements next =
        multiply_add(to, rows_of(std::span(a).subspan(first, count)),
                     rows_of(std::span(b).subspan(first, count)),
                     rows_of(std::span(into).first(count)), static_cast<int64_t>(count));
    std::ranges::move(columns_of(next, static_cast<int64_t>(count)), into.begin());
  };
  size_t term = 0;
  for (; term + ways * lanes <= a.size(); term += ways * lanes) {
    for (size_t way = 0; way < ways; ++way) add_terms(sums[way], term + way * lanes);
  }
  for (size_t way = 1; way < ways; ++way) sums[0] = adder(to).combine(sums[0], sums[way]);
  for (; term < a.size(); term += lanes) add_terms(sums[0], term);
  const Elements totals = adder(to).by_neighbours(sums[0]);
  // The zeros that pad a vector change only a total of -0.
  return a.size() % lanes == 0 ? totals : to.packer.map(Opcode::add, totals, zeros);
}

Elements dots(Lowering& to, const Elements& a, const Elements& b, int64_t terms,
              std::span<const int> ways) {
  Elements results(a.size() / terms);
  for (const int some : std::set(ways.begin(), ways.end())) {
    std::vector<int64_t> positions;
    for (size_t i = 0; i < results.size(); ++i) {
      if (ways[i % ways.size()] == some) positions.push_back(static_cast<int64_t>(i));
    }
    Columns sides[] = {columns_of(a, terms), columns_of(b, terms)};
    for (Columns& side : sides) {
      for (Elements& column : side) column = picked(column, positions);
    }
    const Elements sums = sum_in_lanes(to, sides[0], sides[1], some);
    for (size_t i = 0; i < positions.size(); ++i) results[positions[i]] = sums[i];
  }
  return results;
}

// As `strided_dot` in plans/products.cpp.
Elements sum_by_turns(Lowering& to, std::span<const Elements> products, const Elements& zeros) {
  Columns sums = {zeros, products.size() % 2 == 0 ? zeros : products[0]};
  for (size_t k = products.size() % 2; k < products.size(); k += 2) {
    sums = adder(to).combine(sums, products.subspan(k, 2));
  }
  return adder(to).in_turn(sums);
}

}  // namespace

bool lower_matmul(Lowering& to, const Node& node) {
  const DType dtype = node.outputs()[0].dtype();
  const compiler::Layout& x = *node.inputs()[0].layout;
  const compiler::Layout& y = *node.inputs()[1].layout;
  const auto [problem, is_batch] =
      matmul_problem(x.shape, x.strides, x.is_contiguous, y.shape, y.strides);
  const auto& [m, n, k, left, right, no_address] = problem;
  if (!is_floating(dtype) || k == 0 || k > most_terms || kernels::suits_openblas(problem))
    return false;
  const int64_t lanes = to.packer.lanes_of(dtype);
  const Route route = kernels::route_of(problem, lanes);
  const bool is_by_dots = route == Route::dots_of_rows || route == Route::dots_of_columns;
  const Refs refs = operands_of(to, node);
  const int64_t outputs = refs[0].size();
  const bool transposes = !is_by_dots && (n > 1 ? right.column_stride : left.row_stride) != 1;
  const int64_t work =
      outputs * (is_by_dots ? k + 2 * lanes : k) / lanes * (transposes && n * k > 64 ? 4 : 1);
  const bool is_thin = (k <= 8 && !transposes) || (is_batch && m * n * k <= 8 * most_unrolled_work);
  if (work > most_work && !(is_thin && outputs <= most_thin_outputs) && !to.is_split())
    return false;
  const int64_t most = work <= most_unrolled_work ? outputs : is_by_dots ? lanes : 8 * lanes;

  std::vector<int> ways = {1};
  if (is_by_dots && k >= 2 * lanes) {
    ways.clear();
    for (int64_t i = 0; i < m * n; ++i) {
      ways.push_back(route == Route::dots_of_rows
                         ? kernels::dot_ways(i / n, m, i % n, n, k, lanes)
                         : kernels::dot_ways(i % n, n, i / n, m, k, lanes));
    }
    if (std::ranges::count(ways, ways[0]) == std::ssize(ways)) ways.resize(1);
    if (ways.size() > 1 && (outputs > most || (to.is_split() && !is_batch))) return false;
  }
  to.buffers.for_each_tile(refs, 1, refs[0].shape.size(), most, [&, k = k](const Refs& tiles) {
    const Elements a = to.buffers.read(tiles[1]);
    const Elements b = to.buffers.read(tiles[2]);
    const int64_t width = tiles[0].shape[tiles[0].shape.size() - 1];
    to.buffers.write(tiles[0], is_by_dots
                                   ? dots(to, a, b, k, ways)
                                   : sum_in_turn(to, columns_of(a, k), columns_of(b, k), width));
    return Reg();
  });
  return true;
}

// As `contiguous_dot` in plans/products.cpp.
bool lower_short_dots(Lowering& to, const Node& node) {
  constexpr size_t lanes = 8;
  const Ref result = to.ref(node.outputs()[0]);
  const DType dtype = result.buffer->dtype;
  const int64_t terms = node.inputs()[0].shape().back();
  if (terms > most_terms || (result.size() * terms > most_thin_outputs && !to.is_split()))
    return false;
  const Shape shape = concatenated(result.shape, {terms});
  const auto is_dense = [](const View& x) { return Dims(x.layout->strides).back() == 1; };
  const bool uses_lanes = std::ranges::all_of(node.inputs(), is_dense) && terms >= int64_t{lanes};
  const Refs refs = {result, to.ref(node.inputs()[0]).broadcast_to(shape),
                     to.ref(node.inputs()[1]).broadcast_to(shape)};
  const int64_t most =
      std::max<int64_t>(to.most_unrolled(dtype) / terms, to.is_split() ? result.size() : 1);
  to.buffers.for_each_tile(refs, 1, result.shape.size(), most, [&](const Refs& tiles) {
    const Columns all = columns_of(
        to.packer.map(Opcode::multiply, to.buffers.read(tiles[1]), to.buffers.read(tiles[2])),
        terms);
    const Elements zeros = to.packer.filled(tiles[0].size(), 0, dtype);
    std::span<const Elements> rest = all;
    Columns sums(lanes, zeros);
    for (; uses_lanes && rest.size() >= lanes; rest = rest.subspan(lanes)) {
      sums = adder(to).combine(sums, rest.first(lanes));
    }
    Elements total = sum_by_turns(to, rest, zeros);
    if (uses_lanes) {
      sums = adder(to).combine({sums.begin(), sums.begin() + lanes / 2},
                               std::span(sums).last(lanes / 2));
      total = to.packer.map(Opcode::add, adder(to).by_neighbours(sums), total);
    }
    to.buffers.write(tiles[0], total);
    return Reg();
  });
  return true;
}

}  // namespace jiffy::cpu::native
