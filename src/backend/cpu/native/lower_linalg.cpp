// Small solves, inverses, determinants and Cholesky factors, in the order of
// kernels/linalg/small_matrices.h. A singular matrix, or one of extreme size, goes to the kernel.
#include "backend/cpu/native/columns.h"
#include "backend/cpu/native/lowering.h"
#include "primitives/linalg.h"

namespace jiffy::cpu::native {
namespace {

using linalg::Part;
using primitives::MatrixFunction;

// Choosing pivots without a branch takes as many instructions as the arithmetic does.
constexpr int64_t longest_pivoted_side = 6;
constexpr int64_t longest_side = 8;
constexpr int64_t most_right_sides = 8;
constexpr int64_t most_matrices = 4096;

// Its entries are float64, with a lane for each matrix of a stack. A lone matrix of right sides has
// each row in one entry, with a lane for each column.
using Matrix = std::vector<Regs>;

class Factoriser {
 public:
  explicit Factoriser(Emitter& out) : out_(out) {}

  void factor_lu(Matrix& a) {
    const size_t n = a.size();
    for (size_t j = 0; j < n; ++j) {
      Reg largest = size_of(a[j][j]);
      Regs& is_pivot = pivots_.emplace_back(n);
      for (size_t i = j + 1; i < n; ++i) {
        const Reg size = size_of(a[i][j]);
        is_pivot[i] = out_.either(out_.compute(Opcode::less, largest, size), is_nan(size));
        largest = out_.select(is_pivot[i], size, largest);
        for (size_t k = j + 1; k < i; ++k) {
          is_pivot[k] = out_.compute(Opcode::bit_and, is_pivot[k], out_.negation(is_pivot[i]));
        }
      }
      exchange_rows(a, j);
      doubt(out_.compute(Opcode::equal, largest, 0));
      for (size_t i = j + 1; i < n; ++i) {
        a[i][j] = out_.compute(Opcode::divide, a[i][j], a[j][j]);
        for (size_t k = j + 1; k < n; ++k) a[i][k] = less_product(a[i][k], a[i][j], a[j][k]);
      }
    }
  }

  void substitute(const Matrix& a, bool lower, bool unit, Matrix& b) {
    const size_t n = a.size();
    for (size_t solved = 0; solved < n; ++solved) {
      const size_t i = lower ? solved : n - 1 - solved;
      for (size_t c = 0; c < b[i].size(); ++c) {
        Reg& x = b[i][c];
        for (size_t k = 0; k < solved; ++k) {
          const size_t j = lower ? k : n - 1 - k;
          x = less_product(x, as_wide_as(x, a[i][j]), b[j][c]);
        }
        if (!unit) x = out_.compute(Opcode::divide, x, as_wide_as(x, a[i][i]));
      }
    }
  }

  void solve(Matrix& a, linalg::SolveParams params, Matrix& b) {
    if (params.part != Part::whole) {
      for (size_t i = 0; i < a.size() && !params.unit_diagonal; ++i) {
        doubt(out_.compute(Opcode::equal, a[i][i], 0));
      }
      return substitute(a, params.part == Part::lower, params.unit_diagonal, b);
    }
    factor_lu(a);
    for (size_t j = 0; j < a.size(); ++j) exchange_rows(b, j);
    substitute(a, true, true, b);
    substitute(a, false, false, b);
  }

  /// From the factors.
  Reg determinant(const Matrix& a) {
    const Type type = out_.type_of(a[0][0]);
    Reg product = out_.number(1, type);
    for (const Regs& is_pivot : pivots_) {
      Reg is_exchanged;
      for (const Reg chosen : is_pivot) is_exchanged = out_.either(is_exchanged, chosen);
      if (is_exchanged)
        product = out_.select(is_exchanged, out_.compute(Opcode::negate, product), product);
    }
    for (size_t i = 0; i < a.size(); ++i) {
      doubt(is_extreme(a[i][i]));
      product = out_.compute(Opcode::multiply, product, a[i][i]);
      doubt(is_extreme(product));
    }
    return product;
  }

