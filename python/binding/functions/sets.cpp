// Distinct elements, and arrays as sets.
#include "jiffy/sets.h"

#include "binding/binder.h"
#include "binding/module.h"

namespace jiffy::python {
namespace {

// An array, or a tuple that starts with it, as flags decide.
using OneOrMore = Typed<"Any">;

void bind_unique(const Scope& scope) {
  scope.def(
      "unique(x, /, return_index=False, return_inverse=False, return_counts=False, axis=None, *, "
      "equal_nan=True, sorted=True)",
      "The distinct elements, or slices along an axis, always in ascending order. The flags add, "
      "in a tuple: where each first occurs, the positions in the result that rebuild x, and how "
      "often each occurs. With equal_nan, NaN elements count as one; slices that hold NaN never "
      "do.",
      [](const Array& x, bool indices, bool inverse, bool counts, std::optional<int64_t> axis,
         bool equal_nan, bool /*sorted*/) -> OneOrMore {
        const Unique found = unique(x, {indices, inverse, counts, axis, equal_nan});
        if (!indices && !inverse && !counts) return {to_python(found.values)};
        std::vector<Array> parts = {found.values, found.indices, found.inverse_indices,
                                    found.counts};
        std::erase_if(parts, [](const Array& part) { return !part.defined(); });
        return {to_python(parts)};
      });
  scope.def("unique_values(x, /)",
            "The distinct elements, in ascending order. Each NaN is distinct.",
            [](const Array& x) { return unique_values(x); });
  scope.def("unique_counts(x, /)", "The values of unique_values, and how often each occurs.",
            [](const Array& x) {
              const Unique found = unique_counts(x);
              return Named<"UniqueCountsResult">{{found.values, found.counts}};
            });
  scope.def("unique_inverse(x, /)",
            "The values of unique_values, and in the shape of x the position of each element's.",
            [](const Array& x) {
              const Unique found = unique_inverse(x);
              return Named<"UniqueInverseResult">{{found.values, found.inverse_indices}};
            });
  scope.def("unique_all(x, /)",
            "The values of unique_values, where each first occurs in the flattened array, the "
            "inverse_indices of unique_inverse, and the counts.",
            [](const Array& x) {
              const Unique found = unique_all(x);
              return Named<"UniqueAllResult">{
                  {found.values, found.indices, found.inverse_indices, found.counts}};
            });
}

}  // namespace

void bind_sets(PyObject* module) {
  const Scope scope(module);
  bind_unique(scope);
  scope.def("isin(element, test_elements, assume_unique=False, invert=False)",
            "Whether each element equals one of test_elements, or with invert none of them. NaN "
            "equals nothing, and arrays of different dtypes are compared exactly.",
            [](const Operand& elements, const Operand& members, bool /*assume_unique*/,
               bool invert) { return isin(elements, members, invert); });
  scope.def("intersect1d(x, y, /, assume_unique=False, return_indices=False)",
            "The distinct values that are in both arrays, in ascending order. return_indices adds "
            "where each first occurs in the flattened x, and in y.",
            [](const Array& x, const Array& y, bool /*assume_unique*/, bool indices) -> OneOrMore {
              if (!indices) return {to_python(intersect1d(x, y))};
              const Intersection found = intersect1d_with_indices(x, y);
              return {pack(wrap(found.values), wrap(found.x_indices), wrap(found.y_indices))};
            });
  scope.def("union1d(x, y, /)", "The distinct values that are in either array, in ascending order.",
            [](const Array& x, const Array& y) { return union1d(x, y); });
  scope.def(
      "setdiff1d(x, y, /, assume_unique=False)",
      "The distinct values of x that are not in y: in ascending order, or with assume_unique "
      "in their own.",
      [](const Array& x, const Array& y, bool as_given) { return setdiff1d(x, y, as_given); });
  scope.def("setxor1d(x, y, /, assume_unique=False)",
            "The distinct values that are in just one of the arrays, in ascending order.",
            [](const Array& x, const Array& y, bool /*assume_unique*/) { return setxor1d(x, y); });
}

}  // namespace jiffy::python
