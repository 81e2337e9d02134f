// The Generator's distributions.
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/functions/dtype_source.h"
#include "binding/functions/generator.h"
#include "core/promotion.h"

namespace jiffy::python {
namespace {

using MaybeDType = std::optional<DType>;

// Calls `draw(size, dtype)`, which `out` decides if it is given.
template <class Draw>
ArrayResult draw_into(const char* operation, Size size, MaybeDType dtype, Out out,
                      const Draw& draw) {
  if (!out) return {wrap(draw(size, dtype.value_or(float32)))};
  const Array& target = out.array();
  if (!size.empty() && size != target.shape()) {
    fail<ValueError>(operation, ": the size is ", Dims(size), ", but the output has shape ",
                     target.shape());
  }
  if (dtype.value_or(target.dtype()) != target.dtype()) {
    fail<TypeError>(operation, ": the dtype is ", *dtype, ", but the output's is ", target.dtype());
  }
  if (!target.is_writable()) fail<ValueError>(operation, ": the output is read-only");
  return result_in(operation, draw(target.shape(), target.dtype()), out);
}

void bind_standard(const Scope& type) {
  type.def("random(self, /, size=None, dtype=None, out=None)", "Uniform in [0, 1).",
           [](const Generator& self, Size size, MaybeDType dtype, Out out) {
             return draw_into("random", size, dtype, out,
                              [&](Dims shape, DType as) { return self.random(shape, as); });
           });
  type.def("standard_normal(self, /, size=None, dtype=None, out=None)",
           "Normal, with mean 0 and deviation 1.",
           [](const Generator& self, Size size, MaybeDType dtype, Out out) {
             return draw_into("standard_normal", size, dtype, out, [&](Dims shape, DType as) {
               return self.standard_normal(shape, as);
             });
           });
  type.def("standard_exponential(self, /, size=None, dtype=None, method='zig', out=None)",
           "Exponential, with mean 1. NumPy's two methods give the same draws here.",
           [](const Generator& self, Size size, MaybeDType dtype, const std::string& /*method*/,
              Out out) {
             return draw_into("standard_exponential", size, dtype, out, [&](Dims shape, DType as) {
               return self.standard_exponential(shape, as);
             });
           });
  type.def(
      "standard_gamma(self, /, shape, size=None, dtype=None, out=None)", "Gamma, with scale 1.",
      [](const Generator& self, const DTypeSource<Operand>& a, Size size, MaybeDType dtype,
         Out out) {
        if (!dtype && !out) dtype = generated_dtype({a.value});
        return draw_into("standard_gamma", size, dtype, out,
                         [&](Dims shape, DType as) { return self.standard_gamma(a, shape, as); });
      });
  type.def("standard_cauchy(self, /, size=None, *, dtype=None)",
           "Cauchy, with median 0 and scale 1.",
           [](const Generator& self, Size size, MaybeDType dtype) {
             return self.standard_cauchy(size, dtype.value_or(float32));
           });
  type.def("_rand(self, /, *size)", "Uniform in [0, 1), with an argument for each axis.",
           [](const Generator& self, Dims size) { return self.random(size); });
  type.def("_randn(self, /, *size)", "Standard normal, with an argument for each axis.",
           [](const Generator& self, Dims size) { return self.standard_normal(size); });
}

// Binds a method that takes parameters, a size and a float dtype.
template <auto Method, class... Parameters>
void def_float(const Scope& type, const char* name, const char* parameters, const char* doc) {
  type.def(join({name, "(self, /, ", parameters, ", size=None, *, dtype=None)"}), doc,
           [](const Generator& self, const DTypeSource<Parameters>&... values, Size size,
              MaybeDType dtype) { return (self.*Method)(values..., size, dtype); });
}

template <auto Method, class... Parameters>
void def_discrete(const Scope& type, const char* name, const char* parameters, const char* doc) {
  type.def(join({name, "(self, /, ", parameters, ", size=None)"}), doc,
           [](const Generator& self, const Parameters&... values, Size size) {
             return (self.*Method)(values..., size);
           });
}

void bind_floats(const Scope& type) {
  using G = Generator;
  constexpr auto placed = "loc=0.0, scale=1.0";
  def_float<&G::uniform, Operand, Operand>(type, "uniform", "low=0.0, high=1.0",
                                           "Uniform in [low, high).");
  def_float<&G::normal, Operand, Operand>(type, "normal", placed,
                                          "Normal, with mean `loc` and deviation `scale`.");
  def_float<&G::lognormal, Operand, Operand>(type, "lognormal", "mean=0.0, sigma=1.0",
                                             "The exponential of `normal(mean, sigma)`.");
  def_float<&G::laplace, Operand, Operand>(type, "laplace", placed,
                                           "Laplace: exponential on each side of `loc`.");
  def_float<&G::logistic, Operand, Operand>(type, "logistic", placed, "Logistic, around `loc`.");
  def_float<&G::gumbel, Operand, Operand>(type, "gumbel", placed,
                                          "Gumbel, for maxima, with mode `loc`.");
  def_float<&G::exponential, Operand>(type, "exponential", "scale=1.0",
                                      "Exponential, with mean `scale`.");
  def_float<&G::rayleigh, Operand>(type, "rayleigh", "scale=1.0", "Rayleigh, with mode `scale`.");
  def_float<&G::weibull, Operand>(type, "weibull", "a", "Weibull, with shape `a` and scale 1.");
  def_float<&G::pareto, Operand>(type, "pareto", "a",
                                 "Pareto, with shape `a`, moved to start at 0 (Lomax).");
  def_float<&G::triangular, Operand, Operand, Operand>(type, "triangular", "left, mode, right",
                                                       "Triangular, with its peak at `mode`.");
  def_float<&G::truncated_normal, Operand, Operand>(
      type, "truncated_normal", "lower, upper",
      "Standard normal, given that it lies between the bounds, which may be infinite.");
  def_float<&G::gamma, Operand, Operand>(type, "gamma", "shape, scale=1.0",
                                         "Gamma, with mean `shape * scale`.");
  def_float<&G::beta, Operand, Operand>(type, "beta", "a, b", "Beta, with mean `a / (a + b)`.");
  def_float<&G::chisquare, Operand>(type, "chisquare", "df",
                                    "Chi-squared, with `df` degrees of freedom.");
  def_float<&G::standard_t, Operand>(type, "standard_t", "df",
                                     "Student's t, with `df` degrees of freedom.");
}

// A bound of `integers`. A number that is excluded is made inclusive in Python's integers, since
// 2**64 fits no Scalar exactly.
class Bound {
 public:
  Bound(PyObject* object, bool is_excluded) {
    if (is_array(object) || is_numpy_array(object) || PyIndex_Check(object) == 0) {
      array_ = to_array(object);
      is_excluded_ = is_excluded;
      return;
    }
    Ref integer = Ref::steal(PyNumber_Index(object));
    if (is_excluded) {
      integer = Ref::steal(PyNumber_Subtract(integer.get(), to_python(int64_t{1}).get()));
    }
    to_scalar(integer.get(), scalar_);
  }