  void scale(Matrix& inverse, Reg determinant) {
    for (Regs& row : inverse) {
      for (Reg& x : row) {
        doubt(out_.compute(Opcode::bit_and, is_extreme(x), out_.compute(Opcode::not_equal, x, 0)));
        x = out_.compute(Opcode::multiply, as_wide_as(x, determinant), x);
      }
    }
  }

  void factor_cholesky(Matrix& a) {
    for (size_t j = 0; j < a.size(); ++j) {
      for (size_t i = j; i < a.size(); ++i) {
        for (size_t k = 0; k < j; ++k) a[i][j] = less_product(a[i][j], a[i][k], a[j][k]);
        if (i > j) {
          a[i][j] = out_.compute(Opcode::divide, a[i][j], a[j][j]);
          a[j][i] = out_.number(0, out_.type_of(a[j][j]));
          continue;
        }
        doubt(out_.compute(Opcode::less_equal, a[j][j], 0));
        a[j][j] = out_.compute(Opcode::square_root, a[j][j]);
      }
    }
  }

  Reg is_in_doubt;

 private:
  void doubt(Reg condition) { is_in_doubt = out_.either(is_in_doubt, condition); }
  Reg size_of(Reg x) { return out_.compute(Opcode::absolute, x); }
  Reg is_nan(Reg x) { return out_.compute(Opcode::not_equal, x, x); }

  Reg is_extreme(Reg x) {
    const Reg size = size_of(x);
    return out_.either(out_.compute(Opcode::less_equal, size, 0x1p-300),
                       out_.negation(out_.compute(Opcode::less, size, 0x1p300)));
  }

  Reg as_wide_as(Reg model, Reg x) {
    return out_.type_of(x).lanes == 1 ? out_.splat(x, out_.type_of(model).lanes) : x;
  }

  Reg less_product(Reg x, Reg a, Reg b) {
    return out_.compute(Opcode::subtract, x, out_.compute(Opcode::multiply, a, b));
  }

  void exchange_rows(Matrix& x, size_t j) {
    const Regs top = x[j];
    for (size_t i = j + 1; i < x.size(); ++i) {
      for (size_t c = 0; c < top.size(); ++c) {
        const Reg is_pivot = as_wide_as(top[c], pivots_[j][i]);
        x[j][c] = out_.select(is_pivot, x[i][c], x[j][c]);
        x[i][c] = out_.select(is_pivot, top[c], x[i][c]);
      }
    }
  }

  Emitter& out_;
  Matrix pivots_;  // for each column, whether each row below it is the one
};

// The matrices of one tile of a stack.
class Stack {
 public:
  Stack(Lowering& to, int64_t count) : to_(to), count_(count) {}

  Matrix pack(const Elements& elements, int64_t rows, bool by_rows) const {
    const int64_t width = std::ssize(elements) / count_ / rows;
    const Columns entries = columns_of(to_.packer.converted(elements, float64), rows * width);
    Matrix matrix(rows);
    for (int64_t i = 0; i < rows; ++i) {
      const auto row = std::span(entries).subspan(i * width, width);
      if (by_rows && count_ == 1) {
        matrix[i] = {to_.packer.pack(rows_of(row))};
      } else {
        for (const Elements& entry : row) matrix[i].push_back(to_.packer.pack(entry));
      }
    }
    return matrix;
  }

  void write(const Ref& result, const Matrix& matrix) const {
    Columns entries;
    for (const Regs& row : matrix) {
      for (const Reg wide : row) {
        const Reg x = to_.out.convert(wide, result.buffer->dtype);
        for (int lane = 0; lane < to_.out.type_of(x).lanes; ++lane) {
          if (lane == 0 || count_ == 1) entries.emplace_back();
          entries.back().push_back({x, lane});
        }
      }
    }
    to_.buffers.write(result, rows_of(entries));
  }

