// Arguments that need more than a caster: counts, indices, arrays to write to and named choices.
#pragma once

#include "binding/binder.h"
#include "jiffy/choose_and_put.h"

namespace jiffy::python {

/// Counts, widths or positions, whose values decide a result's shape. Those that are written as
/// Python numbers do not keep `compile` from replaying.
class Integers {
 public:
  Integers(const char* operation, PyObject* object);

  /// In row-major order.
  Dims values() const;
  Dims shape() const { return copy_.defined() ? copy_.shape() : Dims(); }
  bool are_bools() const { return are_bools_; }

  /// The values, which must be a number or a vector.
  Dims list(const char* operation) const;

 private:
  int64_t lone_ = 0;
  Array copy_;  // private, so that no other thread changes it between a check and a use
  bool are_bools_ = false;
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
