// Products of vectors, matrices and tensors.
#include "jiffy/products.h"

#include "binding/exchange/numpy_and_buffers.h"
#include "binding/functions/argument_kinds.h"
#include "binding/module.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

using AxesToSum = Typed<"SupportsIndex | Sequence[_Shape] | Array">;
using Objects = std::span<PyObject* const>;

Array summed_over(const Array& x, const Array& y, PyObject* axes) {
  const bool is_number = PySequence_Check(axes) == 0 ||
                         ((is_array(axes) || is_numpy_array(axes)) && to_array(axes).ndim() == 0);
  if (is_number)
    return tensordot(x, y, Caster<int64_t>({"tensordot", nullptr, {&axes, 1}, 0}).get());
  const Ref pair = Ref::steal(PySequence_Tuple(axes));
  if (tuple_size(pair.get()) != 2) {
    fail<ValueError>("tensordot: axes must be a number, or a pair with each operand's axes");
  }
  const Objects both(PySequence_Fast_ITEMS(pair.get()), 2);
  return tensordot(x, y, Caster<Dims>({"tensordot", nullptr, both, 0}).get(),
                   Caster<Dims>({"tensordot", nullptr, both, 1}).get());
}

// Spells a list of integers and `...` in letters.
void append_subscripts(std::string& text, PyObject* list) {
  constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  if (PySequence_Check(list) == 0) {
    fail<TypeError>("einsum: subscripts must be a string, or a list after each operand; got ",
                    type_name(list));
  }
  const Ref items = Ref::steal(PySequence_Tuple(list));
  const Objects all(PySequence_Fast_ITEMS(items.get()), tuple_size(items.get()));
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i] == Py_Ellipsis) {
      text += "...";
      continue;
    }
    const int64_t label = Caster<int64_t>({"einsum", nullptr, all, i}).get();
    if (label < 0 || label >= std::ssize(letters)) {
      fail<ValueError>("einsum: subscript ", label, " is not in [0, ", letters.size(), ")");
    }
    text += letters[label];
  }
}

Array einstein_sum(const Each<Typed<"Any">>& each, std::optional<DType> dtype) {
  const auto& arguments = each.items;
  if (arguments.size() < 2) fail<ValueError>("einsum: needs subscripts and at least one operand");
  std::string subscripts;
  detail::SmallVector<PyObject*, 6> objects;
  if (PyUnicode_Check(arguments[0].get())) {
    subscripts = text_of(arguments[0].get());
    for (int i = 1; i < arguments.size(); ++i) objects.push_back(arguments[i].get());
  } else {
    for (int i = 0; i < arguments.size(); i += 2) {
      const bool is_output = i + 1 == arguments.size();
      subscripts += is_output ? "->" : i > 0 ? "," : "";
      append_subscripts(subscripts, arguments[is_output ? i : i + 1].get());
      if (!is_output) objects.push_back(arguments[i].get());
    }
  }
  detail::SmallVector<Array, 6> operands;
  const size_t count = Objects(objects).size();
  if (dtype) objects.push_back(wrap(*dtype).get());  // Lists are read as precisely as it needs.
  for (size_t i = 0; i < count; ++i) {
    operands.push_back(Caster<Array>({"einsum", nullptr, objects, i}).get());
  }
  if (count == 1 && operands[0].ndim() == 0)
    operands[0] = copy(operands[0]);  // A scalar is no view.
  if (!dtype) return einsum(subscripts, operands);
  return einsum(subscripts, converted_arrays("einsum", operands, *dtype));
}

Overlap overlap_named(const char* operation, std::string_view mode) {
  return static_cast<Overlap>(choice_among(operation, "mode", mode, {"full", "same", "valid"}));
}

