#include "jiffy/array.h"

#include "core/backend.h"
#include "core/element_access.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "core/write_watcher.h"

namespace jiffy {

Scalar Array::item() const {
  if (size() != 1) {
    fail<ValueError>("item: only an array of one element is a scalar, and this has shape ",
                     shape());
  }
  if (is_traced(*this)) return concrete("item", *this).item();
  note_read("item");
  if (is_on_host(*this)) return load_scalar(dtype(), bytes_of(*this));
  alignas(8) std::byte element[max_itemsize];
  backend_of(device_of(*this)).download(element, bytes_of(*this), static_cast<size_t>(itemsize()));
  return load_scalar(dtype(), element);
}

void Array::refuse_item(const Scalar& value, DType dtype) {
  fail<OverflowError>("item: ", value.as<double>(), " is out of bounds for ", dtype);
}

void* Array::checked_data(DType expected, bool writing) const {
  if (expected != dtype()) fail<TypeError>("data: the dtype is ", dtype(), ", not ", expected);
  before_export("data", *this);
  if (writing) before_write("mutable_data", *this);
  return bytes_of(*this);
}

}  // namespace jiffy
