// Leaving the process while other threads still compute.
#pragma once

namespace jiffy {

/// Waits for the calls of LAPACK in progress, and holds up new ones for good, since OpenBLAS unmaps
/// the memory that they work in as the process exits. The CPU back end defines it.
void prepare_for_exit();

}  // namespace jiffy
