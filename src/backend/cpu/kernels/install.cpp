#include "backend/cpu/kernels/install.h"

namespace jiffy::kernels::JIFFY_ISA {

void install(Table& table) {
  install_elementwise(table);
  install_copy(table);
  install_reduce(table);
  install_scan(table);
  install_softmax(table);
  install_matmul(table.matmul);
  install_convolution(table);
  install_sort(table);
  install_update(table);
  install_philox(table);
  install_probes(table);
}

}  // namespace jiffy::kernels::JIFFY_ISA