  Operand value() const { return array_.defined() ? Operand(array_) : Operand(scalar_); }
  bool is_excluded() const { return is_excluded_; }

 private:
  Array array_;
  Scalar scalar_;
  bool is_excluded_ = false;
};

using Integers = Typed<"_ArrayLike | SupportsIndex">;

Array integers(const Generator& generator, const Integers& low, const std::optional<Integers>& high,
               Size size, MaybeDType dtype, bool endpoint) {
  const Bound last(high ? high->get() : low.get(), !endpoint);
  return generator.integers(high ? Bound(low.get(), false).value() : Operand(0), last.value(), size,
                            dtype.value_or(int64), !last.is_excluded());
}

void bind_discrete(const Scope& type) {
  using G = Generator;
  constexpr auto integers_doc = "Uniform integers in [low, high), or in [0, low) with no `high`.";
  type.def("integers(self, /, low, high=None, size=None, dtype=None, endpoint=False)", integers_doc,
           [](const Generator& self, const Integers& low, const std::optional<Integers>& high,
              Size size, MaybeDType dtype,
              bool endpoint) { return integers(self, low, high, size, dtype, endpoint); });
  type.def(
      "_randint(self, /, low, high=None, size=None, dtype=None)", integers_doc,
      [](const Generator& self, const Integers& low, const std::optional<Integers>& high, Size size,
         MaybeDType dtype) { return integers(self, low, high, size, dtype, false); });
  def_discrete<&G::bernoulli, Operand>(type, "bernoulli", "p=0.5", "True with probability `p`.");
  def_discrete<&G::poisson, Operand>(type, "poisson", "lam=1.0", "Poisson, with mean `lam`.");
  def_discrete<&G::binomial, Operand, Operand>(type, "binomial", "n, p",
                                               "The successes in `n` trials of probability `p`.");
  def_discrete<&G::negative_binomial, Operand, Operand>(
      type, "negative_binomial", "n, p", "The failures before `n` successes of probability `p`.");
  def_discrete<&G::geometric, Operand>(type, "geometric", "p",
                                       "The trials up to the first success, which is counted.");
}

random::Factoring to_factoring(const std::string& method, const std::string& check_valid) {
  if (check_valid != "warn" && check_valid != "raise" && check_valid != "ignore") {
    fail<ValueError>("multivariate_normal: check_valid must be 'warn', 'raise' or 'ignore', got '",
                     check_valid, "'");
  }
  if (method == "cholesky") return random::Factoring::cholesky;
  if (method != "svd" && method != "eigh") {
    fail<ValueError>("multivariate_normal: method must be 'svd', 'eigh' or 'cholesky', got '",
                     method, "'");
  }
  return check_valid == "ignore" ? random::Factoring::symmetric_unchecked
                                 : random::Factoring::symmetric;
}

void bind_vectors(const Scope& type) {
  type.def("multinomial(self, /, n, pvals, size=None)",
           "How many of `n` trials fall in each class. The last takes what probability is left.",
           [](const Generator& self, const Operand& n, const Array& p, Size size) {
             return self.multinomial(n, p, size);
           });
  type.def("dirichlet(self, /, alpha, size=None, *, dtype=None)",
           "Vectors that sum to 1, with means in proportion to `alpha`.",
           [](const Generator& self, const DTypeSource<Array>& alpha, Size size, MaybeDType dtype) {
             return self.dirichlet(alpha, size, dtype);
           });
  type.def(
      "multivariate_normal(self, /, mean, cov, size=None, check_valid='warn', tol=1.0e-8, *, "
      "method='svd', dtype=None)",
      "Normal vectors. A `cov` that is no covariance raises, unless `check_valid` is 'ignore'.",
      [](const Generator& self, const DTypeSource<Array>& mean,
         const DTypeSource<Array>& covariance, Size size, const std::string& check_valid,
         double tolerance, const std::string& method, MaybeDType dtype) {
        return self.multivariate_normal(mean, covariance, size, dtype,
                                        to_factoring(method, check_valid), tolerance);
      });
}

}  // namespace

void bind_distributions(const Scope& type) {
  bind_standard(type);
  bind_floats(type);
  bind_discrete(type);
  bind_vectors(type);
}

}  // namespace jiffy::python
