// What the bindings that arrange arrays share: the kinds of argument that they take.
#pragma once

#include "binder.h"
#include "jiffy/editing.h"

namespace jiffy::python {

void bind_editing(const Scope& scope);
void bind_grids(const Scope& scope);

/// Counts, widths or positions, whose values decide a result's shape. Those that are written as
/// Python numbers do not keep `compile` from replaying.
struct Integers {
  Integers(const char* operation, PyObject* object);

  /// The values, which must be a number or a vector.
  Dims list(const char* operation) const;

  Shape values;  // in row-major order
  Shape shape;
  bool are_bools = false;
};

/// The most of them that one call takes.
void check_integer_count(const char* operation, int64_t count);

using IntegersLike = Typed<"_ArrayLike">;

/// An empty list has no dtype of its own, and counts as indices.
Array as_indices(const Array& x);

/// An array to write to: Jiffy's, or another library's whose memory it shares.
Array writable_array(const char* operation, PyObject* object);

/// The arrays in the dtype that a caller asked for, which must not be of a lower kind.
std::vector<Array> converted_arrays(const char* operation, std::span<const Array> arrays,
                                    DType dtype);

IndexMode index_mode(const char* operation, std::string_view name);

/// The position of `given` among `names`. Throws a ValueError that lists them if it is not there.
int choice_among(const char* operation, const char* parameter, std::string_view given,
                 std::initializer_list<std::string_view> names);

}  // namespace jiffy::python