void bind_vector_products(const Scope& scope) {
  scope.def_with_method(
      "dot(x1, x2, /, out=None)",
      "The sum of products over the last axis of x1 and the last but one of x2, or "
      "its only one: matmul, for vectors and matrices. A number multiplies.",
      [](const Operand& x, const Operand& y, Out out) { return result_in("dot", dot(x, y), out); });
  scope.def("inner(x1, x2, /)",
            "The sum of products over the last axis of both, for every pair of their vectors. A "
            "number multiplies.",
            [](const Operand& x, const Operand& y) { return inner(x, y); });
  scope.def("vdot(x1, x2, /)", "The sum of conj(x1) * x2 over all elements, in row-major order.",
            [](const Array& x, const Array& y) { return vdot(x, y); });
  scope.def("matvec(x1, x2, /, out=None)",
            "The matrices in the last two axes of x1 times the vectors in the last axis of x2. The "
            "other axes broadcast.",
            [](const Array& x, const Array& y, Out out) {
              return result_in("matvec", matvec(x, y), out);
            });
  scope.def(
      "vecmat(x1, x2, /, out=None)",
      "The vectors in the last axis of x1, conjugated, times the matrices in the last two axes "
      "of x2. The other axes broadcast.",
      [](const Array& x, const Array& y, Out out) {
        return result_in("vecmat", vecmat(x, y), out);
      });
  scope.def(
      "outer(x1, x2, /, out=None)", "The matrix of each element of x1 times each of x2.",
      [](const Array& x, const Array& y, Out out) { return result_in("outer", outer(x, y), out); });
  scope.def(
      "kron(x1, x2, /)",
      "The Kronecker product: a block for each element of x1, which is that element times x2.",
      [](const Operand& x, const Operand& y) { return kron(x, y); });
  scope.def(
      "cross(x1, x2, /, axisa=-1, axisb=-1, axisc=-1, axis=None)",
      "Cross products of vectors of length 3, which lie along `axisa` of x1, `axisb` of x2 and "
      "`axisc` of the result, or along `axis` of all three. The other axes broadcast.",
      [](const Array& x, const Array& y, int64_t x_axis, int64_t y_axis, int64_t result_axis,
         std::optional<int64_t> axis) {
        return axis ? cross(x, y, *axis) : cross(x, y, x_axis, y_axis, result_axis);
      });
  scope.def(
      "convolve(x1, x2, /, mode='full')",
      "The convolution of two vectors: the sums of x1[n] * x2[k - n]. Mode 'full' has every k "
      "at which they meet, 'same' the central ones up to the longer's length, and 'valid' "
      "those at which the shorter lies within the longer.",
      [](const Array& x, const Array& y, const std::string& mode) {
        return convolve(x, y, overlap_named("convolve", mode));
      });
  scope.def("correlate(x1, x2, /, mode='valid')",
            "The cross-correlation of two vectors: the sums of x1[n + k] * conj(x2[n]), for rising "
            "k. The modes are convolve's.",
            [](const Array& x, const Array& y, const std::string& mode) {
              return correlate(x, y, overlap_named("correlate", mode));
            });
}

void bind_einsum(const Scope& scope) {
  scope.def(
      "einsum(*operands, out=None, dtype=None, optimize=False)",
      "Einstein summation, as in einsum('ij,jk->ik', a, b). Each axis has a letter, and `...` "
      "stands for axes that broadcast. The operands are multiplied, and summed over each "
      "letter that the output lacks. Without `->`, the output has `...` and then the letters "
      "that occur once, in ASCII's order. A letter repeated on one operand takes a diagonal, "
      "and a lone operand with nothing to sum gives a view. The subscripts may instead be "
      "lists of integers below 52: einsum(a, [0, 1], b, [1, 2], [0, 2]). Whatever `optimize` "
      "says, the operands are multiplied two at a time, in a greedy order.",
      [](const Each<Typed<"Any">>& arguments, Out out, std::optional<DType> dtype,
         const Typed<"object">& /*optimize*/) {
        return result_in("einsum", einstein_sum(arguments, dtype), out);
      });
}

// The standard has these at the top level and in linalg, the same in both.
void bind_shared(const Scope& scope) {
  scope.def(
      "tensordot(x1, x2, /, axes=2)",
      "The sum of products over the last `axes` axes of x1 and the first of x2, or over a pair "
      "of sequences with each one's axes. The result has the other axes of x1, then of x2.",
      [](const Array& x, const Array& y, const AxesToSum& axes) {
        return summed_over(x, y, axes.get());
      });
  scope.def("vecdot(x1, x2, /, out=None, *, axis=-1)",
            "The sum of conj(x1) * x2 along an axis. The other axes broadcast.",
            [](const Array& x, const Array& y, Out out, int64_t axis) {
              return result_in("vecdot", vecdot(x, y, axis), out);
            });
}

void bind_linalg_forms(const Scope& linalg) {
  linalg.def("cross(x1, x2, /, *, axis=-1)",
             "Cross products of vectors of length 3 along an axis. The other axes broadcast.",
             [](const Array& x, const Array& y, int64_t axis) { return cross(x, y, axis); });
  linalg.def("outer(x1, x2, /)", "The matrix of each element of one vector times each of another.",
             [](const Array& x, const Array& y) {
               if (x.ndim() != 1 || y.ndim() != 1) {
                 fail<ValueError>("outer: needs vectors, got shapes ", x.shape(), " and ",
                                  y.shape());
               }
               return outer(x, y);
             });
  linalg.def("matmul(x1, x2, /)", "The matrix product, x1 @ x2.",
             [](const Array& x, const Array& y) { return matmul(x, y); });
  linalg.def("matrix_transpose(x, /)", "A view with the last two axes swapped.",
             [](const Array& x) { return matrix_transpose(x); });
}

}  // namespace

void bind_products(PyObject* module) {
  const Scope scope(module);
  const Scope linalg = Scope::submodule(module, "linalg");
  bind_vector_products(scope);
  bind_einsum(scope);
  bind_shared(scope);
  bind_shared(linalg);
  bind_linalg_forms(linalg);
}

}  // namespace jiffy::python
