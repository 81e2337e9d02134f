// Finding a LAPACK at run time, and the rules for calling it.
#pragma once

#include <cstdint>

namespace jiffy::kernels::lapack {

/// Each exists for four element types, under its real or its complex name.
enum class Routine : uint8_t { getrf, trsm, potrf, geqrf, orgqr, syevd, gesdd, geev, gemm, gemv };

/// Loads the library unless it is loaded. Throws if there is none.
void load();

/// Loads the library likewise, and says whether it is an OpenBLAS. It tries only once.
bool has_openblas();

/// The right to call the library, on this thread alone, for a scope. They must not nest.
class Turn {
 public:
  Turn();
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  /// `type` counts float, double, and then their complex forms, from 0.
  void* address(Routine routine, int type) const;
};

}  // namespace jiffy::kernels::lapack