  Matrix identity(int64_t side) const {
    Elements all = to_.packer.filled(count_ * side * side, 0, float64);
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      if (i % (side * side) % (side + 1) == 0) all[i] = to_.packer.filled(1, 1, float64)[0];
    }
    return pack(all, side, true);
  }

 private:
  Lowering& to_;
  int64_t count_;
};

Ref transposed(Ref x) {
  const int last = x.shape.size() - 1;
  std::swap(x.strides[last - 1], x.strides[last]);
  return x;
}

// The results come first in `tiles`, and then the inputs.
Reg lower_tile(Lowering& to, const Node& node, const Refs& tiles, int64_t side) {
  Emitter& out = to.out;
  const Ref& input = tiles[node.output_count];
  const Stack stack(to, input.size() / (side * side));
  Matrix a = stack.pack(to.buffers.read(input), side, false);
  Factoriser factoriser(out);
  const auto* function = primitives::as<MatrixFunction>(*node.primitive);
  using enum MatrixFunction::Method;
  if (node.primitive->kind == PrimitiveKind::solve) {
    Matrix b = stack.pack(to.buffers.read(tiles[2]), side, true);
    factoriser.solve(a, node.params.as<linalg::SolveParams>(), b);
    stack.write(tiles[0], b);
  } else if (function == nullptr) {
    factoriser.factor_lu(a);
    const Reg value = factoriser.determinant(a);
    const Reg size = out.compute(Opcode::absolute, value);
    stack.write(tiles[0], {{out.compute(Opcode::divide, value, size)}});
    stack.write(tiles[1], {{out.compute(Opcode::add, out.call_by_lane("log", {&size, 1}), 0)}});
  } else if (function->is.method == determinant) {
    factoriser.factor_lu(a);
    stack.write(tiles[0], {{factoriser.determinant(a)}});
  } else if (function->is.method == cholesky) {
    factoriser.factor_cholesky(a);
    stack.write(tiles[0], a);
  } else {
    Matrix result = stack.identity(side);
    factoriser.solve(a, {}, result);
    const bool is_scaled = function->is.method == cofactors;
    if (is_scaled) factoriser.scale(result, factoriser.determinant(a));
    stack.write(is_scaled ? transposed(tiles[0]) : tiles[0], result);
  }
  return factoriser.is_in_doubt;
}

}  // namespace

bool lower_linalg(Lowering& to, const Node& node) {
  const PrimitiveKind kind = node.primitive->kind;
  if (kind == PrimitiveKind::decomposition && node.primitive != &primitives::slogdet_p)
    return false;
  const bool is_solve = kind == PrimitiveKind::solve;
  const int64_t side = node.inputs()[0].shape().back();
  const bool pivots = is_solve ? node.params.as<linalg::SolveParams>().part == Part::whole
                               : node.primitive != &primitives::cholesky_p;
  const int axes =
      std::max(node.inputs()[0].shape().size(), node.inputs().back().shape().size()) - 2;
  Refs refs;
  for (const View& result : node.outputs()) refs.push_back(to.ref(result));
  const Shape stack = Dims(refs[0].shape).slice(0, axes);
  if (side == 0 || side > (pivots ? longest_pivoted_side : longest_side) ||
      element_count(stack) > most_matrices ||
      node.inputs().back().shape().back() > most_right_sides) {
    return false;
  }
  for (const View& x : node.inputs()) {
    const Ref input = to.ref(x);
    refs.push_back(input.broadcast_to(concatenated(stack, {side, x.shape().back()})));
  }
  const int64_t most = to.is_split() ? element_count(stack) : to.packer.lanes_of(float64);
  to.redo_if(to.buffers.for_each_tile(
                 refs, static_cast<int>(node.output_count), axes, most,
                 [&](const Refs& tiles) { return lower_tile(to, node, tiles, side); }),
             node);
  return true;
}

}  // namespace jiffy::cpu::native
