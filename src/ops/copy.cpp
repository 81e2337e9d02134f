// Copying, converting and assigning.
#include "ops/copy.h"

#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "ops/transfers.h"
#include "primitives/copy.h"

namespace jiffy {

const Array& value_to_write(const char* operation, const Operand& value, Dims shape, DType dtype,
                            Array& spare) {
  if (!value.is_array()) return spare = scalar_array(operation, value.scalar(), dtype);
  const Array& array = value.array();
  if (is_complex(array.dtype()) && !is_complex(dtype) && dtype != bool_) {
    check_same_kind(operation, array.dtype(), dtype);
  }
  const int ndim = array.ndim();
  int extra = 0;
  while (ndim - extra > shape.size() && array.shape()[extra] == 1) ++extra;
  if (!broadcasts_to(array.shape().slice(extra, ndim), shape)) {
    fail<ValueError>(operation, ": cannot broadcast shape ", array.shape(), " into shape ", shape);
  }
  if (extra == 0) return array;
  return spare = make_view(array, 0, array.shape().slice(extra, ndim),
                           array.strides().slice(extra, ndim));
}

void overwrite(const char* operation, const Array& target, const Operand& value) {
  Array spare;
  const Array& source = value_to_write(operation, value, target.shape(), target.dtype(), spare);
  if (fast_path::try_assign(operation, target, source)) return;
  // Python runs `x[a:b] += v` as an update of a view, and then assigns that view to itself.
  if (&storage_of(target) == &storage_of(source) && same_elements(target, source) &&
      target.is_writable()) {
    return;
  }
  primitives::assign_p.bind_in_place({&source}, target);
}

void deliver(const char* operation, const Array& result, const Array& out) {
  if (result.shape() != out.shape()) {
    fail<ValueError>(operation, ": the result has shape ", result.shape(),
                     ", but the output has shape ", out.shape());
  }
  check_same_kind(operation, result.dtype(), out.dtype());
  overwrite(operation, out, result);
}

void copyto(const Array& destination, const Operand& source) {
  const bool adopts_dtype =
      !source.is_array() && category_of(source.dtype()) <= category_of(destination.dtype());
  if (source.dtype() != destination.dtype() && !adopts_dtype) {
    check_same_kind("copyto", source.dtype(), destination.dtype());
  }
  overwrite("copyto", destination, source);
}

void copy_where(const char* operation, const Array& target, const Operand& value,
                const Operand& mask) {
  if (mask.dtype() != bool_)
    fail<TypeError>(operation, ": where must hold bools, not ", mask.dtype());
  const Array converted = empty_like(target);
  copyto(converted, value);
  overwrite(operation, target, where(mask, converted, target));
}

Array astype(const Array& x, DType dtype, bool copy) {
  if (!copy && identical(x.dtype(), dtype)) return x;
  return primitives::copy_p.bind({&x}, dtype, x.shape());
}

Array copy(const Array& x) { return astype(x, x.dtype()); }

// A copy, because a write through an alias would change a traced value without being recorded.
Array stop_gradient(const Array& x) {
  return primitives::stop_gradient_p.bind({&x}, x.dtype(), x.shape());
}

}  // namespace jiffy
