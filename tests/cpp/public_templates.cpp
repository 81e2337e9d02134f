// Instantiates the public templates, so that public_headers.cmake sees their warnings too.
#include <jiffy/jiffy.h>

#include <complex>

namespace jiffy {

template <class... T>
Array through_each_type(Array x) {
  ((x = x * x.item<T>() + array(std::vector<T>{*x.data<T>()}) + array({*x.mutable_data<T>()})),
   ...);
  return x;
}

Row use_the_templates(const Array& x, const Ragged& ragged, const Row& row) {
  Shape shape = {1, 2};
  shape.pad_to(3, 1);
  const Array dense = through_each_type<bool, int8_t, uint8_t, int32_t, int64_t, uint64_t, float,
                                        double, std::complex<float>, std::complex<double>>(x);
  const Array total = sum(where(ragged > 0, exp(ragged), 1), size_t{1}) + block({{dense, 1}});
  return matmul(-row * 2, reshape(total, shape));
}

}  // namespace jiffy
