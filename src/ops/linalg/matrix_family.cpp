#include "ops/linalg/matrix_family.h"

#include <climits>
#include <cmath>
#include <cstring>

#include "backend/cpu/lapack/library.h"
#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/elements.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "jiffy/manipulation.h"
#include "jiffy/reductions.h"

namespace jiffy::linalg {
namespace {

using kernels::linalg::Outcome;

kernels::MatrixOperand first_matrix(const Array& x) {
  return {bytes_of(x), x.strides()[x.ndim() - 2], x.strides().back()};
}

Region stack_region(const Array& x, int matrix_ndim) {
  const int ndim = x.ndim() - matrix_ndim;
  return {bytes_of(x), x.dtype(), x.shape().slice(0, ndim), x.strides().slice(0, ndim)};
}

// The time for one matrix, in units of adding two elements.
double cost_of_one(const Call& call) {
  const auto rows = static_cast<double>(rows_of(call.inputs[0]));
  const auto columns = static_cast<double>(columns_of(call.inputs[0]));
  const double right_sides = call.inputs.size() > 1 ? columns_of(call.inputs[1]) : 0;
  return 256 + 2 * rows * columns * (std::min(rows, columns) + right_sides);
}

[[noreturn]] void refuse(const char* operation, const Array& x, Outcome outcome) {
  const char* fault = outcome == Outcome::singular                ? "is singular"
                      : outcome == Outcome::not_positive_definite ? "is not positive definite"
                      : outcome == Outcome::not_finite            ? "holds a NaN or an infinity"
                                                       : "keeps the method from converging";
  fail<LinAlgError>(operation, x.ndim() == 2 ? ": the matrix" : ": a matrix in the stack",
                    " of shape ", x.shape(), " ", fault);
}

}  // namespace

void MatrixOp::run(const Call& call, const Array& out) const {
  const Array& a = call.inputs[0];
  const Array& b = call.inputs[call.inputs.size() - 1];
  const bool has_b = call.inputs.size() > 1;
  const kernels::linalg::Problem first{
      a.dtype(),       rows_of(a),    columns_of(a),
      first_matrix(a), columns_of(b), has_b ? first_matrix(b) : kernels::MatrixOperand{},
      call.params[0],  bytes_of(out)};
  const auto run_one = [&](const kernels::linalg::Problem& problem) {
    const Outcome outcome = method_.kernel(problem);
    if (outcome != Outcome::done) refuse(name, a, outcome);
  };
  if (out.ndim() == method_.result_ndim) return run_one(first);

  const Region operands[] = {stack_region(out, method_.result_ndim), stack_region(a, 2),
                             stack_region(b, 2)};
  const StridedLoop loop(operands[0].shape, operands);
  const auto grain = static_cast<int64_t>(std::max(1.0, cheap_grain / cost_of_one(call)));
  loop.for_each_tile(1, grain, grain, [&](auto offsets, int64_t, int64_t count) {
    kernels::linalg::Problem problem = first;
    for (int64_t i = 0; i < count; ++i) {
      const auto address = [&](int operand, const Array& x) {
        return bytes_of(x) + (offsets[operand] + i * loop.column_stride(operand)) * x.itemsize();
      };
      problem.out = address(0, out);
      problem.a.data = address(1, a);
      if (has_b) problem.b.data = address(2, b);
      run_one(problem);
    }
  });
}

int64_t MatrixOp::work(const Call& call, const Array& out) const {
  const int64_t count = element_count(out.shape().slice(0, out.ndim() - method_.result_ndim));
  return static_cast<int64_t>(std::min(0x1p62, static_cast<double>(count) * cost_of_one(call)));
}

Array MatrixOp::batch(const Batch& batch) const {
  return batch.apply({&batch.inputs[0], 1}, batch.row.params);
}

void MatrixOp::check_countable(const Array& x, double elements) const {
  if (elements > INT_MAX) {
    fail<ValueError>(name, ": matrices of shape ", x.shape(),
                     " are too big for LAPACK's 32-bit sizes");
  }
}

Array MatrixOp::checked_apply(Inputs inputs, DType dtype, Dims shape, int64_t options) const {
  const Array& x = inputs[0];
  if (std::max(rows_of(x), columns_of(x)) > method_.small_side && x.size() != 0) {
    check_countable(x, static_cast<double>(rows_of(x) * columns_of(x)));
    // Now, while Python's lock keeps other threads from forking with the library half loaded.
    kernels::lapack::load();
  }
  return apply({*this, inputs, dtype, shape, {options}});
}

int64_t Decomposition::offset_of(const Layout& layout, int part) {
  int64_t offset = 0;
  for (const Part& earlier : std::span(layout.parts, part)) {
    offset += element_count({earlier.extents, earlier.extents + earlier.ndim}) *
              (is_complex(earlier.dtype) ? 2 : 1);
  }
  return offset;
}

Factors Decomposition::operator()(const Array& x, int64_t options) const {
  return decompose(widened(x), options, floating(x.dtype()));
}

Factors Decomposition::decompose(const Array& x, int64_t options, DType precision) const {
  const auto shorter = static_cast<double>(std::min(rows_of(x), columns_of(x)));
  const auto longer = static_cast<double>(std::max(rows_of(x), columns_of(x)));
  const Layout results = layout(x, options);
  for (const Part& part : std::span(results.parts, results.count)) {
    if (part.ndim == 2) check_countable(x, static_cast<double>(part.extents[0]) * part.extents[1]);
  }
  if (options != kernels::linalg::no_vectors) check_countable(x, workspace(shorter, longer));
  const Shape shape = concatenated(stack_of(x.shape()), {offset_of(results, results.count)});
  return {*this, x, checked_apply({&x}, real_dtype_of(x.dtype()), shape, options), options,
          precision};
}

Array Factors::take(int part, bool is_shown) const {
  const Decomposition::Layout layout = op_.layout(x, options);
  const Decomposition::Part& result = layout.parts[part];
  const Shape shape =
      concatenated(stack_of(x.shape()), {result.extents, result.extents + result.ndim});
  Inputs::List inputs = {&x, &packed_};
  if (values_.defined()) inputs.push_back(&values_);
  return apply({is_shown ? op_.shown_part_ : op_.inner_part_,
                inputs,
                result.dtype,
                shape,
                {options, part, detail::ordinal(precision)}});
}

Factors Factors::constant() const {
  return {op_, is_traced(x) ? stop_gradient(x) : x, packed_, options, precision};
}

Factors Factors::beside(const Array& values) const {
  Factors result = *this;
  if (values.defined() && is_traced(values)) result.values_ = values;
  return result;
}

Factors Factors::reduced() const {
  const bool has_them = options == kernels::linalg::reduced_vectors ||
                        (options == kernels::linalg::full_vectors && rows_of(x) == columns_of(x));
  return has_them ? *this
                  : op_.decompose(x, kernels::linalg::reduced_vectors, precision).beside(values_);
}

void Decomposition::PartOp::run(const Call& call, const Array& out) const {
  Array spare;
  const Array& packed = dense(call.inputs[1], call.inputs[1].dtype(), spare);
  const int64_t step = packed.shape().back() * packed.itemsize();
  const int64_t count = packed.size() / packed.shape().back();
  const int64_t bytes = out.size() / count * out.itemsize();
  const int64_t offset =
      offset_of(whole_.layout(call.inputs[0], call.params[0]), static_cast<int>(call.params[1]));
  const std::byte* first = bytes_of(packed) + offset * packed.itemsize();
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(bytes_of(out) + i * bytes, first + i * step, bytes);
}

Factors Decomposition::PartOp::checked_factors(const Primals& at) const {
  const Factors factors(whole_, at.x(), at.y(), at.params()[0], static_cast<DType>(at.params()[2]));
  whole_.check_rule(factors, static_cast<int>(at.params()[1]), is_shown_);
  const bool gives_values = at.output().ndim() < at.x().ndim();
  return gives_values ? factors.beside(at.output()) : factors;
}

void Decomposition::PartOp::require_unused(Backward& call, const Ties& ties,
                                           const Array& cotangent) const {
  whole_.require_determined_(~ties.near | (cotangent == 0));
  if (call.input_count() < 3 || !call.wants(2)) return;
  call.check_elements_read(2, [this, exact = ties.exact, vectors = call.elements_read(0),
                               shape = Shape(call.input_shape(2))](const Array& values) {
    const Array reads_value = any(reshape(values, shape) & reshape(exact, shape), -1);
    whole_.require_determined_(~(reads_value & any(vectors & exact, {-2, -1})));
  });
}

void Decomposition::PartOp::pull_back(Backward& call, const Array& cotangent) const {
  const auto part = static_cast<int>(call.params()[1]);
  const Factors factors = checked_factors(call);
  if (const Ties ties = whole_.undetermined(factors, part); ties.near.defined()) {
    require_unused(call, ties, cotangent);
  }
  const Array is_read = is_traced(call.x()) ? call.elements_read(0) : Array();
  call.add(0, conjugated(whole_.gradient(factors, part, conjugated(cotangent), is_read)));
}

Array Decomposition::PartOp::push_forward(const Primals& at, int i, const Array& tangent) const {
  if (i != 0) return zeros({}, at.output().dtype());
  const auto part = static_cast<int>(at.params()[1]);
  const Factors factors = checked_factors(at);
  Array result = whole_.tangent(factors, part, tangent);
  const Ties ties = whole_.undetermined(factors, part);
  if (!ties.near.defined()) return result;
  at.doubt(any(ties.near), whole_.require_determined_);
  return where(ties.near, NAN, result);
}

Array Decomposition::PartOp::batch(const Batch& batch) const {
  detail::SmallVector<Array, 3> inputs;
  for (int i = 0; i < batch.inputs.size(); ++i) inputs.push_back(batch.expanded(i));
  return batch.apply(inputs, batch.row.params);
}

}  // namespace jiffy::linalg
