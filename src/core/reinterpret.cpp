#include "core/reinterpret.h"

#include "core/element_access.h"
#include "core/transform.h"
#include "core/write_watcher.h"

namespace jiffy {
namespace {

// All views of a storage have its dtype. So this borrows the memory as another library would.
class Loan final : public ForeignMemory {
 public:
  explicit Loan(Array lent) : lent_(std::move(lent)) { begin_export(lent_); }
  ~Loan() override { end_export(lent_); }

 private:
  Array lent_;
};

}  // namespace

Array reinterpreted(const char* operation, const Array& x, DType dtype) {
  if (identical(dtype, x.dtype())) return make_view(x, 0, x.shape(), x.strides());
  before_read(operation, x);
  const int64_t size = itemsize_of(dtype);
  Shape shape = x.shape();
  Shape strides = x.strides();
  bool fits = address_of(x) % alignment_of(dtype) == 0 || x.size() == 0;
  if (size != x.itemsize()) {
    fits &= x.ndim() > 0;
    for (int axis = 0; axis < x.ndim(); ++axis) {
      const bool is_last = axis == x.ndim() - 1;
      const bool steps = shape[axis] > 1 && x.size() > 0;
      int64_t& scaled = is_last ? shape[axis] : strides[axis];
      fits &= (!is_last && !steps) || scaled * x.itemsize() % size == 0;
      scaled = scaled * x.itemsize() / size;
      if (is_last) fits &= std::exchange(strides[axis], 1) == 1 || !steps;
    }
  }
  if (!fits) {
    fail<ValueError>(operation, ": the bytes of a ", x.dtype(), " array of shape ", x.shape(),
                     " and strides ", x.strides(), " are not whole, aligned elements of ", dtype);
  }
  return wrap_foreign(bytes_of(x), dtype, shape, strides, x.is_writable(),
                      std::make_unique<Loan>(x), device_of(x));
}

}  // namespace jiffy
